"""Times commands, and prints figures against their targets."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

ROUNDS = 9
MB = 1_000_000


def run(argv: Sequence[object], env: Mapping[str, str], statuses: Sequence[int] = (0,)) -> str:
    done = subprocess.run(
        list(map(str, argv)), env=env, capture_output=True, text=True, check=False
    )
    if done.returncode not in statuses:
        raise RuntimeError(f"{argv[0]} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(
    contestants: Mapping[str, Callable[[], float]], rounds: int = ROUNDS
) -> dict[str, float]:
    """They take turns, so that a busy spell of the machine falls on all alike."""
    times = [{name: timed() for name, timed in contestants.items()} for _ in range(rounds)]
    return {name: statistics.median(row[name] for row in times) for name in contestants}


def peak_memory(argv: Sequence[object], env: Mapping[str, str], pause: float = 0.01) -> int:
    """Of a command and all its descendants together, with shared pages counted once."""
    quiet = subprocess.DEVNULL
    sizes = [0]
    with subprocess.Popen(list(map(str, argv)), env=env, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            sizes.append(sum(map(_proportional_size, _family(process.pid))))
            time.sleep(pause)
    # Between vfork and exec a child shows its parent's pages again, so one sample is not enough.
    return max(map(min, pairwise([*sizes, 0])))


def _family(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                yield from _family(int(child))


def _proportional_size(pid: int) -> int:
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return 0


def show(what: str, figure: float, unit: str = "", *, at_most: float | None = None) -> None:
    verdict = "met" if at_most is not None and figure <= at_most else "MISSED"
    target = "" if at_most is None else f"  at most {at_most:,g}: {verdict}"
    number = f"{figure:,}" if isinstance(figure, int) else f"{figure:,.2f}"
    print(f"  {what:<44}{number:>9} {unit:<8}{target}".rstrip(), flush=True)
