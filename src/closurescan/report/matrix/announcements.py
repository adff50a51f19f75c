"""Decides what to say about a run: a pure function of its diff and of what was said before."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from closurescan.history.causes import Cause
from closurescan.history.diff import Change, Diff, Gap, has_only_outlook, is_unchecked, may_be_worse
from closurescan.history.grouping import causes_of
from closurescan.history.news import news_in
from closurescan.history.public import PublicDiff
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.paths import without_hashes
from closurescan.model.results import PackageResult
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import counted
from closurescan.report import wording
from closurescan.report.addresses import Addresses
from closurescan.report.causes import reach
from closurescan.report.matrix.descriptions import (
    CONFLICT,
    EXPOSED,
    UNEVALUATED,
    Pings,
    culprit_names,
    described,
    states_of,
)
from closurescan.report.matrix.messages import Paragraph, bold, code, content_of, joined, link
from closurescan.report.matrix.outbox import Message, Thread, Threads
from closurescan.report.matrix.settings import MatrixSettings
from closurescan.report.runs import diff_tally

_MOST_NEW_THREADS = 20  # Further causes share one.
_CAUSES_IN_A_DIGEST = 10
_GRAVITY = {None: 0, EXPOSED: 1, CONFLICT: 1, UNEVALUATED: 1, Verdict.AT_RISK: 2, Verdict.BROKEN: 3}
_NEWS = (
    Change.EVALUATION_BROKEN,
    Change.FIRST_SEEN_BY_RUN,
    Change.NEWLY_EXPOSED,
    Change.NEWLY_FIXED,
    Change.NO_LONGER_CHECKED,
)


@dataclass
class Plan:
    """What to send, and what to remember once that is stored."""

    messages: list[Message] = field(default_factory=list)
    threads: Threads = field(default_factory=dict)  # those that have changed
    fixed: list[str] = field(default_factory=list)  # causes


class Announcer:
    """Plans the messages about one finished run."""

    def __init__(
        self,
        diff: PublicDiff,
        series: tuple[str, ...],
        settings: MatrixSettings,
        addresses: Addresses,
        pings: Pings,
        unsettled: Collection[str],
    ) -> None:
        """The `unsettled` attributes have failed, and are not known to be better."""
        self._diff = diff
        self._run = diff.new.info
        self._series = series
        self._settings = settings
        self._addresses = addresses
        self._pings = pings
        self._blind_spots = _BlindSpots(diff, unsettled)
        self._news = {cause.id for cause in news_in(diff)}
        self._plan = Plan()
        self._before: dict[str, dict[str, str]] = {}
        if diff.old:
            self._before = {cause.id: states_of(cause) for cause in causes_of(diff.old)}

    def plan(self, threads: Threads) -> Plan:
        rooms = self._settings.all_rooms
        in_our_rooms = {key: thread for key, thread in threads.items() if key[0] in rooms}
        told = {cause: (room, thread) for (room, cause), thread in in_our_rooms.items()}
        untold: list[Cause] = []
        for cause in self._diff.causes:
            if entry := cause.entry_in(told):
                self._follow_up(cause, *entry, is_own=cause.id in told)
            elif self._worse(cause, self._known_before(cause)):
                untold.append(cause)
        for cause in untold[:_MOST_NEW_THREADS]:
            room = self._room_for(cause)
            thread = Thread(self._say(room, cause, self._opening(cause)), cause.title, self._series)
            self._remember(room, cause, thread, self._known_before(cause))
        sharing = untold[_MOST_NEW_THREADS:]
        by_room: dict[str, list[Cause]] = {}
        for cause in sharing:
            by_room.setdefault(self._room_for(cause), []).append(cause)
        for room, causes in by_room.items():
            self._digest(room, causes)
        self._close_fixed(in_our_rooms)
        self._sum_up(len(sharing))
        return self._plan

    def _known_before(self, cause: Cause) -> dict[str, str]:
        return self._before.get(cause.id, {})

    def _follow_up(self, cause: Cause, room: str, thread: Thread, *, is_own: bool) -> None:
        """Say in a cause's thread whether it has spread, or has come back."""
        if not thread.is_open:
            known = self._known_before(cause)
        elif is_own:
            known = thread.told
        else:  # A thread from before its cause was merged with others knows only its own part.
            known = self._known_before(cause) | thread.told
        worse = self._worse(cause, known)
        if worse:
            words = self._spreading(cause, worse, "Spreading" if thread.is_open else "Back")
            self._say(room, cause, words, thread.root)
        if worse or thread.is_open:
            self._remember(room, cause, thread, known)

    def _room_for(self, cause: Cause) -> str:
        return self._settings.room_for(culprit_names(cause), cause.targets)

    def _worse(self, cause: Cause, known: Mapping[str, str]) -> list[str]:
        states = states_of(cause)
        worse = [name for name in states if _GRAVITY[states[name]] > _GRAVITY[known.get(name)]]
        if cause.is_found:
            first_seen = _first_seen(self._diff, cause)
            return [name for name in worse if name not in first_seen]
        # A pin is news once, and not when another package comes to depend on it.
        if cause.id not in self._news or (cause.pin and known):
            return []
        return worse

    def _remember(self, room: str, cause: Cause, thread: Thread, known: Mapping[str, str]) -> None:
        # Those that could not be checked are remembered, so that their return is no news.
        told = states_of(cause) | {name: known[name] for name in self._blind_spots.among(known)}
        pairs = [conflict.reproduction.between for conflict in cause.conflicts]
        bringers = sorted({attribute_of(pair[0]) for pair in pairs if pair})
        thread = replace(thread, told=told, bringers=tuple(bringers), is_open=True)
        self._plan.threads[room, cause.id] = thread

    def _say(
        self, room: str, cause: Cause, words: Iterator[Paragraph], root: str | None = None
    ) -> str:
        """Plan a message about a cause, which names its maintainers after the first paragraph."""
        pings, people = self._pings.for_cause(cause)
        first, *rest = words
        return self._post(room, cause.id, content_of([first, people, *rest], pings), root)

    def _post(
        self, room: str, subject: str, content: dict[str, Any], root: str | None = None
    ) -> str:
        key = _key(self._run, room, subject)
        self._plan.messages.append(Message(key, room, content, root))
        return key

    def _digest(self, room: str, causes: list[Cause]) -> None:
        """Tell many small causes in one thread."""
        heading: Paragraph = [bold(counted(len(causes), "smaller cause")), f" in {self._run.name}:"]
        (lines, users), *replies = self._batches(causes)
        root = self._post(room, "digest 0", content_of([heading, *lines], users))
        for number, (lines, users) in enumerate(replies, 1):
            self._post(room, f"digest {number}", content_of(lines, users), root)
        for cause in causes:
            thread = Thread(root, cause.title, self._series, is_shared=True)
            self._remember(room, cause, thread, self._known_before(cause))

    def _batches(self, causes: list[Cause]) -> Iterator[tuple[list[Paragraph], list[str]]]:
        """Yield the lines and the pings of each message of a digest, which pings nobody twice."""
        lines: list[Paragraph] = []
        users: list[str] = []
        pinged: set[str] = set()
        for cause in causes:
            pings, people = self._pings.for_cause(cause)
            fresh = [user for user in pings if user not in pinged]
            pinged.update(fresh)
            if len(users + fresh) > self._settings.max_pings or len(lines) >= _CAUSES_IN_A_DIGEST:
                yield lines, users
                lines, users = [], []
            example = f": {wording.example_words(cause.example)}" if cause.example else ""
            lines.append([bold(cause.title), f" affects {reach(cause)}{example[:300]}. ", *people])
            users += fresh
        yield lines, users

    def _close_fixed(self, threads: Threads) -> None:
        present = {each for cause in self._diff.causes for each in cause.ids}
        closed: set[tuple[str, str]] = set()
        for (room, cause), thread in threads.items():
            hurt = dict.fromkeys(thread.bringers, CONFLICT) | thread.told
            if not thread.is_open or cause in present or self._blind_spots.among(hurt):
                continue
            if (thread.root, thread.title) not in closed:  # It may stand under two ids.
                closed.add((thread.root, thread.title))
                harm = "is exposed to" if EXPOSED in thread.told.values() else "fails because of"
                now = f" in {self._run.name}: nothing {harm} {thread.title} now."
                self._post(room, cause, content_of([[bold("Fixed"), now]]), thread.root)
            self._plan.threads[room, cause] = replace(thread, told={}, is_open=False)
            self._plan.fixed.append(cause)

    def _sum_up(self, sharing: int) -> None:
        diff = self._diff
        starts_incomplete = diff.old is None and self._run.counts.get(Verdict.UNKNOWN)
        has_news = diff.has_new_arguments or any(diff.packages[change] for change in _NEWS)
        if self._plan.messages or starts_incomplete or has_news:
            room, words = self._settings.rooms[0], list(self._summary(sharing))
            summary = Message(_key(self._run, room, "summary"), room, content_of(words))
            self._plan.messages.insert(0, summary)

    def _summary(self, sharing: int) -> Iterator[Paragraph]:
        diff, run = self._diff, self._run
        tally = f"{diff_tally(diff)} since {diff.old.info.name}" if diff.old else run.tally
        # Some attributes of a large set never evaluate.
        causes = [c for c in diff.causes if c.complaint is None or c.id in self._news]
        yield [bold(f"closurescan, {run.name}"), f": {tally}; {counted(len(causes), 'cause')}."]
        if diff.has_new_arguments:
            yield ["Its config or overlays have changed since then."]
        if foreseen := len(diff.unchecked(Gap.FORECAST)):
            yield [f"{counted(foreseen, 'package')} had no binaries, and only a forecast."]
        if unknown := len(diff.unchecked(Gap.WITHOUT_FORECAST)):
            yield [f"The run is incomplete: {counted(unknown, 'package')} could not be checked."]
        if sharing:
            yield [f"The smallest share one thread: {counted(sharing, 'cause')}."]
        yield link(self._addresses.on_site("index.html"))

    def _opening(self, cause: Cause) -> Iterator[Paragraph]:
        yield [bold(cause.title), f" affects {reach(cause)} in {self._run.name}."]
        yield from described(cause, self._addresses)
        yield from (["Changed: ", sentence] for sentence in self._diff.what_changed(cause)[:5])

    def _spreading(self, cause: Cause, worse: list[str], heading: str) -> Iterator[Paragraph]:
        states = states_of(cause)
        yield [bold(heading), f" in {self._run.name}: {cause.title} now affects {reach(cause)}."]
        yield ["New or worse: ", *joined([code(f"{name} ({states[name]})") for name in worse])]


