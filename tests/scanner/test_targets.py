"""Every form of TARGET and every Nix flag, under each version of Nix."""

import shutil

import pytest

from examples.private_store import CUDA
from tests.support.cli import closurescan_cli, without_nix
from tests.support.compile import library
from tests.support.world import World, nix_folder


def test_a_flake_and_an_overridden_input(each_world):
    each_world.build("python3Packages.autodiff")
    each_world.build("python3Packages.autodiff", arguments=CUDA)
    flake = f"path:{each_world.pkgs}"
    assert each_world.cli(f"{flake}#autodiff", "--json").verdict == "ok"
    override = ("--override-input", "settings", f"path:{each_world.root}/cuda")
    ran = each_world.cli(f"{flake}#python3Packages.autodiff", *override, "--json")
    assert ran.verdict == "broken"
    assert not (each_world.pkgs / "flake.lock").exists()
    each_world.cli(f"{flake}#autodif").assert_refused("did you mean", "#autodiff?")


def test_the_nixpkgs_flake_stands_in_for_the_search_path(each_world, tmp_path):
    each_world.build("python3Packages.solvers")
    each_world.cli("solvers", env={"NIX_PATH": ""}).assert_refused("<nixpkgs>", "-f")
    source = '"from": {"type": "indirect", "id": "nixpkgs"}'
    target = f'"to": {{"type": "path", "path": "{each_world.pkgs}"}}'
    registry = tmp_path / "registry.json"
    registry.write_text(f'{{"version": 2, "flakes": [{{{source}, {target}}}]}}')
    flags = ("--option", "flake-registry", registry, "--json")
    assert each_world.cli("python3Packages.solvers", *flags, env={"NIX_PATH": ""}).verdict == "ok"


@pytest.mark.parametrize("attribute", ["cases.structured", "cases.onSplit"])
def test_a_derivation(each_world, attribute):
    each_world.build(attribute)
    by_attribute = each_world.cli(attribute, "--json")
    by_derivation = each_world.cli(each_world.drv(attribute), "--json")
    assert by_derivation.verdict == by_attribute.verdict == "broken"
    # A derivation has no package set in which to look for a sharper fix, or for its cause.
    from_the_set = ("fix", "cause_attribute", "cause_position", "cause_maintainers", "definitions")
    blank = dict.fromkeys(from_the_set)
    assert by_derivation.finding | blank == by_attribute.finding | blank


def test_a_store_path_and_a_result_link(each_world, tmp_path):
    path = each_world.path("python3Packages.autodiff", CUDA)
    (tmp_path / "result").symlink_to(path)
    for target in (path, "./result", "result"):
        ran = each_world.cli(target, "--json", cwd=tmp_path)
        assert (ran.verdict, ran.package["target"]) == ("broken", str(target))


def test_a_bare_path_whose_imports_are_behind_a_dev_output_is_unknown(each_world):
    ran = each_world.cli(
        each_world.path("cases.split"),
        "--json",
        "--python",
        each_world.path("python3") / "bin/python3",
    )
    assert (ran.status, ran.verdict) == (3, "unknown")
    assert "solvers" in ran.package["reason"]


def test_file_include_and_string_arguments(each_world, tmp_path):
    flavour = ("--argstr", "flavour", "spicy")
    each_world.build("named", arguments=flavour)
    unset = {"NIX_PATH": ""}
    for source in (("-f", each_world.pkgs), ("-I", f"nixpkgs={each_world.pkgs}")):
        ran = each_world.cli(*source, "named", *flavour, "--json", env=unset)
        assert (ran.verdict, ran.package["name"]) == ("ok", "named-spicy")
    single = tmp_path / "single.nix"
    single.write_text("{ ... }@args: (import <nixpkgs> args).named")
    assert each_world.cli("-f", single, *flavour, "--json").package["name"] == "named-spicy"


def test_system_and_impure(each_world, tmp_path):
    ran = each_world.cli("named", "--system", "aarch64-linux", "--json")
    assert (ran.verdict, ran.package["system"]) == ("unknown", "aarch64-linux")
    each_world.build("named")
    (tmp_path / "flake.nix").write_text("{ outputs = _: { it = (import <nixpkgs> { }).named; }; }")
    assert each_world.cli(f"path:{tmp_path}#it", "--json").verdict == "unknown"
    assert each_world.cli(f"path:{tmp_path}#it", "--impure", "--json").verdict == "ok"


def test_a_store_rooted_elsewhere(each_world, tmp_path):
    path = each_world.path("python3Packages.autodiff", CUDA)
    each_world.run("nix", "copy", "--no-check-sigs", "--to", tmp_path / "root", path)
    hidden = ("bwrap", "--dev-bind", "/", "/", "--tmpfs", each_world.root / "store")
    ran = each_world.cli(path, "--store", tmp_path / "root", "--json", prefix=hidden)
    assert ran.verdict == "broken"
    assert ran.finding["provider"].startswith(f"{each_world.root}/store/")


