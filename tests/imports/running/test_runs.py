"""Verdicts that rest on a real run."""

import json
import os
import shutil
from pathlib import Path

import pytest

from examples.private_store import CUDA
from tests.support.cli import closurescan_cli
from tests.support.compile import defining, extension, library, linking, using
from tests.support.sites import add_clash, make_venv, scan_module, site_of, write_files

FAILURES = {
    "raise ImportError('numpy.dtype size\\nchanged')": ("import-error", "ImportError: numpy.dtype size changed"),
    "from os import nothing": ("import-error", "cannot import name 'nothing'"),
    "from os import DISPLAY": ("import-error", "cannot import name"),
    "def f(:": ("import-error", "SyntaxError"),
    "import os\nos.write(2, b'No GPU found')\nos.abort()": ("crash", "SIGABRT"),
    "import os\ntry:\n    os.environ['DISPLAY']\nexcept KeyError:\n    slip": ("import-error", "NameError"),
    "import ctypes\ntry:\n    ctypes.CDLL('libcuda.so.1')\nexcept OSError:\n    None.cuda": ("import-error", "AttributeError"),
    "import ctypes\ntry:\n    ctypes.CDLL('libcuda.so.1')\nexcept OSError:\n    pass\nraise ImportError('bad CUDA kernels')": ("import-error", "bad CUDA kernels"),
    "int('Connection refused')": ("import-error", "ValueError"),
    "import atexit, os\natexit.register(lambda: os.abort())": ("crash", "SIGABRT (Aborted) as Python shut down"),
    "import os\nclass C:\n    def __del__(self, end=os.abort):\n        end()\nc = C()\nc.cycle = c": ("crash", "SIGABRT (Aborted) as Python shut down"),
    "import os\nos.write(2, b'giving up')\nos._exit(7)": ("import-error", "exit status 7, after giving up"),
    "import gone": ("missing-module", "No module named 'gone'"),
    "import ctypes\nctypes.string_at(0)": ("crash", "SIGSEGV"),
    "import os\nos.abort()": ("crash", "SIGABRT"),
    "import ctypes\nctypes.CDLL('libgone.so.1')": ("missing-library", "libgone.so.1"),
    "import ctypes.util\nassert ctypes.util.find_library('gone'), 'no gone'": ("missing-library", "no gone"),
}  # fmt: skip
WANTS = {
    "import ctypes\nctypes.CDLL('libcuda.so.1')": "a GPU driver",
    "raise RuntimeError('Found no NVIDIA driver on your system')": "a GPU driver",
    "import ctypes\ntry:\n    ctypes.CDLL('libcuda.so.1')\n    ok = 1\nexcept OSError:\n    ok = 0\nassert ok, 'CUDA is needed'": "a GPU driver",
    "import os\nos.environ['DISPLAY']": "a display",
    "raise ImportError('could not connect to display')": "a display",
    "raise RuntimeError('CUDA is not available')": "a GPU driver",
    "raise LookupError('settings are not configured')": "a set-up that nothing declares",
    "import sys\nsys.exit('needs a licence')": "a set-up that nothing declares",
    "import socket\nsocket.create_connection(('192.0.2.1', 80))": "the network",
    "import urllib.request as r\ntry:\n    r.urlopen('http://example.invalid')\nexcept OSError:\n    raise RuntimeError('no data') from None": "the network",
    "import sqlite3\nsqlite3.connect(__file__ + '.db')": "to write",
    "open(__file__ + '.cache', 'w')": "to write",
}  # fmt: skip


@pytest.fixture
def site(tmp_path):
    return add_clash(tmp_path / "site-packages")


@pytest.mark.parametrize("source", FAILURES)
def test_an_import_that_fails_for_a_reason_of_its_own_is_broken(tmp_path, source):
    kind, words = FAILURES[source]
    ran = scan_module(tmp_path, source)
    assert (ran.status, ran.verdict, ran.package["basis"]) == (1, "broken", "run")
    assert (ran.finding["kind"], ran.finding["confirmed"]) == (kind, True)
    assert words in ran.finding["error"]
    assert ran.finding["required_by"].endswith("/site-packages" if "_exit" in source else "/m.py")


@pytest.mark.parametrize("source", WANTS)
def test_an_import_that_only_lacks_something_of_the_machine_is_unknown(tmp_path, source):
    ran = scan_module(tmp_path, source)
    assert (ran.status, ran.verdict, ran.package["basis"]) == (3, "unknown", None)
    assert f"import m needs {WANTS[source]}" in ran.package["reason"]


