"""Markdown in which text from packages stays text."""

import re
from collections.abc import Iterable

from closurescan.model.text import clipped, printable


def code(text: str, length: int = 300) -> str:
    """A code span, in which no markup works and no @name pings."""
    text = clipped(printable(text), length)
    ticks = _longer_than_any_in(text)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def block(text: str, language: str) -> str:
    fence = _longer_than_any_in(text).rjust(3, "`")
    lines = ("\t".join(map(printable, line.split("\t"))) for line in text.splitlines())
    return "\n".join([fence + language, *lines, fence])


def folded(summary: str, lines: Iterable[str]) -> str:
    """The summary is HTML, so it must be our own words."""
    return "\n".join([f"<details><summary>{summary}</summary>", "", *lines, "", "</details>"])


def _longer_than_any_in(text: str) -> str:
    return "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
