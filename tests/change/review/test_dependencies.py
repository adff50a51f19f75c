"""Changes to Python dependencies, and builds that fail."""

import json

import pytest

from tests.support.checkout import names
from tests.support.cli import REPOSITORY, closurescan_cli, without_nix

DEPENDENCIES = 'imports = [ "autodiff" ];\n        dependencies = [ self.tensors self.solvers ];'
WITHOUT_SOLVERS = DEPENDENCIES.replace(" self.solvers", "")
DEFAULT_ONLY = ("--arg", "config", "{ }")


def test_a_dropped_dependency_is_rehearsed_on_the_earlier_binaries(checkout):
    checkout.build("python3Packages.autodiff")
    checkout.edit(DEPENDENCIES, WITHOUT_SOLVERS)
    ran = checkout.review("HEAD", *DEFAULT_ONLY, "--json")
    (problem,) = ran.json["problems"]
    assert (ran.status, ran.json["newly_exposed"][0]["forecast"]["outlook"]) == (1, "likely")
    assert problem["finding"]["soname"] == "solvers"
    assert "dependencies" in problem["line"]["text"]


def test_its_line_is_found_beside_another_change_that_rebuilds_it(checkout):
    (checkout.pkgs / "version.nix").write_text('"1.9"')
    checkout.edit('"solvers-1.9"', '"solvers-${import ./version.nix}"')
    checkout.edit('"autodiff-0.2" {', '"autodiff-0.2" { attrs.note = import ./version.nix;')
    checkout.git("add", "-A")
    checkout.commit("share a version")
    checkout.build("python3Packages.autodiff")
    (checkout.pkgs / "version.nix").write_text('"2.0"')
    checkout.edit(DEPENDENCIES, WITHOUT_SOLVERS)
    (problem,) = checkout.review("HEAD", *DEFAULT_ONLY, "--json").json["problems"]
    assert "dependencies" in problem["line"]["text"]


def test_an_import_that_may_be_patched_out_only_may_fail(checkout):
    checkout.build("python3Packages.autodiff")
    checkout.edit(DEPENDENCIES, f'{WITHOUT_SOLVERS} attrs.postPatch = "sed -i /solvers/d *.py";')
    forecast = checkout.review("HEAD", *DEFAULT_ONLY, "--json").json["newly_exposed"][0]["forecast"]
    assert forecast["outlook"] == "exposed"
    assert "patches have changed" in forecast["findings"][0]["uncertain"]


def test_a_rehearsal_does_not_vouch_for_new_code(checkout):
    checkout.build("python3Packages")
    checkout.edit('"solvers/__init__.py" = "";', '"solvers/__init__.py" = "1 / 0";')
    comment = checkout.review("HEAD", *DEFAULT_ONLY, "--format", "markdown").stdout
    assert "the changed code was not run" in comment


@pytest.mark.parametrize(
    "error",
    [
        "Package 'python3.11-ancient-1' in /a.nix:1 is marked as broken, refusing to evaluate.",
        "solvers-0.1 not supported for interpreter python3.11",
    ],
)
def test_depending_on_what_is_refused_marks_nothing_as_broken(checkout, error):
    checkout.edit(DEPENDENCIES, DEPENDENCIES.replace("self.solvers", f'(throw "{error}")'))
    ran = checkout.review("HEAD", *DEFAULT_ONLY, "--json")
    assert (ran.status, names(ran.json["evaluation_broken"])) == (1, ["autodiff"])


def test_without_binaries_it_says_what_has_left(checkout):
    checkout.edit(DEPENDENCIES, WITHOUT_SOLVERS)
    comment = checkout.review("HEAD", *DEFAULT_ONLY, "--format", "markdown").stdout
    assert "It takes `solvers` out of some dependencies" in comment
    assert "no new import or library failure" not in comment


