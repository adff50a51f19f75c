"""From results to an exit status."""

from collections.abc import Iterable
from enum import StrEnum

from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Outlook
from closurescan.model.results import NoteKind, PackageResult, verdict_of


class FailOn(StrEnum):
    """The mildest result that gives exit status 1."""

    BROKEN = "broken"
    AT_RISK = "at-risk"
    STALE_RUNTIME = "stale-runtime"
    FORECAST = "forecast"


def exit_status(results: Iterable[PackageResult], fail_on: FailOn = FailOn.AT_RISK) -> int:
    results = list(results)
    status = 0 if any(result.verdict is not Verdict.SKIPPED for result in results) else 3
    for result in results:
        verdict = verdict_of(result.open_findings)
        is_stale = any(note.kind is NoteKind.STALE_RUNTIME for note in result.notes)
        if verdict is Verdict.BROKEN or (verdict.failing and fail_on is not FailOn.BROKEN):
            return 1
        if is_stale and fail_on is FailOn.STALE_RUNTIME:
            return 1
        if result.is_exposed and fail_on is FailOn.FORECAST:
            return 1
        if result.reason and result.verdict is not Verdict.SKIPPED:
            status = 3
    return status


def forecast_status(results: Iterable[PackageResult]) -> int:
    outlooks = {result.forecast.outlook for result in results if result.forecast}
    if any(outlook.is_alarming for outlook in outlooks):
        return 1
    return 0 if outlooks == {Outlook.CLEAR} else 3  # A set without a package is no pass.
