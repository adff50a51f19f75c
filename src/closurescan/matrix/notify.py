"""Tells the rooms about a run."""

from collections.abc import Callable

from closurescan.history.diff import Diff
from closurescan.history.history import History
from closurescan.history.triage import Triage
from closurescan.matrix.announcements import Announcer, Plan
from closurescan.matrix.outbox import Message, Outbox
from closurescan.matrix.settings import MatrixSettings
from closurescan.model.runs import RunInfo
from closurescan.report.addresses import Addresses


class Notifier:
    def __init__(self, history: History, settings: MatrixSettings, addresses: Addresses) -> None:
        self._history = history
        self._settings = settings
        self._outbox = Outbox(history.database)
        self._triage = Triage(history.database)
        quiet = {*self._triage.claims(), *self._triage.mutes()}
        self._announcer = Announcer(settings, addresses, quiet, self._triage.opted_out())

    def preview(self, runs: list[RunInfo], against: RunInfo | None = None) -> list[Message]:
        """What `send` would send. It needs no server, and changes nothing."""
        planned = (message for run in runs for message in self._plan(run, against).messages)
        return [*self._outbox.pending(self._settings.all_rooms), *planned]

    def send(
        self, runs: list[RunInfo], against: RunInfo | None, warn: Callable[[str], None]
    ) -> list[Message]:
        from closurescan.matrix.client import Client

        with Client(self._settings, warn) as client:
            for run in runs:
                plan = self._plan(run, against)
                self._outbox.add(self._settings.rooms[0], _name(run), plan.messages, plan.threads)
                for cause in plan.fixed:  # Should it come back, somebody has to hear of it.
                    self._triage.set_claim(cause, None)
            return self._outbox.deliver(client, self._settings.all_rooms)

    def _plan(self, run: RunInfo, against: RunInfo | None) -> Plan:
        announced = self._outbox.announced(self._settings.rooms[0])
        if _name(run) in announced:
            return Plan()
        if not run.finished:
            return Plan([self._announcer.failure(run)])
        # If a night went unannounced, its news is told with this one's.
        earlier = self._history.series_of(run)[:-1]
        told = [night for night in earlier if night.uid in announced]
        before = against or next(reversed(told or earlier), None)
        diff = Diff(self._history.load(before) if before else None, self._history.load(run))
        return self._announcer.plan(diff, self._outbox.threads())


def _name(run: RunInfo) -> str:
    """A run that failed may be resumed, and is then news again."""
    return run.uid if run.finished else f"{run.uid} failed"
