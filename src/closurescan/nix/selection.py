"""Which attributes a set's name, or a pattern, selects."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase

from closurescan.errors import UsageError
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import FLAKE_SETS, PER_SYSTEM_OUTPUTS, apply_to, evaluate
from closurescan.nix.installable import Installable, nix_string

_NAMES = """x: if !builtins.isAttrs x || (x.type or null) == "derivation" || x ? config.system.build
  then null else builtins.attrNames x"""
_OTHER_OUTPUTS = ("checks", "devShells", "nixosConfigurations", "legacyPackages")


def expand(nix: Nix, selection: Installable) -> list[tuple[Installable, list[str]]]:
    """Each set that a selection reaches, with the names that it selects there."""
    if selection.flake is not None and selection.attribute in ((), ("*",), ("packages",)):
        selection = selection.at("packages", nix.system)
    path = selection.attribute
    names_a_system = len(path) > 1 and re.fullmatch(r"[\w*]+-(?:linux|darwin|\*)", path[1])
    if (
        selection.flake is not None
        and path
        and path[0] in PER_SYSTEM_OUTPUTS
        and not names_a_system
    ):
        selection = selection.at(path[0], nix.system, *path[1:])
        path = selection.attribute
    depth = next((n for n, name in enumerate(path) if re.search(r"[*?\[]", name)), len(path))
    found, names = evaluate(nix, selection.at(*path[:depth]), _NAMES)
    if names is None and depth == len(path) > 0:
        return [(_holder_of(nix, found), [path[-1]])]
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


def _holder_of(nix: Nix, package: Installable) -> Installable:
    """Nix finds a flake's `#NAME` among its packages, which has to be spelled out for the set."""
    *holder, name = package.attribute
    for output in FLAKE_SETS if package.flake is not None and not holder else ():
        with suppress(NixError):
            if apply_to(nix, package.at(output, nix.system), f"set: set ? {nix_string(name)}"):
                return package.at(output, nix.system)
    return package.at(*holder)


def outputs_left_out(nix: Nix, selection: Installable) -> list[str]:
    """For a whole flake, list the outputs that can be swept and are not among its packages."""
    if selection.flake is None or selection.attribute not in ((), ("*",)):
        return []

    def is_there(name: str) -> bool:
        with suppress(NixError):
            return bool(apply_to(nix, selection.at(name), "set: set != { }"))
        return False

    return [str(selection.at(name)) for name in _OTHER_OUTPUTS if is_there(name)]
