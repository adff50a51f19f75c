"""Sweeps of the real packages of `make accuracy`, against really importing them."""

import json
from functools import partial
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.measure import medians, seconds, show
from tests.accuracy.worlds import WORLDS, RealSet, host_of

TOP_LEVEL, ALL = "the plain top-level imports", "all modules, in a process for each package"
QUICK, SWEEP, AGAIN = "a sweep with --quick", "a whole sweep", "that sweep again"


def main(work: Path, scratch: Path) -> None:
    real = RealSet(work / "accuracy")
    print(f"{len(real.names)} real packages from bytecode, with an empty facts cache")
    python, outputs = real.built(WORLDS["default"])
    packages = list(outputs.values())
    for path in packages:
        real.closure_of(path)  # Asking Nix is no part of a plain import.
    sweep = partial(Closurescan, real, scratch / "home", "sweep", "python3Packages")
    # Without its host a plugin fails at once, and would not import the same modules.
    first = sweep("--json")
    first.cold()
    results = json.loads(first.output)["packages"]
    hosts = {outputs[r["target"]]: outputs[host] for r in results if (host := host_of(r))}
    times = medians(
        {
            TOP_LEVEL: lambda: seconds(lambda: real.import_each(python, packages)),
            QUICK: sweep("--quick").cold,
            ALL: lambda: seconds(lambda: real.import_all(python, packages, hosts)),
            SWEEP: sweep().cold,
            AGAIN: sweep().warm,
        }
    )
    for name, time in times.items():
        show(name, time, "s")
    show("--quick against the top-level imports", times[QUICK] / times[TOP_LEVEL], "x", at_most=1.5)
    show("a whole sweep against all imports", times[SWEEP] / times[ALL], "x", at_most=1.3)
    show("a second sweep against the first", times[AGAIN] / times[SWEEP], "x", at_most=0.08)
