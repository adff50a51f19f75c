"""A forecast of a set of today's size, against a sweep of it that forecasts nothing."""

import json
import shutil
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from benchmarks.commands import Closurescan, source_at
from benchmarks.generated import like_nixpkgs
from benchmarks.measure import medians, peak_memory, run, seconds, show
from examples.private_store import PrivateStore

PACKAGES = 11_500
BEFORE_FORECASTS = "8af32f3"


def main(work: Path, scratch: Path) -> None:
    print(f"A forecast of {PACKAGES:,} generated packages, with nothing built")
    store = PrivateStore(scratch / "nix")
    store.install_example_set()
    shutil.copy(Path(__file__).with_suffix(".nix"), store.pkgs / "default.nix")
    described = {name: asdict(package) for name, package in like_nixpkgs(PACKAGES).items()}
    (store.pkgs / "generated.json").write_text(json.dumps(described))

    forecast = Closurescan(store, scratch / "home", "forecast", "python3Packages", "--json")
    sweep = [sys.executable, "-m", "closurescan", "sweep", "python3Packages", "--json"]
    earlier = forecast.env | {"PYTHONPATH": str(source_at(BEFORE_FORECASTS, scratch))}
    forecast.warm()  # The first evaluation also writes every derivation to the store.
    contestants = {
        "forecast": forecast.cold,
        "sweep without forecasts": lambda: seconds(lambda: run(sweep, earlier, statuses=[3])),
    }
    times = medians(contestants, rounds=3)
    outlooks = Counter(p["forecast"]["outlook"] for p in json.loads(forecast.output)["packages"])
    assert outlooks["exposed"] + outlooks["clear"] == PACKAGES > outlooks["clear"], outlooks
    for name, time in times.items():
        show(name, time, "s")
    show(
        "the one against the other",
        times["forecast"] / times["sweep without forecasts"],
        "x",
        at_most=2,
    )
    peak = peak_memory(forecast.argv, forecast.env) >> 20
    show("peak memory, all processes", peak, "MiB", at_most=2048)
