"""The sentences that sum a run up on its front page."""

from collections import Counter
from collections.abc import Iterable, Sequence

from closurescan.history.causes import Cause
from closurescan.history.diff import Diff
from closurescan.model.results import PackageResult, Verdict
from closurescan.model.text import counted


def headline(diff: Diff) -> str:
    """What has happened. The template adds since when."""
    if diff.compared_nothing:
        return "No package could be checked"
    counts = Counter(
        package.verdict for package in (diff.regressions if diff.old else diff.new.packages)
    )
    broken, at_risk = counts[Verdict.BROKEN], counts[Verdict.AT_RISK]
    if not diff.old:
        return f"{counted(broken, 'broken package')}, and {at_risk:,} at risk"
    risks = f"{'is' if at_risk == 1 else 'are'} newly at risk"
    if broken:
        return f"{counted(broken, 'package')} broke" + f" and {at_risk:,} {risks}" * bool(at_risk)
    return f"{counted(at_risk, 'package')} {risks}" if at_risk else "No new failures"


def loss(diff: Diff) -> str:
    """What the headline must add, so that a night which checked less does not read as a good one."""
    lost = len(diff.lost)
    if diff.regressions or diff.compared_nothing or not lost:
        return ""
    return f", but {counted(lost, 'package')} could no longer be checked"


def harm(packages: Sequence[PackageResult]) -> str:
    """Tell the broken from those at risk, where a count would merge them."""
    at_risk = sum(package.verdict is Verdict.AT_RISK for package in packages)
    return f" ({len(packages) - at_risk:,} broken, {at_risk:,} at risk)" if at_risk else ""


def causes_by_culprit(causes: Iterable[Cause]) -> dict[str, list[Cause]]:
    found: dict[str, list[Cause]] = {}
    for cause in causes:
        for target in filter(None, (culprit.target for culprit in cause.culprits)):
            found.setdefault(target, []).append(cause)
    return found
