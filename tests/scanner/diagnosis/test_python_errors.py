"""Python's own failures, each from a real run and from the log of a plain import."""

import shutil
import subprocess

import pytest

from tests.support.cli import closurescan_cli
from tests.support.compile import defining, extension, library, linking, using
from tests.support.sites import make_venv, site_of, write_files

GETATTR = "def __getattr__(name):\n    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')"
BY_NAME = "import importlib\ndef need(name):\n    return importlib.import_module(name)"
REGISTER = "def register(name):\n    raise RuntimeError(f'operator {name} does not exist')"
# The code of `dep` and of `base`, and the kind, cause and fix for `import app`, which imports `dep`.
CASES = {
    "raises": ("raise ValueError('bad')", "", "import-error", "dep", "whose own code raises"),
    "syntax": ("def f(:", "", "import-error", "dep", "whose own code raises"),
    "in a call": ("import base\nbase.go()", "def go():\n    1 / 0", "import-error", "base", "mend or update base"),
    "forgotten": ("import gone", "", "missing-module", "dep", "dep needs gone: install"),
    "reworded": ("try:\n    import gone\nexcept ImportError:\n    raise RuntimeError('install gone')", "", "missing-module", "dep", "needs gone"),
    "wrapped": ("try:\n    import base\nexcept Exception as e:\n    raise RuntimeError(f'no base: {e}') from e", "import gone", "missing-module", "base", "base needs gone"),
    "gathered": ("raise ImportError(\"Unable to import:\\ngone: No module named 'gone'\")", "", "missing-module", "dep", "needs gone"),
    "metadata": ("import importlib.metadata as m\nm.version('gone')", "", "missing-module", "dep", "needs gone"),
    "outdated call": ("import base\nbase.field()", "def field():\n    raise TypeError('`regex` is removed')", "import-error", "dep", "another release of base"),
    "fallback": ("try:\n    import gone\nexcept ImportError:\n    1 / 0", "", "import-error", "dep", "whose own code"),
    "by name": ("import base\nbase.need('gone')", BY_NAME, "missing-module", "dep", "needs gone"),
    "dropped": ("import formatter", "", "missing-module", "dep", "Python 3.10 has dropped formatter"),
    "submodule": ("import dep.native", "", "missing-module", "dep", "does not install its own dep.native"),
    "relative": ("from . import _core", "", "missing-module", "dep", "does not install its own dep._core"),
    "extension": ("import _dep", "", "missing-module", "dep", "does not install its own _dep"),
    "circular": ("from . import late\nlate = 1", "", "import-error", "dep", "whose own code"),
    "moved module": ("import base.old", "", "missing-module", "dep", "dep was made for another release of base"),
    "removed name": ("from base import old", "", "import-error", "dep", "dep was made for another release of base"),
    "removed attribute": ("import base\nbase.old", GETATTR, "import-error", "dep", "another release of base"),
    "layout": ("raise ValueError('base.dtype size changed, may indicate binary incompatibility')", "", "import-error", "dep", "another release of base"),
    "operator": ("import base\nbase.register('dep::nms')", REGISTER, "import-error", "dep", "another release of base"),
    "standard name": ("from collections import Mapping", "", "import-error", "dep", "this Python does not have"),
    "ctypes": ("import ctypes\nctypes.CDLL('libm.so.6').gone", "", "missing-symbol", "dep", "written for another release of libm"),
    "not found": ("import ctypes\nctypes.CDLL(None).gone", "", "missing-symbol", "dep", "has not found its library"),
    "no library": ("import ctypes\nctypes.CDLL('libgone.so.1')", "", "missing-library", "dep", "patch its full path into dep"),
    "signal": ("import os\nos.abort()", "", "crash", "dep", "rebuild dep"),
}  # fmt: skip


@pytest.fixture(scope="module")
def bare_venv(tmp_path_factory):
    return make_venv(tmp_path_factory.mktemp("bare") / "venv")


@pytest.fixture
def venv(bare_venv, tmp_path):
    folder = shutil.copytree(bare_venv, tmp_path / "venv", symlinks=True)
    write_files(site_of(folder), {"app/__init__.py": "import dep"})
    return folder


def scanned(venv):
    return closurescan_cli(venv, "--import", "app", "--json").finding


def explained(venv):
    command = [venv / "bin/python", "-X", "faulthandler", "-c", "import app"]
    log = venv.parent / "import.log"
    log.write_bytes(subprocess.run(command, capture_output=True, check=False).stderr)
    ran = closurescan_cli("explain", log, "--json")
    assert (ran.status, len(ran.json["findings"])) == (1, 1), ran.stdout
    return ran.finding


@pytest.mark.parametrize("name", CASES)
def test_a_run_and_a_log_give_the_same_kind_cause_and_fix(venv, name):
    dep, base, kind, cause, advice = CASES[name]
    site = write_files(site_of(venv), {"dep/__init__.py": dep, "base/__init__.py": base})
    run, log = scanned(venv), explained(venv)
    assert (run["kind"], run["cause"]) == (log["kind"], log["cause"]) == (kind, str(site / cause))
    assert advice in run["fix"]
    assert advice in log["fix"]


