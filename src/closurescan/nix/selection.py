"""The attributes that the user has named, one by one or by a set's name or a pattern."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from closurescan.errors import UsageError
from closurescan.model.packages import Package
from closurescan.model.progress import Progress
from closurescan.model.results import ReasonKind
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import (
    PER_SYSTEM_OUTPUTS,
    apply_to,
    evaluate,
    lacks_search_path,
    places_of,
)
from closurescan.nix.installable import Installable, nix_string
from closurescan.nix.reasons import ABSENT
from closurescan.nix.sets import Evaluated, SetEvaluator

_NAMES = """x: if !builtins.isAttrs x || (x.type or null) == "derivation" || x ? config.system.build
  then null else builtins.attrNames x"""
_OTHER_OUTPUTS = ("checks", "devShells", "nixosConfigurations", "legacyPackages")
_THROWN = (ReasonKind.NOT_ALLOWED, ReasonKind.REFUSED, ReasonKind.REMOVED)


def expand(nix: Nix, selection: Installable) -> list[tuple[Installable, list[str]]]:
    """Each set that a selection reaches, with the names that it selects there."""
    selection = _spelled_out(nix, selection)
    path = selection.attribute
    depth = next((n for n, name in enumerate(path) if re.search(r"[*?\[]", name)), len(path))
    found, names = evaluate(nix, selection.at(*path[:depth]), _NAMES)
    if names is None and path and depth == len(path):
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


def _spelled_out(nix: Nix, selection: Installable) -> Installable:
    """Add the output and the system that a selection in a flake may leave out."""
    path = selection.attribute
    if selection.flake is None:
        return selection
    if path in ((), ("*",)):
        return selection.at("packages", nix.system)
    names_a_system = len(path) > 1 and re.fullmatch(r"[\w*]+-(?:linux|darwin|\*)", path[1])
    if path[0] in PER_SYSTEM_OUTPUTS and not names_a_system:
        return selection.at(path[0], nix.system, *path[1:])
    return selection


def _holder_of(nix: Nix, package: Installable) -> Installable:
    """Nix finds a flake's `#NAME` among its packages, which has to be spelled out for the set."""
    *path, name = package.attribute
    holder = package.at(*path)
    if package.flake is None or path:
        return holder
    for place in places_of(nix, holder):
        with suppress(NixError):
            if apply_to(nix, place, f"set: set ? {nix_string(name)}"):
                return place
    return holder


def outputs_left_out(nix: Nix, selection: Installable) -> list[str]:
    """For a whole flake, list the outputs that can be swept and are not among its packages."""
    if selection.flake is None or selection.attribute not in ((), ("*",)):
        return []

    def is_there(name: str) -> bool:
        with suppress(NixError):
            return bool(apply_to(nix, selection.at(name), "set: set != { }"))
        return False

    return [str(selection.at(name)) for name in _OTHER_OUTPUTS if is_there(name)]


class Named(NamedTuple):
    """This says what an attribute has come to, and where it was found."""

    source: Installable
    outcome: Evaluated


def evaluate_named(
    nix: Nix, sources: Iterable[Installable], jobs: int, progress: Progress
) -> dict[Installable, Named]:
    """Answer for those that are packages or that throw. The others are left to be asked alone."""
    by_holder: dict[Installable, list[str]] = {}
    for source in dict.fromkeys(sources):
        if source.attribute:
            by_holder.setdefault(source.at(*source.attribute[:-1]), []).append(source.attribute[-1])
    answers = {}
    for holder, names in by_holder.items():
        if len(names) > 1:
            for name, named in _evaluate_in(nix, holder, names, jobs, progress).items():
                answers[holder.below(name)] = named
    return answers


def _evaluate_in(
    nix: Nix, holder: Installable, names: list[str], jobs: int, progress: Progress
) -> dict[str, Named]:
    answers = {}
    for place in places_of(nix, holder):
        outcomes = SetEvaluator(nix, place, jobs, progress).evaluate(names)
        for name, outcome in outcomes.items():
            source = place.below(name)
            if isinstance(outcome, Package):
                answers[name] = Named(source, outcome)
            elif holder.implied and lacks_search_path(holder, outcome.text):
                return _evaluate_in(nix, holder.in_nixpkgs_flake(), names, jobs, progress)
            elif outcome.kind in _THROWN and outcome != ABSENT:
                answers[name] = Named(source, outcome)
        names = [name for name in names if outcomes[name] == ABSENT]
    return answers
