"""Submodules and programs: what counts, what is only noted, and what has worked before."""

import pytest

from tests.support.cli import closurescan_cli
from tests.support.sites import make_venv, site_of, write_files

STALE = "raise TypeError('generated code is out of date')"
FALLS_BACK = "try:\n    import binhex\nexcept ImportError:\n    import {}"
DOES_WITHOUT = """import ctypes, os
try:
    ctypes.CDLL('libfast.so')
except OSError:
    os.write(2, b'not fast')
"""
SUBMODULES = {
    "a library that it lacks": ({"m/a.py": "import ctypes\nctypes.CDLL('libgone.so.1')"}, "at-risk"),
    "a module of its own": ({"m/a.py": "import m.gone"}, "at-risk"),
    "its own extension for a GPU": ({"m/cuda.py": "import m._cuda"}, "ok"),
    "a dropped module": ({"m/a.py": "import binhex"}, "at-risk"),
    "a broken dependency": ({"m/b/__init__.py": "", "m/b/a.py": "import dep"}, "at-risk"),
    "dead code in a corner": ({"m/a.py": "import m.b.gone", "m/b/__init__.py": ""}, "ok"),
    "a dependency that refuses its own": ({"m/a.py": "import picky"}, "at-risk"),
    "a name like Windows'": ({"m/window.py": "import ctypes\nctypes.CDLL('libg.so')"}, "at-risk"),
    "deep generated code": ({"m/b/__init__.py": "", "m/b/a.py": STALE}, "at-risk"),
    "a dependency that wants a set-up": ({"m/a.py": "import wanting"}, "ok"),
    "a dependency that wants its extra": ({"m/a.py": "import inline"}, "ok"),
    "a module with a GPU in its name": ({"m/a.py": "import m.gpu_utils"}, "at-risk"),
    "a crash after doing without a library": ({"m/a.py": DOES_WITHOUT + "ctypes.string_at(0)"}, "ok"),
    "an optional module": ({"m/a.py": "import gone"}, "ok"),
    "a back end": ({"m/b/__init__.py": "", "m/b/a.py": "import ctypes\nctypes.CDLL('libgone.so')"}, "ok"),
    "another system": ({"m/win32.py": "import ctypes\nctypes.CDLL('kernel32')"}, "ok"),
    "a part of a dependency for another system": ({"m/a.py": "import json.moves.winreg"}, "ok"),
    "capital letters": ({"m/Tests/__init__.py": "import m.gone", "m/SelfTest.py": "import m.gone"}, "ok"),
    "a test": ({"m/tests/__init__.py": "import m.gone", "m/_private.py": "import m.gone"}, "ok"),
}  # fmt: skip
DEPENDENCIES = {
    "dep/__init__.py": "import gone",
    "inline/__init__.py": "import plots",
    "dep-1.dist-info/METADATA": "Name: dep",
    "inline-1.dist-info/METADATA": "Name: inline\nRequires-Dist: plots; extra == 'test'\n",
    "picky/__init__.py": "raise SystemError('The installed core version (2) is incompatible')",
    "wanting/__init__.py": "raise RuntimeError('set a token first')",
}
PROGRAMS = {
    "echo \"Can't locate Extra.pm in @INC\" >&2; echo 'usage: app FILE'; exit 2": ("ok", None),
    "echo \"Error: Cannot find module '$PWD/$1'\" >&2; exit 1": ("ok", None),
    'echo "Can\'t locate Foo.pm in @INC"; exit 2': ("broken", "has Foo"),
    "echo 'python3: No module named app' >&2; exit 1": ("broken", "its own app"),
    "echo 'cannot open display'; echo 'libq.so: cannot open shared object file'; exit 1": ("broken", "libq"),
    "echo \"Cannot find module 'fast'\"; echo 'error: missing required argument'; exit 1": ("ok", None),
    "echo 'cannot load such file -- ./config/environment'; exit 1": ("ok", None),
    'echo "cannot load such file -- ${0%/bin/*}/lib/app-1.0/cli"; exit 1': ("broken", "of app itself"),
    "echo \"Can't locate loadable object for module Q in @INC\"; exit 2": ("broken", "compiled part"),
    "echo \"usage: app. After \\\"Cannot find module 'x'\\\", run npm\"; exit 2": ("ok", None),
    "echo \"app:2: module 'rc' not found: no file '$HOME/.config/app/rc.lua'\"; exit 1": ("ok", None),
    "echo \"app:2: module 'rc' not found: no file './rc.lua'\"; exit 1": ("broken", "has rc"),
    "exit 2": ("ok", None),
    "sleep 600": ("ok", None),
    "echo 'cannot open display' >&2; exit 1": ("ok", None),
    "echo \"Error: Cannot find module 'left-pad'\" >&2; exit 1": ("broken", "node_modules"),
    'echo "Can\'t locate Foo/Bar.pm in @INC" >&2; exit 2': ("broken", "Foo::Bar"),
    "echo 'cannot load such file -- rake (LoadError)' >&2; exit 1": ("broken", "Gemfile"),
    "echo \"lua: x:1: module 'lfs' not found:\" >&2; exit 1": ("broken", "lua.withPackages"),
}  # fmt: skip


