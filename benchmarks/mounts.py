"""What the sandbox costs where a closure has many store paths."""

from functools import partial
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.generated import Generated, GeneratedSet
from benchmarks.measure import medians, show

PATHS, MODULES = 1000, 10


def main(work: Path, scratch: Path) -> None:
    print(f"{MODULES} top-level modules in a closure of {PATHS:,} paths, with an empty facts cache")
    packages = {f"p{number}": Generated([], None) for number in range(PATHS)}
    packages["wide"] = Generated(list(packages), None, loose_modules=MODULES)
    store = GeneratedSet(scratch / "nix")
    store.install(packages)
    scan = partial(Closurescan, store, scratch / "home", "python3Packages.wide", status=0)
    times = medians({"a scan": scan().cold, "--no-run": scan("--no-run").cold}, rounds=5)
    for name, time in times.items():
        show(name, time, "s")
    show("the one against the other", times["a scan"] / times["--no-run"], "x", at_most=2)
