"""Forecasts from derivations, by real Nix. Nothing is built unless a test says so."""

import pytest

from closurescan.closure.runtimes.releases import gcc_series, versions_added
from examples.private_store import CUDA
from tests.support.world import World

HOW = {
    "olderPin": ("GCC 11.3.0", "its stdenv"),
    "newerPin": ("GCC 13.2.0", "its stdenv"),
    "nativeCompiler": ("GCC 11.3.0", "gcc-wrapper-11.3.0 in nativeBuildInputs"),
    "inPhase": ("GCC 11.3.0", "CC in preConfigure"),
    "inFlag": ("GCC 11.3.0", "CUDA_HOST_COMPILER in cmakeFlags"),
    "propagatedCompiler": ("GCC 11.3.0", "gcc-wrapper-11.3.0, which toolkit-1 propagates"),
    "prebuilt": ("GCC 11.3.0", "gcc-11.3.0 in buildInputs"),
    "patched": ("GCC 11.3.0", "gcc-11.3.0 in postFixup"),
    "libsFromOlder": ("GCC 11.3.0", "its stdenv"),
    "clangOnOlder": ("GCC 11.3.0", "its stdenv"),
    "olderFortran": ("GCC 11.3.0", "gfortran-wrapper-11.3.0 in nativeBuildInputs"),
    "structured": ("GCC 11.3.0", "gcc-wrapper-11.3.0 in CXX"),
    "structuredInputs": ("GCC 11.3.0", "its stdenv"),
    "otherGlibc": ("glibc 2.27", "its stdenv"),
    "libcxxOnGcc": ("libc++ 15.0.7", "its stdenv"),
    "gccOnLibcxx": ("libc++ 15.0.7", "its stdenv"),
    "tested": ("GCC 11.3.0", "its stdenv"),
    "environment": ("GCC 11.3.0", "its stdenv"),
}


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """The test set, in a store in which nothing is ever built."""
    return World.with_test_set(tmp_path_factory.mktemp("empty"))


def forecasts(ran):
    return {p["target"].rpartition(".")[2]: p["forecast"] for p in ran.json["packages"]}


def outlooks(ran):
    return {name: forecast and forecast["outlook"] for name, forecast in forecasts(ran).items()}


def overlay(body):
    return "--arg", "overlays", f"[ (self: super: {{ {body} }}) ]"


def test_each_way_to_link_another_runtime(each_world):
    ran = each_world.cli("forecast", "exposed", "--json")
    found = {
        name: [(cause["links"], cause["how"]) for cause in forecast["causes"]]
        for name, forecast in forecasts(ran).items()
    }
    assert found == {name: [pair] for name, pair in HOW.items()}
    assert (ran.status, set(outlooks(ran).values())) == (1, {"exposed"})
    assert set(ran.verdicts.values()) == {"unknown"}


def test_what_only_seems_to_link_one_is_clear(each_world):
    ran = each_world.cli("forecast", "clear", "--json")
    assert outlooks(ran) == dict.fromkeys(outlooks(ran), "clear")
    assert (ran.status, ran.json["causes"], len(ran.json["packages"])) == (0, [], 14)


def test_what_derivations_do_not_show_is_never_clear(empty):
    ran = empty.cli("forecast", "unforeseeable", "cases.darwin", "/bin/true", "--json")
    assert (ran.status, set(outlooks(ran).values())) == (3, {"unknown"})
    assert "icc-wrapper-2021" in forecasts(ran)["foreignCompiler"]["reason"]


def test_a_compiler_with_no_wrapper_links_the_runtime_that_is_joined_to_it(empty):
    ran = empty.cli("forecast", "unwrapped", "--json")
    assert outlooks(ran) == {"on_set": "clear", "on_older": "exposed", "on_neither": "unknown"}
    (cause,) = forecasts(ran)["on_older"]["causes"]
    assert (cause["links"], cause["how"]) == ("GCC 11.3.0", "its stdenv")
    assert "gpu-toolchain, whose runtime is not known" in forecasts(ran)["on_neither"]["reason"]


def test_a_derivation_that_cannot_be_read_costs_only_itself(each_world):
    found = outlooks(each_world.cli("forecast", "damaged", "--json"))
    assert (found["json"], found["onJson"], found["sound"]) == ("unknown", "unknown", "exposed")
    assert found["bytes"] in ("clear", "unknown")


