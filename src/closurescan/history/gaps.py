"""Bridges the nights that could not check a package: it stands as it was last seen."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from closurescan.history.diff import Diff, is_unchecked, may_be_worse
from closurescan.history.history import History
from closurescan.model.results import PackageResult, Verdict
from closurescan.model.runs import Run, RunInfo, attribute_of

_FAILING = (Verdict.BROKEN, Verdict.AT_RISK)
_JUDGED = (*_FAILING, Verdict.OK)


class Failures(NamedTuple):
    """What fails after one night."""

    seen: Run  # the night itself, cut down to its failures
    carried: list[Run]  # earlier nights, cut down to the failures that it could not check again

    @property
    def standing(self) -> Run:
        return _bridged(self.seen, self.carried[::-1])

    @property
    def unchecked(self) -> set[str]:
        """The attributes that failed when they were last checked, and have no verdict now."""
        return _attributes_in(self.carried) - _attributes_in([self.seen])


def failures_by_night(history: History, nights: Iterable[RunInfo]) -> Iterator[Failures]:
    """`nights` are finished runs of one series, oldest first."""
    earlier: list[Run] = []
    for info in nights:
        seen = history.load(info, _FAILING)
        is_gap = _gaps_of(history, info)
        still_open = (_still_open(run, seen, is_gap) for run in earlier)
        carried = [run for run in still_open if run.packages or run.conflicts]
        yield Failures(seen, carried)
        earlier = [*carried, seen]


def holding_open_failures(history: History, series: tuple[str, ...]) -> list[RunInfo]:
    """List the runs that last saw a package fail which has not been checked since."""
    carried: list[Run] = []
    nights = (info for info in history.runs_in(series) if info.finished)
    for failures in failures_by_night(history, nights):
        carried = failures.carried
    return [run.info for run in carried]


def diff_across_gaps(
    history: History, old: RunInfo | None, new: Run, among: Sequence[RunInfo] | None = None
) -> Diff:
    """Compare two runs. A package that `old` could not check goes by the last night that did.

    That is looked for `among` the given nights, or else in the whole of `old`'s series.
    """
    if old is None:
        return Diff(None, new)
    before = history.load(old)
    is_gap, then = _gaps_of(history, old), _by_attribute(before.packages)
    wanted = {
        name
        for name, now in _by_attribute(new.packages).items()
        if (is_gap(name) and not is_unchecked(now))
        or (name in then and may_be_worse(then[name]) and now.verdict is Verdict.BROKEN)
    }
    nights = [info for info in history.series_of(old)[:-1] if among is None or info in among]
    return Diff(_bridged(before, list(_last_to_check(history, nights, wanted))), new)


def _bridged(night: Run, earlier: Sequence[Run]) -> Run:
    """Fill a night's gaps with what the earlier ones, newest first, say of those packages."""
    known = _as_last_seen([_cut_down(night, _attributes_in(earlier)), *earlier])
    packages = [known.pop(attribute_of(p.target), p) for p in night.packages]
    conflicts = tuple(conflict for run in (night, *earlier) for conflict in run.conflicts)
    return Run(night.info, (*packages, *known.values()), conflicts)


def _gaps_of(history: History, night: RunInfo) -> Callable[[str], bool]:
    """Tell whether the night left an attribute unchecked, itself or with the set that holds it."""
    skipped = filter(is_unchecked, history.load(night, [Verdict.SKIPPED]).packages)
    unchecked = {*map(attribute_of, history.targets(night, Verdict.UNKNOWN))}
    unchecked.update(_by_attribute(skipped))

    return lambda name: not unchecked.isdisjoint(accumulate(name.split("."), "{}.{}".format))


def _still_open(earlier: Run, night: Run, is_gap: Callable[[str], bool]) -> Run:
    unsettled = _by_attribute(filter(may_be_worse, night.packages))
    packages = (
        package
        for name, package in _by_attribute(earlier.packages).items()
        if is_gap(name) or (name in unsettled and package.verdict is Verdict.BROKEN)
    )
    seen_again = {conflict.fingerprint for conflict in night.conflicts}
    conflicts = (
        conflict
        for conflict in earlier.conflicts
        if conflict.fingerprint not in seen_again
        and any(map(is_gap, map(attribute_of, conflict.between)))
    )
    return replace(earlier, packages=tuple(packages), conflicts=tuple(conflicts))


def _last_to_check(
    history: History, nights: Sequence[RunInfo], attributes: Collection[str]
) -> Iterator[Run]:
    """Go back until each package has been wholly checked, giving what each night says of them."""
    left = set(attributes)
    for info in reversed(nights):
        if not left:
            break
        judged = {attribute_of(t) for verdict in _JUDGED for t in history.targets(info, verdict)}
        if wanted := judged & left:
            run = _cut_down(history.load(info, _JUDGED), wanted)
            left -= {attribute_of(p.target) for p in run.packages if not may_be_worse(p)}
            yield run


def _cut_down(run: Run, attributes: set[str]) -> Run:
    packages = (p for p in run.packages if attribute_of(p.target) in attributes)
    conflicts = (c for c in run.conflicts if attributes & set(map(attribute_of, c.between)))
    return Run(run.info, tuple(packages), tuple(conflicts))


def _as_last_seen(newest_first: Iterable[Run]) -> dict[str, PackageResult]:
    """The newest verdict of each package. One from part of the evidence does not undo `broken`."""
    known: dict[str, PackageResult] = {}
    for run in newest_first:
        for name, package in _by_attribute(run.packages).items():
            later = known.get(name)
            is_undecided = later is None or is_unchecked(later)
            if is_undecided or (
                later and may_be_worse(later) and package.verdict is Verdict.BROKEN
            ):
                known[name] = package
    return known


def _attributes_in(runs: Iterable[Run]) -> set[str]:
    return {attribute_of(package.target) for run in runs for package in run.packages}


def _by_attribute(packages: Iterable[PackageResult]) -> dict[str, PackageResult]:
    return {attribute_of(package.target): package for package in packages}
