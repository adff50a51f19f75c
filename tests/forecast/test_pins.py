"""Which line is blamed, and whose it is."""

import re
import shutil
from pathlib import Path
from unittest.mock import ANY

import pytest

from closurescan.forecast.sites import pin_beside
from examples.private_store import CUDA, EXAMPLE_SET
from tests.support.tree import Tree


@pytest.fixture
def tree(world, tmp_path):
    return Tree(world, tmp_path)


def handles(cause):
    return [person["github"] for person in cause["maintainers"]]


@pytest.mark.parametrize(
    ("name", "attribute", "file", "words", "keeper"),
    [
        ("pyqueue", "queue", "queue.nix", "overrideCC stdenv gcc11", "queue"),
        ("wheel", "python3Packages.wheel", "wheel.nix", "gcc11.cc.lib", "wheel"),
        ("llm", "python3Packages.llm", "llm.nix", "stdenvTarget = if", "llm"),
        ("borrower", "python3Packages.llm", "llm.nix", "stdenvTarget = if", "llm"),
        ("phases", "python3Packages.phases", "phases.nix", "export CC=", "phases"),
        (
            "pytokens",
            "python3Packages.pytokens",
            "python-packages.nix",
            "tokens.override",
            "python",
        ),
        ("plots", "resampler", "all-packages.nix", "resampler = ", "library"),
        ("onPlugin", "plugin", "all-packages.nix", "plugin = ", "library"),
    ],
)
def test_the_pin_is_the_line_that_chooses_the_toolchain(tree, name, attribute, file, words, keeper):
    (cause,) = tree.causes(name)
    blamed, line = tree.line_at(cause["pin"])
    assert (cause["attribute"], blamed, words in line) == (attribute, file, True)
    assert handles(cause) == [f"{keeper}-keeper"]
    assert "description" in tree.line_at(cause["position"])[1]


def test_all_that_one_stdenv_builds_is_one_cause(each_world, tmp_path):
    tree = Tree(each_world, tmp_path)
    (cause,) = tree.causes("vision", "tensors")
    assert (cause["attribute"], handles(cause)) == ("gpuPackages.backendStdenv", ["gpu-team"])
    assert tree.line_at(cause["pin"]) == ("backendStdenv.nix", "hostStdenv;")
    text = tree.cli("forecast", "python3Packages.vision").stdout
    assert "backendStdenv links GCC 11.3.0; 4 derivations here are built with it" in text
    assert "route   vision -> tensors" in text
    assert "stdenvAdapters.useLibsFrom stdenv hostStdenv" in text


def test_the_old_runtime_of_a_sound_stdenv_is_blamed_on_the_line_that_takes_it(tree):
    sound = b"    stdenvAdapters.useLibsFrom stdenv hostStdenv;"
    tree.edit("gpu/backendStdenv.nix", b"    hostStdenv;", sound)
    assert tree.causes("vision") == []
    tree.edit("python/tensors.nix", b"blas fft", b"backendStdenv.cc.cc.lib")
    (cause,) = tree.causes("vision")
    assert tree.line_at(cause["pin"])[0] == "tensors.nix"


def test_a_propagated_compiler_is_blamed_where_it_is_named(tree):
    lines = {c["attribute"]: tree.line_at(c["pin"])[1] for c in tree.causes("onCompiling")}
    assert lines.keys() == {"queue", "python3Packages.compiling"}
    assert "pkgs.gcc11" in lines["python3Packages.compiling"]


def test_each_compiler_is_listed_with_the_lines_that_pin_it_and_their_owners(tree):
    targets = [f"python3Packages.{name}" for name in ("pyqueue", "vision", "onPlugin")]
    pins = {}
    for section in tree.cli("forecast", "--toolchains", *targets).stdout.split("\n\n")[:-1]:
        rows = re.findall(r"pinned by +(\S+) at (.+:\d+) \((.+)\)", section)
        compiler = section.partition(":")[0]
        pins[compiler] = {name: (*tree.line_at(at), owners) for name, at, owners in rows}
    assert pins == {
        "gcc-11.3.0": {
            "queue": ("queue.nix", "mkDerivation (overrideCC stdenv gcc11) {", "@queue-keeper"),
            "gpuPackages.backendStdenv": ("backendStdenv.nix", "hostStdenv;", "@gpu-team"),
        },
        "gcc-13.2.0": {"plugin": ("all-packages.nix", ANY, "@library-keeper")},
        "gcc-12.2.0": {},
    }
    assert pins["gcc-13.2.0"]["plugin"][1].startswith("plugin = ")


