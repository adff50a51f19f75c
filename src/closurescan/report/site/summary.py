"""The sentences that sum a run up on its front page."""

import re
from collections import Counter
from collections.abc import Iterable

from closurescan.history.causes import Cause
from closurescan.history.diff import Diff
from closurescan.model.paths import without_hashes
from closurescan.model.results import PackageResult, ReasonKind, Verdict
from closurescan.model.text import counted

_REASONS_SHOWN = 8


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


def grouped_reasons(packages: Iterable[PackageResult]) -> list[tuple[str, int]]:
    """Count why packages were not checked, taking reasons that differ only in names as one."""
    groups: dict[object, list[str]] = {}
    for package in packages:
        if package.verdict is Verdict.UNKNOWN:
            reason = without_hashes(package.reason or "")
            is_unbuilt = package.reason_kind is ReasonKind.NOT_BUILT
            reason = "it is not built, and no binary cache has it" if is_unbuilt else reason
            groups.setdefault(re.sub(r"\S*\d\S*", "", reason), []).append(reason)
    ranked = sorted(groups.values(), key=len, reverse=True)
    return [(reasons[0], len(reasons)) for reasons in ranked[:_REASONS_SHOWN]]


def causes_by_culprit(causes: Iterable[Cause]) -> dict[str, list[Cause]]:
    found: dict[str, list[Cause]] = {}
    for cause in causes:
        for target in filter(None, (culprit.target for culprit in cause.culprits)):
            found.setdefault(target, []).append(cause)
    return found
