"""The sentences that sum a run up on its front page."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from closurescan.history.diff import Change, Diff
from closurescan.model.findings import Verdict
from closurescan.model.results import PackageResult
from closurescan.model.runs import RunInfo
from closurescan.model.text import counted, listed


class State(NamedTuple):
    """How a configuration is, at a glance. The worse sort first."""

    rank: int
    style: str
    words: str


def headline(diff: Diff) -> str:
    """What has happened. The template adds since when."""
    if diff.compared_nothing and not diff.has_only_forecasts:
        return "No package could be checked"
    counts = Counter(p.verdict for p in (diff.regressions if diff.old else diff.new.packages))
    broken, at_risk = counts[Verdict.BROKEN], counts[Verdict.AT_RISK]
    exposed = len(diff.packages[Change.NEWLY_EXPOSED])
    if not diff.old and diff.has_only_forecasts:
        return f"Nothing is built; {counted(exposed, 'package')} will mix two runtimes"
    if not diff.old:
        return (
            f"{counted(broken, 'broken package')}, and {at_risk:,} at risk"
            + f"; {exposed:,} exposed" * bool(exposed)
        )
    news = [
        (broken, "broke"),
        (len(diff.packages[Change.EVALUATION_BROKEN]), "stopped evaluating"),
        (at_risk, f"{'is' if at_risk == 1 else 'are'} newly at risk"),
        (exposed, f"{'is' if exposed == 1 else 'are'} newly exposed"),
    ]
    told = [(count, words) for count, words in news if count]
    parts = (
        f"{f'{n:,}' if place else counted(n, 'package')} {w}" for place, (n, w) in enumerate(told)
    )
    if told:
        return " and ".join(parts)
    if conflicts := sum(not conflict.accepted for conflict in diff.new_conflicts):
        return counted(conflicts, "new sibling conflict")
    return "No new pins" if diff.has_only_forecasts else "No new failures"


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
    return (
        f"Binaries were looked for in the store and in {listed(list(dict.fromkeys(run.caches)))}."
    )


def state_of(diff: Diff | None, unchecked_failures: int) -> State:
    if diff is None:
        return State(0, "broken", "sweep failed")
    counts = Counter(package.verdict for package in diff.new.packages)
    states = (
        (counts[Verdict.BROKEN], "broken", "broken"),
        (len(diff.packages[Change.EVALUATION_BROKEN]), "broken", "stopped evaluating"),
        (counts[Verdict.AT_RISK], "at-risk", "at risk"),
        (sum(not each.accepted for each in diff.new.conflicts), "at-risk", "in conflict"),
        (unchecked_failures, "unknown", "failing when last checked"),
        (sum(package.is_exposed for package in diff.new.packages), "forecast", "exposed"),
        (len(diff.unseen), "unknown", "not checked"),
    )
    for rank, (count, style, words) in enumerate(states, 1):
        if count:
            return State(rank, style, f"{count:,} {words}")
    is_foreseen = diff.has_only_forecasts
    return State(
        len(states) + 1, *(("forecast", "forecast clear") if is_foreseen else ("ok", "sound"))
    )


def harm(packages: Sequence[PackageResult]) -> str:
    """Tell the broken from those at risk, where a count would merge them."""
    at_risk = sum(package.verdict is Verdict.AT_RISK for package in packages)
    return f" ({len(packages) - at_risk:,} broken, {at_risk:,} at risk)" if at_risk else ""
