"""A run among the nights before it: since when things fail, and what each night's news was."""

from dataclasses import dataclass, field
from typing import NamedTuple

from closurescan.history.causes import Cause
from closurescan.history.diff import Diff
from closurescan.history.grouping import causes_of, found_causes
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known, failures_by_night, judged_in
from closurescan.history.news import news_in
from closurescan.history.public import Publisher
from closurescan.model.forecasts import Basis
from closurescan.model.runs import Run, RunInfo, attribute_of

_RECENT_NIGHTS = 30


class Sighting(NamedTuple):
    """A cause as one night had it."""

    night: RunInfo
    cause: Cause


@dataclass
class Timeline:
    """What the site says of earlier nights. All of it is public."""

    nights: list[RunInfo] = field(default_factory=list)
    failing_since: dict[str, RunInfo] = field(default_factory=dict)  # by attribute
    cause_since: dict[str, RunInfo] = field(default_factory=dict)
    news: list[Sighting] = field(default_factory=list)  # of recent nights, newest first
    # By each night's id, how many packages it could not check that had failed before.
    unchecked_failures: dict[int, int] = field(default_factory=dict)
    last_seen: dict[str, Sighting] = field(default_factory=dict)  # each recent cause, by its id
    failed: list[RunInfo] = field(default_factory=list)  # the sweeps that did not finish


def timeline_of(history: History, run: RunInfo, publisher: Publisher) -> Timeline:
    nights = history.series_of(run)
    timeline = Timeline([publisher.info(info) for info in nights])
    timeline.failed = failed_nights(history, run.series, publisher)
    # What the oldest night has is no news once the nights before it have been pruned.
    is_pruned = sum(info.id < nights[0].id for info in history.runs()) < nights[0].id - 1
    before: Run | None = None
    unbuilt_before: set[tuple[str, str]] = set()
    for place, failures in enumerate(failures_by_night(history, nights)):
        night, standing = timeline.nights[place], failures.standing
        # A night on which something could not be checked does not end its streak.
        failing = (attribute_of(package.target) for package in standing.packages)
        timeline.failing_since = {k: timeline.failing_since.get(k, night) for k in failing}
        timeline.unchecked_failures[night.id] = len(failures.unchecked)
        present = [cause.id for cause in found_causes(standing)]

        age = len(nights) - 1 - place
        if age <= _RECENT_NIGHTS:
            causes = causes_of(publisher.run(history.load(nights[place], only_causes=True)))
            present += [cause.id for cause in causes]
            timeline.last_seen |= {cause.id: Sighting(night, cause) for cause in causes}
            unbuilt = _without_binaries(causes)
            if age < _RECENT_NIGHTS and (place > 0 or not is_pruned):
                diff = _diff_of(history, before, failures.seen, not unbuilt <= unbuilt_before)
                timeline.news[:0] = (Sighting(night, c) for c in news_in(publisher.diff(diff)))
            unbuilt_before = unbuilt
        timeline.cause_since = {key: timeline.cause_since.get(key, night) for key in present}
        before = standing
    return timeline


def failed_nights(history: History, series: tuple[str, ...], publisher: Publisher) -> list[RunInfo]:
    return [publisher.info(info) for info in history.runs_in(series) if history.has_failed(info)]


def _without_binaries(causes: list[Cause]) -> set[tuple[str, str]]:
    """Pair the id of each pin and each failed evaluation with each attribute that it affects."""
    pairs: set[tuple[str, str]] = set()
    for cause in causes:
        if not cause.is_found:
            pairs.update((cause.id, attribute_of(target)) for target in cause.targets)
    return pairs


def _diff_of(history: History, before: Run | None, failures: Run, has_other_news: bool) -> Diff:
    """Most nights can be compared by their failures alone, which are far quicker to load."""
    earlier = before.info if before else None
    if has_other_news:
        return diff_with_last_known(history, earlier, history.load(failures.info))
    diff = Diff(before, failures)
    by_run = {attribute_of(p.target) for p in diff.regressions if p.basis is Basis.RUN}
    # The failures alone do not tell whether the night before had only the model to go by.
    if earlier and by_run and not by_run.isdisjoint(judged_in(history, earlier, Basis.MODEL)):
        return diff_with_last_known(history, earlier, failures)
    return diff