def test_a_clash_behind_an_absent_driver_is_still_found(site, tmp_path):
    ran = scan_module(tmp_path, "import ctypes\nctypes.CDLL('libcuda.so.1')\nimport old, new")
    assert (ran.verdict, ran.package["basis"], ran.finding["version"]) == (
        "broken",
        "model",
        "RT_2",
    )


def test_an_import_that_ends_the_process_quietly_is_no_pass(tmp_path):
    assert scan_module(tmp_path, "raise SystemExit").verdict == "unknown"


@pytest.mark.parametrize(("ending", "verdict"), [("abort()", "broken"), ("_exit(1)", "unknown")])
def test_a_python_that_dies_before_the_import_is_no_pass(tmp_path, ending, verdict):
    venv = make_venv(tmp_path / "venv")
    write_files(site_of(venv), {"m.py": "", "early.pth": f"import os; os.{ending}"})
    assert closurescan_cli(venv, "--json").verdict == verdict


def test_a_failure_that_comes_and_goes_is_said_to(tmp_path):
    # Nothing lasts from run to run, so each module tosses a coin. One in four fails only once.
    modules = {f"m{n}.py": "import os\nassert os.urandom(1)[0] % 2" for n in range(60)}
    ran = closurescan_cli(write_files(tmp_path / "site-packages", modules), "--json")
    assert ran.package["reason_kind"] == "flaky"
    assert "comes and goes: it failed with AssertionError" in ran.package["reason"]


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("exec('imp' + 'ort new')\nimport old, new", "ok"),
        ("import random\nif random.random() < 2:\n    import old\nimport new", "broken"),
        ("import ctypes, os\nctypes.CDLL(os.environ.get('X', FIRST))\nimport new", "broken"),
    ],
)
def test_the_run_decides(site, tmp_path, source, verdict):
    source = source.replace("FIRST", repr(f"{tmp_path}/1/librt0.so"))
    ran = scan_module(tmp_path, source, "--import", "m")
    assert (ran.verdict, ran.package["basis"]) == (verdict, "run")


def test_a_load_that_the_loader_model_cannot_repeat_is_named(tmp_path):
    file = library(tmp_path / "site-packages/packed.bin")
    source = f"import ctypes, shutil\nctypes.CDLL(shutil.copy('{file}', '/tmp/home/libmade.so'))"
    ran = scan_module(tmp_path, source)
    assert (ran.verdict, "libmade.so" in ran.notes("unfollowed-load")[0]["message"]) == ("ok", True)


def test_a_library_that_native_code_opens_is_in_the_trace(site, tmp_path):
    opens = f'void *dlopen(const char *, int); dlopen("{tmp_path}/1/librt0.so", 2)'
    extension(site / "host.so", init=opens)
    ran = closurescan_cli(site, "--import", "host,new", "--json")
    assert (ran.finding["version"], ran.finding["loaded_by"]) == ("RT_2", f"{site}/host.so")


@pytest.mark.parametrize(
    "attribute",
    [
        "python3Packages.autodiff",
        "python3Packages.vision",
        "cases.split",
        "cases.hidden",
        "cases.unlinked",
    ],
)
def test_the_run_and_the_model_give_the_same_findings(world, attribute):
    modelled, ran = (world.scan(attribute, *flags, arguments=CUDA) for flags in (["--no-run"], []))
    assert (modelled.package["basis"], ran.package["basis"]) == ("model", "run")
    assert (modelled.finding["confirmed"], ran.finding["confirmed"]) == (None, True)
    blank = {"confirmed": None, "error": None}
    assert [f | blank for f in ran.package["findings"]] == modelled.package["findings"]


def test_a_quick_scan_starts_no_program(world):
    attribute = "programs.nested"
    assert world.scan(attribute, "--quick").finding["confirmed"] is None
    assert world.scan(attribute).finding["confirmed"] is True


def test_many_victims_of_one_old_copy_share_their_sandboxes(site):
    victims = [f"victim{number}" for number in range(40)]
    for name in victims:
        write_files(site, {f"{name}/__init__.py": "from . import new"})
        shutil.copy(site / "new.so", site / name)
    ran = closurescan_cli(site, "--json", "--verbose")
    confirmed = [each["imports"] for each in ran.package["findings"] if each["confirmed"]]
    assert all(["old", name] in confirmed for name in victims)
    assert ran.stderr.count(" -Bc ") < len(victims)


