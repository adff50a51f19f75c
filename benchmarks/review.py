"""A review of a small change, against evaluating its two revisions.

TREE names a git checkout of nixpkgs whose last commit changes one of `REVIEWED`.
"""

import json
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.generated import like_nixpkgs
from benchmarks.measure import medians, run, seconds, show
from examples.private_store import PrivateStore
from tests.support.world import nix_folder

PACKAGES = 10_000
REVIEWED = ("humanize", "tabulate")
CUDA = "{ cudaSupport = true; allowUnfree = true; }"
EVALUATE = """from closurescan.model.progress import Progress
from closurescan.nix.command import Nix
from closurescan.nix.options import NixOptions
from closurescan.imports.running.capacity import core_count
from closurescan.scanner.sweep.members import evaluate_members, select
nix, quiet = Nix(NixOptions()), Progress()
list(evaluate_members(nix, select(nix, ["python3Packages"], quiet), core_count(), quiet))"""


def main(work: Path, scratch: Path) -> None:
    if tree := os.environ.get("TREE"):
        of_real_packages(tree, scratch / "real")
    of_a_generated_set(scratch)


def of_real_packages(tree: str, scratch: Path) -> None:
    store = PrivateStore(scratch / "nix", nix_folder("sid"))
    sets = [word for name in REVIEWED for word in ("--set", f"python3Packages.{name}")]
    instantiate = "set: [ " + " ".join(f"set.{name}.drvPath" for name in REVIEWED) + " ]"
    one_nix = ["nix", "eval", "-f", tree, "python3Packages", "--apply", instantiate]
    for title, given, configs in (
        ("in both configurations", (), ("{ }", CUDA)),
        ("in one configuration", ("--arg", "config", "{ }"), ("{ }",)),
    ):
        print(f"A second review of two packages in {tree}, {title}")
        words = ("review", "HEAD~1..HEAD", "-C", tree, *sets, *given, "--json")
        review = Closurescan(store, scratch / "home", *words)
        assert json.loads(run(review.argv, review.env))["coverage"]["changed"] >= 1
        evaluations = [[*one_nix, "--arg", "config", config] for config in configs] * 2
        contestants = {
            "review": lambda it=review: seconds(lambda: run(it.argv, it.env)),
            "evaluating": lambda it=evaluations: seconds(lambda: [run(e, store.env) for e in it]),
        }
        times = medians(contestants, rounds=5)
        for name, time in times.items():
            show(name, time, "s")
        show("the one against the other", times["review"] / times["evaluating"], "x", at_most=2)


def of_a_generated_set(scratch: Path) -> None:
    print(f"A review of one changed leaf among {PACKAGES:,} generated packages")
    store, packages = PrivateStore(scratch / "nix"), like_nixpkgs(PACKAGES)
    store.install_example_set()
    shutil.copy(Path(__file__).with_suffix(".nix"), store.pkgs / "default.nix")
    git = ("git", "-C", store.pkgs, "-c", "user.name=b", "-c", "user.email=b@localhost")
    store.run(*git, "init")
    for version in "12":
        packages[next(reversed(packages))].version = version
        described = {name: asdict(package) for name, package in packages.items()}
        (store.pkgs / "generated.json").write_text(json.dumps(described))
        store.run(*git, "add", "-A")
        store.run(*git, "commit", "-m", version)
    review = Closurescan(
        store, scratch / "home", "review", "HEAD~1", "HEAD", "-C", store.pkgs, "--json"
    )
    assert json.loads(run(review.argv, review.env))["coverage"]["changed"] == 1
    contestants = {
        "review": lambda: seconds(lambda: run(review.argv, review.env)),
        "evaluating twice": lambda: (
            2 * seconds(lambda: run([sys.executable, "-c", EVALUATE], review.env))
        ),
    }
    times = medians(contestants, rounds=3)
    for name, time in times.items():
        show(name, time, "s")
    show("the one against the other", times["review"] / times["evaluating twice"], "x", at_most=1.5)
