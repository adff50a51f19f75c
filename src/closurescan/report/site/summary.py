"""The sentences that sum a run up on its front page."""

from collections import Counter
from typing import NamedTuple

from closurescan.history.diff import Change, Diff, Gap
from closurescan.model.findings import Verdict
from closurescan.model.runs import RunInfo
from closurescan.model.text import counted, listed


class State(NamedTuple):
    """How a configuration is, at a glance. The worse sort first."""

    rank: int
    style: str
    words: str


SWEEP_FAILED = State(0, "broken", "sweep failed")


def headline(diff: Diff) -> str:
    """What has happened. The template adds since when."""
    if diff.compared_nothing and not diff.has_only_forecasts:
        return "No package could be checked"
    exposed = len(diff.packages[Change.NEWLY_EXPOSED])
    if not diff.old:
        return _first_headline(diff, exposed)
    counts = Counter(package.verdict for package in diff.regressions)
    parts: list[str] = []
    for count, singular, plural in (
        (counts[Verdict.BROKEN], "broke", "broke"),
        (len(diff.packages[Change.EVALUATION_BROKEN]), "stopped evaluating", "stopped evaluating"),
        (counts[Verdict.AT_RISK], "is newly at risk", "are newly at risk"),
        (exposed, "is newly exposed", "are newly exposed"),
    ):
        if count and parts:
            parts.append(counted(count, singular, plural))
        elif count:
            parts.append(counted(count, f"package {singular}", f"packages {plural}"))
    if parts:
        return " and ".join(parts)
    if conflicts := sum(not conflict.accepted for conflict in diff.new_conflicts):
        return counted(conflicts, "new sibling conflict")
    return "No new pins" if diff.has_only_forecasts else "No new failures"


def _first_headline(diff: Diff, exposed: int) -> str:
    if diff.has_only_forecasts:
        return f"Nothing is built; {counted(exposed, 'package')} will mix two runtimes"
    counts = Counter(package.verdict for package in diff.new.packages)
    broken, at_risk = counts[Verdict.BROKEN], counts[Verdict.AT_RISK]
    words = f"{counted(broken, 'broken package')}, and {at_risk:,} at risk"
    if exposed:
        words += f"; {exposed:,} exposed"
    return words


def loss(diff: Diff) -> str:
    """What the headline must add, so that a night which checked less does not read as a good one."""
    lost = len(diff.packages[Change.NO_LONGER_CHECKED])
    if diff.regressions or not lost or (diff.compared_nothing and not diff.has_only_forecasts):
        return ""
    return f", but {counted(lost, 'package')} could no longer be checked"


def caches_words(run: RunInfo) -> str:
    """Say where binaries were looked for in vain."""
    if run.caches is None:
        return ""
    if not run.caches:
        return "Binaries were looked for only in the store: no binary cache was asked."
    caches = listed(list(dict.fromkeys(run.caches)))
    return f"Binaries were looked for in the store and in {caches}."


def state_of(diff: Diff, unchecked_failures: int) -> State:
    counts = Counter(package.verdict for package in diff.new.packages)
    states = (
        (counts[Verdict.BROKEN], "broken", "broken"),
        (len(diff.packages[Change.EVALUATION_BROKEN]), "broken", "stopped evaluating"),
        (counts[Verdict.AT_RISK], "at-risk", "at risk"),
        (sum(not each.accepted for each in diff.new.conflicts), "at-risk", "in conflict"),
        (unchecked_failures, "unknown", "failing when last checked"),
        (sum(package.is_exposed for package in diff.new.packages), "forecast", "exposed"),
        (len(diff.unchecked(Gap.WITHOUT_FORECAST)), "unknown", "not checked"),
    )
    for rank, (count, style, words) in enumerate(states, 1):
        if count:
            return State(rank, style, f"{count:,} {words}")
    if diff.has_only_forecasts:
        return State(len(states) + 1, "forecast", "forecast clear")
    return State(len(states) + 1, "ok", "sound")