def test_unrelated_failures_have_their_own_ids_and_all_show(venv):
    errors = {"dep.py": "1 / 0", "one.py": "{}['a']", "two.py": "{}['b']"}
    write_files(site_of(venv), errors)
    findings = closurescan_cli(venv, "--json").package["findings"]
    assert len({finding["fingerprint"] for finding in findings}) == len(findings) == 3
    shown = closurescan_cli(venv).stdout
    assert all(words in shown for words in ("ZeroDivisionError", "KeyError: 'a'", "KeyError: 'b'"))


def test_a_fingerprint_follows_the_error_and_not_its_numbers_or_paths(venv):
    def fingerprint(source):
        write_files(site_of(venv), {"dep.py": source})
        return scanned(venv)["fingerprint"]

    first = fingerprint("raise OSError('release 1.2 in /a/b', object())")
    assert fingerprint("\n\nraise OSError('release 1.10rc1 in /c/b', object())") == first
    assert fingerprint("raise OSError('no licence')") != first


@pytest.mark.parametrize(
    ("then", "kind"),
    [("import base\nbase.register('dep::nms')", "missing-symbol"), ("_ops.nms", "missing-symbol"), ("1 / 0", "import-error")],
)  # fmt: skip
def test_a_load_that_except_hid_is_the_finding_if_its_absence_is_felt(venv, then, kind):
    site = site_of(venv)
    core = library(site / "base/libcore.so", defining("core_new"))
    extension(site / "dep/_ops.so", *linking(core), code=using("core_old"))
    source = f"try:\n    from . import _ops\nexcept ImportError:\n    pass\n{then}"
    write_files(site, {"dep/__init__.py": source, "base/__init__.py": REGISTER})
    finding = scanned(venv)
    assert finding["kind"] == kind
    if kind == "missing-symbol":
        assert "dep was built for another release of base" in finding["fix"]
        assert "Error" in finding["error"]


@pytest.mark.parametrize("place", ["constructor", "module"])
def test_a_crash_names_the_signal_the_line_and_the_library(venv, place):
    site, crash = site_of(venv), "*(volatile int *)0 = 1"
    constructor = f"__attribute__((constructor)) static void start(void) {{ {crash}; }}"
    helper = library(site / "base/libhelper.so", constructor if place == "constructor" else "")
    # A module that is loaded on the way must not get the blame.
    extension(site / "innocent.so")
    init = f'PyImport_ImportModule("through"); {crash}'
    extension(site / "native.so", *linking(helper), init=init)
    write_files(site, {"dep.py": "\nimport native", "through.py": "import innocent"})
    finding = scanned(venv)
    at_fault = helper if place == "constructor" else site / "native.so"
    assert (finding["kind"], finding["required_by"]) == ("crash", str(at_fault))
    assert "SIGSEGV (Segmentation fault) at dep.py:2, in " in finding["detail"]


@pytest.mark.parametrize(
    ("is_recorded", "advice"), [(False, "delete "), (True, "this Python does not have")]
)
def test_a_function_that_python_has_removed(venv, is_recorded, advice):
    site = site_of(venv)
    extension(site / "dep/fast.so", code=using("PyGone_Send"))
    record = "dep/fast.py,,\n" + "dep/fast.so,,\n" * is_recorded
    write_files(
        site,
        {
            "dep/__init__.py": "from . import fast",
            "dep/fast.py": "",
            "dep-1.dist-info/RECORD": record,
        },
    )
    assert advice in scanned(venv)["fix"]
    assert advice in explained(venv)["fix"]


@pytest.mark.parametrize(
    ("attribute", "advice"),
    [
        ("lacks", "add forgetful.pyconf to the dependencies of lacks"),
        ("lacksChecked", "add forgetful.imaging to the dependencies of lacks-checked"),
        ("lacksInstalled", "add forgetful.soup4 to the dependencies of lacks-installed"),
        ("tested", "add forgetful.imaging to the dependencies of tested: it is only among the build and test inputs"),
        ("onTested", "add forgetful.imaging to the dependencies of tested: it is only among"),
        ("lacksUnknown", "add the package that has nowhere to"),
    ],
)  # fmt: skip
def test_a_forgotten_dependency_is_named_by_its_attribute(each_world, attribute, advice):
    each_world.build("python3Forgetful.soup4")
    finding = each_world.scan(f"python3Forgetful.{attribute}").finding
    assert advice.replace("forgetful.", "python3Forgetful.") in finding["fix"]


def test_one_broken_dependency_is_one_cause(world, tmp_path):
    names = [f"python3Forgetful.{name}" for name in ("raises", "onRaises", "alsoOnRaises")]
    world.build(*names)
    (cause,) = world.cli("sweep", *names, "--json").json["causes"]
    assert (len(cause["packages"]), [c["target"] for c in cause["brought_by"]]) == (3, names[:1])


def test_an_extension_that_raises_is_blamed_and_not_its_importer(venv):
    site = write_files(site_of(venv), {"dep.py": "import base.native", "base/__init__.py": ""})
    native = extension(site / "base/native.so", name="other")
    assert (scanned(venv)["required_by"], scanned(venv)["cause"]) == (
        str(native),
        str(site / "base"),
    )
