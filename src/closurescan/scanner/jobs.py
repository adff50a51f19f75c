"""The units of work. Each can run in any process, on any machine that can reach the files."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from closurescan.errors import UnreadableError
from closurescan.model.codec import decode, encode
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import PathInfo
from closurescan.model.results import PackageResult, Reason, ReasonKind
from closurescan.model.usage import ScannedPackage
from closurescan.store.local_files import stamp_of
from closurescan.store.store import Store, StoreConfig

T = TypeVar("T")
Faults = dict[str, UnreadableError]  # by store path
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
    package: Package
    options: ScanOptions
    closure: tuple[PathInfo, ...]
    loose: tuple[str, ...] = ()  # files that Nix does not know
    built: bool = True

    @property
    def hidden(self) -> tuple[str, ...]:
        """A store package is judged the same on any system, unless the user names the host's files."""
        options, shell = self.options, self.package.shell
        named = [
            *options.plugins,
            *options.env.values(),
            options.python or "",
            shell.hook if shell else "",
        ]
        named += (value for _, value in shell.variables) if shell else ()
        paths = re.findall(r"(?<![\w/.}-])/[^\s:]*", " ".join(named))
        names_host = any(
            f"{path}/".startswith(f"{folder}/") for path in paths for folder in _HOST_LIBRARIES
        )
        return () if self.loose or names_host else _HOST_LIBRARIES

    @property
    def key(self) -> str:
        """Everything that the result depends on, but for files outside the closure."""
        paths = [(info.path, info.nar_hash) for info in self.closure]
        described = [_code_stamp(), self.package.essence, repr(self.options), self.built, paths]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()


class JobResult(NamedTuple, Generic[T]):
    value: T
    warnings: tuple[str, ...]


def store_for(config: StoreConfig) -> Store:
    """One for each thread, kept from job to job for what it remembers."""
    if getattr(_local, "owner", None) != (os.getpid(), config):
        _local.owner, _local.warnings = (os.getpid(), config), []
        _local.store = Store(config, _local.warnings.append)
    store: Store = _local.store
    return store


def take_warnings() -> tuple[str, ...]:
    pending: list[str] = getattr(_local, "warnings", [])
    warnings = tuple(pending)
    pending.clear()
    return warnings


def index_paths(config: StoreConfig, infos: Sequence[PathInfo]) -> JobResult[Faults]:
    """Returns why, for each path that could not be read."""

    def work(store: Store) -> Faults:
        faults: Faults = {}
        for info in infos:
            try:
                store.mount(info)
            except UnreadableError as error:
                faults[info.path] = error.with_traceback(None)
        return faults

    return _with_store(config, work)


def scan_package(config: StoreConfig, job: ScanJob) -> JobResult[ScannedPackage]:
    return _with_store(config, lambda store: _analyse(store, job))


def remembered(store: Store, job: ScanJob) -> ScannedPackage | None:
    """An earlier analysis of the same files, if nothing that it saw has changed since."""
    stored = store.cache.get(job.key, "analysis") if _is_repeatable(job) else None
    if stored is None:
        return None
    seen, analysis = json.loads(stored)
    if any(stamp_of(location) != stamp for location, stamp in seen.items()):
        return None
    scanned = decode(ScannedPackage, analysis)
    return replace(scanned, result=scanned.result.as_of(job.package))


def _with_store(config: StoreConfig, work: Callable[[Store], T]) -> JobResult[T]:
    store = store_for(config)
    try:
        value = work(store)
    finally:
        store.cache.flush()
    return JobResult(value, take_warnings())


def _analyse(store: Store, job: ScanJob) -> ScannedPackage:
    # Imported late, since a scan whose results are all remembered needs none of it.
    from closurescan.analysis.package import analyse
    from closurescan.store.package_files import PackageFiles

    if analysis := remembered(store, job):  # A worker elsewhere has a cache of its own.
        return analysis
    view = store.view(job.closure, job.loose, job.hidden, job.package.rehearsal)
    try:
        analysis = analyse(PackageFiles(job.package, view, job.built), job.options)
    except UnreadableError as error:
        return ScannedPackage(
            PackageResult.of(job.package, reason=Reason(ReasonKind.UNREADABLE, str(error)))
        )
    if _is_repeatable(job):
        store.cache.put(
            job.key, "analysis", "", json.dumps([view.host.seen, encode(analysis)]).encode()
        )
    return analysis


def _is_repeatable(job: ScanJob) -> bool:
    return not job.loose and not job.options.verify


@cache
def _code_stamp() -> str:
    """Changes with any upgrade or edit of closurescan, which may change a verdict."""
    package = os.path.dirname(os.path.dirname(__file__))
    stamps = []
    for folder, folders, files in os.walk(package):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        statuses = (os.stat(f"{folder}/{name}") for name in sorted(files))
        stamps += [(status.st_size, status.st_mtime_ns) for status in statuses]
    return hashlib.sha256(repr((package, stamps)).encode()).hexdigest()
