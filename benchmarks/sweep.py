"""A sweep of 10,000 packages: its growth, its memory, and what a second night reads."""

import json
import shutil
import sqlite3
import statistics
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.generated import GeneratedSet, like_nixpkgs
from benchmarks.measure import peak_memory, show

SMALL, LARGE = 1_000, 10_000


def indexes_written(sweep: Closurescan) -> set[tuple[int, str]]:
    """A path that is read again gets a new row."""
    (file,) = sweep.home.glob("cache/closurescan/*.sqlite")
    with closing(sqlite3.connect(file)) as cache:
        return set(cache.execute("SELECT rowid, key FROM facts WHERE kind = 'index'"))


def main(work: Path, scratch: Path) -> None:
    print("A sweep of a generated python3Packages")
    store = GeneratedSet(scratch / "nix")
    sweep = Closurescan(store, scratch / "home", "sweep", "python3Packages", "--json")

    def timed(count: int) -> float:
        store.install(like_nixpkgs(count))
        time = sweep.cold()
        verdicts = Counter(p["verdict"] for p in json.loads(sweep.output)["packages"])
        assert (verdicts.total(), verdicts["unknown"]) == (count, 0), verdicts
        return time

    # The short one feels every busy spell of the machine, so it runs on both sides of the long one.
    before = [timed(SMALL), timed(SMALL)]
    large = timed(LARGE)
    small = statistics.median([*before, timed(SMALL), timed(SMALL)])
    show(f"{SMALL:,} packages", small, "s")
    show(f"{LARGE:,} packages", large, "s")
    show("ten times the packages", large / small, "x", at_most=12)
    store.install(like_nixpkgs(LARGE))
    sweep.forget()
    show(
        "peak memory, all processes", peak_memory(sweep.argv, sweep.env) >> 20, "MiB", at_most=2048
    )

    packages = like_nixpkgs(LARGE)
    wanted = {name for package in packages.values() for name in package.dependencies}
    for name in [name for name in packages if name not in wanted][:: LARGE // 200][: LARGE // 100]:
        packages[name].version = "2"
    changed = store.install(packages)
    written = indexes_written(sweep)
    # Each revision of a channel is in a new folder.
    sweep.env["NIX_PATH"] = f"nixpkgs={shutil.copytree(store.pkgs, scratch / 'next/pkgs')}"
    second = sweep.warm()
    show(f"a second night, {changed} paths changed", second, "s")
    show("the second night against the first", second / large, "x", at_most=0.08)
    show("store paths that it reads", len(indexes_written(sweep) - written), at_most=changed)
