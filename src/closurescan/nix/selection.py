"""Which attributes a set's name, or a pattern, selects."""

import re
from fnmatch import fnmatchcase

from closurescan.errors import UsageError
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import evaluate
from closurescan.nix.installable import Installable

_NAMES = 'x: if (x.type or null) == "derivation" || !builtins.isAttrs x then null else builtins.attrNames x'


def expand(nix: Nix, selection: Installable) -> list[tuple[Installable, list[str]]]:
    """Each set that a selection reaches, with the names that it selects there."""
    if selection.flake is not None and selection.attribute in ((), ("*",), ("packages",)):
        selection = selection.at("packages", nix.system)
    path = selection.attribute
    depth = next((n for n, name in enumerate(path) if re.search(r"[*?\[]", name)), len(path))
    found, names = evaluate(nix, selection.at(*path[:depth]), _NAMES)
    if names is None and depth == len(path) > 0:
        return [(found.at(*path[:-1]), [path[-1]])]
    if depth < len(path):
        names = [name for name in names or () if fnmatchcase(name, path[depth])]
    if not names:
        raise UsageError(f"{selection} has no attributes to sweep")
    if depth >= len(path) - 1:
        return [(found, names)]
    sets = []
    for name in names:
        try:
            sets += expand(nix, found.at(*path[:depth], name, *path[depth + 1 :]))
        except UsageError:
            continue  # A pattern matches packages and functions too.
        except NixError:
            sets.append((found, [name]))  # so that it gets a verdict, and the reason
    if not sets:
        raise UsageError(f"{selection} has no attributes to sweep")
    return sets
