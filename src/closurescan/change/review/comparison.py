"""Judges what a change has touched under one configuration, each on the best evidence at hand."""

import uuid
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from closurescan.change.checkout.copies import Copy
from closurescan.change.review.evaluation import Outcomes
from closurescan.change.review.explanations import Explainer
from closurescan.change.review.hunks import ChangedFile
from closurescan.forecast.graph import DerivationGraph
from closurescan.history.diff import Diff
from closurescan.history.history import now
from closurescan.history.news import news_in
from closurescan.history.pins import lagging_pins, new_pins
from closurescan.history.sweeper import Sweep
from closurescan.imports.running.capacity import runs_at_once
from closurescan.model.changes import Explanation, Neighbours, Review
from closurescan.model.findings import Finding
from closurescan.model.forecasts import Toolchain, release_number
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast, PackageResult
from closurescan.model.runs import Run, attribute_of
from closurescan.nix.command import Nix
from closurescan.scanner.analyser import Analyser
from closurescan.scanner.jobs import was_analysed
from closurescan.scanner.scanner import Baseline, Scanner
from closurescan.scanner.sweep.members import Members
from closurescan.scanner.targets import Resolved
from closurescan.scanner.workers import ProcessWorkers

_MOST_EXPLAINED = 8
_MOST_SCANNED_AFRESH = 50


@dataclass(frozen=True)
class Compared:
    """What a comparison has found under one configuration."""

    diff: Diff
    explanations: tuple[Explanation, ...] = ()
    neighbours: Neighbours = field(default_factory=Neighbours)
    compilers: tuple[Toolchain, ...] = ()