def test_the_search_for_an_order_goes_through_every_module(site, tmp_path):
    write_files(site, {"many/__init__.py": ""})
    for number in range(20):  # Each would fail after `old`, but only the last works alone.
        file, init = site / f"many/e{number:02}.so", "return 0" * (number < 19)
        extension(file, *linking(tmp_path / "2/librt0.so"), code=using("b"), init=init)
    (site / "new.so").unlink()
    assert closurescan_cli(site, "--json").finding["imports"] == ["old", "many.e19"]


def test_a_package_that_loads_a_good_copy_first_is_not_searched(site, tmp_path, counting):
    folder, count = counting
    write_files(site, {"held/__init__.py": "import new"})
    (site / "old.so").unlink()
    for number in range(20):
        extension(site / f"held/e{number}.so", *linking(tmp_path / "1/librt0.so"), code=using("a"))
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    assert closurescan_cli(site, "--json", env=env).verdict == "ok"
    assert count() < 5


def test_a_thread_that_never_ends_is_not_waited_for(tmp_path):
    ran = scan_module(tmp_path, "import threading\nthreading.Timer(999, print).start()")
    assert (ran.verdict, "shut down" in ran.notes("not-run")[0]["message"]) == ("ok", True)


def test_a_dlopen_that_a_constructor_tries_in_vain_is_no_load(tmp_path):
    trying = '__attribute__((constructor)) void f() { void *dlopen(); dlopen("libgone.so", 1); }'
    inner = library(tmp_path / "libinner.so", trying)
    extension(tmp_path / "site-packages/m.so", *linking(inner))
    assert closurescan_cli(tmp_path / "site-packages", "--json").notes("unfollowed-load") == []


@pytest.mark.parametrize(
    ("last_words", "kind"), [("Failed loading Gone.", "missing-library"), ("Foregone.", "crash")]
)
def test_a_crash_is_put_down_to_its_last_dlopen_if_it_says_so(tmp_path, last_words, kind):
    giving_up = (
        "__attribute__((constructor)) void f() { void *dlopen(); long write(); void abort();"
        f' dlopen("libgone.so.1", 1); write(2, "{last_words}", {len(last_words)}); abort(); }}'
    )
    inner = library(tmp_path / "libinner.so", giving_up)
    extension(tmp_path / "site-packages/m.so", *linking(inner))
    assert closurescan_cli(tmp_path / "site-packages", "--json").finding["kind"] == kind


def test_stray_modules_decide_nothing(tmp_path):
    strays = ("tests/__init__.py", "examples/first.py", "setup.py", "docs/conf.py")
    site = write_files(tmp_path / "site-packages", dict.fromkeys(strays, "import pytest_gone"))
    assert scan_module(tmp_path, "").verdict == "ok"
    (site / "examples-1.0.dist-info").mkdir()  # Now it is what somebody installed.
    assert scan_module(tmp_path, "").finding["imports"] == ["examples.first"]


@pytest.mark.parametrize("flags", [[], ["--no-run"]])
def test_a_helper_extension_is_judged_after_its_package(tmp_path, flags):
    site = tmp_path / "site-packages"
    core = library(site / "pkg/lib/libcore.so", defining("a"))
    extension(site / "pkg/_c.so", *linking(core))
    extension(site / "helper.so", core, code=using("a"))
    write_files(site, {"pkg/__init__.py": "from . import _c\ndef later():\n    import helper"})
    ran = closurescan_cli(site, "--json", *flags)
    assert (ran.verdict, ran.notes("optional-library")) == ("ok", [])
    write_files(site, {"pkg/__init__.py": ""})
    assert closurescan_cli(site, "--json", *flags).verdict == "broken"


def test_a_private_extension_may_need_the_package_that_it_serves(tmp_path):
    needs = 'if (!PyImport_ImportModule("parent")) return 0'
    extension(tmp_path / "site-packages/_speedups.so", init=needs)
    ran = closurescan_cli(tmp_path / "site-packages", "--json")
    assert (ran.verdict, ran.package["basis"], len(ran.notes("optional-import"))) == (
        "ok",
        "run",
        1,
    )


