"""Finds the line of a change that brings a problem, by taking parts of the change back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from closurescan.change.checkout.workspace import edited
from closurescan.change.review.hunks import ChangedFile, Hunk
from closurescan.forecast.sites import CLUES
from closurescan.model.reviews import ChangedLine

_MOST_TRIALS = 8  # for the file, and as many again for the hunk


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
