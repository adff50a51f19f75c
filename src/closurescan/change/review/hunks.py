"""The hunks of a change, and the head revision's files with one of them taken back."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from closurescan.change.checkout.copies import Copy
from closurescan.change.checkout.repository import Repository
from closurescan.model.reviews import ChangedLine

_HEADER = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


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