@dataclass(frozen=True)
class Comparison:
    """Judges the changed packages at both revisions."""

    base: Copy
    head: Copy
    request: Sweep
    files: Sequence[ChangedFile]
    derivations: DerivationGraph
    progress: Progress

    def run(
        self, old: Outcomes, new: Outcomes, unchanged: Outcomes, explained: Collection[str]
    ) -> Compared:
        """Problems whose ids are among `explained` need no explanation."""
        if not (old or new):
            return Compared(Diff(self._run(self.base, [], []), self._run(self.head, [], [])))
        others = list(Members(unchanged).originals.values())
        before = self._judge_base(old, new)
        known = {package.target: package.forecast for package in before.packages}

        def is_news(target: str, forecast: Forecast) -> bool:
            then = known.get(target)
            return bool(new_pins(then, forecast) or lagging_pins(then, forecast))

        packages = (each.package for each in old.values() if isinstance(each, Resolved))
        outputs = dict.fromkeys(path for p in packages for path in (*p.outputs, *p.inputs))
        members = Members(new)
        worked = {attribute_of(package.target): package.worked for package in before.packages}
        baseline = Baseline(outputs, self.derivations, is_news, worked)
        with self._scanner(self.head, baseline) as scanner:
            beside: list[Resolved] = []
            neighbours = Neighbours(untried=len(others))
            changed = list(members.originals.values())
            if others and (self.request.options.build or scanner.analyser.with_binaries(changed)):
                beside, neighbours = neighbours_among(others, scanner.analyser, scanner.options)
            after = self._run(self.head, *members.scan(scanner, beside))
            if after.conflicts and beside:
                before = self._judge_base(old, new, beside)
            diff = Diff(before, after, Review(()))
            trees = (self.base.moved.tree, self.head.moved.tree)
            nix = Nix(self.head.nix)
            explainer = Explainer(nix, scanner, trees, self.files, old, new, self.progress)
            wanted = (cause for cause in news_in(diff) if cause.id not in explained)
            explanations = tuple(map(explainer.explain, list(wanted)[:_MOST_EXPLAINED]))
            compilers = self._lagging_compilers(old, changed, scanner)
        runs = (self.base.moved.back(before), self.head.moved.back(after))
        diff = Diff(*runs, Review(()))
        return Compared(diff, self.head.moved.back(explanations), neighbours, compilers)

    def _lagging_compilers(
        self, old: Outcomes, changed: Sequence[Resolved], scanner: Scanner
    ) -> tuple[Toolchain, ...]:
        """Such a pin mixes no runtimes, but has to compile against a still newer library."""
        earlier = [each for each in old.values() if isinstance(each, Resolved)]
        if self._compilers_of(earlier) >= self._compilers_of(changed):
            return ()
        with self._scanner(self.base, Baseline(derivations=self.derivations)) as at_base:
            was = _default_among(at_base.forecaster.toolchains(earlier))
        toolchains = scanner.forecaster.toolchains(changed)
        is_now = _default_among(toolchains)
        return tuple(
            each
            for each in toolchains
            if () < _major(each) <= was < is_now and each.builds_only and not each.linked_by
        )

    def _compilers_of(self, packages: Sequence[Resolved]) -> set[str]:
        nodes = (self.derivations.nodes.get(package.drv_path or "") for package, _ in packages)
        return {wrapper.compiler for node in nodes if node for wrapper in node.builds_with}

    def _judge_base(self, old: Outcomes, new: Outcomes, beside: Sequence[Resolved] = ()) -> Run:
        members = Members(old)
        baseline = Baseline((), self.derivations, lambda _target, _forecast: False)
        with self._scanner(self.base, baseline) as scanner:
            run = self._run(self.base, *members.scan(scanner, beside))
            # An outlook is comparable only with an outlook, so a scanned package needs one too.
            successors = [each for each in new.values() if isinstance(each, Resolved)]
            built = {package.target for package, _ in scanner.analyser.with_binaries(successors)}
            wanted = (p.target for p in run.packages if p.forecast is None)
            scanned = (old[name] for name in wanted if name in new and name not in built)
            packages = [each for each in scanned if isinstance(each, Resolved)]
            outlooks = scanner.forecaster.outlooks(packages) if packages else {}
        results = (replace(p, forecast=outlooks.get(p.target, p.forecast)) for p in run.packages)
        return replace(run, packages=tuple(results))

    def _scanner(self, copy: Copy, baseline: Baseline) -> Scanner:
        workers = ProcessWorkers(self.request.jobs or runs_at_once())
        return Scanner(copy.nix, self.request.options, self.progress, workers, baseline)

    def _run(self, copy: Copy, packages: list[PackageResult], conflicts: list[Finding]) -> Run:
        info = replace(
            self.request.planned,
            uid=str(uuid.uuid4()),
            started=now(),
            label=copy.revision.name,
            finished=now(),
            revision=copy.revision.commit,
            source_root=copy.moved.top,
        )
        accepted = self.request.suppressions
        return Run(info, tuple(map(accepted.apply, packages)), tuple(map(accepted.mark, conflicts)))


def _default_among(toolchains: Sequence[Toolchain]) -> tuple[int, ...]:
    return max((_major(each) for each in toolchains if each.is_default), default=())


def _major(toolchain: Toolchain) -> tuple[int, ...]:
    return release_number(toolchain.release or "")[:1]


def neighbours_among(
    unchanged: Sequence[Resolved], analyser: Analyser, options: ScanOptions
) -> tuple[list[Resolved], Neighbours]:
    """Take all whose traces are cached, and the most used of the native ones in the local store."""
    store = analyser.gather([])
    traced = {package.target for package, _ in unchanged if was_analysed(store, package, options)}
    dependants = Counter(path for package, _ in unchanged for path in package.dependencies)
    by_use = sorted(unchanged, key=lambda each: -sum(dependants[o] for o in each.package.outputs))

    def has_libraries(each: Resolved) -> bool:
        places = (Path(store.config.locate(output)) for output in each.package.outputs)
        return any(any(place.rglob("*.so")) for place in places if place.is_dir())

    others = filter(has_libraries, (each for each in by_use if each.package.target not in traced))
    chosen = analyser.with_binaries(
        [
            *(each for each in unchanged if each.package.target in traced),
            *islice(others, _MOST_SCANNED_AFRESH),
        ]
    )
    from_cache = sum(each.package.target in traced for each in chosen)
    return chosen, Neighbours(len(chosen), from_cache, len(unchanged) - len(chosen))
