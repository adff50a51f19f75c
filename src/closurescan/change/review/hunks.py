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
from closurescan.model.paths import Position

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
        """List the lines that it adds, and then those that it removes."""
        found = []
        for span, lines, is_removed in ((hunk.new, self.new, False), (hunk.old, self.old, True)):
            for number, line in enumerate((lines or [])[span.start : span.stop], span.start + 1):
                text = line.decode(errors="replace").strip()
                found.append(ChangedLine(self.name, number, text, is_removed))
        return found


def _span(start: str, count: str) -> range:
    """Turn a span of a hunk header into a range. Git gives an empty one as the line before it."""
    length = int(count or 1)
    first = int(start) - 1 if length else int(start)
    return range(first, first + length)


def _lines(copy: Copy, name: str) -> list[bytes] | None:
    """Read a plain file. A symlink may lead to any file of the user's, so it is left alone."""
    path = Path(copy.moved.tree, name)
    if os.path.realpath(path) != str(path) or not path.is_file():
        return None
    return re.findall(rb".*\n|.+", path.read_bytes())


class Suspicion(NamedTuple):
    """What is known of a problem that helps to find its line."""

    pin: str | None  # FILE:LINE in the head's copy
    positions: Sequence[str | None]  # of the packages that are involved, the likeliest first
    words: Sequence[str]  # that the line may well have
    is_gone: Callable[[], bool]  # evaluates the head's copy as it is now


def culprit_line(files: Sequence[ChangedFile], tree: str, about: Suspicion) -> ChangedLine | None:
    positions = filter(None, (about.pin, *about.positions))
    homes = [Position.parse(each).file.removeprefix(f"{tree}/") for each in positions]

    def rank(file: ChangedFile) -> tuple[int, bool, bool]:
        nearness = homes.index(file.name) if file.name in homes else len(homes)
        is_named = any(word in file.name for word in about.words)
        return nearness, not is_named, not file.name.endswith(".nix")

    if len(files) == 1:
        return _line_in(files[0], tree, about, is_at_fault=True)
    likeliest = sorted(files, key=rank)[:_MOST_TRIALS]
    for file in likeliest:
        if file.old is not None and _cures(tree, file, b"".join(file.old), about):
            return _line_in(file, tree, about, is_at_fault=True)
    for file in likeliest:
        # A package that the change adds cannot be evaluated without it.
        if file.old is None and file.name in homes:
            return _line_in(file, tree, about, is_at_fault=True)
    for file in likeliest:
        if about.pin and file.name == homes[0]:
            return _line_in(file, tree, about, is_at_fault=False)
    return None


def _line_in(
    file: ChangedFile, tree: str, about: Suspicion, *, is_at_fault: bool
) -> ChangedLine | None:
    def weight(line: ChangedLine) -> tuple[bool, bool, int, bool]:
        is_pin = not line.is_removed and f"{tree}/{line.file}:{line.line}" == about.pin
        names = set(re.findall(r"[\w-]+", line.text))
        is_code = bool(names) and not line.text.startswith("#")
        hints = len(names.intersection(about.words))
        if CLUES.search(line.text.encode()):
            hints += 1
        return is_pin, is_code, hints, not line.is_removed

    ranked = [
        (hunk, max(lines, key=weight)) for hunk in file.hunks if (lines := file.lines_of(hunk))
    ]
    if not ranked:
        return None
    ranked.sort(key=lambda pair: weight(pair[1]), reverse=True)
    _, likeliest = ranked[0]
    if len(ranked) == 1:
        return replace(likeliest, is_certain=is_at_fault)
    for hunk, line in ranked[:_MOST_TRIALS]:
        if _cures(tree, file, file.without(hunk), about):
            return line
    # Where no hunk does it alone, as with a version and its hash, the likeliest stands for all.
    return replace(likeliest, is_certain=False)


def _cures(tree: str, file: ChangedFile, content: bytes, about: Suspicion) -> bool:
    """Whether the problem is gone once the head's file has this content."""
    if file.new is None:
        return False
    with edited(tree, file.name, content):
        return about.is_gone()