def test_an_insecure_package_is_forecast_and_not_scanned(empty):
    assert outlooks(empty.cli("forecast", "insec*", "--json")) == {"insecure": "exposed"}
    assert "insecure" in empty.cli("insecure", "--json").package["reason"]


def test_the_parts_of_a_toolchain_are_clear(empty):
    ran = empty.cli("forecast", "stdenv", "gcc11", "glibc", "--json")
    assert set(outlooks(ran).values()) == {"clear"}


def test_a_set_without_a_package_does_not_pass(empty):
    assert empty.cli("forecast", "stdenvAdapters").status == 3


def test_outputs_that_are_named_by_their_content(worlds):
    feature = ("--option", "extra-experimental-features", "ca-derivations")
    ran = worlds("sid").cli("forecast", "contentAddressed", *feature, "--json")
    assert [cause["name"] for cause in ran.json["causes"]] == ["floating-1"]


def test_a_whole_set_with_its_causes_ranked(empty):
    ran = empty.cli("forecast", "python3Packages", "onLibraries.by*", *CUDA, "--json")
    exposed = [name for name, outlook in outlooks(ran).items() if outlook == "exposed"]
    assert exposed == ["autodiff", "old-tensors", "tensors", "vision", "byAnotherName", "byName"]
    expected = {"solvers": "clear", "aborts": "unknown", "removed": None, "enum34": None}
    assert expected.items() <= outlooks(ran).items()
    ranked = [(cause["attribute"], cause["dependants"]) for cause in ran.json["causes"]]
    assert ranked == [("python3Packages.tensors", 2), ("dense", 1), ("unrelatedName", 1)]
    assert not list(empty.root.glob("store/*-python3*[!v]")), "something was built"


@pytest.mark.parametrize(
    ("name", "attribute", "position"),
    [
        ("byName", "dense", "/source/ann.nix:45"),
        ("byAnotherName", "unrelatedName", "/source/bo.nix:7"),
        ("inAScope", "mathPackages.graphs", "/source/cy.nix:3"),
        ("nameless", "onLibraries.nameless.buildInputs.1", "/source/di.nix:9"),
    ],
)
def test_a_cause_outside_the_set_has_its_definition(each_world, name, attribute, position):
    (cause,) = each_world.cli("forecast", f"onLibraries.{name}", "--json").json["causes"]
    assert (cause["attribute"], cause["position"]) == (attribute, position)
    assert [person["github"] for person in cause["maintainers"]] == [position[8:].split(".")[0]]
    assert each_world.drv(attribute) == cause["derivation"]


def test_the_cause_of_a_finding_has_its_definition_and_is_pinged(world):
    ran = world.scan("onLibraries.failing")
    finding = ran.finding
    assert (finding["cause_attribute"], finding["cause_position"]) == (
        "dense",
        "/source/ann.nix:45",
    )
    assert [person["github"] for person in finding["cause_maintainers"]] == ["ann"]
    (cause,) = world.cli("sweep", "onLibraries.fail*", "--json").json["causes"]
    assert [culprit["target"] for culprit in cause["brought_by"]] == ["dense"]
    assert "ann (GitHub)" in world.cli("notify", "--dry-run").stdout


def test_in_a_flake(each_world):
    flake = f"path:{each_world.pkgs}"
    (cause,) = each_world.cli("forecast", f"{flake}#onLibraries.byName", "--json").json["causes"]
    assert (cause["attribute"], cause["set_links"]) == (f"{flake}#dense", "GCC 12.2.0")


def test_a_bare_derivation_takes_the_runtime_of_its_python_for_the_sets(empty):
    ran = empty.cli("forecast", empty.drv("python3Packages.autodiff", CUDA), "--json")
    (cause,) = ran.package["forecast"]["causes"]
    assert (cause["links"], cause["set_links"]) == ("GCC 11.3.0", "GCC 12.2.0")
    assert [name.split("-")[1] for name in cause["chain"]] == ["autodiff", "tensors"]


def test_the_cause_is_what_departs_from_the_sets_stdenv(empty):
    moved = overlay("stdenv = super.gcc11Stdenv;")
    ran = empty.cli("forecast", "python3Packages.autodiff", *moved, "--json")
    assert [(c["attribute"], c["links"]) for c in ran.json["causes"]] == [("python3", "GCC 12.2.0")]


