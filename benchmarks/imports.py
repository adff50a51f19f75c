"""Sweeps of the real packages of `make accuracy`, against really importing them."""

from functools import partial
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.measure import medians, seconds, show
from tests.accuracy.worlds import WORLDS, RealSet

IMPORTS, MORE_IMPORTS = "the plain imports", "those that holding back changes"
SWEEP, NEXT_SWEEP = "a sweep, with an empty facts cache", "the next, with a dozen held back"


def main(work: Path, scratch: Path) -> None:
    real = RealSet(work / "accuracy")
    print(f"{len(real.names)} real packages from bytecode, and then with a dozen held back")
    python, first = real.built(WORLDS["default"])
    held_back = real.built(WORLDS["held back"])[1].values()
    changed = [path for path in held_back if path not in first.values()]
    for path in (*first.values(), *changed):
        real.closure_of(path)  # Asking Nix is no part of a plain import.
    sweep = partial(Closurescan, real, scratch / "home", "sweep", "python3Packages")
    times = medians(
        {
            IMPORTS: lambda: seconds(lambda: real.import_each(python, list(first.values()))),
            MORE_IMPORTS: lambda: seconds(lambda: real.import_each(python, changed)),
            SWEEP: sweep().cold,
            NEXT_SWEEP: sweep(*WORLDS["held back"]).warm,
            "that sweep again": sweep(*WORLDS["held back"]).warm,
        },
        rounds=3,
    )
    for name, time in times.items():
        show(name, time, "s")
    show("the first sweep against its imports", times[SWEEP] / times[IMPORTS], "x", at_most=1.5)
    both = (times[SWEEP] + times[NEXT_SWEEP]) / (times[IMPORTS] + times[MORE_IMPORTS])
    show("both sweeps against theirs", both, "x")
