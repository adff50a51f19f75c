"""Verdicts on Python packages, each checked against the real interpreter."""

import subprocess
import sys

import pytest

import closurescan
from examples.private_store import CUDA
from tests.support.cli import closurescan_cli
from tests.support.selection import long
from tests.support.sites import scan_module
from tests.support.world import loader_message


def test_an_import_that_fails_names_victim_provider_and_cause(each_world):
    ran = each_world.scan("python3Packages.autodiff", arguments=CUDA)
    finding = ran.finding
    assert (ran.status, ran.verdict) == (1, "broken")
    real = each_world.really_import("python3Packages.autodiff", ["autodiff"], CUDA)
    assert loader_message(finding) in real.stderr
    assert finding["loaded_by"].endswith("/tensors/_core.so")
    assert finding["cause"] == str(each_world.path("python3Packages.tensors", CUDA))
    assert finding["symbol"] == "std::condition_variable::wait(std::unique_lock<std::mutex>&)"
    assert (finding["needs_release"], finding["gets_release"]) == ("GCC 12", "GCC 11")
    assert (finding["imports"], finding["uncertain"]) == (["autodiff"], None)
    assert ran.package["maintainers"][0]["matrix"] == "@numerics-team:localhost"


def test_the_terminal_output_reads_like_a_compiler_error(world):
    world.build("python3Packages.autodiff", arguments=CUDA)
    lines = world.cli("python3Packages.autodiff", *CUDA).stdout.splitlines()
    assert lines[:4] == [
        "python3Packages.autodiff: broken",
        "  import autodiff fails: solvers 1.9 needs GLIBCXX_3.4.30 (GCC 12)"
        " and gets GCC 11's libstdc++",
        "    first   tensors/_core.so loads gcc-11.3.0-lib/lib/libstdc++.so.6 (RUNPATH)",
        "    then    solvers/fft/_plans.so needs std::condition_variable::wait",
    ]
    assert "    for now import solvers.fft before autodiff" in lines
    assert lines[-1] == "  based on a run"
    assert len(lines) <= 12


@pytest.mark.parametrize(
    ("attribute", "verdict", "kind"),
    [
        ("python3Packages.autodiff", "broken", "missing-version"),
        ("python3Packages.vision", "at-risk", "missing-version"),
        ("cases.newFirst", "at-risk", "missing-version"),
        ("cases.split", "at-risk", "missing-version"),
        ("cases.onSplit", "broken", "missing-version"),
        ("cases.structured", "broken", "missing-version"),
        ("cases.hidden", "at-risk", "missing-version"),
        ("cases.openmp", "broken", "missing-version"),
        ("cases.unversioned", "at-risk", "missing-symbol"),
        ("cases.unlinked", "broken", "missing-library"),
        ("programs.futureModule", "broken", "missing-version"),
    ],
)
@pytest.mark.parametrize("flags", [[], long(["--no-run"])])
def test_each_finding_reproduces_and_each_workaround_works(world, attribute, verdict, kind, flags):
    ran = world.scan(attribute, *flags, arguments=CUDA)
    finding = ran.finding
    assert (ran.verdict, finding["kind"]) == (verdict, kind)
    expected = {
        "missing-version": loader_message(finding),
        "missing-symbol": f"{finding['required_by']}: undefined symbol: {finding['symbol']}",
        "missing-library": f"{finding['soname']}: cannot open shared object file",
    }
    assert expected[kind] in world.really_import(attribute, finding["imports"], CUDA).stderr
    if finding["workaround"]:
        assert world.really_import(attribute, finding["workaround"], CUDA).returncode == 0


def test_nothing_fails_without_the_old_runtime(world):
    names = ("autodiff", "vision", "tensors", "solvers", "messaging")
    targets = [f"python3Packages.{name}" for name in names]
    world.build(*targets)
    ran = world.cli(*targets, "--json")
    assert (ran.status, ran.verdicts) == (0, dict.fromkeys(names, "ok"))
    assert [p["notes"] for p in ran.json["packages"]] == [[]] * len(names)


@pytest.mark.parametrize(
    "modules", ["tensors,solvers.fft", "solvers.fft,tensors", "tensors,solvers"]
)
def test_import_judges_exactly_that_sequence(world, modules):
    ran = world.scan("python3Packages.vision", "--import", modules, arguments=CUDA)
    real = world.really_import("python3Packages.vision", modules.split(","), CUDA)
    assert ran.verdict == ("broken" if real.returncode else "ok")


def test_a_module_that_was_asked_for_and_does_not_exist_is_broken(world):
    ran = world.scan("python3Packages.vision", "--import", "vison")
    assert (ran.status, ran.finding["kind"], ran.finding["soname"]) == (
        1,
        "missing-module",
        "vison",
    )


@pytest.mark.parametrize("before", ["", "import typing\n"])
def test_the_model_is_sure_of_an_absent_dependency(tmp_path, before):
    ran = scan_module(tmp_path, f"{before}import gone", "--no-run")
    assert (ran.verdict, ran.finding["soname"]) == ("broken", "gone")


