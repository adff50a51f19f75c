"""Evaluates many attributes that were named one by one, without starting an evaluator for each."""

from collections.abc import Iterable
from typing import NamedTuple

from closurescan.model.packages import Package
from closurescan.model.progress import Progress
from closurescan.model.results import ReasonKind
from closurescan.nix.command import Nix
from closurescan.nix.evaluate import FLAKE_SETS, lacks_search_path
from closurescan.nix.installable import Installable
from closurescan.nix.reasons import ABSENT
from closurescan.nix.sets import Evaluated, SetEvaluator

_THROWN = (ReasonKind.NOT_ALLOWED, ReasonKind.REFUSED, ReasonKind.REMOVED)


class Named(NamedTuple):
    """What an attribute has come to, and where it was found."""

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
                answers[holder.at(*holder.attribute, name)] = named
    return answers


def _evaluate_in(
    nix: Nix, holder: Installable, names: list[str], jobs: int, progress: Progress
) -> dict[str, Named]:
    places = [holder]
    if holder.flake is not None and not holder.attribute:
        places = [holder.at(kind, nix.system) for kind in FLAKE_SETS]
    answers = {}
    for place in places:
        outcomes = SetEvaluator(nix, place, jobs, progress).evaluate(names)
        for name, outcome in outcomes.items():
            source = place.at(*place.attribute, name)
            if isinstance(outcome, Package):
                answers[name] = Named(source, outcome)
            elif holder.implied and lacks_search_path(holder, outcome.text):
                return _evaluate_in(nix, holder.in_nixpkgs_flake(), names, jobs, progress)
            elif outcome.kind in _THROWN and outcome != ABSENT:
                answers[name] = Named(source, outcome)
        names = [name for name in names if outcomes[name] == ABSENT]
    return answers
