"""How the time of one scan grows with its closure."""

from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.generated import Generated, GeneratedSet, like_nixpkgs
from benchmarks.measure import medians, show

SMALL, LARGE = 200, 2000


def main(work: Path, scratch: Path) -> None:
    print("One generated package that imports all the others, with an empty facts cache")
    packages = like_nixpkgs(LARGE)
    names = list(packages)
    # The old runtime comes last: every import is followed, and only another order clashes.
    for package in packages.values():
        package.runtime = package.runtime and "new"
    packages["late"] = Generated([], "old")
    for count in (SMALL, LARGE):
        packages[f"top{count}"] = Generated([*names[:count], "late"], None)
    store = GeneratedSet(scratch / "nix")
    store.install(packages)
    scans = {
        f"{count:,} dependencies": Closurescan(
            store, scratch / "home", f"python3Packages.top{count}"
        ).cold
        for count in (SMALL, LARGE)
    }
    times = medians(scans, rounds=3)
    for name, time in times.items():
        show(name, time, "s")
    small, large = times.values()
    show("ten times the closure", large / small, "x", at_most=12)
