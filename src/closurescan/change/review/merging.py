"""Makes one diff of the default and the CUDA configuration's, so that nothing is told twice."""

from collections import defaultdict
from dataclasses import replace

from closurescan.history.diff import Diff
from closurescan.history.news import lagging_in, news_in
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run

_BESIDE_ITS_TWIN = " (CUDA)"


def merged(default: Diff, cuda: Diff) -> tuple[Run, Run, tuple[str, ...]]:
    """Return the two runs, and the targets that have their results from the CUDA configuration.

    A package keeps the result that says all that the other does. Where neither does, it has both.
    """
    plain, with_cuda = _concerns(default), _concerns(cuda)
    names: dict[str, str] = {}  # in the merged runs, for those that are taken from `cuda`
    for target, concerns in with_cuda.items():
        if target not in plain or concerns > plain[target]:
            names[target] = target
        elif not concerns <= plain[target]:
            names[target] = target + _BESIDE_ITS_TWIN

    def joined(first: Run, second: Run) -> Run:
        kept = (p for p in first.packages if names.get(p.target) != p.target)
        taken = (replace(p, target=names[p.target]) for p in second.packages if p.target in names)
        conflicts = {each.fingerprint: each for each in (*second.conflicts, *first.conflicts)}
        return Run(first.info, (*kept, *taken), tuple(conflicts.values()))

    before = joined(*(diff.old or Run(diff.new.info) for diff in (default, cuda)))
    return before, joined(default.new, cuda.new), tuple(names.values())


def _concerns(diff: Diff) -> dict[str, set[str]]:
    """By target, all that a review has to say of it."""
    packages: list[PackageResult] = [*(diff.old.packages if diff.old else ()), *diff.new.packages]
    concerns: dict[str, set[str]] = defaultdict(set, {p.target: set() for p in packages})
    for cause in (*news_in(diff), *lagging_in(diff)):
        for package in cause.packages:
            concerns[package.target].add(cause.id)
    for package in (*diff.lost, *diff.changed_and_unchecked):
        concerns[package.target].add("unchecked")
    # An alias belongs to no problem, and goes where its original goes.
    aliases = {p.target: concerns[p.alias_of] for p in diff.new.packages if p.alias_of}
    return {**concerns, **aliases}
