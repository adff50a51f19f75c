"""Judges what a change has touched under one configuration, each on the best evidence at hand."""

import re
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from closurescan.change.checkout.copies import Copy
from closurescan.change.review.evaluation import A_SET, Outcomes, fails
from closurescan.change.review.explanations import Explainer, has_news
from closurescan.change.review.hunks import ChangedFile
from closurescan.forecast.graph import DerivationGraph
from closurescan.history.diff import Diff
from closurescan.history.history import now
from closurescan.history.news import news_in
from closurescan.history.sweeper import Sweep
from closurescan.imports.running.capacity import runs_at_once
from closurescan.model.changes import Configuration, Covered, Neighbours, Review
from closurescan.model.codec import rewritten
from closurescan.model.findings import Finding
from closurescan.model.forecasts import Toolchain, release_number
from closurescan.model.packages import Package
from closurescan.model.paths import is_python_module, package_name_of, stem_of, without_set_prefix
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast, PackageResult, Reason, ReasonKind
from closurescan.model.runs import Run, attribute_of
from closurescan.nix.command import Nix
from closurescan.nix.derivations import Derivation, derivations_under
from closurescan.nix.reasons import evaluation_failed, is_breakage, refused_name
from closurescan.scanner.jobs import was_analysed
from closurescan.scanner.scanner import Baseline, Scanner
from closurescan.scanner.sweep.members import Members, packages_among
from closurescan.scanner.targets import Resolved
from closurescan.scanner.workers import ProcessWorkers

_MOST_EXPLAINED = 8
_MOST_SCANNED_AFRESH = 50


@dataclass(frozen=True)
class Comparison:
    """Judges the changed packages at both revisions."""

    configuration: Configuration
    base: Copy
    head: Copy
    request: Sweep
    files: Sequence[ChangedFile]
    derivations: DerivationGraph
    progress: Progress

    def run(
        self, old: Outcomes, new: Outcomes, unchanged: Outcomes, explained: Collection[str]
    ) -> tuple[Diff, Review]:
        """Compare the changed attributes, and explain each problem whose id is not in `explained`."""
        covered = Covered(
            self.configuration,
            changed=len(old | new),
            never_evaluate=sum(map(fails, unchanged.values())),
            nested_sets=list(unchanged.values()).count(A_SET),
            neighbours=Neighbours(),
            dropped=_dropped(old, new),
        )
        if not covered.changed:
            nothing = Diff(self._run(self.base, [], []), self._run(self.head, [], []))
            return nothing, Review((covered,))
        new = new | self._refused_by_accident(old, new)
        before = self._judge_base(old, new)
        members = Members(new)
        changed = list(members.originals.values())
        with self._scanner(self.head, self._baseline(old, before)) as scanner:
            beside, neighbours = _neighbours_of(changed, unchanged, scanner)
            after = self._run(self.head, *members.scan(scanner, beside))
            if after.conflicts and beside:
                before = self._judge_base(old, new, beside)
            news = news_in(Diff(before, after, Review(())))
            problems = [cause for cause in news if cause.id not in explained]
            explainer = Explainer(
                self.base, self.head, scanner, self.files, old, new, before, self.progress
            )
            explanations = tuple(map(explainer.explain, problems[:_MOST_EXPLAINED]))
            compilers = self._lagging_compilers(packages_among(old.values()), changed, scanner)
        diff = Diff(self.base.moved.back(before), self.head.moved.back(after), Review(()))
        covered = replace(covered, neighbours=neighbours)
        return diff, Review((covered,), self.head.moved.back(explanations), compilers)

    def _refused_by_accident(self, old: Outcomes, new: Outcomes) -> dict[str, Reason]:
        """Find those that now depend on something which was marked as broken all along."""
        refused = {}
        for target, reason in new.items():
            earlier = old.get(target)
            if not (isinstance(reason, Reason) and isinstance(earlier, Resolved)):
                continue
            if reason.kind is ReasonKind.REFUSED and not is_breakage(reason.kind, reason.text):
                refused[target] = (earlier.package, reason)
        roots = [package.drv_path for package, _ in refused.values() if package.drv_path]
        under = derivations_under(Nix(self.base.nix), roots)
        evaluated = {without_set_prefix(Derivation.name_at(path)) for path in under}
        # A package may get a new version and the mark together.
        own = {stem_of(package.name or "") for package, _ in refused.values()}
        accidents = {}
        for target, (_, reason) in refused.items():
            if name := refused_name(reason.text):
                is_newly_marked = without_set_prefix(name) in evaluated or stem_of(name) in own
            else:
                words = re.findall(r"[\w.-]+", reason.text)
                is_newly_marked = not own.isdisjoint(map(stem_of, words))
            if not is_newly_marked:
                accidents[target] = evaluation_failed(reason.text)
        return accidents

    def _baseline(self, old: Outcomes, before: Run) -> Baseline:
        """Gather what the scan of the head has to know of the base."""
        forecasts = {package.target: package.forecast for package in before.packages}

        def is_news(target: str, forecast: Forecast) -> bool:
            return has_news(forecasts.get(target), forecast)

        paths: list[str] = []
        for package, _ in packages_among(old.values()):
            paths += (*package.outputs, *package.inputs)
        worked = {attribute_of(package.target): package.worked for package in before.packages}
        return Baseline(dict.fromkeys(paths), self.derivations, is_news, worked)

    def _lagging_compilers(
        self, earlier: Sequence[Resolved], changed: Sequence[Resolved], scanner: Scanner
    ) -> tuple[Toolchain, ...]:
        """List the pinned compilers that mix no runtimes, but must now build against a newer one."""
        if self._compilers_of(earlier) >= self._compilers_of(changed):
            return ()
        with self._scanner(self.base, Baseline(derivations=self.derivations)) as at_base:
            old_default = _default_gcc(at_base.forecaster.toolchains(earlier))
        toolchains = scanner.forecaster.toolchains(changed)
        if _default_gcc(toolchains) <= old_default:
            return ()
        unlinked = [each for each in toolchains if each.builds_only and not each.linked_by]
        return tuple(each for each in unlinked if 0 < _gcc_of(each) <= old_default)

    def _compilers_of(self, packages: Sequence[Resolved]) -> set[str]:
        compilers: set[str] = set()
        for package, _ in packages:
            if node := self.derivations.nodes.get(package.drv_path or ""):
                compilers.update(wrapper.compiler for wrapper in node.builds_with)
        return compilers

    def _judge_base(self, old: Outcomes, new: Outcomes, beside: Sequence[Resolved] = ()) -> Run:
        baseline = Baseline((), self.derivations, is_news=lambda _target, _forecast: False)
        with self._scanner(self.base, baseline) as scanner:
            run = self._run(self.base, *Members(old).scan(scanner, beside))
            # An outlook is comparable only with an outlook. So where the head has no binaries,
            # the base needs one too, whatever its own binaries have shown.
            built = scanner.analyser.with_binaries(packages_among(new.values()))
            unbuilt = new.keys() - {package.target for package, _ in built}
            wanted = packages_among(
                old[p.target] for p in run.packages if p.target in unbuilt and p.forecast is None
            )
            outlooks = scanner.forecaster.outlooks(wanted) if wanted else {}
        forecasts = [outlooks.get(p.target, p.forecast) for p in run.packages]
        # Pins are compared by their packages' names, and a bump may change more than the version.
        if names := _renamed(old, new):
            forecasts = rewritten(forecasts, lambda text: names.get(text, text))
        results = (replace(p, forecast=f) for p, f in zip(run.packages, forecasts, strict=True))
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