SCRIPT = "#!{python}\nimport sys\nfrom app.cli import main\nsys.exit(main())\n"
ENTRY_POINTS = "[console_scripts]\ntool = app.cli:main{extra}\n"
CLI_MODULES = {
    "def main():\n    import os\n    os.abort()": "ok",
    "import argparse\nargparse.ArgumentParser().error('no arguments')\ndef main(): pass": "ok",
    "import gone\ndef main(): pass": "broken",
    "def other(): pass": "broken",
    "import sys\nsys.exit(1)": "ok",
    "import sys\ntry:\n    import gone\nexcept ImportError:\n    sys.exit(2)": "broken",
}


@pytest.mark.parametrize("source", CLI_MODULES)
def test_the_module_behind_a_script_is_imported_and_not_called(tmp_path, source):
    venv = make_venv(tmp_path / "venv")
    write_files(venv, {"bin/tool": SCRIPT.format(python=venv / "bin/python")})
    write_files(site_of(venv), {"app/__init__.py": "", "app/cli.py": source})
    ran = closurescan_cli(venv, "--json")
    assert (ran.verdict, ran.package["basis"]) == (CLI_MODULES[source], "run")
    assert [f["program"] for f in ran.package["findings"]] in ([], [f"{venv}/bin/tool"])


@pytest.mark.parametrize("flags", [[], ["--no-run"]])
@pytest.mark.parametrize("form", ["venv", "wheel"])
@pytest.mark.parametrize(("extra", "verdict"), [("", "broken"), (" [cli]", "ok")])
def test_a_script_for_an_extra_gives_only_a_note(tmp_path, form, extra, verdict, flags):
    target = make_venv(tmp_path / "venv")
    write_files(target, {"bin/tool": SCRIPT.format(python=target / "bin/python")})
    files = {"app/__init__.py": "", "app/cli.py": "import app.gone"}
    files["app-1.dist-info/entry_points.txt"] = ENTRY_POINTS.format(extra=extra)
    site = write_files(site_of(target), files)
    if form == "wheel":
        target = Path(shutil.make_archive(tmp_path / "w", "zip", site)).rename(tmp_path / "a-1.whl")
    ran = closurescan_cli(target, "--json", *flags)
    assert (ran.verdict, len(ran.notes("optional-import"))) == (verdict, bool(extra))


SCRIPTS = {
    "if __name__ == '__main__':\n    from app.bad import main\n    main()": "broken",
    "def helper(): pass\nimport app.bad": "broken",
    "import app\nfrom collections import Gone": "broken",
    "print 'old'": "broken",
    "import sys\nif len(sys.argv) < 2:\n    sys.exit('usage')\nimport app": "ok",
    "import os, sys\nif os.geteuid():\n    sys.exit('must be root')\nimport app": "ok",
    "import os, sys\nhere = os.path.dirname(__file__)\nsys.path.append(here + '/../more')\nimport extra": "ok",
    "x = 1" + "+1" * 340 + "\nimport app": "ok",
}  # fmt: skip


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script[:40])
def test_a_script_counts_for_its_imports_and_not_for_its_own_checks(tmp_path, script):
    venv = make_venv(tmp_path / "venv")
    write_files(venv, {"bin/tool": f"#!{venv}/bin/python\n{script}\n", "more/extra.py": ""})
    write_files(site_of(venv), {"app/__init__.py": "", "app/bad.py": "1 / 0"})
    assert closurescan_cli(venv, "--json").verdict == SCRIPTS[script]


def test_a_top_level_module_that_only_an_extra_uses_decides_nothing(tmp_path):
    declared = {"m-1.dist-info/entry_points.txt": "[console_scripts]\nmd = md:main [d]"}
    write_files(tmp_path / "site-packages", {"md/__init__.py": "import gone"} | declared)
    ran = scan_module(tmp_path, "")
    assert (ran.verdict, len(ran.notes("optional-import"))) == ("ok", 1)


@pytest.mark.parametrize("by_hook", [False, True])
def test_an_editable_install_is_imported(tmp_path, by_hook):
    project = write_files(
        tmp_path / "project", {"proj/__init__.py": "1 / 0", "manage.py": "import gone"}
    )
    record = json.dumps({"dir_info": {"editable": True}, "url": project.as_uri()})
    hook = {"proj.pth": f"import sys; sys.path.append({str(project)!r})"}
    hook |= {"proj-1.dist-info/direct_url.json": record, "proj-1.dist-info/top_level.txt": "proj"}
    write_files(
        site_of(make_venv(tmp_path / "venv")), hook if by_hook else {"proj.pth": str(project)}
    )
    (finding,) = closurescan_cli(tmp_path / "venv", "--json").package["findings"]
    assert (finding["imports"], finding["error"][:17]) == (["proj"], "ZeroDivisionError")


