"""The room that glibc keeps for the thread-local variables of libraries that dlopen brings.

A library with the initial-exec model must have a part of it. One with TLS descriptors takes a part
if it can, and so may leave too little for one that comes later.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.store.view import View
from closurescan.loader.objects import Mapped

_RESERVED = 1152
_OPTIONAL = 512  # It comes on top, and is all that descriptors may take.
_ALIGNMENT = 64


class Shortage(NamedTuple):
    """A library does not get the static TLS that it must have."""

    victim: Mapped
    taker: Mapped | None  # of those that came before, the one with the largest part


class Room(NamedTuple):
    """The static TLS that is left for dlopen. Its places count from the thread pointer."""

    start: int
    end: int
    optional: int

    @classmethod
    def after(cls, initial: Iterable[Mapped], env: Mapping[str, str]) -> "Room":
        tuned = re.search(r"optional_static_tls=(\d{1,12})", env.get("GLIBC_TUNABLES", ""))
        start, optional = 0, int(tuned[1]) if tuned else _OPTIONAL
        for mapped in initial:
            start = _end_of(mapped.facts, start)
        return cls(start, _rounded_up(start + _RESERVED + optional, _ALIGNMENT), optional)

    def surely_holds(self, files: Iterable[ElfFacts]) -> bool:
        """Tell without reading relocations that the files' own variables fit, in any order."""
        return self._holds(facts for facts in files if facts.demands_static_tls)

    def _holds(self, files: Iterable[ElfFacts]) -> bool:
        sizes = (facts.tls_bytes + facts.tls_alignment for facts in files)
        return self.start + self.optional + sum(sizes) <= self.end

    def shortage(self, view: View, scopes: Mapping[Mapped, Sequence[Mapped]]) -> Shortage | None:
        """`scopes` has the objects that dlopen has brought, in the order of their relocation."""
        demanding = [mapped for mapped in scopes if mapped.facts.demands_static_tls]
        demanded = {holder for holder, _ in _uses(view, demanding, scopes)}
        if self._holds(holder.facts for holder in demanded):
            return None
        used, optional, takers = self.start, self.optional, list[Mapped]()
        users = (m for m in scopes if m in demanding or 0 < m.facts.tls_bytes <= self.optional)
        for holder, must in _uses(view, users, scopes):
            if holder in takers:
                continue
            end = _end_of(holder.facts, used)
            if end <= self.end and (must or end - used <= optional):
                if not must:
                    optional -= end - used
                used = end
                takers.append(holder)
            elif must:
                return Shortage(holder, max(takers, key=lambda m: m.facts.tls_bytes, default=None))
        return None


def _uses(
    view: View, users: Iterable[Mapped], scopes: Mapping[Mapped, Sequence[Mapped]]
) -> Iterator[tuple[Mapped, bool]]:
    """Yield each late object whose variables the users reach, and whether they must be static."""
    for user in users:
        for symbol, must in view.symbols(user.path).tls_uses:
            holder: Mapped | None = user
            if symbol:
                definers = (m for m in scopes[user] if view.symbols(m.path).defines(symbol))
                holder = next(definers, None)
            if holder and holder in scopes:
                yield holder, must


def _end_of(facts: ElfFacts, start: int) -> int:
    return _rounded_up(start + facts.tls_bytes, facts.tls_alignment)


def _rounded_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