def test_a_submodule_that_stops_working_is_a_regression_whatever_its_error(checkout):
    module = '"solvers/__init__.py" = "";'
    checkout.edit(module, f'{module} "solvers/a.py" = "1"; "solvers/never.py" = "import gone";')
    checkout.commit("add modules")
    checkout.edit('"solvers/a.py" = "1";', '"solvers/a.py" = "1 / 0"; "solvers/new.py" = "1 / 0";')
    only = ("--set", "python3Packages.solvers")
    ran = checkout.review("HEAD", *DEFAULT_ONLY, *only, "--build", "--json")
    (finding,) = ran.json["newly_failing"][0]["findings"]
    assert (finding["imports"], finding["worked_before"]) == (["solvers.a"], True)


def test_it_goes_on_failing_in_sweeps_until_it_is_gone(checkout):
    def verdict_after(old, new):
        checkout.edit(old, new)
        swept = checkout.cli("sweep", "python3Packages.solvers", "--build", "--json")
        return swept.json["packages"][0]["verdict"]

    module = '"solvers/__init__.py" = "";'
    assert verdict_after(module, f'{module} "solvers/a.py" = "1";') == "ok"
    assert verdict_after('"1";', '"1 / 0";') == "at-risk"
    assert verdict_after("1 / 0", "2 / 0") == "at-risk"
    assert verdict_after('"solvers/a.py" = "2 / 0";', "") == "ok"


def test_a_failed_build_is_a_cause_with_what_it_blocks(checkout):
    checkout.edit(
        '"solvers/__init__.py" = "";', '"solvers/__init__.py" = ""; "solvers/__init__.py/x" = "";'
    )
    ran = checkout.review("HEAD", *DEFAULT_ONLY, "--build", "--json")
    (problem,) = ran.json["problems"]
    assert (ran.status, problem["packages"]) == (1, ["python3Packages.solvers"])
    assert problem["blocks"] == ["python3Packages.autodiff", "python3Packages.vision"]
    assert names(ran.json["blocked"]) == ["autodiff", "vision"]


def test_a_failed_build_outside_the_set_is_the_cause_too(checkout):
    checkout.edit(
        '"solvers/__init__.py" = "";', '"solvers/__init__.py" = ""; "solvers/__init__.py/x" = "";'
    )
    only = ("--set", "python3Packages.autodiff", "--set", "python3Packages.vision")
    ran = checkout.review("HEAD", *DEFAULT_ONLY, *only, "--build", "--json")
    (problem,) = ran.json["problems"]
    assert (ran.status, problem["finding"]["cause"].endswith("solvers-1.9")) == (1, True)
    assert problem["packages"] == ["python3Packages.autodiff", "python3Packages.vision"]


def test_a_change_outside_the_set_says_what_was_looked_at(checkout):
    (checkout.pkgs / "other.nix").write_text("1")
    assert "Only python3Packages was looked at" in checkout.review("HEAD", *DEFAULT_ONLY).stdout


def test_a_report_for_another_commit_is_refused(checkout, tmp_path):
    system = checkout.run("nix", "eval", "--raw", "--impure", "--expr", "builtins.currentSystem")
    report = {"commit": "0" * 40, "result": {system.stdout: {"built": ["python3Packages.solvers"]}}}
    (tmp_path / "report.json").write_text(json.dumps(report))
    checkout.review("HEAD", "--changed", tmp_path / "report.json").assert_refused("pr-12345-1")


def test_the_logs_of_a_mass_update_are_grouped_by_the_library_that_moved(tmp_path):
    log = (REPOSITORY / "tests/data/logs/runtime-deps-hook.log").read_text()
    (tmp_path / "logs").mkdir()
    for name in ("one", "two"):
        file = tmp_path / f"logs/python3Packages.{name}-x86_64-linux.log"
        file.write_text(log.replace("linetally", name))
    widest = closurescan_cli("explain", tmp_path, "--json", env=without_nix()).json["causes"][0]
    assert widest["title"] == "a change in rich"
    assert widest["packages"] == ["python3Packages.one", "python3Packages.two"]
    assert "pythonRelaxDeps" in closurescan_cli("explain", tmp_path, env=without_nix()).stdout
