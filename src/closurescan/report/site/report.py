"""All that a site shows of one series, with nothing private left in it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from closurescan.history.causes import Cause
from closurescan.history.diff import Diff
from closurescan.history.history import History, newest
from closurescan.history.nights import Nights, patch_key
from closurescan.history.public import PublicDiff, Publisher
from closurescan.history.timeline import Timeline, failed_nights, timeline_of
from closurescan.history.triage import Mute, Triage
from closurescan.model.runs import RunInfo
from closurescan.report.addresses import Addresses
from closurescan.report.site.summary import SWEEP_FAILED, State, state_of

_DAY, _MINUTE, _SECOND = 10, 16, 19  # An ISO 8601 time has this many characters up to each.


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
            return cls(None, addresses, Timeline(failed=failed), newest(failed))
        run, triage = diff.new.info, Triage(history.database)
        later = history.failed_since(run)
        return cls(
            publisher.diff(diff),
            addresses,
            timeline_of(history, run, publisher),
            publisher.info(later) if later else None,
            triage.claims(),
            triage.mutes(),
            Nights(history).patches_of(run),
        )

    @property
    def latest(self) -> RunInfo | None:
        if self.failed or self.diff is None:
            return self.failed
        return self.diff.new.info

    @cached_property
    def causes(self) -> list[Cause]:
        """Tonight's causes, with their patches. What has never been seen to evaluate is none."""
        if self.diff is None:
            return []
        news = {cause.id for _, cause in self.timeline.news}
        return [
            self._with_patches(cause)
            for cause in self.diff.causes
            if cause.complaint is None or cause.id in news or cause.maintainers
        ]

    def _with_patches(self, cause: Cause) -> Cause:
        unassigned = None
        if len(cause.culprits) == 1:  # Before format 6 a patch did not say whom it mends.
            unassigned = cause.entry_in(self.patches)
        culprits = []
        for culprit in cause.culprits:
            patch = self.patches.get(patch_key(cause.id, culprit.target or ""), unassigned)
            culprits.append(replace(culprit, patch=patch))
        return replace(cause, culprits=culprits)

    @cached_property
    def state(self) -> State:
        if self.failed or self.diff is None:
            return SWEEP_FAILED
        return state_of(self.diff, self.timeline.unchecked_failures.get(self.diff.new.info.id, 0))

    def moment(self, info: RunInfo) -> str:
        """Its date, with as much of the time as tells it from the other runs."""
        day, minute, second = info.time[:_DAY], info.time[:_MINUTE], info.time[:_SECOND]
        if self._sharing[day] <= 1:
            return day
        if self._sharing[minute] <= 1:
            return f"{minute.replace('T', ' ')} UTC"
        return f"{second.replace('T', ' ')} UTC"

    @cached_property
    def _sharing(self) -> Counter[str]:
        """How many runs there are on each day, and in each minute."""
        runs = [*self.timeline.nights, *self.timeline.failed]
        if self.diff and self.diff.old:
            runs.append(self.diff.old.info)
        times = {info.uid: info.time for info in runs}.values()
        return Counter(time[:_DAY] for time in times) + Counter(time[:_MINUTE] for time in times)