def test_a_relative_folder_in_a_variable_starts_from_the_users(tmp_path):
    write_files(tmp_path, {"extra/x.py": ""})
    assert (
        scan_module(tmp_path, "import x", "--env", "PYTHONPATH=extra", cwd=tmp_path).verdict == "ok"
    )


def test_a_wheel_is_run_and_is_not_blamed_for_its_dependencies(tmp_path):
    for source, verdict in (
        ("", "ok"),
        ("1 / 0", "broken"),
        ("import pytest", "unknown"),
        ("try:\n    import pytest\nexcept ImportError:\n    raise RuntimeError('no')", "unknown"),
        ("import importlib.metadata as m\nm.version('pytest')", "unknown"),
    ):
        site = write_files(tmp_path / "site", {"m.py": source})
        wheel = Path(shutil.make_archive(tmp_path / "w", "zip", site)).rename(tmp_path / "m-1.whl")
        assert closurescan_cli(wheel, "--json").verdict == verdict


@pytest.fixture
def counting(tmp_path):
    """A PATH whose bwrap is the real one, and a function that counts the imports run since."""
    log = tmp_path / "log"
    script = f'#!/bin/sh\necho "$1" >>{log}\nexec {shutil.which("bwrap")} "$@"\n'
    write_files(tmp_path, {"bin/bwrap": script, "log": ""})

    def count():
        runs = log.read_text().count("--info-fd")
        log.write_text("")
        return runs

    return tmp_path / "bin", count


def test_no_unchanged_package_that_works_runs_again(world, counting):
    folder, count = counting
    env = {"PATH": f"{folder}:{world.env['PATH']}"}
    world.build("python3Packages.autodiff", "python3Packages.messaging")
    first = world.cli("sweep", "python3Packages", "--json", env=env)
    assert count() > 0
    assert world.cli("sweep", "python3Packages", "--json", env=env).json == first.json
    other_flags = world.cli("python3Packages.messaging", "--symbols", "--json", env=env)
    assert (other_flags.package["basis"], count()) == ("run", 0)


def test_a_failure_under_the_callers_memory_limit_is_not_remembered(world):
    world.build("python3Expectant.hungry")
    limited = ("prlimit", f"--as={3 << 29}")
    ran = world.cli("python3Expectant.hungry", "--json", prefix=limited)
    assert (ran.verdict, "more memory" in ran.package["reason"]) == ("unknown", True)
    assert world.cli("python3Expectant.hungry", "--json").verdict == "ok"


def test_no_failure_is_reported_from_the_cache_alone(world, counting):
    folder, count = counting
    world.build("python3Forgetful.raises")
    for _ in range(2):
        env = {"PATH": f"{folder}:{world.env['PATH']}"}
        ran = world.cli("python3Forgetful.raises", "--json", env=env)
        assert (ran.verdict, count() > 0) == ("broken", True)


def test_one_conflict_is_run_again_for_each_old_runtime(world, counting):
    folder, count = counting
    names = [f"python3Packages.{name}" for name in ("tensors", "messaging", "solvers")]
    world.build(*names, arguments=CUDA)
    env = {"PATH": f"{folder}:{world.env['PATH']}"}

    def sweep(*names):
        conflicts = world.cli("sweep", *names, *CUDA, "--json", env=env).json["conflicts"]
        return conflicts, count()

    first, _ = sweep(*names)
    second, runs = sweep(*names)
    only, runs_for_one = sweep(*names[:2])
    assert (second, len(first), len(only)) == (first, 2, 1)
    assert runs == runs_for_one > 0


def test_an_import_that_did_not_finish_is_tried_again(world, counting):
    folder, count = counting
    world.build("stalls")
    for _ in range(2):
        env = {"PATH": f"{folder}:{world.env['PATH']}"}
        ran = world.cli("stalls", "--import", "stalls", "--run-timeout", "1", "--json", env=env)
        assert (ran.verdict, count()) == ("unknown", 1)


def test_the_terminal_says_what_a_verdict_rests_on(tmp_path):
    site = write_files(tmp_path / "site-packages", {"m.py": ""})
    assert "based on a run" in closurescan_cli(site).stdout
    assert "based on the model" in closurescan_cli(site, "--no-run").stdout