def test_a_pin_in_a_flake(each_world, tmp_path):
    tree = Tree(each_world, tmp_path)
    for name in ("toolkit.nix", "host.json", "build.py"):
        shutil.copy(each_world.pkgs / name, tree.folder)
    system = each_world.run("nix-instantiate", "--eval", "-E", "builtins.currentSystem").stdout
    (tree.folder / "flake.nix").write_text(
        f"{{ outputs = _: {{ legacyPackages.{system} = import ./. rec {{ system = {system};"
        " toolkit = import ./toolkit.nix { inherit system; }; }; }; }"
    )
    flake = shutil.move(tree.folder, tmp_path / "flake")
    ran = each_world.cli("forecast", f"path:{flake}#python3Packages.llm", "--json")
    assert ran.json["causes"][0]["pin"].endswith("/python/llm.nix:9"), ran.stderr


def test_a_route_through_a_program_ranks_below_a_module(tree):
    ran = tree.cli("forecast", "python3Packages.arrays", "python3Packages.plots", "--json")
    ranked = [(cause["attribute"], cause["meets"]) for cause in ran.json["causes"]]
    assert ranked == [("python3Packages.wheel", "imported"), ("resampler", "through-program")]
    text = tree.cli("forecast", "python3Packages.arrays").stdout
    assert "arrays -> plots -> player -> resampler (through a program" in text


def test_binaries_at_hand_tell_whether_a_route_is_linked(world):
    def meets(name):
        world.build(f"onLibraries.{name}")
        (cause,) = world.cli("forecast", f"onLibraries.{name}", "--json").json["causes"]
        return cause["meets"]

    assert (meets("byName"), meets("byAnotherName")) == ("linked", "not-linked")


def test_a_newer_program_is_safe_and_a_newer_library_is_not(tree):
    ran = tree.cli("forecast", "modern", "plugin", "--json")
    assert [p["forecast"]["outlook"] for p in ran.json["packages"]] == ["clear", "exposed"]
    assert tree.cli("fix", "modern").stdout == "modern has nothing to cure\n"
    tree.edit(
        "all-packages.nix",
        b'"modern"; buildInputs = [ tokens ]; stdenv = gcc13Stdenv;',
        b'"modern"; buildInputs = [ plugin gcc13Stdenv.cc ];',
    )
    assert tree.cli("forecast", "modern").status == 1


def test_the_tree_of_an_unbuilt_package_keeps_what_matters(tree):
    drawn = tree.cli("graph", "python3Packages.arrays", "--format", "tree").stdout
    assert ("resampler-1  may link gcc-11" in drawn, "python3-3" in drawn) == (True, False)


@pytest.mark.parametrize(
    ("lines", "number"),
    [
        (["{ gcc13Stdenv }:", "gcc13Stdenv.mkDerivation { }"], 2),
        (["{ gcc12Stdenv }:", "gcc12Stdenv.mkDerivation { }"], None),
        (["{ gcc13 }: [", "gcc13", "gcc13.cc ]"], None),
    ],
)
def test_a_file_shows_its_pin_if_one_line_names_that_gcc(tmp_path, lines, number):
    file = tmp_path / "package.nix"
    file.write_text("\n".join(lines))
    assert pin_beside(f"{file}:1", 13) == (number and f"{file}:{number}")


def test_a_scan_and_a_sweep_point_at_the_pin(world, tmp_path):
    shutil.copytree(EXAMPLE_SET, tmp_path / "set")
    shutil.copy(world.pkgs / "host.json", tmp_path / "set")
    flags = ("-f", tmp_path / "set", *CUDA, "--build", "--json")
    finding = world.cli("python3Packages.autodiff", *flags).finding
    file, number = finding["cause_position"].split(":")
    assert "gcc11Stdenv" in Path(file).read_text().splitlines()[int(number) - 1]
    (cause,) = world.cli("sweep", "python3Packages", *flags).json["causes"]
    assert finding["cause_position"] in [each["position"] for each in cause["brought_by"]]
