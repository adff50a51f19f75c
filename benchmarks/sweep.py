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
from benchmarks.measure import peak_memory, seconds, show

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
    store.install(like_nixpkgs(LARGE))
    first = Closurescan(store, scratch / "nights", "sweep", "python3Packages", "--json")
    peaks: list[int] = []
    large = seconds(lambda: peaks.append(peak_memory(first.argv, first.env, pause=0.5)))
    small = statistics.median([*before, timed(SMALL), timed(SMALL)])
    show(f"{SMALL:,} packages", small, "s")
    show(f"{LARGE:,} packages", large, "s")
    show("ten times the packages", large / small, "x", at_most=12)
    show("peak memory, all processes", peaks[0] >> 20, "MiB", at_most=2048)

    packages = like_nixpkgs(LARGE)
    wanted = {name for package in packages.values() for name in package.dependencies}
    for name in [name for name in packages if name not in wanted][:: LARGE // 200][: LARGE // 100]:
        packages[name].version = "2"
    changed = store.install(packages)
    written = indexes_written(first)
    # Each revision of a channel is in a new folder.
    first.env["NIX_PATH"] = f"nixpkgs={shutil.copytree(store.pkgs, scratch / 'next/pkgs')}"
    second = first.warm()
    bases = Counter(p["basis"] for p in json.loads(first.output)["packages"])
    assert bases == {"run": LARGE}, bases
    show(f"a second night, {changed} paths changed", second, "s")
    show("the second night against the first", second / large, "x", at_most=0.08)
    show("store paths that it reads", len(indexes_written(first) - written), at_most=changed)
