"""In what order store paths are read, and when those that failed are tried again."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from closurescan.closure.store.scratch import Parcel
from closurescan.closure.store.store import Store
from closurescan.errors import TransientError
from closurescan.model.paths import PathInfo
from closurescan.model.progress import Progress
from closurescan.model.text import counted
from closurescan.scanner.jobs import Faults, ScanJob

_BYTES_WORTH_A_WORKER = 64 << 20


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
    for each in sorted(pending, key=lambda each: -sum(info.nar_size for info in each.job.closure)):
        its_own = store.parcels(each.job.closure) if each.is_to_run else {}
        room -= sum(parcel.size for path, parcel in its_own.items() if path not in parcels)
        if room < 0 and group:
            yield _wave(group, parcels, store)
            group, parcels = [], {}
            room = store.scratch.limit - sum(parcel.size for parcel in its_own.values())
        group.append(each)
        parcels |= its_own
    if group:
        yield _wave(group, parcels, store)


def _wave(group: list[Pending], parcels: dict[str, Parcel], store: Store) -> Wave:
    paths = {info.path: info for each in group for info in each.job.closure}
    absent = {path for path, parcel in parcels.items() if not store.scratch.touch(parcel)}
    first = group[0]
    is_alone = len(group) == 1 and first.is_to_run and not parcels and first.job.package.drv_path
    return Wave([each.job for each in group], list(paths.values()), absent, bool(is_alone))


def read_patiently(
    infos: list[PathInfo], read: Callable[[list[PathInfo]], Faults], progress: Progress
) -> Faults:
    """Go back for what a cache failed to send, for as long as each round brings something.

    One archive that is lost in a short outage, such as Python's, would leave a whole set unknown.
    """
    faults = read(infos)
    while passing := {p: e for p, e in faults.items() if isinstance(e, TransientError)}:
        progress.stage("waiting for a binary cache")
        time.sleep(max(error.wait or 0 for error in passing.values()))
        again = read([info for info in infos if info.path in passing])
        if again.keys() == passing.keys():
            example = next(iter(passing.values()))
            progress.warn(f"going on without {counted(len(again), 'archive')}: {example}")
            break
        faults = {path: error for path, error in faults.items() if path not in passing} | again
    return faults


def batched(infos: list[PathInfo]) -> list[list[PathInfo]]:
    """The largest first, so that none is left to run alone at the end; small local ones together."""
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
