"""Bridges the nights that could not check a package: it stands as it was last seen.

A night that only modelled a package is bridged too, for whatever an earlier run has shown.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import NamedTuple

from closurescan.history.diff import Diff, is_unchecked, may_be_worse
from closurescan.history.history import History, newest
from closurescan.model.findings import Finding, Verdict
from closurescan.model.fingerprints import fingerprints_of
from closurescan.model.forecasts import Basis
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, RunInfo, attribute_of

_FAILING = (Verdict.BROKEN, Verdict.AT_RISK)
_JUDGED = (*_FAILING, Verdict.OK)


class Failures(NamedTuple):
    """The failures that stand after one night."""

    seen: Run  # the night itself, cut down to its failures
    carried: list[Run]  # earlier nights, cut down to the failures that it could not check again

    @property
    def standing(self) -> Run:
        return _bridged(self.seen, self.carried[::-1])

    @property
    def unchecked(self) -> set[str]:
        """The attributes that failed when they were last checked, and have no verdict now."""
        return _attributes_in(self.carried) - _attributes_in([self.seen])

    @property
    def unsettled(self) -> set[str]:
        """The attributes that were worse off on an earlier night, and may be so still."""
        attributes = _attributes_in(self.carried)
        for run in self.carried:
            attributes.update(*map(_attributes_between, run.conflicts))
        return attributes


def failures_by_night(history: History, nights: Iterable[RunInfo]) -> Iterator[Failures]:
    """`nights` are finished runs of one series, oldest first."""
    earlier: list[Run] = []
    for info in nights:
        seen = history.load(info, _FAILING)
        left_unchecked = _unchecked_by(history, info)
        modelled: set[str] = set()
        if any(map(_has_really_run, earlier)):
            modelled = judged_in(history, info, Basis.MODEL)
        still_open = (_still_open(run, seen, left_unchecked, modelled) for run in earlier)
        carried = [run for run in still_open if run.packages or run.conflicts]
        yield Failures(seen, carried)
        earlier = [*carried, seen]


def holding_open_failures(history: History, series: tuple[str, ...]) -> list[RunInfo]:
    """List the runs that last saw a package fail which has not been checked since."""
    failures = failures_after(history, history.finished_in(series))
    return [run.info for run in failures.carried] if failures else []


def failures_after(history: History, nights: Iterable[RunInfo]) -> Failures | None:
    return newest(deque(failures_by_night(history, nights), maxlen=1))


def diff_with_last_known(
    history: History, old: RunInfo | None, new: Run, among: Sequence[RunInfo] | None = None
) -> Diff:
    """Compare two runs. A package that `old` could not check goes by the last night that did.

    That is looked for `among` the given nights, or else in the whole of `old`'s series.
    """
    if old is None:
        return Diff(None, new)
    before = history.load(old)
    left_unchecked, then = _unchecked_by(history, old), _by_attribute(before.packages)
    wanted = set()
    for name, package in _by_attribute(new.packages).items():
        is_checked_again = left_unchecked(name) and not is_unchecked(package)
        may_have_been_broken = name in then and may_be_worse(then[name])
        if is_checked_again or (may_have_been_broken and package.verdict is Verdict.BROKEN):
            wanted.add(name)
    nights = [info for info in history.series_of(old)[:-1] if among is None or info in among]
    before = _bridged(before, list(_last_to_check(history, nights, wanted)))
    before = _with_last_forecasts(history, nights, before, new)
    run_again = _attributes_on(Basis.MODEL, before) & _attributes_on(Basis.RUN, new)
    return Diff(_bridged(before, list(_last_to_check(history, nights, run_again, Basis.RUN))), new)


def diff_since(
    history: History, run: RunInfo, heard_of: Sequence[RunInfo], against: RunInfo | None
) -> Diff:
    """Compare a run with `against`, or else with the last night that its readers have heard of."""
    if against:
        return diff_with_last_known(history, against, history.load(run))
    return diff_with_last_known(history, newest(heard_of), history.load(run), heard_of)


def _with_last_forecasts(history: History, nights: Sequence[RunInfo], old: Run, new: Run) -> Run:
    """A pin is not new because its package has failed to evaluate for a while."""
    exposed = _by_attribute(package for package in new.packages if package.is_exposed).keys()
    left = {name for name, p in _by_attribute(old.packages).items() if not p.outputs} & exposed
    last_seen: dict[str, PackageResult] = {}
    for info in reversed(nights):
        if not left:
            break
        night = _cut_down(history.load(info), left)
        last_seen |= _by_attribute(package for package in night.packages if package.outputs)
        left -= last_seen.keys()
    if not last_seen:
        return old
    packages = (
        replace(package, forecast=last_seen.get(attribute_of(package.target), package).forecast)
        for package in old.packages
    )
    return replace(old, packages=tuple(packages))


def _bridged(night: Run, earlier: Sequence[Run]) -> Run:
    """Take what a night left unchecked from the earlier ones, which come newest first."""
    known = _as_last_seen([_cut_down(night, _attributes_in(earlier)), *earlier])
    packages = [known.pop(attribute_of(p.target), p) for p in night.packages]
    conflicts = tuple(conflict for run in (night, *earlier) for conflict in run.conflicts)
    return Run(night.info, (*packages, *known.values()), conflicts)


def _unchecked_by(history: History, night: RunInfo) -> Callable[[str], bool]:
    """Tell whether the night left an attribute unchecked, itself or with the set that holds it."""
    skipped = filter(is_unchecked, history.load(night, [Verdict.SKIPPED]).packages)
    unchecked = {*map(attribute_of, history.targets(night, Verdict.UNKNOWN))}
    unchecked.update(_by_attribute(skipped))

    def is_left_unchecked(attribute: str) -> bool:
        with_its_sets = accumulate(attribute.split("."), "{}.{}".format)  # a, a.b, a.b.c
        return not unchecked.isdisjoint(with_its_sets)

    return is_left_unchecked


def _still_open(
    earlier: Run, night: Run, left_unchecked: Callable[[str], bool], modelled: set[str]
) -> Run:
    """Cut an earlier night down to the failures that a later one could not check again."""
    failing = _by_attribute(night.packages)
    packages = []
    for name, package in _by_attribute(earlier.packages).items():
        if name in failing:
            is_weaker = _leaves_open(failing[name], package)
        else:
            is_weaker = name in modelled and package.basis is Basis.RUN
        if is_weaker or left_unchecked(name):
            packages.append(package)

    seen_again = set(chain.from_iterable(map(fingerprints_of, night.conflicts)))
    conflicts = []
    for conflict in earlier.conflicts:
        if conflict.fingerprint in seen_again:
            continue
        names = _attributes_between(conflict)
        is_weaker = bool(conflict.reproduction.confirmed and names & modelled)
        if is_weaker or any(map(left_unchecked, names)):
            conflicts.append(conflict)
    return Run(earlier.info, tuple(packages), tuple(conflicts))


def _last_to_check(
    history: History,
    nights: Sequence[RunInfo],
    attributes: Collection[str],
    basis: Basis | None = None,
) -> Iterator[Run]:
    """Go back until each package has been wholly checked, giving what each night says of them."""
    left = set(attributes)
    for info in reversed(nights):
        if not left:
            break
        if wanted := judged_in(history, info, basis) & left:
            run = _cut_down(history.load(info, _JUDGED), wanted)
            left -= {attribute_of(p.target) for p in run.packages if not may_be_worse(p)}
            yield run


def _cut_down(run: Run, attributes: set[str]) -> Run:
    packages = (p for p in run.packages if attribute_of(p.target) in attributes)
    conflicts = (each for each in run.conflicts if attributes & _attributes_between(each))
    return Run(run.info, tuple(packages), tuple(conflicts))


def _as_last_seen(newest_first: Iterable[Run]) -> dict[str, PackageResult]:
    """The newest verdict of each package. One from part of the evidence does not undo `broken`."""
    known: dict[str, PackageResult] = {}
    for run in newest_first:
        for name, package in _by_attribute(run.packages).items():
            later = known.get(name)
            if later is None or is_unchecked(later) or _leaves_open(later, package):
                known[name] = package
    return known


def _leaves_open(later: PackageResult, earlier: PackageResult) -> bool:
    """Whether the later result rests on too little to take the earlier one's place."""
    if later.verdict is Verdict.OK and earlier.verdict is Verdict.OK:
        return later.basis is Basis.MODEL and earlier.basis is Basis.RUN
    return later.cannot_undo(earlier) or (may_be_worse(later) and earlier.verdict is Verdict.BROKEN)


def judged_in(history: History, night: RunInfo, basis: Basis | None) -> set[str]:
    return {attribute_of(t) for verdict in _JUDGED for t in history.targets(night, verdict, basis)}


def _has_really_run(run: Run) -> bool:
    if any(package.basis is Basis.RUN for package in run.packages):
        return True
    return any(conflict.reproduction.confirmed for conflict in run.conflicts)


def _attributes_between(conflict: Finding) -> set[str]:
    return set(map(attribute_of, conflict.reproduction.between))


def _attributes_on(basis: Basis, run: Run) -> set[str]:
    return {attribute_of(package.target) for package in run.packages if package.basis is basis}


def _attributes_in(runs: Iterable[Run]) -> set[str]:
    return {attribute_of(package.target) for run in runs for package in run.packages}


def _by_attribute(packages: Iterable[PackageResult]) -> dict[str, PackageResult]:
    return {attribute_of(package.target): package for package in packages}
