"""A run among the nights before it: since when things fail, and what each night broke."""

from dataclasses import dataclass, field

from closurescan.history.causes import Cause, causes_of
from closurescan.history.diff import Diff
from closurescan.history.exposures import Exposure, exposures_by_id
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known, failures_by_night, judged_in
from closurescan.history.privacy import Privacy
from closurescan.model.forecasts import Basis
from closurescan.model.results import PackageResult, Verdict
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
    failed: list[RunInfo] = field(default_factory=list)  # the sweeps that did not finish
    new_pins: list[tuple[RunInfo, Exposure]] = field(default_factory=list)  # of recent nights


def timeline_of(history: History, run: Run, privacy: Privacy) -> Timeline:
    timeline = Timeline(history.series_of(run.info))
    timeline.failed = failed_nights(history, run.info.series, privacy)
    recent = timeline.nights[-_RECENT_NIGHTS:]
    # What the oldest night has is no news once the nights before it have been pruned.
    first = timeline.nights[0]
    is_pruned = sum(info.id < first.id for info in history.runs()) < first.id - 1
    news = {info.id for info in recent if not (is_pruned and info == first)}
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
            night = privacy.run(night)
            timeline.regressions[:0] = (
                _regressions(history, before, night) if night.info.id in news else []
            )
            timeline.once_failing.update(timeline.failing_since)
            timeline.last_seen |= {cause.id: (night.info, cause) for cause in causes_of(night)}
        before = standing
    pins = _first_sightings(history, timeline.nights[-_RECENT_NIGHTS - 1 :], privacy)
    timeline.new_pins = [(info, exposure) for info, exposure in pins if info.id in news]
    return timeline


def failed_nights(history: History, series: tuple[str, ...], privacy: Privacy) -> list[RunInfo]:
    return [privacy.failed(info) for info in history.runs_in(series) if history.has_failed(info)]


def _first_sightings(
    history: History, nights: list[RunInfo], privacy: Privacy
) -> list[tuple[RunInfo, Exposure]]:
    """Each is dated by the first of these nights that has it."""
    seen: dict[str, tuple[RunInfo, Exposure]] = {}
    for info in nights:
        exposed = privacy.run(history.load(info, [Verdict.UNKNOWN], only_exposed=True))
        for key, exposure in exposures_by_id(exposed.packages).items():
            seen.setdefault(key, (info, exposure))
    return list(reversed(seen.values()))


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
