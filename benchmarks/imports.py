"""A sweep of the real packages of `make accuracy`, against really importing them."""

from functools import partial
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.measure import medians, seconds, show
from tests.accuracy.worlds import WORLDS, RealSet

IMPORTS, SWEEP, HELD_BACK = "the plain imports", "a sweep", "a sweep with a dozen held back"


def main(work: Path, scratch: Path) -> None:
    real = RealSet(work / "accuracy")
    print(f"{len(real.names)} real packages, from bytecode, with an empty facts cache")
    python, outputs = real.built(WORLDS["default"])
    real.built(WORLDS["held back"])
    for path in outputs.values():
        real.closure_of(path)  # Asking Nix is no part of a plain import.
    sweep = partial(Closurescan, real, scratch / "home", "sweep", "python3Packages")
    times = medians(
        {
            IMPORTS: lambda: seconds(lambda: real.import_each(python, list(outputs.values()))),
            HELD_BACK: sweep(*WORLDS["held back"]).cold,
            SWEEP: sweep().cold,
            "the same sweep again": sweep().warm,
        },
        rounds=3,
    )
    for name, time in times.items():
        show(name, time, "s")
    show("a sweep against the imports", times[SWEEP] / times[IMPORTS], "x", at_most=1.5)
    show("with a dozen held back", times[HELD_BACK] / times[IMPORTS], "x")
