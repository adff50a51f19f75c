"""A run among the nights before it: since when things fail, and what each night broke."""

from dataclasses import dataclass, field

from closurescan.history.causes import Cause, causes_of
from closurescan.history.diff import Diff
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known, failures_by_night, judged_in
from closurescan.model.forecasts import Basis
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, RunInfo, attribute_of

_RECENT_NIGHTS = 30


@dataclass(frozen=True)
class Regression:
    night: RunInfo
    cause: Cause
    packages: list[PackageResult]


@dataclass
class Timeline:
    nights: list[RunInfo] = field(default_factory=list)
    failing_since: dict[str, RunInfo] = field(default_factory=dict)  # by attribute
    cause_since: dict[str, RunInfo] = field(default_factory=dict)
    regressions: list[Regression] = field(default_factory=list)  # of recent nights, newest first
    # By each night's id, how many packages it could not check that had failed before.
    unchecked_failures: dict[int, int] = field(default_factory=dict)
    # What has failed lately keeps its address after it is gone.
    last_seen: dict[str, tuple[RunInfo, Cause]] = field(default_factory=dict)
    once_failing: set[str] = field(default_factory=set)


def timeline_of(history: History, run: Run) -> Timeline:
    timeline = Timeline(history.series_of(run.info))
    recent = timeline.nights[-_RECENT_NIGHTS:]
    before: Run | None = None
    for failures in failures_by_night(history, timeline.nights):
        night, standing = failures.seen, failures.standing
        # A night on which something could not be checked does not end its streak.
        failing = (attribute_of(package.target) for package in standing.packages)
        timeline.failing_since = {k: timeline.failing_since.get(k, night.info) for k in failing}
        causes = (cause.id for cause in causes_of(standing))
        timeline.cause_since = {k: timeline.cause_since.get(k, night.info) for k in causes}
        timeline.unchecked_failures[night.info.id] = len(failures.unchecked)
        if night.info in recent:
            timeline.regressions[:0] = _regressions(history, before, night)
            timeline.once_failing.update(timeline.failing_since)
            timeline.last_seen |= {cause.id: (night.info, cause) for cause in causes_of(night)}
        before = standing
    return timeline


def _regressions(history: History, before: Run | None, night: Run) -> list[Regression]:
    diff = Diff(before, night)
    by_run = {attribute_of(p.target) for p in diff.regressions if p.basis is Basis.RUN}
    # The failures alone do not tell whether the night before had only the model to go by.
    if before and by_run and not by_run.isdisjoint(judged_in(history, before.info, Basis.MODEL)):
        diff = diff_with_last_known(history, before.info, night)
    found = (
        Regression(night.info, c, list(filter(diff.is_regression, c.packages))) for c in diff.causes
    )
    return [regression for regression in found if regression.packages]
