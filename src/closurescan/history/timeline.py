"""A run among the nights before it: since when things fail, and what each night broke."""

from dataclasses import dataclass, field, replace

from closurescan.history.causes import Cause, causes_of
from closurescan.history.diff import Diff
from closurescan.history.history import History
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
    # What has failed lately keeps its address after it is gone.
    last_seen: dict[str, tuple[RunInfo, Cause]] = field(default_factory=dict)
    once_failing: set[str] = field(default_factory=set)


def timeline_of(history: History, run: Run) -> Timeline:
    timeline = Timeline(history.series_of(run.info))
    causes = {cause.id: _attributes(cause) for cause in causes_of(run)}
    failing = {attribute_of(p.target) for p in run.packages if p.verdict.failing}
    later: Run | None = None
    for age, info in enumerate(reversed(timeline.nights)):
        if age > _RECENT_NIGHTS and not causes and not failing:
            break
        night = history.load(info, (Verdict.BROKEN, Verdict.AT_RISK))
        unchecked = set(map(attribute_of, history.targets(info, Verdict.UNKNOWN)))
        if later and age <= _RECENT_NIGHTS:
            returned = unchecked & {attribute_of(package.target) for package in later.packages}
            earlier = tuple(history.last_checked(info, returned).values())
            timeline.regressions += _regressions(
                replace(night, packages=night.packages + earlier), later
            )
        then = {attribute_of(package.target) for package in night.packages}
        present = {cause.id: cause for cause in causes_of(night)}
        timeline.once_failing |= then
        timeline.last_seen = {
            key: (info, cause) for key, cause in present.items()
        } | timeline.last_seen
        timeline.failing_since |= dict.fromkeys(failing & then, info)
        timeline.cause_since |= dict.fromkeys(causes.keys() & present.keys(), info)
        # A night on which something could not be checked does not end its streak.
        failing &= then | unchecked
        causes = {key: hurt for key, hurt in causes.items() if key in present or hurt & unchecked}
        later = night
    if later and later.info.id == timeline.nights[0].id and len(timeline.nights) <= _RECENT_NIGHTS:
        timeline.regressions += _regressions(None, later)
    return timeline


def _attributes(cause: Cause) -> set[str]:
    return set(map(attribute_of, cause.targets))


def _regressions(before: Run | None, night: Run) -> list[Regression]:
    diff = Diff(before, night)
    found = (
        Regression(night.info, c, list(filter(diff.is_regression, c.packages))) for c in diff.causes
    )
    return [regression for regression in found if regression.packages]
