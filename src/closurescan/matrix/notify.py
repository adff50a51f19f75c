"""Tells the rooms about a run."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from closurescan.history.causes import causes_of
from closurescan.history.diff import Diff
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known, failures_after
from closurescan.history.triage import Triage
from closurescan.matrix.announcements import Announcer, Plan
from closurescan.matrix.outbox import Message, Outbox, Threads
from closurescan.matrix.settings import MatrixSettings
from closurescan.model.runs import RunInfo
from closurescan.report.addresses import Addresses


class Notifier:
    def __init__(
        self,
        history: History,
        settings: MatrixSettings,
        addresses: Addresses,
        *,
        from_the_start: bool = False,
    ) -> None:
        """`from_the_start` tells a room that has heard nothing of a series all that fails in it."""
        self._addresses = addresses
        self._from_the_start = from_the_start
        self._history = history
        self._settings = settings
        self._outbox = Outbox(history.database)
        self._triage = Triage(history.database)

    def preview(self, runs: list[RunInfo], against: RunInfo | None = None) -> list[Message]:
        """What `send` would send. It needs no server, and changes nothing."""
        planned = (message for run in runs for message in self._plan(run, against).messages)
        return [*self._outbox.pending(self._settings.all_rooms), *planned]

    def send(
        self, runs: list[RunInfo], against: RunInfo | None, warn: Callable[[str], None]
    ) -> list[Message]:
        from closurescan.matrix.client import Client

        # They are stored first, so that none is lost for want of a token or a server.
        for run in runs:
            plan = self._plan(run, against)
            threads = {
                (room, _in_series(run, cause)): each for (room, cause), each in plan.threads.items()
            }
            self._outbox.add(self._settings.rooms[0], _name(run), plan.messages, threads)
            for cause in plan.fixed:  # Should it come back, somebody has to hear of it.
                self._triage.set_claim(cause, None)
        with Client(self._settings, warn) as client:
            return self._outbox.deliver(client, self._settings.all_rooms)

    def _plan(self, run: RunInfo, against: RunInfo | None) -> Plan:
        announced = self._outbox.announced(self._settings.rooms[0])
        if _name(run) in announced:
            return Plan()
        if not run.finished:
            return Plan([self._announcer(run).failure(run)])
        # If a night went unannounced, its news is told with this one's.
        earlier = self._history.series_of(run)[:-1]
        known = [night for night in earlier if night.uid in announced]
        if not self._from_the_start:
            known[:0] = takewhile(lambda night: night.uid not in announced, earlier)
        before, among = (against, None) if against else (next(reversed(known), None), known)
        diff = diff_with_last_known(self._history, before, self._history.load(run), among)
        failures = failures_after(self._history, [*earlier, run])
        announcer = replace(self._announcer(run), unsettled=failures.unsettled if failures else ())
        return announcer.plan(diff, self._threads_of(diff))

    def _announcer(self, run: RunInfo) -> Announcer:
        addresses = self._addresses.within(run.configuration_name)
        quiet = {*self._triage.claims(), *self._triage.mutes()}
        return Announcer(self._settings, addresses, quiet, self._triage.opted_out())

    def _threads_of(self, diff: Diff) -> Threads:
        """Each named configuration has threads of its own, and keeps those from before its name."""
        run, stored = diff.new.info, self._outbox.threads()
        unnamed = {key: thread for key, thread in stored.items() if "/" not in key[1]}
        if run.configuration_name is None:
            return unnamed
        had, prefix = (
            {c.id for c in causes_of(diff.old)} if diff.old else set(),
            _in_series(run, ""),
        )
        adopted = {
            key: replace(thread, series=run.series)
            for key, thread in unnamed.items()
            if key[1] in had and thread.series == run.series[:-1]
        }
        own = {
            (room, c.removeprefix(prefix)): t
            for (room, c), t in stored.items()
            if c.startswith(prefix)
        }
        return adopted | own


def _in_series(run: RunInfo, cause: str) -> str:
    return f"{run.configuration_name}/{cause}" if run.configuration_name else cause


def _name(run: RunInfo) -> str:
    """A run that failed may be resumed, and is then news again."""
    return run.uid if run.finished else f"{run.uid} failed"