def test_a_scan_forecasts_what_has_no_binaries(empty):
    arguments = ("python3Packages.autodiff", *CUDA)
    ran = empty.cli(*arguments)
    assert ran.status == 3
    assert ran.stdout.startswith("python3Packages.autodiff: unknown (not built), exposed\n")
    assert "python3Packages.tensors links GCC 11.3.0 (its stdenv)" in ran.stdout
    assert "@cuda-team" in ran.stdout
    assert empty.cli(*arguments, "--fail-on", "forecast").status == 1
    clear = empty.cli("python3Packages.autodiff", "--fail-on", "forecast", "--json")
    assert (clear.status, clear.verdict, outlooks(clear)) == (3, "unknown", {"autodiff": "clear"})


def test_a_built_package_has_a_verdict_and_no_forecast(world):
    ran = world.scan("python3Packages.autodiff", arguments=CUDA)
    assert (ran.verdict, ran.package["forecast"]) == ("broken", None)
    from_path = world.cli("forecast", world.path("python3Packages.autodiff", CUDA), "--json")
    assert from_path.package["forecast"]["outlook"] == "exposed"


def test_a_sweep_stores_its_forecasts(empty):
    swept = empty.cli("sweep", "python3Packages", *CUDA, "--json")
    foreseen = empty.cli("forecast", "python3Packages", *CUDA, "--json")
    assert (swept.status, swept.json["forecast_causes"]) == (3, foreseen.json["causes"])
    assert forecasts(swept)["vision"] == forecasts(foreseen)["vision"]
    assert forecasts(empty.cli("history", "export")) == forecasts(swept)


def test_the_graph_of_an_unbuilt_package(empty):
    ran = empty.cli("graph", "python3Packages.autodiff", *CUDA, "--json")
    (older,) = (runtime for runtime in ran.json["runtimes"] if runtime["is_older"])
    assert (ran.json["basis"], older["release"]) == ("derivations", "GCC 11.3.0")
    assert ["-tensors-" in path for path in older["linked_by"]] == [True]
    for drawing in ("table", "tree", "dot", "mermaid"):
        drawn = empty.cli("graph", "python3Packages.autodiff", *CUDA, "--format", drawing)
        assert ("gcc-11.3.0-lib" in drawn.stdout, "a forecast" in drawn.stderr) == (True, True)


def test_toolchains_tell_whether_a_compiler_can_go(empty):
    def uses(*targets):
        listed = empty.cli("forecast", "--toolchains", *targets, *CUDA, "--json").json["toolchains"]
        return {toolchain.pop("compiler"): toolchain for toolchain in listed}

    found = uses("python3Packages", "clear.libsFromSet", "clear.buildTool")
    assert found["gcc-11.3.0"] == {
        "release": "GCC 11.3.0",
        "is_default": False,
        "linked_by": ["python3Packages.tensors"],
        "dependants": ["python3Packages.autodiff", "python3Packages.vision"],
        "builds_only": ["clear.libsFromSet", "generator-1"],
    }
    assert found["gcc-12.2.0"]["is_default"]
    assert list(uses("python3Packages.solvers", "clear.bootstrapped")) == ["gcc-12.2.0"]
    assert uses("clear.setsFortran")["gfortran-12.2.0"]["is_default"]
    text = empty.cli("forecast", "--toolchains", "python3Packages", *CUDA).stdout
    assert "gcc-11.3.0: it cannot go" in text


def test_an_attribute_that_hangs_costs_only_itself(empty, tmp_path):
    (tmp_path / "set.nix").write_text(
        "let pkgs = import <nixpkgs> { }; spin = n: if n == 0 then 0 else spin (n - 1) + spin (n - 1);"
        " in { a = pkgs.exposed.olderPin; hangs = spin 99; z = pkgs.clear.plain; }"
    )
    ran = empty.cli("forecast", "-f", tmp_path / "set.nix", "--eval-timeout", "2", "--json")
    assert outlooks(ran) == {"a": "exposed", "hangs": "unknown", "z": "clear"}


def test_two_minor_releases_with_different_versions_are_a_mix():
    assert (gcc_series((16, 1, 0)), gcc_series((16, 2, 0))) == ((16,), (16, 2))
    assert versions_added((16, 1), (16, 2)) == ["GLIBCXX_3.4.36"]
