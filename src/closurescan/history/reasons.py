"""Why packages were not checked, in a few lines."""

import re
from collections.abc import Iterable

from closurescan.model.paths import without_hashes
from closurescan.model.results import PackageResult, ReasonKind


def why_unchecked(package: PackageResult) -> str:
    """A package with a verdict is among the unchecked only if a run has given way to the model."""
    return package.reason or "it failed when it was last run, and has only been modelled since"


def grouped_reasons(packages: Iterable[PackageResult]) -> list[tuple[str, int]]:
    """Count the reasons, commonest first, taking those that differ only in names as one."""
    groups: dict[object, list[str]] = {}
    for package in packages:
        reason = without_hashes(why_unchecked(package))
        is_unbuilt = package.reason_kind is ReasonKind.NOT_BUILT
        reason = "it is not built, and no binary cache has it" if is_unbuilt else reason
        groups.setdefault(re.sub(r"\S*\d\S*", "", reason), []).append(reason)
    ranked = sorted(groups.values(), key=len, reverse=True)
    return [(reasons[0], len(reasons)) for reasons in ranked]
