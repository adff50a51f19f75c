"""Decides what to say about a run: a pure function of its diff and of what was said before."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from closurescan.history.causes import Cause
from closurescan.history.diff import Change, Diff, has_only_outlook, is_unchecked, may_be_worse
from closurescan.history.exposures import exposures_by_id
from closurescan.history.problems import exposed_anew
from closurescan.matrix.messages import Paragraph, Part, bold, code, content_of, joined, link, pill
from closurescan.matrix.outbox import Message, Thread, Threads
from closurescan.matrix.settings import USER, MatrixSettings
from closurescan.matrix.topics import CONFLICT, EXPOSED, Topic, topics_of
from closurescan.model.forecasts import Basis
from closurescan.model.paths import without_hashes
from closurescan.model.results import PackageResult, Verdict
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import counted
from closurescan.report.addresses import Addresses
from closurescan.report.runs import diff_tally

_MOST_NEW_THREADS = 20
_GRAVITY = {None: 0, EXPOSED: 1, CONFLICT: 1, Verdict.AT_RISK.value: 2, Verdict.BROKEN.value: 3}
_NEWS = (
    Change.EVALUATION_BROKEN,
    Change.FIRST_SEEN_BY_RUN,
    Change.NEWLY_EXPOSED,
    Change.NEWLY_FIXED,
    Change.NO_LONGER_CHECKED,
)


@dataclass
class Plan:
    messages: list[Message] = field(default_factory=list)
    threads: Threads = field(default_factory=dict)  # those that have changed
    fixed: list[str] = field(default_factory=list)  # causes


@dataclass(frozen=True)
class Announcer:
    settings: MatrixSettings
    addresses: Addresses
    quiet_causes: Collection[str] = ()  # claimed or muted
    opted_out: Collection[str] = ()
    unsettled: Collection[str] = ()  # attributes that failed, and are not known to be better

    def plan(self, diff: Diff, threads: Threads) -> Plan:
        plan, topics = Plan(), topics_of(diff.new)
        before = {topic.id: topic.hurt for topic in topics_of(diff.old)} if diff.old else {}
        new_pins = exposures_by_id(exposed_anew(diff)).keys()
        room_of = {cause: room for room, cause in threads if room in self.settings.all_rooms}
        gaps = _Gaps(diff, self.unsettled)
        opened = 0
        for topic in topics:
            room = room_of.get(topic.id) or self.settings.room_for(topic.culprits, topic.targets)
            thread, hurt = threads.get((room, topic.id)), topic.hurt
            known = thread.told if thread and thread.is_open else before.get(topic.id, {})
            worse = [name for name in hurt if _GRAVITY[hurt[name]] > _GRAVITY[known.get(name)]]
            if topic.cause:
                first_seen = _first_seen(diff, topic.cause)
                worse = [name for name in worse if name not in first_seen]
            elif known or topic.id not in new_pins:
                worse = []  # A pin is news once, and not when another package comes to depend on it.
            if thread is None and worse and (opened := opened + 1) <= _MOST_NEW_THREADS:
                message = self._message(diff, room, topic, self._opening(diff, topic))
                thread = Thread(message.key, topic.title, diff.new.info.series)
                plan.messages.append(message)
            elif thread and worse:
                words = self._spreading(diff, topic, worse, is_back=not thread.is_open)
                plan.messages.append(
                    replace(self._message(diff, room, topic, words), root=thread.root)
                )
            if thread and (worse or thread.is_open):
                # Those that could not be checked are remembered, so that their return is no news.
                told = hurt | {name: known[name] for name in gaps.among(known)}
                conflicts = topic.cause.conflicts if topic.cause else ()
                bringers = sorted({attribute_of(c.between[0]) for c in conflicts if c.between})
                plan.threads[room, topic.id] = replace(
                    thread, told=told, bringers=tuple(bringers), is_open=True
                )
        self._close_fixed(diff.new.info, {topic.id for topic in topics}, gaps, threads, plan)
        is_first_word = diff.old is None and diff.new.info.counts.get(Verdict.UNKNOWN)
        has_news = diff.has_new_arguments or any(diff.packages[change] for change in _NEWS)
        if plan.messages or is_first_word or has_news:
            words = self._summary(diff, len(topics), untold=opened - _MOST_NEW_THREADS)
            room = self.settings.rooms[0]
            summary = Message(_key(diff.new.info, room, "summary"), room, content_of(list(words)))
            plan.messages.insert(0, summary)
        return plan

    def failure(self, run: RunInfo) -> Message:
        why = without_hashes(run.failure or "it was cut short")
        said: Paragraph = [
            bold(f"closurescan: {run.name} is incomplete"),
            f": {why}. Nothing of it counts as checked.",
        ]
        room = self.settings.rooms[0]
        return Message(_key(run, room, "failure"), room, content_of([said]))

    def _close_fixed(
        self, run: RunInfo, present: set[str], gaps: "_Gaps", threads: Threads, plan: Plan
    ) -> None:
        for (room, cause), thread in threads.items():
            is_gone = thread.is_open and cause not in present and room in self.settings.all_rooms
            if is_gone and not gaps.among(dict.fromkeys(thread.bringers, CONFLICT) | thread.told):
                harm = "is exposed to" if EXPOSED in thread.told.values() else "fails because of"
                said: Paragraph = [
                    bold("Fixed"),
                    f" in {run.name}: nothing {harm} {thread.title} now.",
                ]
                plan.messages.append(
                    Message(_key(run, room, cause), room, content_of([said]), thread.root)
                )
                plan.threads[room, cause] = replace(thread, told={}, is_open=False)
                plan.fixed.append(cause)

    def _summary(self, diff: Diff, causes: int, untold: int) -> Iterator[Paragraph]:
        run = diff.new.info
        tally = f"{diff_tally(diff)} since {diff.old.info.name}" if diff.old else run.tally
        yield [bold(f"closurescan, {run.name}"), f": {tally}; {counted(causes, 'cause')}."]
        if diff.has_new_arguments:
            yield ["Its config or overlays have changed since then."]
        if foreseen := len(diff.foreseen):
            yield [f"{counted(foreseen, 'package')} had no binaries, and only a forecast."]
        if unknown := len(diff.unseen):
            yield [f"The run is incomplete: {counted(unknown, 'package')} could not be checked."]
        if untold > 0:
            left = f"{counted(untold, 'smaller cause')} got no thread. To find yours, say "
            yield [left, code("!closurescan mine"), "."]
        if url := self.addresses.on_site("index.html"):
            yield [link(url)]

    def _opening(self, diff: Diff, topic: Topic) -> Iterator[Paragraph]:
        yield [bold(topic.title), f" affects {topic.reach} in {diff.new.info.name}."]
        yield from topic.described(self.addresses)
        changes = diff.what_changed(topic.cause) if topic.cause else []
        yield from (["Changed: ", sentence] for sentence in changes[:5])

    def _spreading(
        self, diff: Diff, topic: Topic, worse: list[str], *, is_back: bool
    ) -> Iterator[Paragraph]:
        what = bold("Back" if is_back else "Spreading")
        yield [what, f" in {diff.new.info.name}: {topic.title} now affects {topic.reach}."]
        yield ["New or worse: ", *joined([code(f"{name} ({topic.hurt[name]})") for name in worse])]

    def _message(self, diff: Diff, room: str, topic: Topic, words: Iterator[Paragraph]) -> Message:
        pings, people = self._maintainers(topic)
        first, *rest = words
        content = content_of([first, people, *rest], pings)
        return Message(_key(diff.new.info, room, topic.id), room, content)

    def _maintainers(self, topic: Topic) -> tuple[list[str], Paragraph]:
        unwilling = {name.lower().lstrip("@") for name in (*self.opted_out, *self.settings.opt_out)}
        allowed = 0 if topic.id in self.quiet_causes else self.settings.max_pings
        pings: list[str] = []
        named: list[Part] = []
        for person in topic.maintainers:
            names = {name.lower().lstrip("@") for name in (person.matrix, person.github) if name}
            user = (
                person.matrix
                if USER.fullmatch(person.matrix or "") and not names & unwilling
                else None
            )
            if user and len(pings) < allowed and user not in pings:
                pings.append(user)
            elif user not in pings:
                named.append(
                    f"{person.github} (GitHub)" if person.github else person.handle.lstrip("@")
                )
        culprits = joined([code(attribute_of(name)) for name in topic.culprits], 8)
        people = joined([*map(pill, pings), *named], len(pings) + 10) or ["it has no maintainer"]
        return pings, ["To fix: ", *(culprits or ["unknown"]), ". Maintainers: ", *people, "."]


class _Gaps:
    """The packages of which a night cannot say that they are better than the room was told."""

    def __init__(self, diff: Diff, unsettled: Collection[str]) -> None:
        def those(test: Callable[[PackageResult], object]) -> set[str]:
            return {attribute_of(package.target) for package in diff.new.packages if test(package)}

        lost = {attribute_of(package.target) for package in diff.lost}
        self._without_verdict = those(is_unchecked) | lost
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
