"""The check derivation, built by real Nix."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cli import REPOSITORY


def build_check(world, tmp_path, package, *, cuda, flags="", attribute=""):
    builder = tmp_path / "closurescan"
    builder.write_text(f'#!/bin/sh\nexec {sys.executable} -m closurescan "$@"\n')
    builder.chmod(0o755)
    expression = f"""
      let check = import {REPOSITORY}/nix/check.nix {{ closurescan = "{builder}"; flags = [ {flags} ]; }};
          pkgs = import <nixpkgs> {{ config.cudaSupport = {json.dumps(cuda)}; }};
      in (check pkgs.{package}){attribute}"""
    return world.run("nix-build", "--no-out-link", "-E", expression, check=False)


def metrics(output):
    lines = (output / "nix-support/hydra-metrics").read_text().splitlines()
    return {name: int(number) for name, number in map(str.split, lines)}


def test_it_fails_on_the_clash_and_passes_once_that_is_repaired(each_world, tmp_path):
    failed = build_check(each_world, tmp_path, "python3Packages.autodiff", cuda=True)
    assert failed.returncode != 0
    assert "import autodiff fails: solvers 1.9 needs GLIBCXX_3.4.30" in failed.stderr

    passed = build_check(each_world, tmp_path, "python3Packages.autodiff", cuda=False)
    assert passed.returncode == 0, passed.stderr
    output = Path(passed.stdout.strip())
    assert (metrics(output)["ok"], metrics(output)["findings"]) == (1, 0)
    assert not (output / "nix-support/failed").exists()


def test_hydra_gets_the_report_of_a_failure(world, tmp_path):
    built = build_check(world, tmp_path, "python3Packages.autodiff", cuda=True, attribute=".hydra")
    output = Path(built.stdout.strip())
    assert (output / "nix-support/failed").exists()
    assert metrics(output)["broken"] == 1
    report = (output / "nix-support/hydra-build-products").read_text().splitlines()[0]
    assert report == f"report html {output}/report index.html"
    assert "libstdc++ from GCC 11" in (output / "report/index.html").read_text()


def test_the_build_is_the_sandbox_in_which_imports_run(world, tmp_path):
    failed = build_check(world, tmp_path, "cases.prying", cuda=False)
    assert (failed.returncode != 0, "ImportError: " in failed.stderr) == (True, True)
    modelled = build_check(world, tmp_path, "cases.prying", cuda=False, flags='"--no-run"')
    assert "seems to fail" in modelled.stderr


@pytest.mark.parametrize(("flags", "passes"), [("", False), ('"--fail-on" "broken"', True)])
def test_flags_choose_what_fails_it(world, tmp_path, flags, passes):
    built = build_check(world, tmp_path, "python3Packages.vision", cuda=True, flags=flags)
    assert (built.returncode == 0) is passes
    assert "vision-0.12: at-risk" in built.stderr