def test_nix_names_the_program_to_use(worlds):
    world = worlds("sid")
    world.build("named")
    only_shell = {"PATH": "/nonexistent"}
    world.cli("named", env=only_shell).assert_refused("nix is not on PATH", status=3)
    assert world.cli("named", "--nix", nix_folder("sid") / "nix", env=only_shell).status == 0
    world.cli("named", "--nix", "/nonexistent").assert_refused("--nix")


def test_a_mistyped_attribute_gets_a_suggestion(each_world):
    each_world.cli("python3Packages.visoin").assert_refused("did you mean python3Packages.vision?")
    each_world.cli("python3Package.vision").assert_refused("did you mean python3Packages.vision?")


def test_a_name_with_a_dot_is_suggested_in_quotes(each_world, tmp_path):
    (tmp_path / "set.nix").write_text('{ set = { "ruamel.yaml" = 1; ruamel_base = 2; }; }')
    ran = each_world.cli("set.ruamel.yaml", "-f", tmp_path / "set.nix")
    ran.assert_refused('did you mean set."ruamel.yaml"?')


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["python3Packages"], "is a set, not a package"),
        (["python3Packages.buildPythonPackage"], "is a function"),
        (["a..b"], "not an attribute path"),
        (["-f", "/nonexistent.nix", "a"], "no such file"),
        (["./nonexistent"], "no such file"),
        (["named", "--arg", "config"], "requires 2 arguments"),
        (["named", "--env", "oops"], "NAME=VALUE"),
        (["named", "--import", "os; exit()"], "not a module name"),
        (["named", "--plugins", "/nonexistent"], "no such file"),
    ],
)
def test_bad_usage(world, arguments, words):
    world.cli(*arguments).assert_refused(words)


@pytest.mark.parametrize(
    ("attribute", "words"),
    [
        ("python3Packages.aborts", "this attribute aborts evaluation"),
        ("python3Packages.missingInput", "attribute 'noSuchPackage' missing"),
        ("unfree", "unfree license"),
        ("cases.darwin", "aarch64-darwin"),
    ],
)
def test_what_cannot_be_evaluated_or_read_is_unknown(each_world, attribute, words):
    ran = each_world.cli(attribute, "--json")
    assert (ran.status, ran.verdict) == (3, "unknown")
    assert words in ran.package["reason"]
    assert "\n" not in ran.package["reason"]


def test_nothing_is_built_without_build(each_world):
    each_world.build("cases.held", "python3Packages.solvers")
    before = each_world.cli("cases.builtOnRequest", "--json", "--option", "max-jobs", "4")
    (output,) = before.package["outputs"]
    assert "--build" in before.package["reason"]
    assert not (each_world.root / output).exists()
    assert each_world.cli("cases.builtOnRequest", "--build", "--json").verdict == "broken"


def test_paths_that_only_nix_can_fetch_are_substituted(tmp_path):
    world = World.with_test_set(tmp_path / "world")
    path = world.path("python3Packages.autodiff", CUDA)
    other = tmp_path / "other"
    world.run("nix", "copy", "--no-check-sigs", "--to", other, path)
    world.run("nix-store", "--gc")
    flags = ("--option", "substituters", str(other), "--option", "require-sigs", "false")
    ran = world.cli("python3Packages.autodiff", *CUDA, *flags, "--json")
    assert ran.verdict == "broken"
    assert "copying path" in ran.stderr


def test_a_store_path_is_followed_through_its_files_without_nix(world):
    ran = closurescan_cli(world.path("python3Packages.autodiff", CUDA), "--json", env=without_nix())
    assert ran.verdict == "broken"
    assert ran.notes("incomplete")


def test_mach_o_files_are_unknown(tmp_path):
    (tmp_path / "libx.dylib").write_bytes(b"\xcf\xfa\xed\xfe" + bytes(100))
    ran = closurescan_cli(tmp_path, "--json")
    assert (ran.verdict, "macOS" in ran.package["reason"]) == ("unknown", True)


def test_a_folder_with_nothing_to_load_is_unknown(tmp_path):
    shutil.copy(__file__, tmp_path)
    assert closurescan_cli(tmp_path, "--json").verdict == "unknown"


@pytest.mark.parametrize(("needed", "verdict"), [("libc.so.6", "ok"), ("libgone.so.1", "unknown")])
def test_a_library_whose_closure_has_no_glibc_takes_its_programs(world, tmp_path, needed, verdict):
    file = library(tmp_path / "bare-1/lib/libbare.so.0", "int puts(); int f() { return puts(f); }")
    world.run("patchelf", "--replace-needed", "libc.so.6", needed, file)
    ran = world.cli(world.run("nix-store", "--add", tmp_path / "bare-1").stdout.strip(), "--json")
    assert (ran.verdict, len(ran.notes("host-library"))) == (verdict, verdict == "ok")
