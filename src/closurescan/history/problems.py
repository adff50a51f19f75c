"""What is new in a diff, grouped by the one thing that has to change."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from closurescan.history.causes import Cause, cause_id
from closurescan.history.diff import Change, Diff
from closurescan.history.exposures import exposures_among, with_causes
from closurescan.model.forecasts import ForecastCause
from closurescan.model.paths import stem_of, without_hashes
from closurescan.model.results import Finding, PackageResult


@dataclass
class Problem:
    """It has Nix's `complaint`, a cause that a scan has `found`, or one that is `foreseen`."""

    id: str  # the same under every configuration
    packages: list[PackageResult] = field(default_factory=list)
    complaint: str | None = None
    found: Cause | None = None
    foreseen: ForecastCause | None = None
    example: Finding | None = None  # of a scan or a rehearsal
    conflicts: list[Finding] = field(default_factory=list)

    @property
    def targets(self) -> list[str]:
        paired = (target for conflict in self.conflicts for target in conflict.between)
        return list(dict.fromkeys([*(package.target for package in self.packages), *paired]))


def new_problems(diff: Diff) -> list[Problem]:
    """The surest come first."""
    return [*_complaints(diff), *_found(diff), *_foreseen(exposed_anew(diff))]


def exposed_anew(diff: Diff) -> list[PackageResult]:
    """The newly exposed packages, less the causes that they had before.

    Where no cause is new, a rehearsal has shown that an old one will now make it fail.
    """
    return [
        with_causes(package, causes) if (causes := diff.new_forecast_causes(package)) else package
        for package in diff.packages[Change.NEWLY_EXPOSED]
    ]


def lagging_pins(diff: Diff) -> list[Problem]:
    """The pins that were there before, and that the set has moved further away from."""
    exposed = (*diff.packages[Change.NEWLY_EXPOSED], *diff.packages[Change.FURTHER_BEHIND])
    lagging = ((package, diff.lagging_forecast_causes(package)) for package in exposed)
    return _foreseen(with_causes(package, causes) for package, causes in lagging if causes)


def _complaints(diff: Diff) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for package in diff.packages[Change.EVALUATION_BROKEN]:
        text = without_hashes(package.reason or "").removeprefix("it could not be evaluated: ")
        problems.setdefault(text, Problem(text, complaint=text)).packages.append(package)
    return sorted(problems.values(), key=lambda problem: -len(problem.packages))


def _found(diff: Diff) -> Iterator[Problem]:
    fresh = {conflict.fingerprint for conflict in diff.new_conflicts if not conflict.accepted}
    for cause in diff.causes:
        worse = filter(diff.is_regression, cause.packages)
        # One that has no new cause has got worse by an old one.
        packages = [p for p in worse if cause.id in (diff.new_cause_ids(p) or [cause.id])]
        conflicts = [conflict for conflict in cause.conflicts if conflict.fingerprint in fresh]
        findings = [f for p in packages for f in cause.findings_in(p) if not f.accepted] + conflicts
        if findings:
            yield Problem(cause.id, packages, found=cause, example=findings[0], conflicts=conflicts)


def _foreseen(exposed: Iterable[PackageResult]) -> list[Problem]:
    packages = list(exposed)
    problems: dict[str, Problem] = {}
    reached: dict[str, dict[str, PackageResult]] = {}
    for exposure in exposures_among(packages):
        cause = exposure.cause
        key = f"{cause.pin or stem_of(cause.name)} {cause.links}"
        problems.setdefault(key, Problem(key, foreseen=cause))
        reached.setdefault(key, {}).update((p.target, p) for p in exposure.packages)
    for package in packages:
        if package.forecast and not package.forecast.causes:
            for key in map(cause_id, package.forecast.findings):
                problems.setdefault(key, Problem(key))
                reached.setdefault(key, {})[package.target] = package
    for key, problem in problems.items():
        problem.packages = list(reached[key].values())
        rehearsed = (f for p in problem.packages if p.forecast for f in p.forecast.findings)
        problem.example = min(rehearsed, key=lambda f: f.uncertain is not None, default=None)
    return list(problems.values())
