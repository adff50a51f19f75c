"""All that a site shows of one series, with nothing private left in it."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from closurescan.history.diff import Diff
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known
from closurescan.history.nights import Nights
from closurescan.history.privacy import Privacy
from closurescan.history.timeline import Timeline, failed_nights, timeline_of
from closurescan.history.triage import Mute, Triage
from closurescan.model.runs import Run, RunInfo
from closurescan.report.addresses import Addresses
from closurescan.report.site.summary import State, state_of


@dataclass(frozen=True)
class Report:
    private_diff: Diff | None  # None until some run has finished
    addresses: Addresses = field(default_factory=Addresses)
    privacy: Privacy = field(default_factory=lambda: Privacy(()))
    timeline: Timeline = field(default_factory=Timeline)
    failed: RunInfo | None = None  # a later run, which did not finish
    claims: dict[str, str] = field(default_factory=dict)
    mutes: dict[str, Mute] = field(default_factory=dict)
    patches: dict[str, str] = field(default_factory=dict)  # by cause

    @classmethod
    def of_run(
        cls, history: History, run: RunInfo, against: RunInfo | None, addresses: Addresses
    ) -> "Report":
        nights, triage, failed = (
            Nights(history),
            Triage(history.database),
            history.failed_since(run),
        )
        reported = nights.reported_before(run)
        new, before = history.load(run), against or next(reversed(reported), None)
        privacy = Privacy([*history.runs_in(run.series), *filter(None, [before])])
        return cls(
            diff_with_last_known(history, before, new, None if against else reported),
            addresses,
            privacy,
            timeline_of(history, new, privacy),
            failed and privacy.failed(failed),
            triage.claims(),
            triage.mutes(),
            nights.patches_of(run),
        )

    @classmethod
    def of_series(cls, history: History, series: tuple[str, ...], addresses: Addresses) -> "Report":
        runs = history.runs_in(series)
        if last_good := next((info for info in reversed(runs) if info.finished), None):
            return cls.of_run(history, last_good, None, addresses)
        privacy = Privacy(runs)
        failed = failed_nights(history, series, privacy)
        return cls(None, addresses, privacy, Timeline(failed=failed), next(reversed(failed), None))

    @cached_property
    def diff(self) -> Diff | None:
        def public(run: Run) -> Run:
            return replace(self.privacy.run(run), info=self.privacy.info(run.info))

        diff = self.private_diff
        return diff and Diff(diff.old and public(diff.old), public(diff.new))

    @cached_property
    def state(self) -> State:
        tonight = self.diff.new.info.id if self.diff else 0
        unsettled = self.timeline.unchecked_failures.get(tonight, 0)
        return state_of(None if self.failed else self.diff, unsettled)

    @property
    def has_new_arguments(self) -> bool:
        return self.private_diff is not None and self.private_diff.has_new_arguments

    def moment(self, info: RunInfo) -> str:
        """Its date, with as much of the time as tells it from the other runs."""
        time = info.time
        length = next((n for n in (10, 16) if self._sharing[time[:n]] <= 1), 19)
        return time[:length].replace("T", " ") + " UTC" * (length > 10)

    @cached_property
    def _sharing(self) -> Counter[str]:
        """How many runs there are on each day, and in each minute."""
        old = self.private_diff and self.private_diff.old
        runs = (*self.timeline.nights, *self.timeline.failed, *([old.info] if old else []))
        times = {info.uid: info.time for info in runs}
        return Counter(time[:length] for time in times.values() for length in (10, 16))