def scan_site(tmp_path, files, *flags):
    site = write_files(tmp_path / "site-packages", {"m/__init__.py": "", **files})
    write_files(tmp_path / "other/site-packages", DEPENDENCIES)
    return closurescan_cli(
        site, "--env", f"PYTHONPATH={tmp_path}/other/site-packages", "--json", *flags
    )


@pytest.mark.parametrize("name", SUBMODULES)
def test_only_a_fault_of_packaging_counts_against_a_submodule(tmp_path, name):
    files, verdict = SUBMODULES[name]
    assert scan_site(tmp_path, files).verdict == verdict


@pytest.mark.parametrize(("installed", "verdict"), [("sqlparse", "ok"), ("other", "at-risk")])
def test_a_requirement_that_is_installed_is_not_what_is_missing(tmp_path, installed, verdict):
    files = {
        "m/a.py": "import sql",
        "m-1.dist-info/METADATA": "Name: m\nRequires-Dist: sqlparse\n",
        f"{installed}-1.dist-info/METADATA": f"Name: {installed}\n",
    }
    assert scan_site(tmp_path, files).verdict == verdict


@pytest.mark.parametrize(
    ("code", "requirement", "verdict"),
    [
        ("import inline", "inline[test] >=1", "at-risk"),
        ("import inline", "inline[other]", "ok"),
        ("import dep", "gone; extra == 'test'", "at-risk"),
        (FALLS_BACK.format("hexer"), "hexer; extra == 'x'", "ok"),
    ],
)
def test_an_extra_excuses_only_its_own_project_and_only_if_not_asked_for(
    tmp_path, code, requirement, verdict
):
    files = {"m/a.py": code, "m-1.dist-info/METADATA": f"Requires-Dist: {requirement}"}
    assert scan_site(tmp_path, files).verdict == verdict


def test_a_quick_scan_imports_no_submodule(tmp_path):
    ran = scan_site(tmp_path, {"m/a.py": "import m.gone"}, "--quick")
    assert (ran.verdict, ran.package["tried"]["modules"]) == ("ok", 1)


def test_a_submodule_that_crashes_hangs_or_exits_costs_only_itself(tmp_path):
    endings = ("import os; os.abort()", "while True: pass", "import os; os._exit(0)", "exit(3)")
    files = {f"m/a{number}.py": text for number, text in enumerate(endings)}
    ran = scan_site(tmp_path, {**files, "m/z.py": ""}, "--run-timeout", "2")
    tried = ran.package["tried"]
    assert (ran.verdict, tried["modules"], tried["excused_modules"]) == ("ok", 2, 4)
    assert len(ran.notes("optional-import")) == 1


@pytest.mark.parametrize("culprits", ["a", "d", "ac"])
def test_each_submodule_that_spoils_the_shutdown_is_found(tmp_path, culprits):
    files = {f"m/{name}.py": "" for name in "abcd"}
    files |= {f"m/{name}.py": "import atexit, os\natexit.register(os.abort)" for name in culprits}
    ran = scan_site(tmp_path, files)
    assert (ran.verdict, ran.package["tried"]["modules"]) == ("ok", 5 - len(culprits))
    assert f"m.{culprits[0]} " in ran.notes("optional-import")[0]["message"]


def test_garbage_is_freed_before_the_modules_go_as_in_any_python(tmp_path):
    code = (
        "import os\nclass C:\n    def __del__(self, end=os._exit):\n        try:\n            import json\n"
        "        except ImportError:\n            end(3)\nc = C()\nc.cycle = c\ndel c"
    )
    ran = scan_site(tmp_path, {"m/__init__.py": code, "m/a.py": ""})
    assert (ran.verdict, ran.package["tried"]["modules"]) == ("ok", 2)


def test_the_dropped_module_is_named_and_not_its_fallback(tmp_path):
    finding = scan_site(tmp_path, {"m/__init__.py": FALLS_BACK.format("pybinhex")}).finding
    assert (finding["soname"], "has dropped binhex" in finding["fix"]) == ("binhex", True)


def test_failures_with_one_cause_are_one_finding(tmp_path):
    files = {f"m/{name}.py": "import m.core" for name in "abc"} | {"m/core.py": "import binhex"}
    assert len(scan_site(tmp_path, files).package["findings"]) == 1


