"""Scans packages: gets their closures, reads each store path once, and analyses each package."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from types import TracebackType
from typing import TYPE_CHECKING, Self, TypeVar

from closurescan.errors import TimeLimitError, UnreadableError, UsageError
from closurescan.model.forecasts import Toolchain
from closurescan.model.graph import RuntimeGraph
from closurescan.model.packages import Package, ScanOptions, Shell
from closurescan.model.paths import PathInfo, StorePath, name_of
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast, Note, NoteKind, PackageResult, Reason, ReasonKind
from closurescan.model.usage import ScannedPackage
from closurescan.nix.command import Nix, NixError
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import read_derivation
from closurescan.nix.installable import Installable
from closurescan.nix.options import NixOptions
from closurescan.nix.reasons import evaluation_failed
from closurescan.running.capacity import runs_at_once
from closurescan.scanner import jobs
from closurescan.scanner.advice import Advisor, BuildInputs
from closurescan.scanner.closures import Closures
from closurescan.scanner.jobs import JobResult, ScanJob
from closurescan.scanner.plan import Planner
from closurescan.scanner.reading import Pending, Wave, batched, read_patiently, waves
from closurescan.scanner.targets import Resolved, as_shell_target, define_all, resolve
from closurescan.scanner.workers import ProcessWorkers, Workers
from closurescan.store.cache import scratch_limit, size_limit
from closurescan.store.store import Store, StoreConfig

if TYPE_CHECKING:
    from closurescan.scanner.forecasting import Forecaster
    from closurescan.store.package_files import PackageFiles

T = TypeVar("T")
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")
_KILLED = Reason(ReasonKind.UNREADABLE, "scanning it killed its worker")
_UNLISTED = Note(
    NoteKind.INCOMPLETE,
    "Nix could not list its closure, so its dependencies were followed through their files",
)


class Scanner:
    def __init__(
        self,
        nix: NixOptions,
        options: ScanOptions,
        progress: Progress | None = None,
        workers: Workers | None = None,
        earlier: Collection[str] = (),
        *,
        is_nix_build: bool = False,
    ) -> None:
        """`earlier` are outputs of another revision, on which to rehearse what is not built."""
        self._earlier = earlier
        nix.require_one_system()
        (
            size_limit(),
            scratch_limit(),
        )  # A mistake in them is told now, and not when all the work is done.
        self._nix = Nix(nix, may_build=options.build)
        self._options = options = replace(options, env=_anchored(options.env))
        self._progress = progress or Progress()
        self._closures = Closures(self._nix, self._progress)
        self._workers = workers or ProcessWorkers(runs_at_once())
        self._definitions = Definitions(self._nix, self._progress)
        self._forecasts: dict[str, Forecast] = {}
        self._build_inputs = BuildInputs(self._nix)
        self._advisor = Advisor(nix, self._closures, self._definitions, self._build_inputs)
        self._planner = Planner(self._closures, options, self._locate, is_nix_build=is_nix_build)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._workers.close()
        if kind is None and "_config" in vars(self):
            self._store.cache.prune()

    def scan(self, targets: Sequence[str]) -> list[PackageResult]:
        results: dict[str, PackageResult] = {}
        resolved = []
        for target in dict.fromkeys(targets):
            self._progress.stage(f"evaluating {target}")
            try:
                package, source = resolve(self._nix, target)
                resolved.append(Resolved(replace(package, target=target or package.target), source))
            except (NixError, TimeLimitError, UnreadableError) as error:
                name = target or self._nix.options.file or ""
                results[name] = PackageResult.without_package(name, evaluation_failed(error))
        names = [*results, *(package.target for package, _ in resolved)]
        results |= {a.result.target: a.result for a in self.analyse(resolved, thorough=True)}
        place = {target: number for number, target in enumerate(targets)}
        return [results[name] for name in sorted(names, key=lambda name: place.get(name, 0))]

    def analyse(
        self, resolved: Sequence[Resolved], *, thorough: bool = False
    ) -> Iterator[ScannedPackage]:
        """In any order. `thorough` looks for a build log even where no build can have started."""
        if self._options.shell:
            resolved = [Resolved(replace(p, shell=self._shell), source) for p, source in resolved]
        packages = [package for package, _ in resolved]
        sources = {package.target: source for package, source in resolved}
        self.gather(packages)
        define_all(resolved, self._definitions)
        if without_binaries := [
            item for item in resolved if self._planner.has_no_binaries(item.package)
        ]:
            self._forecasts |= self.forecast(without_binaries)
        to_analyse: list[Pending] = []
        for package in packages:
            job = self._planner.plan(package)
            if isinstance(job, PackageResult):
                yield self._finished(package, ScannedPackage(job), sources, read_log=thorough)
                continue
            is_ours = self._workers.shares_our_cache
            obstacle = jobs.obstacle_to(self._store, job) if is_ours else None
            if is_ours and (analysis := jobs.remembered(self._store, job, obstacle)):
                yield self._finished(package, analysis, sources, read_log=True)
            else:
                to_analyse.append(
                    Pending(package, job.closure, is_ours and job.wants_runs and not obstacle)
                )
        for wave in waves(to_analyse, self._store):
            if not wave.is_one_local_run:
                self._index(wave.paths, wave.to_unpack)
            self._progress.stage("analysing", len(wave.packages))
            for package, analysis in self._run(wave):
                self._progress.advance()
                yield self._finished(package, analysis, sources, read_log=True)
        self._pass_on(JobResult(None, jobs.take_warnings()))

    def forecast(self, resolved: Sequence[Resolved]) -> dict[str, Forecast]:
        """Forecast packages by their derivations, and by a rehearsal where that is possible."""
        define_all(resolved, self._definitions)
        forecasts = self._forecaster.forecast(resolved)
        if self._earlier:
            from closurescan.scanner.rehearsal import Rehearser

            packages = [package for package, _ in resolved]
            self.gather(packages)
            rehearser = Rehearser(self._closures, self._forecaster, self.analyse)
            forecasts |= rehearser.rehearse(packages, forecasts, self._earlier)
        return forecasts

    def toolchains(self, resolved: Sequence[Resolved]) -> list[Toolchain]:
        """List the compilers of packages that have been forecast."""
        return self._forecaster.toolchains(resolved)

    def evaluate(self, target: str) -> Package:
        self._progress.stage(f"evaluating {target}")
        return resolve(self._nix, target).package

    def open(self, package: Package) -> "tuple[PackageFiles, list[PathInfo]]":
        """A target's files, for questions other than a verdict."""
        from closurescan.analysis.package import require_elf
        from closurescan.store.package_files import PackageFiles

        self.gather([package])
        job = self._planner.plan(package)
        if isinstance(job, ScanJob):
            self._index(job.closure)
            job = self._planner.plan(package)
        if isinstance(job, PackageResult) or not job.built:
            reason = (
                job.reason
                if isinstance(job, PackageResult)
                else self._planner.why_unbuilt(package).text
            )
            raise UnreadableError(f"{package.target}: {reason}")
        subject = PackageFiles(package, self._store.view(job.closure, job.loose))
        require_elf(subject)
        return subject, list(job.closure)

    def foreseen_graph(self, package: Package, soname: str) -> RuntimeGraph | None:
        """Draw a package from its derivations, if it has no binaries and they show the library."""
        self.gather([package])
        return (
            self._forecaster.graph_of(package, soname)
            if self._planner.has_no_binaries(package)
            else None
        )

    def closure_of(self, package: Package) -> list[PathInfo]:
        """List what is known of the store paths that a package and its imports need."""
        return self._closures.closure([*package.outputs, *package.inputs]).infos

    def assume(self, infos: Iterable[PathInfo]) -> None:
        """Take these store paths as present, where there is no Nix to ask."""
        self._closures.infos |= {info.path: info for info in infos}

    @cached_property
    def _shell(self) -> Shell:
        shell = self.evaluate(as_shell_target(self._nix, self._options.shell or "")).shell
        if shell is None:
            raise UsageError(f"--shell {self._options.shell} is a package, not a development shell")
        return shell

    @cached_property
    def _forecaster(self) -> "Forecaster":
        from closurescan.scanner.forecasting import Forecaster  # It needs networkx.

        return Forecaster(self._nix, self._definitions, self._progress)

    @property
    def _store(self) -> Store:
        return jobs.store_for(self._config)

    @cached_property
    def _config(self) -> StoreConfig:
        return self._closures.store_config(for_other_machines=not self._workers.shares_our_cache)

    def _locate(self, path: str) -> str:
        return self._config.locate(path)

    def gather(self, packages: Sequence[Package]) -> None:
        packages = [package for package in packages if not package.is_for_darwin]
        self._progress.stage("listing closures")
        self._closures.gather(chain.from_iterable(map(_roots, packages)))
        known = self._closures.infos
        unbuilt = [
            p
            for p in packages
            if p.drv_path and not p.is_shell and self._closures.lacks_any(p.outputs)
        ]
        shells = {p.shell for p in packages if p.shell and self._closures.lacks_any(p.shell.paths)}
        if self._options.build and (unbuilt or shells):
            derivations = {package.drv_path or "" for package in unbuilt}
            derivations.update(
                path for s in shells for path in read_derivation(self._nix, s.drv_path).inputs
            )
            self._closures.build(sorted(derivations), chain.from_iterable(map(_roots, packages)))
        testable = (p for p in unbuilt if all(path in known for path in p.inputs))
        self._closures.gather(path for package in testable for path in package.test_inputs)
        vars(self).pop("_config", None)

    def _index(self, infos: Iterable[PathInfo], to_unpack: Collection[str] = ()) -> None:
        if not self._workers.shares_our_cache:
            return
        unread = [i for i in infos if i.path in to_unpack or not self._store.is_indexed(i)]
        faults = read_patiently(unread, partial(self._read, to_unpack), self._progress)
        self._planner.rule_out({path: str(error) for path, error in faults.items()})

    def _read(self, to_unpack: Collection[str], infos: list[PathInfo]) -> jobs.Faults:
        self._progress.stage("reading store paths", len(infos))
        batches = [[(i, i.path in to_unpack) for i in batch] for batch in batched(infos)]
        faults = jobs.Faults()
        work = partial(jobs.index_paths, self._config)
        for batch, outcome in self._workers_for(len(batches)).map(work, batches):
            killed = {
                info.path: UnreadableError(f"reading {name_of(info.path)} killed its worker")
                for info, _ in batch
            }
            faults |= self._pass_on(outcome) if outcome else killed
            self._progress.advance(len(batch))
        return faults

    def _run(self, wave: Wave) -> Iterator[tuple[Package, ScannedPackage]]:
        packages, at_once = wave.packages, max(self._workers.count // len(wave.packages), 1)
        settled: list[tuple[Package, ScannedPackage]] = []

        def runnable() -> Iterator[ScanJob]:  # one at a time, since each holds a whole closure
            for package in packages:
                job = self._planner.plan(package)
                if isinstance(job, ScanJob):
                    yield replace(job, runs_at_once=at_once, is_unindexed=wave.is_one_local_run)
                else:
                    settled.append((package, ScannedPackage(job)))

        workers = self._workers_for(len(packages))
        for job, outcome in workers.map(partial(jobs.scan_package, self._config), runnable()):
            killed = ScannedPackage(PackageResult.of(job.package, reason=_KILLED))
            analysis = self._pass_on(outcome) if outcome else killed
            if any(map(StorePath.containing, job.loose)):
                notes = (*analysis.result.notes, _UNLISTED)
                analysis = replace(analysis, result=replace(analysis.result, notes=notes))
            yield job.package, analysis
        yield from settled

    def _workers_for(self, job_count: int) -> Workers:
        if job_count == 0:
            return Workers()  # Ours stay, with all that they remember, for the next stage.
        if job_count == 1 and self._workers.shares_our_cache:
            self._workers.close()  # Idle workers would only take memory.
            return Workers()
        self._store.cache.close()
        return self._workers

    def _pass_on(self, outcome: JobResult[T]) -> T:
        for warning in outcome.warnings:
            self._progress.warn(warning)
        return outcome.value

    def _finished(
        self,
        package: Package,
        analysis: ScannedPackage,
        sources: dict[str, Installable | None],
        *,
        read_log: bool,
    ) -> ScannedPackage:
        """Add what only Nix knows: a build log, definitions, fixes and the forecast."""
        result = analysis.result
        if analysis.warning:
            self._progress.warn(analysis.warning)
        if self._planner.is_unbuilt(package) and not package.is_for_darwin:
            from closurescan.scanner.failed_builds import FailedBuilds  # It needs the loader.

            result = result if result.reason else result.because(self._planner.why_unbuilt(package))
            failed = FailedBuilds(self._nix, self._closures, self._build_inputs)
            result = failed.explain(package, result, self._store, read_log=read_log)
            analysis = ScannedPackage(result)
        result = self._advisor.advise(
            result, Resolved(package, sources[package.target]), self._store.cache
        )
        forecast = None if package.rehearsal else self._forecasts.get(result.target)
        return replace(analysis, result=replace(result, forecast=forecast))


def _anchored(env: dict[str, str]) -> dict[str, str]:
    """Spell out relative folders, since no scanned process starts in the user's."""

    def anchored(folders: str) -> str:
        entries = folders.split(":")
        return ":".join(e if e[:1] in ("", "/", "$") else os.path.abspath(e) for e in entries)

    return env | {name: anchored(env[name]) for name in _SEARCH_PATHS if name in env}


def _roots(package: Package) -> Iterator[str]:
    return filter(None, (*package.outputs, *package.inputs, package.dev_output))
