"""Decides whether a package can be scanned, and from which store paths."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from closurescan.closure.closures import Closures
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import StorePath, name_of
from closurescan.model.results import Reason, ReasonKind
from closurescan.model.text import listed
from closurescan.scanner.jobs import ScanJob


class Planner:
    """Turns a package into a job, or says why it cannot be scanned."""

    def __init__(self, closures: Closures, options: ScanOptions, *, is_nix_build: bool) -> None:
        self._closures = closures
        self._job = partial(ScanJob, options=options, is_nix_build=is_nix_build)

    def plan(self, package: Package, locate: Callable[[str], str]) -> ScanJob | Reason:
        """`locate` gives the place of a store path on this machine."""
        if package.is_for_darwin:
            text = f"it is built for {package.system}, and only ELF files for Linux can be scanned"
            return Reason(ReasonKind.OTHER_PLATFORM, text)
        if _is_floating(package):
            return Reason(ReasonKind.NOT_BUILT, "its output paths are known only once it is built")
        own = self._closures.closure(package.outputs)
        of_shell = self._closures.closure(package.shell.paths if package.shell else ())
        if of_shell.absent or of_shell.faults:
            names = listed([name_of(path) for path in (*of_shell.absent, *of_shell.faults)], 2)
            return Reason(ReasonKind.NOT_BUILT, f"the shell needs {names}; --build builds that")
        on_disk = all(os.path.lexists(locate(path)) for path in package.outputs)
        if package.drv_path is None and not own.infos and on_disk:
            return self._job(package, closure=tuple(of_shell.infos), loose=package.outputs)
        built = not self.is_unbuilt(package)
        optional = filter(None, [package.dev_output] if built else package.test_inputs)
        required = (*package.outputs, *package.inputs) if built else package.inputs
        closure = self._closures.closure([*required, *filter(self._closures.has, optional)])
        if closure.faults:
            return Reason(ReasonKind.UNREADABLE, next(iter((own.faults | closure.faults).values())))
        if closure.absent and built:
            names = listed([name_of(path) for path in closure.absent])
            return Reason(
                ReasonKind.UNREADABLE, f"neither the store nor a binary cache has {names}"
            )
        if not built and (closure.absent or not closure.infos):
            return self.why_unbuilt(package, closure.absent)
        return self._job(package, closure=tuple(closure.infos), built=built)

    def is_unbuilt(self, package: Package) -> bool:
        """Whether no output is at hand. A cache that cannot be asked counts as not having it."""
        paths = package.inputs if package.is_shell else package.outputs
        return package.drv_path is not None and self._closures.lacks_any(paths)

    def has_no_binaries(self, package: Package) -> bool:
        return not package.is_for_darwin and (_is_floating(package) or self.is_unbuilt(package))

    def why_unbuilt(self, package: Package, absent_inputs: Sequence[str] = ()) -> Reason:
        if faults := self._closures.closure(package.outputs).faults:
            return Reason(ReasonKind.UNREADABLE, next(iter(faults.values())))
        if package.drv_path in self._closures.tried_to_build:
            text = f"its build failed, or that of an input: see nix log {package.drv_path}"
            return Reason(ReasonKind.BUILD_FAILED, text)
        names = listed([name_of(path) for path in absent_inputs], 2)
        also = (
            f", and {names} {'is' if len(absent_inputs) == 1 else 'are'} not built either"
            if names
            else ""
        )
        text = f"it is not built or in a binary cache{also}; --build builds it"
        return Reason(ReasonKind.NOT_BUILT, text)


def _is_floating(package: Package) -> bool:
    """Whether its outputs are named by their content, and so have no paths yet."""
    return package.drv_path is not None and not all(map(StorePath.containing, package.outputs))