def test_thousands_of_modules_finish(tmp_path):
    ran = scan_site(tmp_path, {f"m/a{number}.py": "" for number in range(2700)})
    assert (ran.verdict, ran.package["tried"]["modules"]) == ("ok", 2701)


@pytest.mark.parametrize("script", PROGRAMS)
def test_a_program_has_started_unless_it_shows_a_fault(tmp_path, script):
    verdict, advice = PROGRAMS[script]
    write_files(tmp_path / "app", {"bin/app": f"#!/bin/sh\n{script}\n"})
    ran = closurescan_cli(tmp_path / "app", "--json")
    assert ran.verdict == verdict
    assert advice in ran.finding["fix"] if advice else ran.package["tried"]["programs"] == 1


@pytest.mark.parametrize(
    ("name", "script", "is_told"),
    [
        ("app", "echo 'no state'; exit 1", True),
        ("app", "echo 'usage: app FILE'; exit 1", False),
        ("app", '[ "$1" = --help ]', False),
        ("tool", "echo 'tool FILE'; exit 1", False),
        ("tool", "absent-helper", True),
    ],
)
def test_a_program_that_only_ever_fails_is_in_the_note(tmp_path, name, script, is_told):
    programs = {
        "bin/app": "#!/bin/sh",
        "bin/tool": "#!/bin/sh",
        f"bin/{name}": f"#!/bin/sh\n{script}",
    }
    ran = closurescan_cli(write_files(tmp_path / "app", programs), "--json")
    assert (ran.verdict, f"{name} starts, and ends with" in ran.stdout) == ("ok", is_told)


def test_a_note_quotes_the_error_and_not_the_end_of_its_stack(tmp_path):
    script = "#!/bin/sh\necho 'TypeError: no x'; echo '    at Error.y'; echo 'Node.js v20'; exit 1"
    ran = closurescan_cli(write_files(tmp_path / "app", {"bin/app": script}))
    assert "after TypeError: no x" in ran.stdout


def test_a_carriage_return_spoils_the_first_line_of_a_script(tmp_path):
    ran = closurescan_cli(write_files(tmp_path / "app", {"bin/app": "#!/bin/sh\r\n"}), "--json")
    assert (ran.verdict, "dos2unix" in ran.finding["fix"]) == ("broken", True)


def test_a_main_program_that_is_a_dead_link_is_broken_in_a_folder_too(tmp_path):
    app = write_files(tmp_path / "app", {"bin/helper": "#!/bin/sh"})
    (app / "bin/app").symlink_to("../share/app.sh")
    assert closurescan_cli(app, "--json").verdict == "broken"


def test_a_java_class_is_no_binary_for_macos(tmp_path):
    app = write_files(tmp_path / "app", {"bin/app": "#!/bin/sh"})
    (app / "Main.class").write_bytes(b"\xca\xfe\xba\xbe\0\0\0\x3d" + bytes(64))
    assert closurescan_cli(app, "--json").verdict == "ok"


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (
            "os.write(2, b\"Settings schema 'org.app' is not installed\")\nos.abort()",
            "the schema org.app",
        ),
        ("import importlib.metadata\nimportlib.metadata.version('tool')", ".dist-info"),
    ],
)
def test_a_python_program_gets_the_fix_for_its_fault(tmp_path, code, advice):
    venv = make_venv(tmp_path / "venv")
    write_files(venv, {"bin/tool": f"#!{venv}/bin/python\nimport os\n{code}\n"})
    assert advice in closurescan_cli(venv, "--json").finding["fix"]


def test_what_a_script_imports_after_its_arguments_is_tried_too(tmp_path):
    venv = make_venv(tmp_path / "venv")
    script = (
        f"#!{venv}/bin/python\nimport argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('file')\nparser.parse_args()\nimport _app\n"
    )
    write_files(venv, {"bin/tool": script})
    write_files(site_of(venv), {"m.py": "", "_app.py": "import binhex"})
    assert closurescan_cli(venv, "--json").finding["soname"] == "binhex"


@pytest.mark.parametrize(
    "code", ["import termios; termios.tcgetattr(0)", "raise OSError('no display')"]
)
def test_a_program_may_want_a_terminal_or_a_display_as_it_imports(tmp_path, code):
    venv = make_venv(tmp_path / "venv")
    write_files(venv, {"bin/tool": f"#!{venv}/bin/python\nimport m.ui\n"})
    write_files(site_of(venv), {"m/__init__.py": "", "m/ui.py": code})
    ran = closurescan_cli(venv, "--json")
    assert (ran.verdict, ran.package["tried"]["excused_programs"]) == ("ok", 1)


def test_it_says_what_was_tried(tmp_path):
    site = write_files(tmp_path / "site-packages", {"m/__init__.py": "", "m/a.py": "import gone"})
    assert "1 module imported; 1 module needs extras" in closurescan_cli(site).stdout