def _dropped(old: Outcomes, new: Outcomes) -> tuple[str, ...]:
    """List the Python packages that have left the dependencies of some package."""

    def modules_of(package: Package) -> set[str]:
        return set(map(package_name_of, filter(is_python_module, package.dependencies)))

    dropped: set[str] = set()
    for before, after in _at_both(old, new):
        dropped |= modules_of(before) - modules_of(after)
    return tuple(sorted(dropped))


def _renamed(old: Outcomes, new: Outcomes) -> dict[str, str]:
    """Map old names of derivations to new ones, as foo-1.0 to foo-unstable-2022-05-01."""
    pairs = ((before.name, after.name) for before, after in _at_both(old, new))
    return {
        before: after
        for before, after in pairs
        if before and after and stem_of(before) != stem_of(after)
    }


def _at_both(old: Outcomes, new: Outcomes) -> Iterator[tuple[Package, Package]]:
    for name, before in old.items():
        after = new.get(name)
        if isinstance(before, Resolved) and isinstance(after, Resolved):
            yield before.package, after.package


def _default_gcc(toolchains: Sequence[Toolchain]) -> int:
    return max((_gcc_of(each) for each in toolchains if each.is_default), default=0)


def _gcc_of(toolchain: Toolchain) -> int:
    """Return the major version of its libstdc++, or 0 if it has none."""
    numbers = release_number(toolchain.release or "")
    return numbers[0] if numbers else 0


def _neighbours_of(
    changed: Sequence[Resolved], others: Outcomes, scanner: Scanner
) -> tuple[list[Resolved], Neighbours]:
    """Choose the unchanged packages beside which to try the changed ones.

    These are all whose traces are cached, and the most used of the native ones in the local store.
    """
    analyser, options = scanner.analyser, scanner.options
    unchanged = list(Members(others).originals.values())
    if not unchanged or not (options.build or analyser.with_binaries(changed)):
        return [], Neighbours(untried=len(unchanged))
    store = analyser.gather([])
    traced, untraced = {}, []
    dependants: Counter[str] = Counter()
    for each in unchanged:
        dependants.update(each.package.dependencies)
        if was_analysed(store, each.package, options):
            traced[each.package.target] = each
        else:
            untraced.append(each)
    untraced.sort(key=lambda each: -sum(dependants[path] for path in each.package.outputs))

    def has_libraries(each: Resolved) -> bool:
        places = (Path(store.config.locate(output)) for output in each.package.outputs)
        return any(any(place.rglob("*.so")) for place in places if place.is_dir())

    afresh = islice(filter(has_libraries, untraced), _MOST_SCANNED_AFRESH)
    chosen = analyser.with_binaries([*traced.values(), *afresh])
    from_cache = sum(each.package.target in traced for each in chosen)
    return chosen, Neighbours(len(chosen), from_cache, len(unchanged) - len(chosen))
