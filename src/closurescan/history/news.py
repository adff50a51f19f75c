"""The causes of a diff that are news, each cut down to what is new in it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from closurescan.history.causes import Cause, cause_id
from closurescan.history.diff import Change, Diff
from closurescan.history.grouping import evaluation_causes, forecast_causes
from closurescan.history.pins import with_pins
from closurescan.model.forecasts import Basis
from closurescan.model.results import PackageResult


def news_in(diff: Diff) -> list[Cause]:
    """The surest come first."""
    unevaluated = evaluation_causes(diff.packages[Change.EVALUATION_BROKEN])
    return [*unevaluated, *_found(diff), *_foreseen(exposed_anew(diff))]


def exposed_anew(diff: Diff) -> list[PackageResult]:
    """The newly exposed packages, less the pins that they had before.

    Where no pin is new, a rehearsal has shown that an old one will now make it fail.
    """
    packages = []
    for package in diff.packages[Change.NEWLY_EXPOSED]:
        pins = diff.new_pins(package)
        packages.append(with_pins(package, pins) if pins else package)
    return packages


def lagging_in(diff: Diff) -> list[Cause]:
    """The pins that were there before, and that the set has moved further away from."""
    exposed = (*diff.packages[Change.NEWLY_EXPOSED], *diff.packages[Change.FURTHER_BEHIND])
    lagging = ((package, diff.lagging_pins(package)) for package in exposed)
    return _foreseen(with_pins(package, pins) for package, pins in lagging if pins)


def _found(diff: Diff) -> Iterator[Cause]:
    fresh = {conflict.fingerprint for conflict in diff.new_conflicts if not conflict.accepted}
    for cause in diff.found_causes:
        worse = filter(diff.is_regression, cause.packages)
        # One that has no new cause has got worse by an old one.
        packages = [p for p in worse if cause.id in (diff.new_cause_ids(p) or [cause.id])]
        conflicts = [conflict for conflict in cause.conflicts if conflict.fingerprint in fresh]
        findings = [f for p in packages for f in cause.findings_in(p) if not f.accepted] + conflicts
        if findings:
            yield replace(cause, packages=packages, conflicts=conflicts, example=findings[0])


def _foreseen(exposed: Iterable[PackageResult]) -> list[Cause]:
    """A rehearsal may show a failure that no pin explains."""
    packages = list(exposed)
    rehearsed: dict[str, Cause] = {}
    for package in packages:
        if package.forecast and not package.forecast.causes:
            for key, finding in {cause_id(f): f for f in package.forecast.findings}.items():
                cause = rehearsed.setdefault(key, Cause(key, Basis.REHEARSAL, example=finding))
                cause.packages.append(package)
    return [*forecast_causes(packages), *rehearsed.values()]
