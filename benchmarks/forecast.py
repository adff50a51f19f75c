"""Forecasts of a real tree, against one Nix that instantiates it. TREE names the tree's folder."""

import json
import os
from collections import Counter
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.measure import medians, peak_memory, run, seconds, show
from examples.private_store import PrivateStore
from tests.support.world import nix_folder

SET = "python3Packages"
INSTANTIATE = """set: builtins.length (builtins.filter
  (name: (builtins.tryEval (builtins.seq (set.${name}.drvPath or null) true)).success)
  (builtins.attrNames set))"""


def main(work: Path, scratch: Path) -> None:
    if not (tree := os.environ.get("TREE")):
        print("No forecast is measured: give TREE=FOLDER, a checkout of nixpkgs")
        return
    print(f"A forecast of {SET} in {tree}, with nothing built")
    store = PrivateStore(scratch / "nix", nix_folder("sid"))  # Debian 12's is too old for nixpkgs.
    # The tree may or may not have an exposed package, so its answer is checked and not its status.
    forecast = Closurescan(store, scratch / "home", "forecast", SET, "-f", tree, "--json")
    one_nix = ["nix", "eval", "-f", tree, SET, "--apply", INSTANTIATE]

    def forecast_all() -> None:
        forecast.output = run(forecast.argv, forecast.env, statuses=[0, 1, 3])

    instantiated = int(run(one_nix, store.env))  # The first also writes each derivation.
    contestants = {
        "one Nix": lambda: seconds(lambda: run(one_nix, store.env)),
        "forecast": lambda: seconds(forecast_all),
    }
    peak = peak_memory(forecast.argv, forecast.env, pause=0.2) >> 20
    times = medians(contestants, rounds=1)
    packages = json.loads(forecast.output)["packages"]
    outlooks = Counter(p["forecast"]["outlook"] for p in packages if p["forecast"])
    assert outlooks["clear"] + outlooks["exposed"] > 0.9 * instantiated, outlooks
    print(f"  {dict(outlooks)}")
    for name, time in times.items():
        show(name, time, "s")
    show("the one against the other", times["forecast"] / times["one Nix"], "x", at_most=2)
    show("peak memory, all processes", peak, "MiB", at_most=4096)
