"""Opens the files of a target, for the questions that need no verdict."""

from contextlib import AbstractContextManager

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


class TargetFiles(AbstractContextManager["TargetFiles"]):
    """Evaluates the target of a query, and reads its closure only when that is asked for."""

    def __init__(
        self, target: str, nix: NixOptions, options: ScanOptions, progress: Progress
    ) -> None:
        nix.require_one_system()
        self.nix = Nix(nix, may_build=options.build)
        progress.stage(f"evaluating {target}")
        self.package = resolve(self.nix, target).package
        workers = ProcessWorkers(runs_at_once())
        self._analyser = Analyser(self.nix, options, workers, progress)
        self._store = self._analyser.gather([self.package])

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._analyser.close(prune=kind is None)

    @property
    def has_binaries(self) -> bool:
        return not self._analyser.planner.has_no_binaries(self.package)

    @property
    def drv_path(self) -> str | None:
        """Return its derivation, which for a bare store path only the store can tell."""
        infos = map(self._analyser.closures.infos.get, store_paths(self.package.outputs))
        return self.package.drv_path or next((info.deriver for info in infos if info), None)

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
