import json
import shlex
import subprocess

import pytest

from closurescan.change.repair.overlays import Edit, overlay_text
from examples.private_store import CUDA
from tests.support.world import World, loader_message

TARGET = "python3Packages.autodiff"


def test_the_overlay_keeps_the_compiler_and_the_real_import_works(each_world, tmp_path):
    file = tmp_path / "fix.nix"
    each_world.build(TARGET, arguments=CUDA)
    ran = each_world.cli("fix", TARGET, *CUDA, "--build", "--rebuilds", "-o", file, "--json")
    assert (ran.status, ran.json["proof"], ran.json["unfixed"]) == (0, "built", [])
    assert "tensors = before.tensors.override { stdenv = withSetRuntime" in file.read_text()
    assert ran.json["rebuilds"] == {"count": 3, "among": "python3Packages"}
    with_overlay = (*CUDA, "--arg", "overlays", f"[ (import {file}) ]")
    assert each_world.really_import(TARGET, ["autodiff"], with_overlay).returncode == 0


def test_it_cures_a_forecast_and_composes_with_the_users_overlays(tmp_path):
    world = World.with_test_set(tmp_path)
    pin = "f: p: { tensors = p.tensors.override { stdenv = final.gcc11Stdenv; }; }"
    overlays = f"[ (final: prev: {{ pythonPackagesExtensions = [ ({pin}) ]; }}) ]"
    (tmp_path / "own.nix").write_text(overlays)
    flags = ("--arg", "overlays", "import ./own.nix")
    advised = world.cli("forecast", TARGET, *flags, cwd=tmp_path).stdout.partition("closurescan ")[
        2
    ]
    ran = world.cli(*shlex.split(advised), cwd=tmp_path)
    assert (ran.status, "# proof: it evaluates" in ran.stdout) == (0, True)
    cured = world.cli("forecast", TARGET, "--arg", "overlays", f"{overlays} ++ [ ({ran.stdout}) ]")
    assert (cured.status, list((tmp_path / "store").glob("*-tensors-1.11"))) == (0, [])


def test_a_file_that_ignores_overlays_is_not_blamed_on_the_package(world, tmp_path):
    (tmp_path / "set.nix").write_text(
        "{ ... }: { inherit (import <nixpkgs> { config.cudaSupport = true; }) python3Packages; }"
    )
    ran = world.cli("fix", TARGET, "-f", tmp_path / "set.nix")
    assert (ran.status, "takes no overlay" in ran.stdout) == (1, True)


def test_a_flakes_package_set(world, tmp_path):
    (tmp_path / "flake.nix").write_text(
        f"""{{ outputs = _: let
          with' = overlays: import {world.pkgs} {{ inherit overlays; config.cudaSupport = true; }};
          set = with' [ ] // {{ appendOverlays = with'; }};
        in {{ legacyPackages.${{builtins.currentSystem}} = set; }}; }}"""
    )
    ran = world.cli("fix", f"{tmp_path}#{TARGET}", "--impure", "--json")
    assert (ran.status, ran.json["proof"]) == (0, "evaluated"), ran.stdout


@pytest.mark.parametrize(
    ("target", "words"),
    [("cases.unlinked", "autoPatchelfHook"), ("exposed.otherGlibc", "another revision")],
)
def test_what_it_cannot_cure_it_lists(world, target, words):
    world.build("cases.unlinked")
    ran = world.cli("fix", target, "--json")
    assert (ran.status, ran.json["overlay"], ran.json["proof"]) == (1, None, None)
    assert words in ran.json["unfixed"][0]["reason"]


def test_nothing_to_cure_and_a_file_of_the_users(world, tmp_path):
    ran = world.cli("fix", TARGET)
    assert (ran.status, ran.stdout) == (0, f"{TARGET} has nothing to cure\n")
    (tmp_path / "mine.nix").write_text("{ }")
    world.cli("fix", TARGET, *CUDA, "-o", tmp_path / "mine.nix").assert_refused("not written by")


def test_names_stay_text_in_the_overlay(world):
    odd = 'a"${abort "x"}\n'
    text = overlay_text([Edit((odd,), "1", odd)])
    evaluated = world.run(
        "nix-instantiate", "--eval", "--strict", "--json", "-E", f"({text}) {{ }} {{ }}"
    )
    assert json.loads(evaluated.stdout) == {odd: 1}


@pytest.mark.parametrize(
    "target", [TARGET, "cases.onSplit", "cases.clashingEnv", "cases.script", "programs.tree"]
)
def test_a_findings_command_runs_as_pasted_and_spares_the_store(world, target):
    finding = world.scan(target, arguments=CUDA).finding
    pasted = subprocess.run(
        ["bash", "-c", finding["command"]],
        env={name: value for name, value in world.env.items() if not name.startswith("PYTHON")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert loader_message(finding) in pasted.stderr
    assert not list(world.root.glob("store/*/lib/python*/__pycache__"))
