"""Decides what to say about a run: a pure function of its diff and of what was said before."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from closurescan.history.causes import Cause, causes_of
from closurescan.history.diff import Change, Diff, is_unchecked, may_be_worse
from closurescan.matrix.messages import Paragraph, Part, bold, code, content_of, joined, link, pill
from closurescan.matrix.outbox import Message, Thread, Threads
from closurescan.matrix.settings import USER, MatrixSettings
from closurescan.model.forecasts import Basis
from closurescan.model.paths import without_hashes
from closurescan.model.results import Verdict
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import counted
from closurescan.report import wording
from closurescan.report.addresses import Addresses, cause_page
from closurescan.report.runs import diff_tally, reach

_MOST_NEW_THREADS = 20
_CONFLICT = "conflict"
_GRAVITY = {None: 0, _CONFLICT: 1, Verdict.AT_RISK.value: 2, Verdict.BROKEN.value: 3}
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
        plan = Plan()
        before = {cause.id: _hurt(cause) for cause in causes_of(diff.old)} if diff.old else {}
        room_of = {cause: room for room, cause in threads if room in self.settings.all_rooms}
        opened = 0
        for cause in diff.causes:
            room = room_of.get(cause.id) or self.settings.room_for(cause)
            thread, hurt = threads.get((room, cause.id)), _hurt(cause)
            known = thread.told if thread and thread.is_open else before.get(cause.id, {})
            new = hurt.keys() - _first_seen_by_run(diff, cause)
            worse = [n for n in hurt if n in new and _GRAVITY[hurt[n]] > _GRAVITY[known.get(n)]]
            if thread is None and worse and (opened := opened + 1) <= _MOST_NEW_THREADS:
                message = self._message(diff, room, cause, self._opening(diff, cause))
                thread = Thread(message.key, cause.title, diff.new.info.series)
                plan.messages.append(message)
            elif thread and worse:
                words = self._spreading(diff, cause, worse, is_back=not thread.is_open)
                plan.messages.append(
                    replace(self._message(diff, room, cause, words), root=thread.root)
                )
            if thread and (worse or thread.is_open):
                # Those that could not be checked are remembered, so that their return is no news.
                told = hurt | {name: known[name] for name in self._unchecked(diff, known)}
                bringers = tuple(
                    sorted({attribute_of(c.between[0]) for c in cause.conflicts if c.between})
                )
                plan.threads[room, cause.id] = replace(
                    thread, told=told, bringers=bringers, is_open=True
                )
        self._close_fixed(diff, threads, plan)
        is_first_word = diff.old is None and diff.new.info.counts.get(Verdict.UNKNOWN)
        if plan.messages or is_first_word or any(diff.packages[change] for change in _NEWS):
            summary = content_of(list(self._summary(diff, untold=opened - _MOST_NEW_THREADS)))
            room = self.settings.rooms[0]
            plan.messages.insert(0, Message(_key(diff.new.info, room, "summary"), room, summary))
        return plan

    def failure(self, run: RunInfo) -> Message:
        why = without_hashes(run.failure or "it was cut short")
        said: Paragraph = [
            bold(f"closurescan: {run.name} is incomplete"),
            f": {why}. Nothing of it counts as checked.",
        ]
        room = self.settings.rooms[0]
        return Message(_key(run, room, "failure"), room, content_of([said]))

    def _close_fixed(self, diff: Diff, threads: Threads, plan: Plan) -> None:
        run, present = diff.new.info, {cause.id for cause in diff.causes}
        for (room, cause), thread in threads.items():
            is_ours = thread.series == run.series and room in self.settings.all_rooms
            if (
                is_ours
                and thread.is_open
                and cause not in present
                and not self._unchecked(
                    diff, dict.fromkeys(thread.bringers, _CONFLICT) | thread.told
                )
            ):
                said: Paragraph = [
                    bold("Fixed"),
                    f" in {run.name}: nothing fails because of {thread.title} now.",
                ]
                plan.messages.append(
                    Message(_key(run, room, cause), room, content_of([said]), thread.root)
                )
                plan.threads[room, cause] = replace(thread, told={}, is_open=False)
                plan.fixed.append(cause)

    def _unchecked(self, diff: Diff, told: Mapping[str, str]) -> list[str]:
        """Those of which tonight cannot say that they are better than the room was told."""
        not_seen = {
            attribute_of(p.target) for p in (*filter(is_unchecked, diff.new.packages), *diff.lost)
        }
        in_part = {attribute_of(p.target) for p in diff.new.packages if may_be_worse(p)}
        modelled = {attribute_of(p.target) for p in diff.new.packages if p.basis is Basis.MODEL}
        return [
            name
            for name, state in told.items()
            if name in not_seen
            or (name in in_part and state == Verdict.BROKEN)
            or (name in modelled and name in self.unsettled)
        ]

    def _summary(self, diff: Diff, untold: int) -> Iterator[Paragraph]:
        run = diff.new.info
        tally = f"{diff_tally(diff)} since {diff.old.info.name}" if diff.old else run.tally
        yield [
            bold(f"closurescan, {run.name}"),
            f": {tally}; {counted(len(diff.causes), 'cause')}.",
        ]
        if unknown := len(diff.unchecked):
            yield [f"The run is incomplete: {counted(unknown, 'package')} could not be checked."]
        if untold > 0:
            yield [f"{counted(untold, 'smaller cause')} got no thread."]
        if url := self.addresses.on_site("index.html"):
            yield [link(url)]

    def _opening(self, diff: Diff, cause: Cause) -> Iterator[Paragraph]:
        yield [bold(cause.title), f" affects {reach(cause)} in {diff.new.info.name}."]
        yield from described(cause, self.addresses)
        yield from (["Changed: ", sentence] for sentence in diff.what_changed(cause)[:5])

    def _spreading(
        self, diff: Diff, cause: Cause, worse: list[str], *, is_back: bool
    ) -> Iterator[Paragraph]:
        what = bold("Back" if is_back else "Spreading")
        yield [what, f" in {diff.new.info.name}: {cause.title} now affects {reach(cause)}."]
        hurt = _hurt(cause)
        yield ["New or worse: ", *joined([code(f"{name} ({hurt[name]})") for name in worse])]

    def _message(self, diff: Diff, room: str, cause: Cause, words: Iterator[Paragraph]) -> Message:
        pings, people = self._maintainers(cause)
        first, *rest = words
        content = content_of([first, people, *rest], pings)
        return Message(_key(diff.new.info, room, cause.id), room, content)

    def _maintainers(self, cause: Cause) -> tuple[list[str], Paragraph]:
        unwilling = {name.lower().lstrip("@") for name in (*self.opted_out, *self.settings.opt_out)}
        allowed = 0 if cause.id in self.quiet_causes else self.settings.max_pings
        pings: list[str] = []
        named: list[Part] = []
        for person in cause.maintainers:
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
        culprits = joined([code(attribute_of(c.target or c.name)) for c in cause.culprits], 8)
        people = joined([*map(pill, pings), *named], len(pings) + 10) or ["it has no maintainer"]
        return pings, ["To fix: ", *(culprits or ["unknown"]), ". Maintainers: ", *people, "."]


def described(cause: Cause, addresses: Addresses) -> Iterator[Paragraph]:
    example = cause.example
    yield [wording.headline(example)]
    if example.reproducer:
        yield ["Reproduce: ", code(example.command or example.reproducer)]
    if example.fix:
        yield ["Fix: ", example.fix]
    if url := addresses.on_site(cause_page(cause.id)):
        yield ["Report: ", link(url)]
    for verdict in (Verdict.BROKEN, Verdict.AT_RISK):
        if names := [code(attribute_of(p.target)) for p in cause.packages if p.verdict is verdict]:
            yield [f"{verdict.capitalize()}: ", *joined(names)]
    if orders := [code(f"import {', '.join(c.imports or ())}") for c in cause.conflicts]:
        yield ["Sibling conflicts: ", *joined(orders, 6, "; ")]


def _hurt(cause: Cause) -> dict[str, str]:
    """How badly each package is, leaving out findings that have been accepted."""
    conflicts = (c.between[-1] for c in cause.conflicts if c.between and not c.accepted)
    packages = (p for p in cause.packages if not all(f.accepted for f in cause.findings_in(p)))
    hurt = dict.fromkeys(map(attribute_of, conflicts), _CONFLICT)
    return hurt | {attribute_of(package.target): package.verdict.value for package in packages}


def _first_seen_by_run(diff: Diff, cause: Cause) -> set[str]:
    """Nobody is called for a failure that may always have been there."""
    return {
        attribute_of(package.target)
        for package in cause.packages
        if all(diff.may_be_old(package, finding) for finding in cause.findings_in(package))
    }


def _key(run: RunInfo, room: str, subject: str) -> str:
    return hashlib.sha256(ascii((run.uid, room, subject)).encode()).hexdigest()[:32]
