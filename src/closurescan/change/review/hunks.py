"""The hunks of a change. Taking them back one by one finds the line that brings a problem."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from closurescan.change.checkout.copies import Copy
from closurescan.change.checkout.repository import Repository
from closurescan.change.checkout.workspace import edited
from closurescan.forecast.sites import CLUES
from closurescan.model.changes import ChangedLine

_HEADER = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_MOST_TRIALS = 8  # for the file, and as many again for the hunk


@dataclass(frozen=True)
class Hunk:
    """Lines of a file that a change replaces."""

    old: range  # of lines, counted from 0
    new: range


class ChangedFile:
    """One file at both revisions."""

    def __init__(self, name: str, repository: Repository, base: Copy, head: Copy) -> None:
        self.name = name
        self._repository, self._base, self._head = repository, base, head

    @cached_property
    def old(self) -> list[bytes] | None:
        return _lines(self._base, self.name)

    @cached_property
    def new(self) -> list[bytes] | None:
        return _lines(self._head, self.name)

    @cached_property
    def hunks(self) -> list[Hunk]:
        trees = (self._base.revision.tree, self._head.revision.tree)
        diff = self._repository.git(
            "diff-tree", "-p", "-U0", *trees, "--", f":(literal){self.name}"
        )
        return [
            Hunk(_span(old, old_count), _span(new, new_count))
            for old, old_count, new, new_count in _HEADER.findall(diff)
        ]

    def without(self, hunk: Hunk) -> bytes:
        old, new = self.old or [], self.new or []
        restored = old[hunk.old.start : hunk.old.stop]
        return b"".join([*new[: hunk.new.start], *restored, *new[hunk.new.stop :]])

    def lines_of(self, hunk: Hunk) -> list[ChangedLine]:
        """Those that it adds, and then those that it removes."""
        return [
            ChangedLine(self.name, number + 1, line.decode(errors="replace").strip(), is_removed)
            for span, lines, is_removed in ((hunk.new, self.new, False), (hunk.old, self.old, True))
            for number, line in zip(span, (lines or [])[span.start : span.stop], strict=False)
        ]


def _span(start: str, count: str) -> range:
    """Git gives an empty span as the line before it."""
    length = int(count or 1)
    first = int(start) - bool(length)
    return range(first, first + length)


def _lines(copy: Copy, name: str) -> list[bytes] | None:
    """A symlink may lead to any file of the user's, so it is neither read nor written."""
    path = Path(copy.moved.tree, name)
    is_plain = os.path.realpath(path) == str(path) and path.is_file()
    return re.findall(rb".*\n|.+", path.read_bytes()) if is_plain else None


class Suspicion(NamedTuple):
    """What is known of a problem that helps to find its line."""

    pin: str | None  # FILE:LINE in the head's copy
    positions: Sequence[str]  # of the packages that are involved, the likeliest first
    words: Sequence[str]  # that the line may well have
    is_gone: Callable[[], bool]  # evaluates the head's copy as it is now


def culprit_line(files: Sequence[ChangedFile], tree: str, about: Suspicion) -> ChangedLine | None:
    positions = filter(None, (about.pin, *about.positions))
    homes = [position.rpartition(":")[0].removeprefix(f"{tree}/") for position in positions]

    def cures(file: ChangedFile, content: bytes) -> bool:
        with edited(tree, file.name, content):
            return about.is_gone()

    def is_at_fault(file: ChangedFile) -> bool:
        can_go_back = file.old is not None and file.new is not None
        return len(files) == 1 or (can_go_back and cures(file, b"".join(file.old or [])))

    def file_rank(file: ChangedFile) -> tuple[int, bool, bool]:
        nearness = homes.index(file.name) if file.name in homes else len(homes)
        is_named = any(word in file.name for word in about.words)
        return nearness, not is_named, not file.name.endswith(".nix")

    likeliest = sorted(files, key=file_rank)[:_MOST_TRIALS]
    file = next(filter(is_at_fault, likeliest), None)
    # A package that the change adds cannot be evaluated without it.
    file = file or next((f for f in likeliest if f.name in homes and f.old is None), None)
    is_proven = file is not None
    file = file or next((f for f in likeliest if about.pin and f.name == homes[0]), None)
    if file is None or not file.hunks:
        return None

    def weight(line: ChangedLine) -> tuple[bool, bool, int, bool]:
        is_pin = not line.is_removed and f"{tree}/{line.file}:{line.line}" == about.pin
        names = set(re.findall(r"[\w-]+", line.text))
        hints = len(names.intersection(about.words)) + bool(CLUES.search(line.text.encode()))
        return is_pin, bool(names) and not line.text.startswith("#"), hints, not line.is_removed

    def best_of(hunk: Hunk) -> ChangedLine | None:
        return max(file.lines_of(hunk), key=weight, default=None)

    ranked = [(hunk, line) for hunk in file.hunks if (line := best_of(hunk))]
    ranked.sort(key=lambda pair: weight(pair[1]), reverse=True)
    if len(ranked) == 1:
        return replace(ranked[0][1], is_certain=is_proven)
    trials = ranked[:_MOST_TRIALS] if file.new is not None else []
    proven = (line for hunk, line in trials if cures(file, file.without(hunk)))
    # Where no hunk does it alone, as with a version and its hash, the likeliest stands for all.
    return next(proven, replace(ranked[0][1], is_certain=False) if ranked else None)
