"""The March 2023 breakage, with real scipy, torch and jax."""

import json

import pytest

from examples.private_store import CUDA
from tests.support.selection import long
from tests.support.world import loader_message

ROWS = 48


def targets(*names):
    return [f"python3Packages.{name}" for name in names]


def test_the_verdicts_with_cuda(replay):
    expected = {"jax": "broken", "torch": "ok", "scipy": "ok"}
    expected |= dict.fromkeys(("torchvision", "skorch", "jaxlib"), "at-risk")
    ran = replay.cli(*targets(*expected), *CUDA, "--json")
    assert ran.verdicts == expected
    finding = ran.json["packages"][0]["findings"][0]
    assert "-jaxlib-" in finding["loaded_by"]
    assert finding["symbol"].startswith("std::condition_variable::wait(")
    assert finding["uncertain"] is None


@pytest.mark.long
def test_runs_give_the_findings_of_the_model(replay):
    scan = (*targets("jax", "jaxlib", "skorch", "torchvision"), *CUDA, "--json")
    ran, modelled = (replay.cli(*scan, *flags).json["packages"] for flags in ([], ["--no-run"]))
    for real, model in zip(ran, modelled, strict=True):
        assert (real["basis"], model["basis"]) == ("run", "model")
        assert {finding["confirmed"] for finding in real["findings"]} == {True}
        told = [(f["fingerprint"], f["provider"], f["loaded_by"]) for f in real["findings"]]
        assert told == [
            (f["fingerprint"], f["provider"], f["loaded_by"]) for f in model["findings"]
        ]


def test_every_package_is_ok_without_it(replay):
    described = json.loads((replay.pkgs / "packages.json").read_text())["packages"]
    names = [name for name, package in described.items() if package["isPython"]]
    assert replay.cli(*targets(*names), "--json").verdicts == dict.fromkeys(names, "ok")


@pytest.mark.parametrize("number", [n if n % 24 == 0 else long(n) for n in range(ROWS)])
def test_each_observed_import_is_predicted(replay, observed, number):
    assert len(observed) == ROWS
    row = observed[number]
    world = CUDA if row["world"] == "cudaSupport" else ()
    ran = replay.cli(
        row["attr"], "--import", ",".join(row["imports"]), *world, "--no-run", "--json"
    )
    if not row["ok"]:
        assert ran.verdict == "broken"
        assert loader_message(ran.finding) in row["error"]
    else:
        assert ran.verdict == "ok"


def test_jax_blames_jaxlib_when_its_import_check_has_failed(replay):
    checked = (*CUDA, "--arg", "importChecks", "true")
    ran = replay.cli("python3Packages.jax", *checked, "--build", "--json")
    assert ran.verdict == "broken"
    assert "-jaxlib-" in ran.finding["cause"]
    assert ran.notes("not-built")
    assert replay.cli("python3Packages.jax", *checked, "--json").package == ran.package
