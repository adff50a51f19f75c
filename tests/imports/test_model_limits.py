"""Under --no-run, what the model sees fail or cannot follow is never ok."""

import subprocess
import sys
from textwrap import indent

import pytest

from closurescan.closure.runtimes.pythons import is_built_in
from tests.support.cli import closurescan_cli
from tests.support.compile import defining, extension, library, linking, using
from tests.support.sites import make_venv, scan_module, site_of, write_files

TRY = "try:\n    import {}\nexcept ImportError:\n    pass\n"
LOADER = "import ctypes\nclass C:\n    def load(self):\n        ctypes.CDLL(str(self))\n"
FAILING = {
    "a missing module": ("import gone", "broken"),
    "a bare raise": ("raise ImportError", "unknown"),
    "a raise in a helper": ("def f():\n    raise RuntimeError('no')\nf()", "unknown"),
    "a raise after a caught import": ("try:\n    import gone\nexcept ImportError:\n    raise", "broken"),
    "an exit": ("import sys\nsys.exit('no')", "unknown"),
    "a load that cannot be followed": ("import ctypes, os\nctypes.CDLL(str(os.getpid()))", "unknown"),
    "an import that cannot be followed": ("import os\n__import__('m%d' % os.getpid())", "unknown"),
    "an import in a list's comprehension": ("x = [\n    __import__(m)\n    for m in ['gone']\n]", "unknown"),
    "an import after a table": ("x = {\n    1: 2,\n}\nimport gone\ny = {\n}", "broken"),
    "an import after a long decorator": ("@(\n    staticmethod\n)\ndef f():\n    pass\nimport gone", "broken"),
    "a name from a table of pairs": ("for name, _ in [('os', 1), ('gone', 2)]:\n    __import__(name)", "broken"),
    "a load in a constructor": (LOADER + "    def __init__(self):\n        self.load()\nC()", "unknown"),
    "a load in a method": (LOADER + "c = C()\nc.load()", "unknown"),
    "a load in a property": (LOADER + "    @property\n    def p(self):\n        self.load()\nC().p", "unknown"),
    "a name that a doubtful block has set": ("import os\nm = 'os'\nif os.getpid():\n    m = 'gone'\n__import__(m)", "unknown"),
    "an import in a function under a condition": ("if True:\n    def f():\n        import gone\nelse:\n    def f():\n        pass\nf()", "broken"),
    "an import after a function under a condition": ("if True:\n    def f(\n    ):\n# x\n        pass\n    import gone", "broken"),
    "a load in a class under a condition": ("if True:\n" + indent(LOADER, "    ") + "C().load()", "unknown"),
    "a long raise in a helper": ("if True:\n  def f():\n    raise OSError(" + "\n      'no'" * 9 + ")\nf()", "unknown"),
    "a raise in a helper of one line": ("if True:\n    def f(): raise OSError\nf()", "unknown"),
    "a class that is never defined": ("if False:\n    class C: ...\n" + TRY.format("gone as C") + "C()", "broken"),
    "a failed load under a manager": ("with open(__file__):\n    import _lacking", "unknown"),
    "an import through exec": ("exec('import gone')", "broken"),
    "a name that an absent module left unbound": (TRY.format("gone") + "gone.go()", "broken"),
    "a name left unbound after a star": ("from json import *\n" + TRY.format("gone") + "gone.go()", "broken"),
    "a name that a failed load left unbound": (TRY.format("_lacking") + "_lacking.go()", "broken"),
}  # fmt: skip
WORKING = {
    "a raise on a condition": "import os\nif os.getpid() < 0:\n    raise ImportError",
    "a raise after a return": "import os\ndef f():\n    if os.getpid():\n        return\n    raise ImportError\nf()",
    "a function whose twin would fail": "if False:\n    def f():\n        import gone\nelse:\n    def f():\n        pass\nf()",
    "an example in a docstring": '"""Use it so:\n\n    def f():\n        import gone"""\nimport json',
    "a class whose twin would load": "if False:\n" + indent(LOADER, "    ") + "else:\n    class C:\n        def load(self): pass\nC().load()",
    "a flag that a failing class body sets": "import ctypes\nok = True\ntry:\n    class C:\n        ctypes.CDLL('libgone.so')\nexcept OSError:\n    ok = False\nif ok:\n    import gone",
    "a function whose body is a number": "if True:\n    def g():\n        import gone\nif True:\n\tdef f(): 0\nf()",
    "a class whose load is never called": LOADER + "c = C()",
    "a variable that is not set": "import os\nif 'BACKEND' in os.environ:\n    __import__(input())",
    "a name that is set inside a doubtful block": "import os\nif os.getpid():\n    m = 'json'\n    __import__(m)",
    "an import that a manager suppresses": "import contextlib\nwith contextlib.suppress(ImportError):\n    import gone",
    "a class in place of a failed import": "try:\n    from gone import C\nexcept ImportError:\n    class C: pass\nC()",
    "a class before a failed import": "class C: pass\n" + TRY.format("gone as C") + "C()",
    "a built-in in place of a failed import": TRY.format("gone as dict") + "dict()",
    "a star in place of a failed import": "try:\n    from gone import loads\nexcept ImportError:\n    from json import *\nloads('1')",
    "a test of whether a name is bound": TRY.format("gone") + "try:\n    has = bool(gone)\nexcept NameError:\n    has = False",
    "a name that is bound after all": TRY.format("gone") + "gone = None\nprint(gone)",
}  # fmt: skip


