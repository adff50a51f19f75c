"""Decides what to say about a run: a pure function of its diff and of what was said before."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from closurescan.history.causes import Cause
from closurescan.history.diff import Change, Diff, has_only_outlook, is_unchecked, may_be_worse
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
from closurescan.report.runs import diff_tally, reach

_MOST_NEW_THREADS = 20  # Further causes share one.
_CAUSES_IN_A_DIGEST = 10
_GRAVITY = {None: 0, EXPOSED: 1, CONFLICT: 1, UNEVALUATED: 1, "at-risk": 2, "broken": 3}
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
        self._gaps = _Gaps(diff, unsettled)
        self._news = {cause.id for cause in news_in(diff)}
        self._plan = Plan()

    def plan(self, threads: Threads) -> Plan:
        diff = self._diff
        before = {cause.id: states_of(cause) for cause in causes_of(diff.old)} if diff.old else {}
        told = {
            cause: (room, thread)
            for (room, cause), thread in threads.items()
            if room in self._settings.all_rooms
        }
        untold: list[tuple[str, Cause]] = []
        for cause in diff.causes:
            room, thread = cause.entry_in(told) or (self._room_for(cause), None)
            known = before.get(cause.id, {})
            if thread and thread.is_open:
                # A thread from before its cause was merged with others knows only its own part.
                known = thread.told if cause.id in told else known | thread.told
            worse = self._worse(cause, known)
            if thread is None and worse:
                untold.append((room, cause))
            elif thread and (worse or thread.is_open):
                if worse:
                    words = self._spreading(cause, worse, is_back=not thread.is_open)
                    self._say(room, cause, words, thread.root)
                self._remember(room, cause, thread, known)
        for room, cause in untold[:_MOST_NEW_THREADS]:
            root = self._say(room, cause, self._opening(cause))
            thread = Thread(root, cause.title, self._series)
            self._remember(room, cause, thread, before.get(cause.id, {}))
        sharing = untold[_MOST_NEW_THREADS:]
        for room in dict.fromkeys(room for room, _ in sharing):
            self._digest(room, [cause for its_room, cause in sharing if its_room == room], before)
        self._close_fixed(threads)
        self._sum_up(len(sharing))
        return self._plan

    def _room_for(self, cause: Cause) -> str:
        return self._settings.room_for(culprit_names(cause), cause.targets)

    def _worse(self, cause: Cause, known: Mapping[str, str]) -> list[str]:
        states = states_of(cause)
        worse = [name for name in states if _GRAVITY[states[name]] > _GRAVITY[known.get(name)]]
        if cause.is_found:
            first_seen = _first_seen(self._diff, cause)
            return [name for name in worse if name not in first_seen]
        # A pin is news once, and not when another package comes to depend on it.
        is_news = cause.id in self._news and not (cause.pin and known)
        return worse if is_news else []

    def _remember(self, room: str, cause: Cause, thread: Thread, known: Mapping[str, str]) -> None:
        # Those that could not be checked are remembered, so that their return is no news.
        told = states_of(cause) | {name: known[name] for name in self._gaps.among(known)}
        bringers = sorted(
            {
                attribute_of(c.reproduction.between[0])
                for c in cause.conflicts
                if c.reproduction.between
            }
        )
        thread = replace(thread, told=told, bringers=tuple(bringers), is_open=True)
        self._plan.threads[room, cause.id] = thread

    def _say(
        self, room: str, cause: Cause, words: Iterator[Paragraph], root: str | None = None
    ) -> str:
        pings, people = self._pings.for_cause(cause)
        first, *rest = words
        key = _key(self._run, room, cause.id)
        self._plan.messages.append(
            Message(key, room, content_of([first, people, *rest], pings), root)
        )
        return key

    def _digest(
        self, room: str, causes: list[Cause], before: Mapping[str, Mapping[str, str]]
    ) -> None:
        """Tell many small causes in one thread, and ping each of their maintainers there once."""
        batches: list[tuple[list[Paragraph], list[str]]] = [([], [])]
        pinged: set[str] = set()
        for cause in causes:
            pings, people = self._pings.for_cause(cause)
            fresh = [user for user in pings if user not in pinged]
            pinged.update(fresh)
            lines, users = batches[-1]
            if len(users + fresh) > self._settings.max_pings or len(lines) >= _CAUSES_IN_A_DIGEST:
                batches.append(([], []))
            example = f": {wording.example_words(cause.example)}" if cause.example else ""
            said = [bold(cause.title), f" affects {reach(cause)}{example[:300]}. ", *people]
            batches[-1][0].append(said)
            batches[-1][1].extend(fresh)

        root = _key(self._run, room, "digest 0")
        heading: Paragraph = [bold(counted(len(causes), "smaller cause")), f" in {self._run.name}:"]
        for number, (lines, users) in enumerate(batches):
            if number == 0:
                message = Message(root, room, content_of([heading, *lines], users))
            else:
                key = _key(self._run, room, f"digest {number}")
                message = Message(key, room, content_of(lines, users), root)
            self._plan.messages.append(message)
        for cause in causes:
            thread = Thread(root, cause.title, self._series, is_shared=True)
            self._remember(room, cause, thread, before.get(cause.id, {}))

    def _close_fixed(self, threads: Threads) -> None:
        present = {each for cause in self._diff.causes for each in cause.ids}
        closed: set[tuple[str, str]] = set()
        for (room, cause), thread in threads.items():
            is_gone = thread.is_open and cause not in present and room in self._settings.all_rooms
            hurt = dict.fromkeys(thread.bringers, CONFLICT) | thread.told
            if not is_gone or self._gaps.among(hurt):
                continue
            if (thread.root, thread.title) not in closed:  # It may stand under two ids.
                closed.add((thread.root, thread.title))
                harm = "is exposed to" if EXPOSED in thread.told.values() else "fails because of"
                now = f" in {self._run.name}: nothing {harm} {thread.title} now."
                said: Paragraph = [bold("Fixed"), now]
                key = _key(self._run, room, cause)
                self._plan.messages.append(Message(key, room, content_of([said]), thread.root))
            self._plan.threads[room, cause] = replace(thread, told={}, is_open=False)
            self._plan.fixed.append(cause)

    def _sum_up(self, sharing: int) -> None:
        diff = self._diff
        is_first_word = diff.old is None and self._run.counts.get(Verdict.UNKNOWN)
        has_news = diff.has_new_arguments or any(diff.packages[change] for change in _NEWS)
        if self._plan.messages or is_first_word or has_news:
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
        if foreseen := len(diff.foreseen):
            yield [f"{counted(foreseen, 'package')} had no binaries, and only a forecast."]
        if unknown := len(diff.unseen):
            yield [f"The run is incomplete: {counted(unknown, 'package')} could not be checked."]
        if sharing:
            yield [f"The smallest share one thread: {counted(sharing, 'cause')}."]
        if url := self._addresses.on_site("index.html"):
            yield [link(url)]

    def _opening(self, cause: Cause) -> Iterator[Paragraph]:
        yield [bold(cause.title), f" affects {reach(cause)} in {self._run.name}."]
        yield from described(cause, self._addresses)
        yield from (["Changed: ", sentence] for sentence in self._diff.what_changed(cause)[:5])

    def _spreading(self, cause: Cause, worse: list[str], *, is_back: bool) -> Iterator[Paragraph]:
        what, states = bold("Back" if is_back else "Spreading"), states_of(cause)
        yield [what, f" in {self._run.name}: {cause.title} now affects {reach(cause)}."]
        yield ["New or worse: ", *joined([code(f"{name} ({states[name]})") for name in worse])]


def failure_message(run: RunInfo, room: str) -> Message:
    why = without_hashes(run.failure or "it was cut short")
    said: Paragraph = [
        bold(f"closurescan: {run.name} is incomplete"),
        f": {why}. Nothing of it counts as checked.",
    ]
    return Message(_key(run, room, "failure"), room, content_of([said]))


class _Gaps:
    """The packages of which a night cannot say that they are better than the room was told."""

    def __init__(self, diff: Diff, unsettled: Collection[str]) -> None:
        def those(test: Callable[[PackageResult], object]) -> set[str]:
            return {attribute_of(package.target) for package in diff.new.packages if test(package)}

        lost = {attribute_of(package.target) for package in diff.lost}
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
