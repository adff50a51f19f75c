"""The predicted order of dlopens against what the real interpreter does."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from closurescan.analysis.inquiry import Inquiry
from closurescan.analysis.subject import Subject
from closurescan.model.packages import Package, ScanOptions
from closurescan.store.store import Store, StoreConfig
from tests.support.compile import extension, library

ANNOUNCE = (
    'long write(); __attribute__((constructor)) static void f(void) { write(1, "NAME ", 2); }'
)

CASES = {
    "plain": "import b, a",
    "relative": {"m/__init__.py": "from .sub import x", "m/sub/__init__.py": "from .. import y\nx = 1", "m/y.py": "import a"},
    "submodule by from": {"m/__init__.py": "from m.p import q", "m/p/__init__.py": "import b", "m/p/q.py": "import a"},
    "star with __all__": {"m/__init__.py": "from .p import *", "m/p/__init__.py": "__all__ = ['q']", "m/p/q.py": "import a", "m/p/r.py": "import b"},
    "cycle": {"m.py": "import n\nimport a", "n.py": "import m\nimport b"},
    "fallback": "try:\n    import nothing\n    import a\nexcept ImportError:\n    import b\nelse:\n    import c",
    "no fallback needed": "try:\n    import a\nexcept ImportError:\n    import b\nfinally:\n    import c",
    "failure deep inside": {"m.py": "try:\n    import n\nexcept Exception:\n    import b", "n.py": "import nothing\nimport a"},
    "failed dlopen": "try:\n    import unloadable\n    import a\nexcept ImportError:\n    import b",
    "wrong handler": "try:\n    try:\n        import unloadable\n    except ModuleNotFoundError:\n        import a\nexcept ImportError:\n    import b",
    "suppress": "import contextlib\nwith contextlib.suppress(ImportError):\n    import nothing\n    import a\nimport b",
    "flag set by try": "try:\n    import nothing\n    HAS = True\nexcept ImportError:\n    HAS = False\nif HAS:\n    import a\nimport b",
    "type checking": "import typing as t\nfrom typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import a\nif t.TYPE_CHECKING:\n    import b\nelse:\n    import c",
    "platform": "import os, sys, platform\nif sys.platform == 'win32' or os.name == 'nt':\n    import a\nelif platform.system() != 'Darwin' and sys.platform.startswith('linux'):\n    import b",
    "version": "import sys\nif sys.version_info < (3, 8):\n    import a\nif sys.version_info[0] == 3 and sys.version_info.minor > 5:\n    import b\nif sys.version_info[:2] >= (3, 99):\n    import c",
    "constant of another module": {"m.py": "from compat import WIN\nif WIN:\n    import a\nimport b", "compat.py": "import sys\nWIN = sys.platform == 'win32'"},
    "environment": "import os\nif os.environ.get('X') or 'Y' in os.environ:\n    import a\nif os.getenv('X', '1') == '1':\n    import b",
    "main guard": "if __name__ == '__main__':\n    import a\nimport b",
    "undefined name": "try:\n    __SETUP__\nexcept NameError:\n    __SETUP__ = False\nif __SETUP__:\n    import a\nelse:\n    import b",
    "find_spec": "import importlib.util\nif importlib.util.find_spec('nothing') is not None:\n    import a\nif importlib.util.find_spec('b'):\n    import b",
    "functions": "def never():\n    import a\ndef inner():\n    import b\ndef outer():\n    inner()\nimport c\nouter()",
    "function of another module": {"m.py": "from n import load\nload()\nimport b", "n.py": "def load():\n    import a"},
    "class body": "class K:\n    import a\n    def method(self):\n        import b\nimport c",
    "strings and comments": '"""\nimport a\n"""\n# import a\nx = "\'\'\'"\nimport b\ny = r\'\'\'\\\'\nimport c\n\'\'\'',
    "continued lines": {"m.py": "from n import (\nx,\ny)\nimport \\\nb; import c", "n.py": "import a\nx = y = 1"},
    "windows line ends": {"m.py": "\ufeffimport a\r\nif True:\r\n    import b\r\n"},
    "namespace": {"m.py": "import ns.one, ns.two", "ns/one.py": "import a", "more/ns/two.py": "import b", "more.pth": "more"},
    "pth import": {"m.py": "import a", "early.pth": "import b"},
    "import_module": {"m/__init__.py": "import importlib\nfor name in ('b', 'a'):\n    importlib.import_module(name)\nimportlib.import_module('.n', __name__)", "m/n.py": "__import__('c')"},
    "ctypes": "import ctypes\nfrom pathlib import Path\nctypes.CDLL(str(Path(__file__).parent / 'libd.so'))\nimport a",
    "ctypes fallback": "from ctypes import cdll\nimport os\ntry:\n    cdll.LoadLibrary('libnothing.so')\nexcept OSError:\n    cdll.LoadLibrary(f'{os.path.dirname(__file__)}/libd.so')",
    "global flags": "import os, sys\nsys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)\nimport a\nimport u",
    "compiled import": "import i, a",
    "sys.path": {"m.py": "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'v'))\nimport n", "v/n.py": "import a", "n.py": "import b"},
}  # fmt: skip


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binaries")
    for name in "abc":
        extension(folder / f"{name}.so", code=ANNOUNCE.replace("NAME", name) + f"int in_{name};")
    library(folder / "libd.so", ANNOUNCE.replace("NAME", "d"))
    extension(
        folder / "i.so", code=ANNOUNCE.replace("NAME", "i"), init='PyImport_ImportModule("bb")'
    )
    (folder / "bb.py").write_text("import b")
    extension(
        folder / "u.so", code=ANNOUNCE.replace("NAME", "u") + "extern int in_a;", init="in_a++"
    )
    extension(folder / "unloadable.so", library(tmp_path_factory.mktemp("away") / "libgone.so"))
    return folder


def write_site(site, binaries, files):
    site.mkdir()
    for binary in binaries.iterdir():
        os.link(binary, site / binary.name)
    for name, text in ({"m.py": files} if isinstance(files, str) else files).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(text.encode() + b"\n")


def predicted(site):
    view = Store(StoreConfig(), pytest.fail).view([], [str(site)])
    inquiry = Inquiry(Subject(Package("m", "m", (str(site),)), view), ScanOptions())
    session = inquiry.bare_python.session.fork()
    assert session.import_all(["m"]) is None
    opened = (Path(opening.request.file) for opening in session.openings)
    return [file.stem.removeprefix("lib") for file in opened if file.is_relative_to(site)]


@pytest.mark.parametrize("name", CASES)
def test_the_order_is_the_real_one(tmp_path, binaries, name):
    site = tmp_path / "site-packages"
    write_site(site, binaries, CASES[name])
    code = f"import site; site.addsitedir('{site}'); import m"
    real = subprocess.run(
        [sys.executable, "-IBc", code], env={}, capture_output=True, text=True, check=True
    )
    assert predicted(site) == real.stdout.split() != []


@pytest.mark.parametrize(
    "source",
    [
        "import a\ntype X[T] = list[T]\ndef f[T](x: T): pass\nif True:\n    x = t'{1}' $ 2\n    import b",
        "import a\nprint 'old'\ntry:\n    print 'x'\n    import b\nexcept ImportError, e:\n    import c",
        "lazy import c\nimport a\nif (((:\n\0\nimport b",
    ],
    ids=["newer", "older", "damaged"],
)
def test_syntax_that_we_cannot_parse_costs_only_its_line(tmp_path, binaries, source):
    write_site(tmp_path / "site-packages", binaries, dedent(source))
    assert predicted(tmp_path / "site-packages") == ["a", "b"]


def test_a_chain_of_imports_longer_than_the_recursion_limit(tmp_path, binaries):
    length = 3 * sys.getrecursionlimit()
    chain = {
        f"m{n or ''}.py": f"try:\n    import m{n + 1}\nfinally:\n    pass" for n in range(length)
    }
    write_site(tmp_path / "site-packages", binaries, chain | {f"m{length}.py": "import a"})
    assert predicted(tmp_path / "site-packages") == ["a"]
