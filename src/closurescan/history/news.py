"""The causes of a diff that are news, each cut down to what is new in it."""

from collections.abc import Iterator
from dataclasses import replace

from closurescan.history.causes import Cause, cause_id
from closurescan.history.diff import Change, Diff
from closurescan.history.grouping import evaluation_causes, forecast_causes
from closurescan.model.forecasts import Basis, ForecastCause
from closurescan.model.results import PackageResult


def news_in(diff: Diff) -> list[Cause]:
    """The surest come first."""
    exposed = []
    for package in diff.packages[Change.NEWLY_EXPOSED]:
        if pins := diff.new_pins(package):
            exposed.append(_with_pins(package, pins))
        else:  # A rehearsal has shown that an old pin will now make it fail.
            exposed.append(package)
    unevaluated = evaluation_causes(diff.packages[Change.EVALUATION_BROKEN])
    return [*unevaluated, *_found(diff), *_foreseen(exposed)]


def lagging_in(diff: Diff) -> list[Cause]:
    """List the pins that were there before, and that the set has moved further away from."""
    lagging = []
    for package in diff.packages[Change.NEWLY_EXPOSED] + diff.packages[Change.FURTHER_BEHIND]:
        if pins := diff.lagging_pins(package):
            lagging.append(_with_pins(package, pins))
    return forecast_causes(lagging)


def _found(diff: Diff) -> Iterator[Cause]:
    fresh = {conflict.fingerprint for conflict in diff.new_conflicts if not conflict.accepted}
    for cause in diff.found_causes:
        packages, findings = [], []
        for package in filter(diff.is_regression, cause.packages):
            new_ids = diff.new_cause_ids(package)
            if cause.id in new_ids or not new_ids:  # Without a new cause, an old one got worse.
                packages.append(package)
                findings += [each for each in cause.findings_in(package) if not each.accepted]
        conflicts = [conflict for conflict in cause.conflicts if conflict.fingerprint in fresh]
        findings += conflicts
        if findings:
            yield replace(cause, packages=packages, conflicts=conflicts, example=findings[0])


def _foreseen(packages: list[PackageResult]) -> list[Cause]:
    """A rehearsal may show a failure that no pin explains."""
    rehearsed: dict[str, Cause] = {}
    for package in packages:
        if package.forecast and not package.forecast.causes:
            for key, finding in {cause_id(f): f for f in package.forecast.findings}.items():
                cause = rehearsed.setdefault(key, Cause(key, Basis.REHEARSAL, example=finding))
                cause.packages.append(package)
    return [*forecast_causes(packages), *rehearsed.values()]


def _with_pins(package: PackageResult, pins: list[ForecastCause]) -> PackageResult:
    if package.forecast is None:
        return package
    return replace(package, forecast=replace(package.forecast, causes=tuple(pins)))
