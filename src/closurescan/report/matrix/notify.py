"""Tells the rooms about a run."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from closurescan.history.diff import Diff
from closurescan.history.grouping import causes_of
from closurescan.history.last_known import diff_since, failures_after
from closurescan.model.runs import RunInfo, named_subject_of
from closurescan.report.matrix.announcements import Announcer, Plan, failure_message
from closurescan.report.matrix.client import Client
from closurescan.report.matrix.descriptions import Pings
from closurescan.report.matrix.outbox import Message, Outbox, Threads, cause_in, thread_key
from closurescan.report.matrix.settings import MatrixContext


class Notifier:
    """A notifier plans what each room has not heard yet, stores it, and sends it."""

    def __init__(self, context: MatrixContext, *, from_the_start: bool = False) -> None:
        """`from_the_start` tells a room that has heard nothing of a series all that fails in it."""
        self._context = context
        self._from_the_start = from_the_start
        self._outbox = Outbox(context.history.database)
        self._main_room = context.settings.rooms[0]

    def preview(self, runs: list[RunInfo], against: RunInfo | None) -> list[Message]:
        """What `send` would send. It needs no server, and changes nothing."""
        messages = self._outbox.pending(self._context.settings.all_rooms)
        for run in runs:
            messages += self._plan(run, against).messages
        return messages

    def send(
        self, runs: list[RunInfo], against: RunInfo | None, warn: Callable[[str], None]
    ) -> list[Message]:
        # They are stored first, so that none is lost for want of a token or a server.
        for run in runs:
            plan = self._plan(run, against)
            self._outbox.add(self._main_room, _name(run), plan.messages, plan.threads)
            for cause in plan.fixed:  # Should it come back, somebody has to hear of it.
                self._context.triage.set_claim(cause, None)
        with Client(self._context.settings, "notify", warn) as client:
            return self._outbox.deliver(client, self._context.settings.all_rooms)

    def _plan(self, run: RunInfo, against: RunInfo | None) -> Plan:
        """Plan the messages about a run, with its threads under the keys that store them."""
        context, history, triage = self._context, self._context.history, self._context.triage
        announced = self._outbox.announced(self._main_room)
        if _name(run) in announced:
            return Plan()
        if not run.finished:
            return Plan([failure_message(context.publisher.info(run), self._main_room)])
        earlier = history.series_of(run)[:-1]
        # If a night went unannounced, its news is told with this one's.
        diff = diff_since(history, run, self._heard_of(earlier, announced), against)
        failures = failures_after(history, [*earlier, run])
        announcer = Announcer(
            context.publisher.diff(diff),
            run.series,
            context.settings,
            context.addresses.within(run.configuration_name),
            Pings(context.settings, {*triage.claims(), *triage.mutes()}, triage.opted_out()),
            failures.unsettled if failures else (),
        )
        threads, keys = self._threads_of(diff)
        plan = announcer.plan(threads)
        stored = {}
        for (room, cause), thread in plan.threads.items():
            stored[room, keys.get((room, cause)) or thread_key(run.series, cause)] = thread
        return replace(plan, threads=stored)

    def _heard_of(self, nights: list[RunInfo], announced: set[str]) -> list[RunInfo]:
        """Unless all is told from the start, the nights before the first message count as heard."""
        heard = [night for night in nights if night.uid in announced]
        if self._from_the_start:
            return heard
        return [*takewhile(lambda night: night.uid not in announced, nights), *heard]

    def _threads_of(self, diff: Diff) -> tuple[Threads, dict[tuple[str, str], str]]:
        """Find the threads of a series, with those of any series whose runs it has taken over.

        The second result has the keys under which they stay, so that no copy is left behind.
        """
        run = diff.new.info
        old_causes = causes_of(self._context.publisher.run(diff.old)) if diff.old else []
        old_ids = {each for cause in old_causes for each in cause.ids}
        names = [run.subject, run.named_subject, *((*run.subject, n) for n in run.former_names)]
        in_use = {info.series for info in self._context.history.runs()}
        stored = list(self._outbox.threads().items())
        # The thread of the most alike series comes last, and wins.
        stored.sort(key=lambda item: len(set(item[1].series).intersection(run.series)))
        threads: Threads = {}
        keys = {}
        for (room, key), thread in stored:
            cause, is_own = cause_in(key), thread.series == run.series
            is_left = thread.series not in in_use or thread.series == run.subject
            is_inherited = is_left and named_subject_of(thread.series) in names and cause in old_ids
            if is_own or is_inherited:
                threads[room, cause] = replace(thread, series=run.series)
                if is_own or thread.series not in in_use:
                    keys[room, cause] = key
                else:  # The other series goes on, and keeps its own record.
                    keys[room, cause] = thread_key(run.series, cause)
        return threads, keys


def _name(run: RunInfo) -> str:
    """A run that failed may be resumed, and is then news again."""
    return run.uid if run.finished else f"{run.uid} failed"
