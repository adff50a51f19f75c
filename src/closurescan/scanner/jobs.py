"""The units of work. Each can run in any process, on any machine that can reach the files."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from closurescan.closure.store.local_files import stamp_of
from closurescan.closure.store.store import Store, StoreConfig
from closurescan.errors import NoRoomError, UnreadableError
from closurescan.imports.running.capacity import is_native
from closurescan.imports.running.sandbox import why_no_sandbox
from closurescan.model.codec import decode, encode
from closurescan.model.findings import Verdict
from closurescan.model.loading import Kind
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import PathInfo, is_python_package, lies_in
from closurescan.model.results import NoteKind, PackageResult, Reason, ReasonKind
from closurescan.model.usage import ScannedPackage
from closurescan.scanner.workers import Job

T = TypeVar("T")
UnreadablePaths = dict[str, UnreadableError]  # by store path
_HOST_LIBRARIES = (
    "/lib",
    "/lib32",
    "/lib64",
    "/usr/lib",
    "/usr/lib32",
    "/usr/lib64",
    "/usr/local/lib",
)
_local = threading.local()


@dataclass(frozen=True)
class ScanJob:
    """All that a worker needs to analyse one package."""

    package: Package
    options: ScanOptions
    closure: tuple[PathInfo, ...]
    loose: tuple[str, ...] = ()  # files that Nix does not know
    built: bool = True
    runs_at_once: int = 1
    is_nix_build: bool = False
    is_unindexed: bool = False  # Its store paths are to be read while its imports run.

    @property
    def wants_runs(self) -> bool:
        """Whether there may be something to run. Only that is worth unpacking archives for."""
        package, options = self.package, self.options
        paths = (info.path for info in self.closure)
        has_python = self.loose or options.python or any(map(is_python_package, paths))
        may_start = options.verify or not (options.quick or package.is_shell or package.rehearsal)
        return options.run and bool(has_python or may_start)

    @property
    def is_repeatable(self) -> bool:
        return not self.loose and not self.options.verify

    @property
    def hidden(self) -> tuple[str, ...]:
        """List the host's folders to hide, so that a verdict is the same on any system.

        None is hidden where the user names the host's files.
        """
        options, shell = self.options, self.package.shell
        named = [*options.plugins, *options.env.values(), options.python or ""]
        if shell:
            named += [shell.hook, *(value for _, value in shell.variables)]
        paths = re.findall(r"(?<![\w/.}-])/[^\s:]*", " ".join(named))
        if self.loose or any(lies_in(path, _HOST_LIBRARIES) for path in paths):
            return ()
        return _HOST_LIBRARIES

    def key(self, obstacle: "Obstacle | None") -> str:
        """Digest all that the result depends on, but for files outside the closure."""
        paths = [(info.path, info.nar_hash) for info in self.closure]
        described = [question_key(self.package, self.options), self.built, paths, obstacle]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()


class Obstacle(NamedTuple):
    """Why the imports of a package cannot be run here."""

    text: str
    is_for_all: bool = False  # It is this machine's, and so worth one warning and no more.


class JobResult(NamedTuple, Generic[T]):
    """What a job has given, with its warnings for the user."""

    value: T
    warnings: tuple[str, ...]


def store_for(config: StoreConfig) -> Store:
    """Return this thread's store, which is kept from job to job for what it remembers."""
    if getattr(_local, "owner", None) != (os.getpid(), config):
        _local.owner, _local.store = (os.getpid(), config), Store(config)
    store: Store = _local.store
    return store


def obstacle_to(store: Store, job: ScanJob) -> Obstacle | None:
    if not job.wants_runs:
        return None
    if not job.is_nix_build and (why := why_no_sandbox()):
        return Obstacle(why, is_for_all=True)
    if not is_native(job.package.system):
        return Obstacle(f"it is built for {job.package.system}")
    if refusal := store.scratch.refusal_of(store.parcels(job.closure, job.loose).values()):
        return Obstacle(refusal)
    return None


def run_job(work: Callable[[Store, Job], T], config: StoreConfig, job: Job) -> JobResult[T]:
    """Do a job with this thread's store, and save what that has read."""
    store = store_for(config)
    try:
        value = work(store, job)
    finally:
        store.cache.flush()
    return JobResult(value, store.take_warnings())


def index_paths(store: Store, paths: Sequence[tuple[PathInfo, bool]]) -> UnreadablePaths:
    """Read each path, and unpack those that are marked. Return the error of each that fails."""
    unreadable: UnreadablePaths = {}
    for info, is_to_run in paths:
        try:
            _index(store, info, is_to_run=is_to_run)
        except UnreadableError as error:
            unreadable[info.path] = error.with_traceback(None)
    return unreadable


def _index(store: Store, info: PathInfo, *, is_to_run: bool) -> None:
    if is_to_run:
        with suppress(NoRoomError), store.unpacked([info]) as places:
            store.mount(info, places.get(info.path))
            return
    store.mount(info)


def remembered(store: Store, job: ScanJob, obstacle: Obstacle | None) -> ScannedPackage | None:
    """Return an earlier analysis of the same files, if nothing that it saw has changed since."""
    if not job.is_repeatable:
        return None
    stored = store.cache.get(job.key(obstacle), "analysis")
    if stored is None:
        return None
    seen, analysis = json.loads(stored)
    if any(stamp_of(location) != stamp for location, stamp in seen.items()):
        return None
    scanned = decode(ScannedPackage, analysis)
    return replace(scanned, result=scanned.result.as_of(job.package))


