"""All that a site shows of one series, with nothing private left in it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from closurescan.history.causes import Cause
from closurescan.history.diff import Diff
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known
from closurescan.history.nights import Nights, patch_key
from closurescan.history.public import PublicDiff, Publisher
from closurescan.history.timeline import Timeline, failed_nights, timeline_of
from closurescan.history.triage import Mute, Triage
from closurescan.model.runs import RunInfo
from closurescan.report.addresses import Addresses
from closurescan.report.site.summary import State, state_of


def reported_diff(history: History, run: RunInfo, against: RunInfo | None = None) -> Diff:
    """Compare a run with another, or else with the last night that anybody has heard of."""
    if against:
        return diff_with_last_known(history, against, history.load(run))
    reported = Nights(history).reported_before(run)
    return diff_with_last_known(
        history, next(reversed(reported), None), history.load(run), reported
    )


@dataclass(frozen=True)
class Report:
    """All that the pages of one configuration are made from."""

    diff: PublicDiff | None  # None until some run has finished
    addresses: Addresses = field(default_factory=Addresses)
    timeline: Timeline = field(default_factory=Timeline)
    failed: RunInfo | None = None  # a later run, which did not finish
    claims: dict[str, str] = field(default_factory=dict)
    mutes: dict[str, Mute] = field(default_factory=dict)
    patches: dict[str, str] = field(default_factory=dict)  # as the history stores them

    @classmethod
    def of(
        cls,
        history: History,
        series: tuple[str, ...],
        diff: Diff | None,
        addresses: Addresses,
        publisher: Publisher,
    ) -> "Report":
        if diff is None:
            failed = failed_nights(history, series, publisher)
            return cls(None, addresses, Timeline(failed=failed), next(reversed(failed), None))
        run, triage = diff.new.info, Triage(history.database)
        later = history.failed_since(run)
        return cls(
            publisher.diff(diff),
            addresses,
            timeline_of(history, run, publisher),
            later and publisher.info(later),
            triage.claims(),
            triage.mutes(),
            Nights(history).patches_of(run),
        )

    @property
    def latest(self) -> RunInfo | None:
        return self.failed or (self.diff.new.info if self.diff else None)

    @cached_property
    def causes(self) -> list[Cause]:
        """Tonight's causes, with their patches. What has never been seen to evaluate is none."""
        news = {cause.id for _, cause in self.timeline.news}
        causes = self.diff.causes if self.diff else []
        return [
            self._with_patches(cause)
            for cause in causes
            if cause.complaint is None or cause.id in news or cause.maintainers
        ]

    def _with_patches(self, cause: Cause) -> Cause:
        # Before format 6 a patch did not say whom it mends.
        anyones = cause.entry_in(self.patches) if len(cause.culprits) == 1 else None
        culprits = []
        for culprit in cause.culprits:
            patch = self.patches.get(patch_key(cause.id, culprit.target or ""), anyones)
            culprits.append(replace(culprit, patch=patch))
        return replace(cause, culprits=culprits)

    @cached_property
    def state(self) -> State:
        tonight = self.diff.new.info.id if self.diff else 0
        unsettled = self.timeline.unchecked_failures.get(tonight, 0)
        return state_of(None if self.failed else self.diff, unsettled)

    def moment(self, info: RunInfo) -> str:
        """Its date, with as much of the time as tells it from the other runs."""
        time = info.time
        length = next((n for n in (10, 16) if self._sharing[time[:n]] <= 1), 19)
        return time[:length].replace("T", " ") + " UTC" * (length > 10)

    @cached_property
    def _sharing(self) -> Counter[str]:
        """How many runs there are on each day, and in each minute."""
        old = self.diff.old if self.diff else None
        runs = (*self.timeline.nights, *self.timeline.failed, *([old.info] if old else []))
        times = {info.uid: info.time for info in runs}
        return Counter(time[:length] for time in times.values() for length in (10, 16))
