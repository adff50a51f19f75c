"""A failure counts by what the package has promised, and after it has had what it expects."""

import pytest

from tests.support.cli import closurescan_cli
from tests.support.sites import make_venv, site_of, write_files

SET = "python3Expectant"
# The verdict, and words of the note, the reason or the fix.
EXPECTED = {
    "plugin": ("ok", "imported beside tester"),
    "needyPlugin": ("broken", f"add {SET}.markup to the dependencies of needy"),
    "only_tested": ("broken", "only among the build and test inputs"),
    "hostless": ("unknown", "never_built-1 is not built"),
    "theme": ("ok", "imported beside docs"),
    "sieve": ("ok", "imported beside soup"),
    "careless": ("broken", f"add {SET}.markup"),
    "onSieve": ("broken", f"sieve expects its users to bring {SET}.soup"),
    "introspected": ("ok", "imported beside gobject-introspection"),
    "hookless": ("broken", "Namespace Widgets"),
    "portalPlugin": ("ok", "imported beside portal"),
    "application": ("ok", "only with the variables of"),
    "library": ("broken", "libcodec.so.1"),
    "wantsGpu": ("unknown", "CUDA is not available"),
    "promisesNoGpu": ("broken", "CUDA is not available"),
    "uncheckedAfterAll": ("unknown", "no board"),
    "forExtra": ("unknown", "yaml, which only an extra brings"),
    "notOnlyExtra": ("broken", "yaml"),
    "ownNamespace": ("ok", "gone"),
    "mainForExtra": ("ok", "clicker, which only an extra brings"),
    "mainLacks": ("broken", "clicker"),
    "namedMain": ("broken", "bin/two"),
    "otherLacks": ("ok", "clicker"),
    "otherDemands": ("broken", "clicker"),
    "otherLacksOwn": ("broken", "does not install its own partial.gone"),
    "otherLacksDropped": ("broken", "has dropped formatter"),
    "withoutShell": ("broken", "clicker"),
    "writesAtHome": ("broken", "the store is read-only"),
    "withDev": ("broken", "list them in pythonPath"),
    "oldSpace": ("ok", "run"),
}
TARGETS = [f"{SET}.{name}" for name in (*EXPECTED, "docs", "soup", "onCareless")]


@pytest.fixture(scope="module")
def built(world):
    world.build(*TARGETS)
    return world


def test_a_sweep_judges_each_by_its_promise(built):
    for package in built.cli("sweep", *TARGETS, "--json").json["packages"]:
        verdict, words = EXPECTED.get(package["target"].rpartition(".")[2], ("ok", ""))
        assert (package["verdict"], words in str(package)) == (verdict, True), package


def test_a_search_for_libc_need_not_find_it(built):
    built.build(f"{SET}.findsLibc")
    assert built.cli(f"{SET}.findsLibc", "--no-run", "--json").verdict == "ok"


@pytest.mark.parametrize("name", ["plugin", "theme", "careless"])
def test_a_host_is_found_for_a_package_that_is_scanned_alone(built, name):
    ran = built.cli(f"{SET}.{name}", "--json")
    assert (ran.verdict, EXPECTED[name][1] in ran.stdout) == (EXPECTED[name][0], True)


@pytest.mark.parametrize(
    ("name", "runs_again"), [("plugin", False), ("theme", False), ("needyPlugin", True)]
)
def test_only_what_its_host_has_cured_is_spared_a_second_run(built, name, runs_again):
    first, second = (built.cli(f"{SET}.{name}", "--json", "--verbose") for _ in range(2))
    assert " -Bc " in first.stderr
    assert (" -Bc " in second.stderr) == runs_again
    assert second.json == first.json


@pytest.mark.parametrize(("name", "verdict"), [("plugin", "unknown"), ("mainLacks", "broken")])
def test_only_a_library_may_lack_something_because_it_was_named_by_path(built, name, verdict):
    assert built.cli(built.path(f"{SET}.{name}"), "--json").verdict == verdict


def test_an_environment_is_not_broken_by_one_of_its_many_programs(tmp_path):
    venv = make_venv(tmp_path / "venv")
    scripts = {
        f"bin/{name}": f"#!{venv}/bin/python\nimport {name}\n" for name in ("runner", "viewer")
    }
    write_files(venv, scripts)
    write_files(site_of(venv), {"runner.py": ""})
    ran = closurescan_cli(venv, "--json")
    assert (ran.verdict, "viewer" in ran.notes("optional-import")[0]["message"]) == ("ok", True)
