"""From results to an exit status."""

from collections.abc import Iterable, Sequence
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


def exit_status(results: Sequence[PackageResult], fail_on: FailOn) -> int:
    if any(_fails(result, fail_on) for result in results):
        return 1
    checked = [result for result in results if result.verdict is not Verdict.SKIPPED]
    if not checked or any(result.reason for result in checked):
        return 3
    return 0


def _fails(result: PackageResult, fail_on: FailOn) -> bool:
    verdict = verdict_of(result.open_findings)
    if fail_on is FailOn.BROKEN:
        return verdict is Verdict.BROKEN
    if verdict.failing:
        return True
    if fail_on is FailOn.STALE_RUNTIME:
        return any(note.kind is NoteKind.STALE_RUNTIME for note in result.notes)
    return fail_on is FailOn.FORECAST and result.is_exposed


def forecast_status(results: Iterable[PackageResult]) -> int:
    outlooks = {result.forecast.outlook for result in results if result.forecast}
    if any(outlook.is_alarming for outlook in outlooks):
        return 1
    return 0 if outlooks == {Outlook.CLEAR} else 3  # A set without a package is no pass.
