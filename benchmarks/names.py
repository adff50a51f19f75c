"""A forecast of packages that are named one by one. TREE names a checkout of nixpkgs."""

import json
import os
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.forecast import SET
from benchmarks.measure import medians, run, seconds, show
from examples.private_store import PrivateStore
from tests.accuracy.worlds import RealSet
from tests.support.world import nix_folder

COUNT = 60
EVENLY_SPREAD = """count: set: let
  inherit (builtins) attrNames elemAt filter genList length tryEval;
  all = attrNames set;
  evaluates = name: (tryEval (set.${name}.drvPath or "" != "")).value;
in filter evaluates (genList (n: elemAt all (n * length all / count)) count)"""


def main(work: Path, scratch: Path) -> None:
    tree = os.environ.get("TREE") or work / "accuracy/pkgs"
    print(f"A forecast of {COUNT} named packages in {tree}, with nothing built")
    store = PrivateStore(scratch / "nix", nix_folder("sid"))
    evaluate = ["nix", "eval", "--json", "-f", tree, SET, "--apply"]
    if os.environ.get("TREE"):
        names = json.loads(run([*evaluate, f"({EVENLY_SPREAD}) {3 * COUNT // 2}"], store.env))
    else:  # One attribute of this set aborts, which tryEval does not catch.
        names = RealSet(work / "accuracy").names[::3]
    names = names[:COUNT]
    targets = [f'{SET}."{name}"' for name in names]
    forecast = Closurescan(store, scratch / "home", "forecast", *targets, "-f", tree, "--json")
    quoted = " ".join(map(json.dumps, names))
    one_nix = [*evaluate, f"set: map (name: set.${{name}}.drvPath) [ {quoted} ]"]

    def forecast_all() -> None:
        packages = json.loads(run(forecast.argv, forecast.env, statuses=[0, 1, 3]))["packages"]
        assert sum(package["forecast"] is not None for package in packages) == COUNT

    contestants = {
        "one Nix": lambda: seconds(lambda: run(one_nix, store.env)),
        "forecast": lambda: seconds(forecast_all),
    }
    times = medians(contestants, rounds=3)
    for name, time in times.items():
        show(name, time, "s")
    # A set of ours evaluates in less time than Python takes to start.
    target = 2.5 if os.environ.get("TREE") else None
    show("the one against the other", times["forecast"] / times["one Nix"], "x", at_most=target)
