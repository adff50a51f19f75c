"""-A, -f flake:, and which nixpkgs is meant."""

import json

import pytest


@pytest.mark.parametrize("file", [None, "<nixpkgs>", "folder"])
def test_attr_works_as_in_nix_build(world, file):
    world.build("named")
    given = [world.pkgs if file == "folder" else file] if file else []
    # Without a file it is ./default.nix that counts, whatever NIX_PATH says.
    place = {"cwd": "/"} if file else {"cwd": world.pkgs, "env": {"NIX_PATH": ""}}
    ran = world.cli(*given, "-A", "named", "--json", **place)
    assert (ran.verdicts, ran.stderr) == ({"named": "ok"}, "")


def test_attr_can_be_repeated_and_can_name_a_set(world):
    ran = world.cli("forecast", world.pkgs, "-A", "named", "-A", "python3Packages", "--json")
    assert {"named", "vision"} <= ran.verdicts.keys()


def test_in_a_checkout_it_says_which_nixpkgs_is_used(world, tmp_path):
    world.build("named")
    (tmp_path / "pkgs/by-name").mkdir(parents=True)
    (tmp_path / "default.nix").write_text(f"import {world.pkgs}")
    said = world.cli("named", cwd=tmp_path / "pkgs/by-name").stderr
    assert f"using <nixpkgs> at {world.pkgs}; for this checkout, add -f ../.." in said
    assert world.cli("named", "-f", ".", cwd=tmp_path).stderr == ""
    assert world.cli("named", "-I", "nixpkgs=.", cwd=tmp_path).stderr == ""


def test_a_flake_can_be_the_file(each_world, tmp_path):
    each_world.build("named")
    (tmp_path / "flake").mkdir()
    (tmp_path / "flake/flake.nix").write_text("{ outputs = _: { }; }")
    (tmp_path / "flake/default.nix").write_text(
        f"{{ wanted }}: {{ some.one = (import {each_world.pkgs} {{ }}).${{wanted}}; }}"
    )
    entry = {
        "from": {"type": "indirect", "id": "nixpkgs"},
        "to": {"type": "path", "path": str(tmp_path / "flake")},
    }
    (tmp_path / "registry.json").write_text(json.dumps({"version": 2, "flakes": [entry]}))
    flags = ("--option", "flake-registry", tmp_path / "registry.json", "--json")
    flags += ("-f", "flake:nixpkgs", "--argstr", "wanted", "named")
    assert each_world.cli("some.one", *flags).verdict == "ok"
    assert each_world.cli("sweep", "some", *flags).verdicts == {"one": "ok"}
    each_world.cli("some.onr", *flags).assert_refused("did you mean some.one?")


@pytest.mark.parametrize("command", ["scan", "sweep", "forecast"])
def test_many_names_share_one_evaluator(world, command):
    names = [f"python3Packages.{name}" for name in ("tensors", "solvers", "vision", "removed")]
    ran = world.cli(command, *names, "--json", "--verbose")
    assert {package["target"] for package in ran.json["packages"]} == set(names)
    evaluations = [line for line in ran.stderr.splitlines() if " eval " in line]
    assert not [line for line in evaluations if "python3Packages." in line]


def test_a_slip_among_many_names_is_still_told(world):
    ran = world.cli("python3Packages.tensors", "python3Packages.solver")
    ran.assert_refused("did you mean python3Packages.solvers?")