def was_analysed(store: Store, package: Package, options: ScanOptions) -> bool:
    """Tell whether the cache has its traces, without listing the package's closure."""
    return store.cache.has(question_key(package, options), "analysed")


def question_key(package: Package, options: ScanOptions) -> str:
    """Digest what is asked of a package. Unlike a job's key, this needs no closure."""
    described = [_code_stamp(), package.essence, repr(replace(options, build=False))]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def unscanned(package: Package, reason: Reason) -> ScannedPackage:
    return ScannedPackage(PackageResult.of(package, reason=reason))


def scan_package(store: Store, job: ScanJob) -> ScannedPackage:
    obstacle = obstacle_to(store, job)
    if analysis := remembered(store, job, obstacle):  # A worker elsewhere has a cache of its own.
        return analysis
    analysis = _scan_afresh(store, job, obstacle)
    # Files may have gone from the scratch area since this process last counted them.
    parcels = store.parcels(job.closure, job.loose).values()
    if analysis.result.verdict is not Verdict.OK and store.scratch.finds_damage(parcels):
        return _scan_afresh(store, job, obstacle)
    return analysis


def _scan_afresh(store: Store, job: ScanJob, obstacle: Obstacle | None) -> ScannedPackage:
    try:
        if job.wants_runs and not obstacle:
            try:
                with store.unpacked(job.closure, job.loose) as places:
                    return _analyse(store, job, places, runs=True)
            except NoRoomError as error:
                obstacle = Obstacle(str(error))
        if job.options.verify and not job.package.rehearsal:
            why = obstacle.text if obstacle else "--no-run forbids that"
            reason = Reason(ReasonKind.NO_SANDBOX, f"--verify has to run it, and cannot: {why}")
            return unscanned(job.package, reason)
        # What another package has had unpacked need not be fetched again.
        at_hand = filter(store.is_unpacked, job.closure)
        with suppress(NoRoomError), store.unpacked(at_hand) as places:
            return _analyse(store, job, places, obstacle=obstacle)
        return _analyse(store, job, {}, obstacle=obstacle)
    except UnreadableError as error:
        return unscanned(job.package, Reason(ReasonKind.UNREADABLE, str(error)))


def _analyse(
    store: Store,
    job: ScanJob,
    unpacked: dict[str, str],
    *,
    runs: bool = False,
    obstacle: Obstacle | None = None,
) -> ScannedPackage:
    # Imported late, since a scan whose results are all remembered needs none of it.
    from closurescan.closure.store.package_files import PackageFiles
    from closurescan.imports.running.runner import Runner, RunSettings
    from closurescan.scanner.analysis.observer import not_run
    from closurescan.scanner.analysis.package import analyse, start_early

    view = store.view(job.closure, job.loose, job.hidden, job.package.rehearsal, unpacked)
    files = PackageFiles(job.package, view, job.built)
    if not runs:
        note = not_run(obstacle.text) if obstacle else None
        analysis = analyse(files, job.options, unrun=note)
        if obstacle and obstacle.is_for_all and note in analysis.result.notes:
            analysis = _as_warning(analysis, obstacle)
    else:
        settings = RunSettings(
            places={root: store.config.locate(root) for root in view.roots} | unpacked,
            hashes={info.path: info.nar_hash for info in job.closure},
            cache=store.cache,
            timeout=job.options.verify_timeout,
            at_once=job.runs_at_once,
            is_nix_build=job.is_nix_build,
        )
        with closing(Runner(settings)) as runner:
            if job.is_unindexed:
                early = replace(files, view=store.unindexed_view(job.closure, job.hidden))
                start_early(early, job.options, runner)
            analysis = analyse(files, job.options, runner)
        if not runner.is_repeatable:
            return analysis
    # A run may fail for a reason of this machine's, and so may a tree in the scratch area.
    is_certain = analysis.result.verdict is Verdict.OK or not (runs or unpacked)
    is_certain |= _has_only_known_clash(job.package, analysis.result)
    kind = analysis.result.reason_kind
    if job.is_repeatable and not (kind and kind.may_pass):
        if is_certain:
            stored = json.dumps([view.host.seen, encode(analysis)]).encode()
            store.cache.put(job.key(obstacle), "analysis", "", stored)
        if job.built:
            store.cache.put(question_key(job.package, job.options), "analysed", "", b"")
    return analysis


def _has_only_known_clash(package: Package, result: PackageResult) -> bool:
    """One old runtime can fail thousands of pairs, and one of them is enough to run each night."""
    if package.known_clash is None or result.reason:
        return False
    causes = {(finding.failure.kind, finding.failure.provider) for finding in result.findings}
    return causes == {(Kind.MISSING_VERSION, package.known_clash)}


def _as_warning(analysis: ScannedPackage, obstacle: Obstacle) -> ScannedPackage:
    notes = tuple(note for note in analysis.result.notes if note.kind is not NoteKind.NOT_RUN)
    warning = f"imports are modelled and not run, because there is no sandbox; {obstacle.text}"
    return replace(analysis, result=replace(analysis.result, notes=notes), warning=warning)


@cache
def _code_stamp() -> str:
    """Digest closurescan's own files, since any upgrade or edit may change a verdict."""
    package = os.path.dirname(os.path.dirname(__file__))
    stamps = []
    for folder, folders, files in os.walk(package):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        statuses = (os.stat(f"{folder}/{name}") for name in sorted(files))
        stamps += [(status.st_size, status.st_mtime_ns) for status in statuses]
    return hashlib.sha256(repr((package, stamps)).encode()).hexdigest()
