"""Packages that have no output to scan."""

import pytest

from examples.private_store import CUDA
from tests.support.server import serving

CHECKED = (*CUDA, "--arg", "importChecks", "true")


def test_a_failed_import_check_still_blames_its_cause(each_world):
    attribute = "python3Packages.autodiff"
    build = each_world.run("nix-build", each_world.pkgs, "-A", attribute, *CHECKED, check=False)
    assert "GLIBCXX_3.4.30' not found" in build.stderr
    cause = str(each_world.path("python3Packages.tensors", CHECKED))
    ran = each_world.cli(attribute, *CHECKED, "--json")
    assert (ran.verdict, ran.finding["cause"]) == ("broken", cause)
    assert ran.notes("not-built")
    for log in ((attribute, *CHECKED), (each_world.drv(attribute, CHECKED),)):
        assert each_world.cli("explain", *log, "--json").finding["cause"] == cause


def test_a_clash_among_test_inputs_is_found_and_the_compilers_are_named(world):
    world.build("cases.held", "python3Packages.solvers")
    ran = world.cli("cases.testsWithHeld", "--json")
    assert (ran.verdict, ran.finding["cause"]) == ("at-risk", str(world.path("cases.held")))
    assert "gcc-wrapper-12.2.0" in ran.notes("compilers")[0]["message"]
    assert "not built" in ran.package["reason"]


def test_without_evidence_it_is_unknown(world):
    world.build("python3Packages.solvers")
    ran = world.cli("cases.neverBuilt", "--json")
    assert (ran.status, ran.verdict, ran.package["findings"]) == (3, "unknown", [])
    world.cli("explain", "cases.neverBuilt").assert_refused("no build log", status=3)


@pytest.mark.parametrize("status", [401, 500, None], ids=["refuses", "fails", "is gone"])
def test_a_substituter_in_trouble_hides_no_failed_build(world, tmp_path, status):
    attribute = "python3Packages.autodiff"
    world.run("nix-build", world.pkgs, "-A", attribute, *CHECKED, check=False)
    with serving(tmp_path) as gone:
        pass
    with serving(tmp_path, lambda handler, _: handler.reply(status)) as server:
        url = server.url if status else gone.url
        settings = ("--option", "substituters", url, "--option", "download-attempts", "1")
        ran = world.cli(attribute, "cases.neverBuilt", *CHECKED, *settings, "--json")
    assert ran.verdicts == {"autodiff": "broken", "neverBuilt": "unknown"}
    failed, unbuilt = ran.json["packages"]
    assert failed["findings"][0]["cause"] == str(world.path("python3Packages.tensors", CHECKED))
    assert url in unbuilt["reason"]
    assert ran.stderr.count(f"warning: going on without the cache {url}") == 1


def test_outputs_that_never_load_may_be_absent(world):
    out = world.path("withHeaders")
    others = [path for path in out.parent.glob("*-with-headers-1-*") if path.suffix != ".drv"]
    world.run("nix-store", "--delete", *others)
    ran = world.cli("withHeaders", "--json")
    assert (len(others), ran.verdict, ran.package["outputs"]) == (4, "ok", [str(out)])
