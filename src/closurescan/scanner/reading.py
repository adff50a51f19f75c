"""In what order store paths are read, and when those that failed are tried again."""

import time
from collections.abc import Callable

from closurescan.errors import TransientError
from closurescan.model.paths import PathInfo
from closurescan.model.progress import Progress
from closurescan.model.text import counted
from closurescan.scanner.jobs import Faults

_BYTES_WORTH_A_WORKER = 64 << 20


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
