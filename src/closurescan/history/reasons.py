"""Why packages were not checked, in a few lines."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from closurescan.model.paths import stem_of, without_hashes
from closurescan.model.results import PackageResult, ReasonKind
from closurescan.model.text import clipped
from closurescan.nix.reasons import refusal_in

_VARYING = re.compile(r"\S*\d\S*")
_LINE = 140


class ReasonGroup(NamedTuple):
    """The packages that went unchecked for one reason."""

    summary: str  # one line
    text: str  # in full, as the first of the packages has it
    packages: list[PackageResult]


def why_unchecked(package: PackageResult) -> str:
    """A package with a verdict is among the unchecked only if a run has given way to the model."""
    return package.reason or "it failed when it was last run, and has only been modelled since"


def in_one_line(reason: str) -> str:
    """Nix refuses a package in a page of advice, of which only the name and the ground matter."""
    if refusal := refusal_in(reason):
        return f"{stem_of(refusal.package)} {refusal.ground.replace('the following', 'a')}"
    return clipped(without_hashes(reason), _LINE)


def grouped_reasons(packages: Iterable[PackageResult]) -> list[ReasonGroup]:
    """The commonest come first. An error of evaluation is grouped by the package at fault."""
    groups: dict[str, list[PackageResult]] = {}
    for package in packages:
        line = _line_of(package)
        # A cache that is down fails every package alike, each with another name.
        groups.setdefault(_VARYING.sub("", line) if package.outputs else line, []).append(package)
    return [
        ReasonGroup(_shared_by(group), without_hashes(why_unchecked(group[0])), group)
        for group in sorted(groups.values(), key=len, reverse=True)
    ]


def _line_of(package: PackageResult) -> str:
    if package.reason_kind is ReasonKind.NOT_BUILT:
        unseen = package.forecast and package.forecast.reason
        return clipped(unseen, _LINE) if unseen else "it is not built, and no binary cache has it"
    return in_one_line(why_unchecked(package))


def _shared_by(group: list[PackageResult]) -> str:
    """Leave out the names that not all of them have, so that none is blamed for the others."""
    lines = set(map(_line_of, group))
    shared = set.intersection(*(set(_VARYING.findall(line)) for line in lines))
    return _VARYING.sub(lambda word: word[0] if word[0] in shared else "…", _line_of(group[0]))
