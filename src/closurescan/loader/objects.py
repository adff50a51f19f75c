"""A file that has been mapped into a process."""

from collections.abc import Iterable, Iterator

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.store.view import Entry
from closurescan.model.loading import Load, Via


class Mapped:
    """A file that a process has loaded."""

    __slots__ = ("entry", "facts", "load", "needs", "origin", "parent", "path", "waived")

    def __init__(self, load: Load, entry: Entry, facts: ElfFacts, parent: "Mapped | None") -> None:
        self.load = load
        self.path = load.path
        self.entry = entry
        self.facts = facts
        self.parent = parent  # the object whose DT_NEEDED brought it
        self.origin = load.path.rpartition("/")[0]
        if load.via is Via.PROGRAM:  # The kernel tells the loader a program's real path.
            self.origin = entry.path.rpartition("/")[0]
        self.needs: dict[str, Mapped] = {}
        self.waived: list[str] = []  # absent libraries that the caller said to do without

    def lineage(self) -> Iterator["Mapped"]:
        """Itself, then each object up the chain that brought it."""
        current: Mapped | None = self
        while current is not None:
            yield current
            current = current.parent


def breadth_first(roots: Iterable[Mapped]) -> list[Mapped]:
    order = list(dict.fromkeys(roots))
    seen = set(order)
    for mapped in order:
        for need in mapped.needs.values():
            if need not in seen:
                seen.add(need)
                order.append(need)
    return order


def dependencies_first(objects: list[Mapped]) -> list[Mapped]:
    """The order of relocation: glibc's depth-first sort, which starts from the last object."""
    order: list[Mapped] = []
    unvisited = set(objects)
    for start in reversed(objects):
        if start not in unvisited:
            continue
        unvisited.remove(start)
        stack = [(start, iter(start.needs.values()))]
        while stack:
            child = next((need for need in stack[-1][1] if need in unvisited), None)
            if child is None:
                order.append(stack.pop()[0])
            else:
                unvisited.remove(child)
                stack.append((child, iter(child.needs.values())))
    return order
