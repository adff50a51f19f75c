"""What shows only across a whole set: stale runtimes, and packages that cannot share a process.

Pairs are not tried. Packages are grouped by the copy of a library that importing them leaves in
the process, and by the versions that they need of it. Where a copy lacks a group's versions, one
package of each group is played through with one of the other.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from closurescan.closure.runtimes.releases import CXX_RUNTIME
from closurescan.model.findings import Finding, Verdict
from closurescan.model.paths import name_of, owner_of, short
from closurescan.model.results import Note, NoteKind, PackageResult
from closurescan.model.usage import Need, Runtime, ScannedPackage
from closurescan.scanner.analysis.runtimes import stale_runtime_note
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.targets import Resolved

_KEPT_PER_GROUP = 20
_PAIRS_PER_GROUP = 3


class _Candidate(NamedTuple):
    """A package of a group. The best sorts first: under test, itself the reason, sound, and small."""

    is_bystander: bool
    only_imports_it: bool
    is_failing: bool
    size: int
    target: str


# By the interpreter too, since only modules for the same one can meet.
_Holders = dict[tuple[str | None, Runtime], list[_Candidate]]
_Needers = dict[tuple[str | None, Need], list[_Candidate]]
_Pair = tuple[str, str]  # a target that brings a runtime, and one that needs more of it


class Siblings:
    """Finds what shows only across a set: stale runtimes, and conflicts."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._resolved: dict[str, Resolved] = {}
        self._linked: dict[str, list[Runtime]] = {}
        self._brought: dict[str, list[tuple[str, Runtime]]] = {}
        self._cut_short: dict[str, str] = {}  # packages, and the runtime that they may clash with
        self._outputs: set[str] = set()
        self._runtimes: dict[str, dict[Runtime, Runtime]] = defaultdict(dict)
        self._holders: _Holders = defaultdict(list)
        self._needers: dict[str, _Needers] = defaultdict(dict)  # by soname

    def add(self, resolved: Resolved, analysis: ScannedPackage, *, is_bystander: bool) -> None:
        """Take in a result. A bystander is not under test, so two are not tried with each other."""
        package, usage, verdict = resolved.package, analysis.usage, analysis.result.verdict
        self._resolved[package.target] = resolved
        self._linked[package.target] = [
            self._runtimes[r.soname].setdefault(r, r) for r in usage.linked
        ]
        self._outputs.update(package.outputs)
        self._brought[package.target] = [
            (each.owner, self._runtimes[CXX_RUNTIME].setdefault(each.runtime, each.runtime))
            for each in usage.brought
        ]
        if verdict not in (Verdict.OK, Verdict.AT_RISK):
            return

        def offer(group: list[_Candidate], *, is_its_own: bool) -> None:
            rank = (is_bystander, not is_its_own, verdict.failing, len(package.inputs))
            insort(group, _Candidate(*rank, package.target))
            del group[_KEPT_PER_GROUP:]

        for runtime in usage.held:
            offer(self._holders[usage.interpreter, runtime], is_its_own=runtime in usage.linked)
        for need in usage.needs:
            group = self._needers[need.soname].setdefault((usage.interpreter, need), [])
            offer(group, is_its_own=need.owner in package.outputs)

    def with_notes(self, result: PackageResult) -> PackageResult:
        """Add what only the whole set shows. The search for conflicts has to come first."""
        told = {owner_of(n.path or "") for n in result.notes if n.kind is NoteKind.STALE_RUNTIME}
        notes: list[Note] = []
        own = sorted(self._linked.get(result.target, ()), key=lambda r: r.soname != CXX_RUNTIME)
        linked = [("it", runtime) for runtime in own]
        for owner, runtime in self._brought.get(result.target, ()):
            # A dependency outside the sweep has no result of its own to carry the note.
            if owner not in self._outputs:
                linked.append((name_of(owner), runtime))
        for who, runtime in linked:
            mine = set(runtime.versions)
            newer = [
                other for other in self._runtimes[runtime.soname] if mine < set(other.versions)
            ]
            if newer and owner_of(runtime.path) not in told:
                told.add(owner_of(runtime.path))
                newest = max(newer, key=lambda other: (len(other.versions), other.path))
                notes.append(stale_runtime_note(runtime, newest, "in the sweep", who))
        if copy := self._cut_short.get(result.target):
            message = (
                f"it may fail after a package that brings {short(copy)}; the search was cut short"
                f" after {_PAIRS_PER_GROUP} pairs that worked"
            )
            notes.append(Note(NoteKind.INCOMPLETE, message, path=copy))
        return replace(result, notes=(*result.notes, *notes)) if notes else result

    def conflicts(self) -> list[Finding]:
        """List one conflict for each old runtime and victim store path."""
        found: dict[tuple[str, str], Finding] = {}
        pairs: dict[tuple[str, str], Iterator[_Pair]] = {}  # to try, by runtime and victim
        for (python, runtime), holders in self._holders.items():
            offered = set(runtime.versions)
            for (its_python, need), needers in self._needers[runtime.soname].items():
                if python == its_python and not offered.issuperset(need.versions):
                    pairs[runtime.path, need.owner] = self._unrelated(holders, needers)
        tried: set[_Pair] = set()
        clashing: set[tuple[str, tuple[str, ...]]] = set()
        unsettled = sorted(pairs)
        for _ in range(_PAIRS_PER_GROUP):
            wanted = {key: pair for key in unsettled if (pair := next(pairs[key], None))}
            fresh = {pair: runtime for (runtime, _), pair in wanted.items() if pair not in tried}
            tried.update(fresh)
            # Where several pairs show the same victim, the victim's own package tells it best.
            for finding in sorted(self._play_witnesses_first(fresh), key=self._directness):
                provider, victim = finding.failure.provider or "", finding.failure.victim or ""
                clashing.add((provider, finding.reproduction.between))
                if (provider, victim) in pairs:
                    found.setdefault((provider, victim), finding)
            # Where a dependency of the victim fails first, it does so with any other pair too.
            unsettled = [
                key
                for key, pair in wanted.items()
                if key not in found and (key[0], pair) not in clashing
            ]
        for key in unsettled:
            if untried := next(pairs[key], None):
                self._cut_short[untried[1]] = key[0]
        return sorted((found[key] for key in sorted(found)), key=_between)

    def _unrelated(self, holders: list[_Candidate], needers: list[_Candidate]) -> Iterator[_Pair]:
        for needer, holder in product(needers, holders):
            first, second = holder.target, needer.target
            if holder.is_bystander and needer.is_bystander:
                continue
            if not self._depends(first, second) and not self._depends(second, first):
                yield first, second

    def _depends(self, target: str, other: str) -> bool:
        return not self._closure(target).isdisjoint(self._resolved[other].package.outputs)

    def _closure(self, target: str) -> set[str]:
        package = self._resolved[target].package
        return {info.path for info in self._scanner.analyser.closure_of(package)}

    def _play_witnesses_first(self, runtime_of: Mapping[_Pair, str]) -> list[Finding]:
        """Play a runtime's pairs singly until one fails. The cache may then answer for the rest."""
        waiting = dict(sorted(runtime_of.items()))
        findings: list[Finding] = []
        shown: set[str | None] = set()
        for _ in range(_PAIRS_PER_GROUP):
            witnesses: dict[str, _Pair] = {}
            for pair, runtime in waiting.items():
                if runtime not in shown:
                    witnesses.setdefault(runtime, pair)
            for pair in witnesses.values():
                del waiting[pair]
            findings += self._play(dict.fromkeys(witnesses.values()))
            shown = {finding.failure.provider for finding in findings}
        rest = {pair: runtime if runtime in shown else None for pair, runtime in waiting.items()}
        return findings + self._play(rest)

    def _play(self, pairs: Mapping[_Pair, str | None]) -> list[Finding]:
        """Scan the first of each pair as though the second were installed beside it.

        Each pair comes with the runtime that is known to clash, if any is.
        """
        if not pairs:
            return []
        environments, by_target = [], {}
        for pair, known_clash in pairs.items():
            (first, source), (second, _) = (self._resolved[target] for target in pair)
            beside = (*first.dependencies, *second.outputs, *second.inputs)
            both = replace(
                first,
                target=" + ".join(pair),
                dependencies=beside,
                judged=tuple(sorted(self._closure(pair[0]))),
                known_clash=known_clash,
            )
            environments.append(Resolved(both, source))
            by_target[both.target] = pair
        conflicts = []
        for analysis in self._scanner.analyse(environments):
            pair = by_target[analysis.result.target]
            own = self._closure(pair[0])
            for finding in analysis.result.findings:
                if finding.stands and finding.failure.victim not in own:
                    conflict = finding.with_reproduction(between=pair)
                    conflicts.append(conflict.replace(severity=Verdict.AT_RISK))
        return conflicts

    def _directness(self, conflict: Finding) -> tuple[bool, tuple[str, ...]]:
        """Put first the conflicts whose victim is the second package, and no dependency of it."""
        second = self._resolved[_between(conflict)[1]].package
        return conflict.failure.victim not in second.outputs, _between(conflict)


def _between(finding: Finding) -> tuple[str, ...]:
    return finding.reproduction.between
