"""Opens the files of a target, for the questions that need no verdict."""

from types import TracebackType
from typing import Self

from closurescan.closure.closures import store_paths
from closurescan.closure.store.package_files import PackageFiles
from closurescan.errors import UnreadableError
from closurescan.imports.running.capacity import runs_at_once
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import PathInfo
from closurescan.model.progress import Progress
from closurescan.model.results import Reason
from closurescan.nix.command import Nix
from closurescan.nix.options import NixOptions
from closurescan.scanner.analyser import Analyser
from closurescan.scanner.analysis.package import require_elf
from closurescan.scanner.targets import resolve
from closurescan.scanner.workers import ProcessWorkers


class TargetFiles:
    """A query evaluates its target through this, and reads the closure only when it needs to."""

    def __init__(
        self, target: str, nix: NixOptions, options: ScanOptions, progress: Progress
    ) -> None:
        nix.require_one_system()
        self.nix = Nix(nix, may_build=options.build)
        progress.stage(f"evaluating {target}")
        self.package = resolve(self.nix, target).package
        workers = ProcessWorkers(runs_at_once())
        self._analyser = Analyser(self.nix, options, workers, progress, is_nix_build=False)
        self._store = self._analyser.gather([self.package])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._analyser.close(prune=kind is None)

    @property
    def has_binaries(self) -> bool:
        return not self._analyser.planner.has_no_binaries(self.package)

    @property
    def own_paths(self) -> list[PathInfo]:
        """List what is known of its outputs."""
        infos = self._analyser.closures.infos
        return [infos[path] for path in store_paths(self.package.outputs) if path in infos]

    def open(self) -> tuple[PackageFiles, list[PathInfo]]:
        """Give its files and its closure, or raise UnreadableError."""
        package, store, planner = self.package, self._store, self._analyser.planner
        job = planner.plan(package, store.config.locate)
        if isinstance(job, Reason):
            raise UnreadableError(f"{package.target}: {job.text}")
        if not job.built:
            raise UnreadableError(f"{package.target}: {planner.why_unbuilt(package).text}")
        self._analyser.index(store, job.closure)
        if reason := self._analyser.why_unreadable(job):
            raise UnreadableError(f"{package.target}: {reason.text}")
        files = PackageFiles(package, store.view(job.closure, job.loose))
        require_elf(files)
        return files, list(job.closure)

    def open_what_is_there(self) -> PackageFiles | None:
        """Give its own files, if those can be read although its whole closure cannot."""
        package, store = self.package, self._store
        if package.is_for_darwin or self._analyser.closures.lacks_any(package.outputs):
            return None
        closure = self._analyser.closure_of(package)
        self._analyser.index(store, closure)
        view = store.view(filter(store.is_indexed, closure))
        if not all(map(view.is_mounted, package.outputs)):
            return None
        return PackageFiles(package, view)
