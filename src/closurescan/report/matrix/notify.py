"""Tells the rooms about a run."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from closurescan.history.diff import Diff
from closurescan.history.grouping import causes_of
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known, failures_after
from closurescan.history.public import Publisher
from closurescan.history.triage import Triage
from closurescan.model.runs import RunInfo
from closurescan.report.addresses import Addresses
from closurescan.report.matrix.announcements import Announcer, Plan, failure_message
from closurescan.report.matrix.descriptions import Pings
from closurescan.report.matrix.outbox import Message, Outbox, Threads
from closurescan.report.matrix.settings import MatrixSettings


class Notifier:
    """Plans what each room has not heard yet, stores it, and sends it."""

    def __init__(
        self,
        history: History,
        settings: MatrixSettings,
        addresses: Addresses,
        publisher: Publisher,
        *,
        from_the_start: bool = False,
    ) -> None:
        """`from_the_start` tells a room that has heard nothing of a series all that fails in it."""
        self._addresses = addresses
        self._from_the_start = from_the_start
        self._history = history
        self._publisher = publisher
        self._settings = settings
        self._outbox = Outbox(history.database)
        self._triage = Triage(history.database)
        self._keys: dict[tuple[tuple[str, ...], str, str], str] = {}  # by series, room and cause

    def preview(self, runs: list[RunInfo], against: RunInfo | None = None) -> list[Message]:
        """What `send` would send. It needs no server, and changes nothing."""
        planned = (message for run in runs for message in self._plan(run, against).messages)
        return [*self._outbox.pending(self._settings.all_rooms), *planned]

    def send(
        self, runs: list[RunInfo], against: RunInfo | None, warn: Callable[[str], None]
    ) -> list[Message]:
        from closurescan.report.matrix.client import Client

        # They are stored first, so that none is lost for want of a token or a server.
        for run in runs:
            plan = self._plan(run, against)
            threads = {(room, self._key(run, room, c)): t for (room, c), t in plan.threads.items()}
            self._outbox.add(self._settings.rooms[0], _name(run), plan.messages, threads)
            for cause in plan.fixed:  # Should it come back, somebody has to hear of it.
                self._triage.set_claim(cause, None)
        with Client(self._settings, "notify", warn) as client:
            return self._outbox.deliver(client, self._settings.all_rooms)

    def _plan(self, run: RunInfo, against: RunInfo | None) -> Plan:
        announced = self._outbox.announced(self._settings.rooms[0])
        if _name(run) in announced:
            return Plan()
        if not run.finished:
            return Plan([failure_message(self._publisher.info(run), self._settings.rooms[0])])
        # If a night went unannounced, its news is told with this one's.
        earlier = self._history.series_of(run)[:-1]
        known = [night for night in earlier if night.uid in announced]
        if not self._from_the_start:
            known[:0] = takewhile(lambda night: night.uid not in announced, earlier)
        before, among = (against, None) if against else (next(reversed(known), None), known)
        diff = diff_with_last_known(self._history, before, self._history.load(run), among)
        failures = failures_after(self._history, [*earlier, run])
        quiet = {*self._triage.claims(), *self._triage.mutes()}
        announcer = Announcer(
            self._publisher.diff(diff),
            run.series,
            self._settings,
            self._addresses.within(run.configuration_name),
            Pings(self._settings, quiet, self._triage.opted_out()),
            failures.unsettled if failures else (),
        )
        return announcer.plan(self._threads_of(diff))

    def _threads_of(self, diff: Diff) -> Threads:
        """Each series has threads of its own. It takes over those of the runs that it has taken over."""
        run, stored = diff.new.info, self._outbox.threads()
        old_causes = causes_of(self._publisher.run(diff.old)) if diff.old else []
        had = {each for cause in old_causes for each in cause.ids}
        names = [run.subject, run.named_subject, *((*run.subject, n) for n in run.former_names)]
        in_use = {info.series for info in self._history.runs()}
        found: Threads = {}
        # The thread of the most alike series comes last, and wins.
        for (room, key), thread in sorted(
            stored.items(), key=lambda it: len(set(it[1].series).intersection(run.series))
        ):
            cause, is_own = key.rpartition("/")[2], thread.series == run.series
            its_name = tuple(
                word for word in thread.series if not word.startswith(("night ", "with "))
            )
            is_left = thread.series not in in_use or thread.series == run.subject
            is_inherited = is_left and its_name in names and cause in had
            if is_own or is_inherited:
                found[room, cause] = replace(thread, series=run.series)
                self._keys.pop((run.series, room, cause), None)
                if is_own or thread.series not in in_use:
                    self._keys[run.series, room, cause] = key
        return found

    def _key(self, run: RunInfo, room: str, cause: str) -> str:
        """A thread that is taken over stays under its key, so that no copy of it is left behind."""
        own = f"{hashlib.sha256(ascii(run.series).encode()).hexdigest()[:12]}/{cause}"
        return self._keys.get((run.series, room, cause), own)


def _name(run: RunInfo) -> str:
    """A run that failed may be resumed, and is then news again."""
    return run.uid if run.finished else f"{run.uid} failed"
