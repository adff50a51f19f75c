"""Analyses packages from their binaries: gets the closures, reads each store path once, and
hands each package to a worker."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

from closurescan.closure.closures import Closures
from closurescan.closure.store.store import Store
from closurescan.errors import TransientError, UnreadableError
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import PathInfo, StorePath, name_of
from closurescan.model.progress import Progress
from closurescan.model.results import Note, NoteKind, Reason, ReasonKind
from closurescan.model.text import counted
from closurescan.model.usage import ScannedPackage
from closurescan.nix.command import Nix
from closurescan.nix.derivations import read_derivation
from closurescan.scanner import jobs
from closurescan.scanner.jobs import JobResult, ScanJob
from closurescan.scanner.plan import Pending, Planner, Wave, batched, waves
from closurescan.scanner.targets import Resolved
from closurescan.scanner.workers import Workers

T = TypeVar("T")
Analysed = tuple[Package, ScannedPackage]
_KILLED = Reason(ReasonKind.UNREADABLE, "scanning it killed its worker")
_UNLISTED = Note(
    NoteKind.INCOMPLETE,
    "Nix could not list its closure, so its dependencies were followed through their files",
)
_log = logging.getLogger(__name__)


class Analyser:
    """Gets the closures of packages, and has workers analyse them."""

    def __init__(
        self,
        nix: Nix,
        options: ScanOptions,
        workers: Workers,
        progress: Progress,
        *,
        is_nix_build: bool = False,
    ) -> None:
        self.closures = Closures(nix, progress)
        self.planner = Planner(self.closures, options, is_nix_build=is_nix_build)
        self.nix = nix
        self.options = options
        self._workers = workers
        self._progress = progress
        self._unreadable: jobs.UnreadablePaths = {}
        self._last_store: Store | None = None

    def gather(self, packages: Sequence[Package]) -> Store:
        """Find what these packages need, and build it if we may. Returns the way to their files."""
        packages = [package for package in packages if not package.is_for_darwin]
        closures = self.closures
        self._progress.stage("listing closures")
        closures.gather(chain.from_iterable(map(_roots, packages)))
        unbuilt = [
            p for p in packages if p.drv_path and not p.is_shell and closures.lacks_any(p.outputs)
        ]
        shells = {p.shell for p in packages if p.shell and closures.lacks_any(p.shell.paths)}
        if self.nix.may_build and (unbuilt or shells):
            derivations = {package.drv_path or "" for package in unbuilt}
            for shell in shells:
                derivations.update(read_derivation(self.nix, shell.drv_path).inputs)
            closures.build(sorted(derivations), chain.from_iterable(map(_roots, packages)))
        testable = (p for p in unbuilt if all(path in closures.infos for path in p.inputs))
        closures.gather(path for package in testable for path in package.test_inputs)
        config = closures.store_config(for_other_machines=not self._workers.shares_our_cache)
        self._last_store = jobs.store_for(config)
        return self._last_store

    def analyse(self, packages: Sequence[Package], store: Store) -> Iterator[Analysed]:
        """Yield the result of each package that has been gathered, in any order."""
        is_here = self._workers.shares_our_cache
        pending: list[Pending] = []
        for package in packages:
            job = self.planner.plan(package, store.config.locate)
            if isinstance(job, Reason):
                yield package, jobs.unscanned(package, job)
                continue
            if not is_here:  # Only the worker knows what its cache has, and what it can run.
                pending.append(Pending(job, is_to_run=False))
                continue
            obstacle = jobs.obstacle_to(store, job)
            if scanned := jobs.remembered(store, job, obstacle):
                _log.debug("%s: its closure is unchanged, so its result is reused", package.target)
                yield package, scanned
            else:
                pending.append(Pending(job, job.wants_runs and not obstacle))
        for wave in waves(pending, store):
            if is_here and not wave.is_one_local_run:
                self.index(store, wave.paths, wave.to_unpack)
            stage = self._progress.stage("analysing", len(wave.jobs))
            for analysed in self._run(wave, store):
                self._progress.advance(stage)
                yield analysed
        self._pass_on(JobResult(None, store.take_warnings()))

    def index(
        self, store: Store, infos: Iterable[PathInfo], to_unpack: Collection[str] = ()
    ) -> None:
        """Read the store paths that the cache lacks, and unpack those in `to_unpack`."""
        untried = (info for info in infos if info.path not in self._unreadable)
        unread = [info for info in untried if info.path in to_unpack or not store.is_indexed(info)]
        unreadable = self._read(store, unread, to_unpack)
        # One archive that is lost in a short outage, such as Python's, would leave a whole set
        # unknown. So we go back for what a cache failed to send, while each round brings something.
        while lost := {p: e for p, e in unreadable.items() if isinstance(e, TransientError)}:
            self._progress.stage("waiting for a binary cache")
            time.sleep(max(error.wait or 0 for error in lost.values()))
            again = self._read(store, [info for info in unread if info.path in lost], to_unpack)
            if again.keys() == lost.keys():
                example = next(iter(lost.values()))
                self._progress.warn(f"going on without {counted(len(again), 'archive')}: {example}")
                break
            for path in lost:
                del unreadable[path]
            unreadable |= again
        self._unreadable |= unreadable

    def with_binaries(self, resolved: Sequence[Resolved]) -> list[Resolved]:
        """Keep those that can be scanned without building anything."""
        self.closures.gather(path for package, _ in resolved for path in package.outputs)
        return [each for each in resolved if not self.planner.has_no_binaries(each.package)]

    def closure_of(self, package: Package) -> list[PathInfo]:
        """List what is known of the store paths that a package and its imports need."""
        return self.closures.closure([*package.outputs, *package.inputs]).infos

    def why_unreadable(self, job: ScanJob) -> Reason | None:
        for info in job.closure:
            if error := self._unreadable.get(info.path):
                return Reason(ReasonKind.UNREADABLE, str(error))
        return None

    def close(self, *, prune: bool) -> None:
        self._workers.close()
        if prune and self._last_store:
            self._last_store.cache.prune()

    def _read(
        self, store: Store, infos: list[PathInfo], to_unpack: Collection[str]
    ) -> jobs.UnreadablePaths:
        stage = self._progress.stage("reading store paths", len(infos))
        batches = [[(i, i.path in to_unpack) for i in batch] for batch in batched(infos)]
        unreadable = jobs.UnreadablePaths()
        work = partial(jobs.run_job, jobs.index_paths, store.config)
        for batch, outcome in self._workers_for(len(batches), store).map(work, batches):
            if outcome:
                unreadable |= self._pass_on(outcome)
            else:
                for info, _ in batch:
                    why = f"reading {name_of(info.path)} killed its worker"
                    unreadable[info.path] = UnreadableError(why)
            self._progress.advance(stage, len(batch))
        return unreadable

    def _run(self, wave: Wave, store: Store) -> Iterator[Analysed]:
        at_once = max(self._workers.count // len(wave.jobs), 1)
        readable = []
        for job in wave.jobs:
            if reason := self.why_unreadable(job):
                yield job.package, jobs.unscanned(job.package, reason)
            else:
                readable.append(
                    replace(job, runs_at_once=at_once, is_unindexed=wave.is_one_local_run)
                )
        work = partial(jobs.run_job, jobs.scan_package, store.config)
        for job, outcome in self._workers_for(len(readable), store).map(work, readable):
            if outcome is None:
                yield job.package, jobs.unscanned(job.package, _KILLED)
                continue
            scanned = self._pass_on(outcome)
            if any(map(StorePath.containing, job.loose)):
                notes = (*scanned.result.notes, _UNLISTED)
                scanned = replace(scanned, result=replace(scanned.result, notes=notes))
            yield job.package, scanned

    def _workers_for(self, job_count: int, store: Store) -> Workers:
        if job_count == 0:
            return Workers()  # Ours stay, with all that they remember, for the next stage.
        if job_count == 1 and self._workers.shares_our_cache:
            self._workers.close()  # Idle workers would only take memory.
            return Workers()
        store.cache.close()  # An open database must not cross a fork.
        return self._workers

    def _pass_on(self, outcome: JobResult[T]) -> T:
        for warning in outcome.warnings:
            self._progress.warn(warning)
        return outcome.value


def _roots(package: Package) -> Iterator[str]:
    return filter(None, (*package.outputs, *package.inputs, package.dev_output))