def test_an_absent_module_behind_an_opaque_decorator_is_not_sure_to_fail(tmp_path):
    (tmp_path / "m.py").write_text(
        "later = eval('lambda caller: lambda f: lambda: caller(f)')\n"
        "@later\ndef plotting(f):\n    import gone\n"
        "@plotting\ndef draw(): pass"
    )
    subprocess.run([sys.executable, "-Bc", "import m"], cwd=tmp_path, check=True)
    assert closurescan_cli(tmp_path, "--import", "m", "--json").verdict == "ok"
    ran = closurescan_cli(tmp_path, "--import", "m", "--no-run", "--json")
    assert ran.verdict == "ok"


def test_an_old_runtime_that_can_never_be_first_is_only_stale(world):
    ran = world.scan("cases.shielded")
    assert (ran.status, ran.verdict) == (0, "ok")
    assert "GCC 11, against GCC 12" in ran.notes("stale-runtime")[0]["message"]
    assert world.scan("cases.shielded", "--fail-on", "stale-runtime").status == 1


def test_fail_on_broken_lets_at_risk_pass(world):
    assert world.scan("cases.newFirst", "--fail-on", "broken").status == 0
    assert world.scan("cases.openmp", "--fail-on", "broken").status == 1


def test_an_order_that_depends_on_a_condition_is_not_called_broken(world):
    ran = world.scan("cases.conditional", "--no-run")
    assert ran.verdict == "at-risk"
    assert "a condition in conditional/__init__.py" in ran.finding["uncertain"]


def test_an_absent_backend_is_a_note_on_its_owner_alone(world):
    owner, dependant = world.scan("cases.audio"), world.scan("cases.onAudio")
    assert (owner.verdict, dependant.verdict) == ("ok", "ok")
    assert [note["soname"] for note in owner.notes("optional-library")] == ["libcodec.so.58"]
    assert dependant.package["notes"] == []


def test_a_driver_library_raises_no_alarm(world):
    assert "needs a GPU driver" in world.scan("cases.gpu").package["reason"]
    ran = world.scan("cases.gpu", "--no-run")
    assert (ran.verdict, ran.notes("driver-library")[0]["soname"]) == ("ok", "libcuda.so.1")


def test_a_library_opened_under_a_computed_name_raises_no_alarm(world):
    assert world.really_import("cases.preloading", ["preloading"]).returncode == 0
    assert world.scan("cases.preloading").verdict == "ok"


@pytest.mark.parametrize(
    ("attribute", "idiom"),
    [
        ("cases.cuda", "buildPythonPackage.override { stdenv = cudaPackages.backendStdenv; }"),
        ("cases.bazel", "NIX_LDFLAGS"),
        ("cases.pinned", "stdenvAdapters.useLibsFrom stdenv gcc11Stdenv"),
    ],
)
def test_the_fix_suits_the_derivation_of_the_cause(world, attribute, idiom):
    assert idiom in world.scan(attribute).finding["fix"]


@pytest.mark.parametrize("case", ["cuda", "pinned"])
def test_the_fix_names_no_attribute_that_the_set_lacks(world, tmp_path, case):
    world.build(f"cases.{case}")
    (tmp_path / "few.nix").write_text(f"{{ it = (import {world.pkgs} {{ }}).cases.{case}; }}")
    fix = world.cli("-f", tmp_path / "few.nix", "it", "--json").finding["fix"]
    assert "Stdenv" not in fix
    assert "GCC 12" in fix


def test_a_truncated_module_is_broken_if_imported_and_unknown_if_not(world):
    ran = world.scan("cases.truncated")
    assert (ran.verdict, ran.finding["kind"]) == ("broken", "bad-file")
    spare = world.scan("cases.truncatedSpare")
    assert (spare.status, spare.verdict) == (3, "unknown")
    assert "spare/_x.so is damaged" in spare.package["reason"]


def test_a_symlink_loop_leaves_no_module_to_import(world):
    assert world.scan("cases.looping").finding["kind"] == "missing-module"


def test_the_python_api(world, monkeypatch):
    world.build("python3Packages.autodiff", arguments=CUDA)
    for name, value in world.environment().items():
        monkeypatch.setenv(name, value)
    nix = closurescan.NixOptions(arg=(("config", "{ cudaSupport = true; }"),))
    (result,) = closurescan.scan("python3Packages.autodiff", nix=nix)
    assert result.verdict is closurescan.Verdict.BROKEN
    assert result.findings[0].version == "GLIBCXX_3.4.30"
    with pytest.raises(closurescan.ClosurescanError, match="no attribute"):
        closurescan.scan("nothing")


@pytest.mark.parametrize("name", ["plain", "mentionsPython"])
def test_import_checks_mean_nothing_to_a_library_built_without_python(world, name):
    ran = world.scan(f"withoutBindings.{name}")
    assert (ran.verdict, ran.package["reason"]) == ("ok", None)
    assert "libstdc++.so.6" in [link["soname"] for link in ran.package["links"]]