def failure_message(run: RunInfo, room: str) -> Message:
    why = without_hashes(run.failure or "it was cut short")
    said: Paragraph = [
        bold(f"closurescan: {run.name} is incomplete"),
        f": {why}. Nothing of it counts as checked.",
    ]
    return Message(_key(run, room, "failure"), room, content_of([said]))


class _BlindSpots:
    """The packages of which a night cannot say that they are better than the room was told."""

    def __init__(self, diff: Diff, unsettled: Collection[str]) -> None:
        def those(test: Callable[[PackageResult], object]) -> set[str]:
            return {attribute_of(package.target) for package in diff.new.packages if test(package)}

        lost = {attribute_of(package.target) for package in diff.unchecked(Gap.LOST)}
        self._without_verdict = those(is_unchecked) | lost
        self._unevaluated = those(lambda package: not package.outputs) & self._without_verdict
        self._in_part = those(may_be_worse)
        self._only_modelled = those(lambda p: p.basis is Basis.MODEL).intersection(unsettled)
        # A package that is built has no forecast, but its notes show whether the mix is there.
        mixed = those(lambda p: p.forecast is None and p.is_noted_as_mixed)
        self._without_outlook = (self._without_verdict - those(has_only_outlook)) | mixed

    def among(self, told: Mapping[str, str]) -> list[str]:
        return [name for name, state in told.items() if self._may_still_be(name, state)]

    def _may_still_be(self, name: str, state: str) -> bool:
        if state == EXPOSED:
            return name in self._without_outlook
        if state == UNEVALUATED:
            return name in self._unevaluated
        is_partly_seen = name in self._in_part and state == Verdict.BROKEN
        return name in self._without_verdict or is_partly_seen or name in self._only_modelled


def _first_seen(diff: Diff, cause: Cause) -> set[str]:
    """Nobody is called for a failure that may always have been there."""
    return {
        attribute_of(package.target)
        for package in cause.packages
        if all(diff.may_be_old(package, each) for each in cause.findings_in(package))
    }


def _key(run: RunInfo, room: str, subject: str) -> str:
    return hashlib.sha256(ascii((run.uid, room, subject)).encode()).hexdigest()[:32]
