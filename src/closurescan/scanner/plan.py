"""Decides whether a package can be scanned, from which store paths, and in what order those are read."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from closurescan.closure.closures import Closures
from closurescan.closure.store.scratch import Parcel
from closurescan.closure.store.store import Store
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import PathInfo, StorePath, name_of
from closurescan.model.results import Reason, ReasonKind
from closurescan.model.text import listed
from closurescan.scanner.jobs import ScanJob

_BYTES_WORTH_A_WORKER = 64 << 20


class Planner:
    """Turns a package into a job, or says why it cannot be scanned."""

    def __init__(self, closures: Closures, options: ScanOptions, *, is_nix_build: bool) -> None:
        self._closures = closures
        self._job = partial(ScanJob, options=options, is_nix_build=is_nix_build)

    def plan(self, package: Package, locate: Callable[[str], str]) -> ScanJob | Reason:
        """Make the job for a package. `locate` gives the place of a store path on this machine."""
        if package.is_for_darwin:
            text = f"it is built for {package.system}, and only ELF files for Linux can be scanned"
            return Reason(ReasonKind.OTHER_PLATFORM, text)
        if _is_floating(package):
            return Reason(ReasonKind.NOT_BUILT, "its output paths are known only once it is built")
        own = self._closures.closure(package.outputs)
        of_shell = self._closures.closure(package.shell.paths if package.shell else ())
        if of_shell.absent or of_shell.unreadable:
            names = listed([name_of(path) for path in (*of_shell.absent, *of_shell.unreadable)], 2)
            return Reason(ReasonKind.NOT_BUILT, f"the shell needs {names}; --build builds that")
        on_disk = all(os.path.lexists(locate(path)) for path in package.outputs)
        if package.drv_path is None and not own.infos and on_disk:
            return self._job(package, closure=tuple(of_shell.infos), loose=package.outputs)
        built = not self.is_unbuilt(package)
        if built:
            required = [*package.outputs, *package.inputs]
            optional = list(filter(None, [package.dev_output]))
        else:
            required, optional = list(package.inputs), list(package.test_inputs)
        closure = self._closures.closure([*required, *filter(self._closures.has, optional)])
        if closure.unreadable:
            complaints = own.unreadable | closure.unreadable
            return Reason(ReasonKind.UNREADABLE, next(iter(complaints.values())))
        if closure.absent and built:
            names = listed([name_of(path) for path in closure.absent])
            text = f"neither the store nor a binary cache has {names}"
            return Reason(ReasonKind.UNREADABLE, text)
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
        if unreadable := self._closures.closure(package.outputs).unreadable:
            return Reason(ReasonKind.UNREADABLE, next(iter(unreadable.values())))
        if package.drv_path in self._closures.tried_to_build:
            text = "it was not built, because the build of an input failed"
            if package.drv_path in self._closures.started_builds:
                text = f"its build failed: see nix log {package.drv_path}"
            return Reason(ReasonKind.BUILD_FAILED, text)
        names = listed([name_of(path) for path in absent_inputs], 2)
        text = "it is not built or in a binary cache"
        if len(absent_inputs) == 1:
            text += f", and {names} is not built either"
        elif absent_inputs:
            text += f", and {names} are not built either"
        text += "; --build builds it"
        return Reason(ReasonKind.NOT_BUILT, text)


def _is_floating(package: Package) -> bool:
    """Whether its outputs are named by their content, and so have no paths yet."""
    return package.drv_path is not None and not all(map(StorePath.containing, package.outputs))


class Pending(NamedTuple):
    """A job that no cache has answered."""

    job: ScanJob
    is_to_run: bool


class Wave(NamedTuple):
    """Jobs whose archives fit into the scratch area together."""

    jobs: list[ScanJob]
    paths: list[PathInfo]
    to_unpack: set[str]
    is_one_local_run: bool  # Then the import can start before anything is read.


def waves(pending: list[Pending], store: Store) -> Iterator[Wave]:
    """Group packages so that the archives of each group fit into the scratch area together.

    The largest come first, so that none is left to run alone at the end.
    """
    group: list[Pending] = []
    parcels: dict[str, Parcel] = {}
    room = store.scratch.limit
    for each in sorted(pending, key=_weight, reverse=True):
        its_own = {}
        if each.is_to_run:
            its_own = store.parcels(each.job.closure)
        room -= sum(parcel.size for path, parcel in its_own.items() if path not in parcels)
        if room < 0 and group:
            yield _wave(group, parcels, store)
            group, parcels = [], {}
            room = store.scratch.limit - sum(parcel.size for parcel in its_own.values())
        group.append(each)
        parcels |= its_own
    if group:
        yield _wave(group, parcels, store)


def _weight(pending: Pending) -> int:
    """Guess at a job's time. A package's own files are all tried, and of the others only some."""
    closure, outputs = pending.job.closure, pending.job.package.outputs
    own = sum(info.nar_size for info in closure if info.path in outputs)
    return own + sum(info.nar_size for info in closure)


def _wave(group: list[Pending], parcels: dict[str, Parcel], store: Store) -> Wave:
    paths = {info.path: info for each in group for info in each.job.closure}
    absent = {path for path, parcel in parcels.items() if not store.scratch.touch(parcel)}
    first = group[0]
    is_alone = len(group) == 1 and first.is_to_run and not parcels and first.job.package.drv_path
    return Wave([each.job for each in group], list(paths.values()), absent, bool(is_alone))


def batched(infos: list[PathInfo]) -> list[list[PathInfo]]:
    """Batch small local paths together. The largest come first, so that none runs alone at the end."""
    batches: list[list[PathInfo]] = []
    room = 0
    for info in sorted(infos, key=lambda info: -info.nar_size):
        size = _BYTES_WORTH_A_WORKER if info.source else max(info.nar_size, 1 << 20)
        if room < size:
            batches.append([])
            room = _BYTES_WORTH_A_WORKER
        batches[-1].append(info)
        room -= size
    return batches