def really_imports(site):
    command = [sys.executable, "-Bc", "import m"]
    return subprocess.run(command, cwd=site, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("name", FAILING)
def test_an_import_that_fails_is_not_ok(tmp_path, name):
    source, verdict = FAILING[name]
    if "_lacking" in source:
        extension(tmp_path / "site-packages/_lacking.so", code=using("gone"))
    assert scan_module(tmp_path, source, "--no-run").verdict == verdict
    assert not really_imports(tmp_path / "site-packages")


@pytest.mark.parametrize("name", WORKING)
def test_its_working_twin_is_ok(tmp_path, name):
    assert scan_module(tmp_path, WORKING[name], "--no-run").verdict == "ok"
    assert really_imports(tmp_path / "site-packages")


def test_type_aliases_are_read_under_any_python(tmp_path):
    source = "type A[T] = (\n    list[T]\n)\nif A:\n    type B = int\nimport gone"
    assert scan_module(tmp_path, source, "--no-run").finding["soname"] == "gone"


@pytest.mark.parametrize(("version", "is_there"), [((3, 12), True), ((3, 13), False)])
def test_a_built_in_module_can_be_dropped_too(version, is_there):
    assert is_built_in("audioop", version, by_standard_library=False) == is_there


def test_a_load_that_cannot_be_followed_is_named(tmp_path):
    ran = scan_module(tmp_path, "import ctypes\nctypes.CDLL(input())", "--no-run")
    assert (ran.verdict, len(ran.notes("unfollowed-load"))) == ("unknown", 1)
    assert "m.py opens a library" in ran.package["reason"]


FOUND_BY_PYTHON = """\
import ctypes, os
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder

def path_of(name):
    finder = FileFinder(os.path.dirname(__file__), (ExtensionFileLoader, EXTENSION_SUFFIXES))
    spec = finder.find_spec(name)
    if spec is None:
        raise ImportError
    return spec.origin

class Operators:
    def load_library(self, path):
        ctypes.CDLL(path)

Operators().load_library(path_of("_ops"))
"""


@pytest.mark.parametrize(
    ("name", "code", "verdict"),
    [("_ops", "", "ok"), ("_ops", using("gone"), "broken"), ("_other", "", "unknown")],
)
def test_a_library_that_pythons_finder_locates_is_followed(tmp_path, name, code, verdict):
    library(tmp_path / f"site-packages/{name}.so", code)
    assert scan_module(tmp_path, FOUND_BY_PYTHON, "--no-run").verdict == verdict
    assert really_imports(tmp_path / "site-packages") == (verdict == "ok")


def test_a_dependencys_undefined_symbol_needs_no_flag(tmp_path):
    extension(tmp_path / "dependency/theirs.so", code=using("gone"))
    flags = ("--no-run", "--env", f"PYTHONPATH={tmp_path}/dependency")
    ran = scan_module(tmp_path, "import theirs", *flags)
    assert (ran.verdict, ran.finding["symbol"]) == ("broken", "gone")


def test_a_script_that_is_seen_to_fail_is_not_ok(tmp_path):
    venv = make_venv(tmp_path / "venv")
    write_files(venv, {"bin/tool": f"#!{venv}/bin/python\nfrom m import main\nmain()\n"})
    write_files(site_of(venv), {"m.py": "def main():\n    import gone"})
    assert closurescan_cli(venv, "--json", "--no-run").finding["soname"] == "gone"


def test_the_whole_standard_library_is_ok(tmp_path):
    names = [*sorted(sys.stdlib_module_names - {"antigravity", "this"}), "collections.abc"]
    source = "".join(TRY.format(name) + f"else:\n    print({name!r})\n" for name in names)
    command = [sys.executable, "-IBc", source]
    working = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert len(working) > 200
    ran = scan_module(tmp_path, f"import {', '.join(working)}", "--no-run")
    assert ran.verdict == "ok", ran.stdout


def test_a_lazy_import_need_never_be_made(tmp_path):
    assert scan_module(tmp_path, "lazy import gone\nimport json", "--no-run").verdict == "ok"
    assert scan_module(tmp_path, "lazy import json\nimport gone", "--no-run").verdict == "broken"


def test_a_package_that_does_not_parse_may_make_its_submodules_up(tmp_path):
    site = write_files(tmp_path / "site-packages", {"m/__init__.py": "new syntax"})
    ran = closurescan_cli(site, "--import", "m.made", "--json", "--no-run")
    assert ran.verdict == "unknown"


def test_a_library_is_read_though_it_lies_among_manuals(tmp_path):
    site = tmp_path / "site-packages"
    base = library(site / "share/man/libbase.so", defining("f"))
    extension(site / "m.so", *linking(base), code=using("f"))
    assert closurescan_cli(site, "--json", "--no-run").verdict == "ok"
    assert really_imports(site)


def test_a_symbol_is_missing_though_another_has_its_hash(tmp_path):
    """The names `Ab` and `BA` have one GNU hash. The others make the search go by hashes."""
    others = [f"other{number}" for number in range(50)]
    base = library(tmp_path / "libbase.so", defining("Ab", *others))
    extension(tmp_path / "site-packages/_lacking.so", *linking(base), code=using("BA", *others))
    ran = scan_module(tmp_path, "import _lacking", "--no-run")
    assert (ran.verdict, ran.finding["symbol"]) == ("broken", "BA")


def test_a_fallback_that_may_be_absent_does_not_make_up_for_a_failed_load(tmp_path):
    site = tmp_path / "site-packages"
    extension(site / "m/_core.so")
    extension(site / "m/_fast.so", code=using("gone"))
    source = "import m._core\ntry:\n    import m._fast\nexcept ImportError:\n    import m._slow"
    write_files(site, {"m/__init__.py": source})
    assert closurescan_cli(site, "--json", "--no-run").verdict == "unknown"
    assert not really_imports(site)
