"""The predicted order of dlopens against what the real interpreter does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from closurescan import limits
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.store import Store, StoreConfig
from closurescan.errors import FormatError
from closurescan.imports.graph import ImportGraph
from closurescan.loader.replay import Replay
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.traces import Step, Verb
from closurescan.scanner.analysis.context import ScanContext
from tests.support.cli import closurescan_cli
from tests.support.compile import extension, library

ANNOUNCE = (
    'long write(); __attribute__((constructor)) static void f(void) { write(1, "NAME ", 2); }'
)

CASES = {
    "plain": "import b, a",
    "relative": {"m/__init__.py": "from .sub import x", "m/sub/__init__.py": "from .. import y\nx = 1", "m/y.py": "import a"},
    "submodule by from": {"m/__init__.py": "from m.p import q", "m/p/__init__.py": "import b", "m/p/q.py": "import a"},
    "copies all but modules": {"m/__init__.py": "import n, types\nfor key in ['x']:\n    value = getattr(n, key)\n    if isinstance(value, types.ModuleType):\n        continue\n    globals()[key] = value\nfrom m import x", "m/x.py": "import a", "n/__init__.py": "from . import x", "n/x.py": ""},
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
    "main guard": "if __name__ == '__main__':\n    import a\nimport b",
    "functions": "def never():\n    import a\ndef inner():\n    import b\ndef outer():\n    inner()\nimport c\nouter()",
    "function of another module": {"m.py": "from n import load\nload()\nimport b", "n.py": "def load():\n    import a"},
    "strings and comments": '"""\nimport a\n"""\n# import a\nx = "\'\'\'"\nimport b\ny = r\'\'\'\\\'\nimport c\n\'\'\'',
    "code before a docstring": 'import b\nx = "s"\ndef f():\n    """Say "it"."""\nimport a\n"""more"""',
    "continued lines": {"m.py": "from n import (\nx,\ny)\nimport \\\nb; import c", "n.py": "import a\nx = y = 1"},
    "windows line ends": {"m.py": "\ufeffimport a\r\nif True:\r\n    import b\r\n"},
    "namespace": {"m.py": "import ns.one, ns.two", "ns/one.py": "import a", "more/ns/two.py": "import b", "more.pth": "more"},
    "pth import": {"m.py": "import a", "early.pth": "import b"},
    "import_module": {"m/__init__.py": "import importlib\nfor name in ('b', 'a'):\n    importlib.import_module(name)\nimportlib.import_module('.n', __name__)", "m/n.py": "__import__('c')"},
    "ctypes": "import ctypes\nfrom pathlib import Path\nctypes.CDLL(str(Path(__file__).parent / 'libd.so'))\nimport a",
    "ctypes fallback": "from ctypes import cdll\nimport os\ntry:\n    cdll.LoadLibrary('libnothing.so')\nexcept OSError:\n    cdll.LoadLibrary(f'{os.path.dirname(__file__)}/libd.so')",
    "global flags": "import os, sys\nsys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)\nimport a\nimport u",
    "compiled import": "import i, a",
    "call with any arguments": {"m/__init__.py": "import n\nx, y = n.load(1 + 2, z=[3])\nimport b", "n.py": "def load(q, z):\n    import a\n    return 1, 2"},
    "sys.path": {"m.py": "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'v'))\nimport n", "v/n.py": "import a", "n.py": "import b"},
    "lazy getattr unused": {"m/__init__.py": "import importlib\ndef __getattr__(name):\n    return importlib.import_module('.'+name, __name__)\nimport b", "m/n.py": "import a"},
    "missing submodule in try": {"m/__init__.py": "try:\n    from . import _speedups\nexcept ImportError:\n    import b\nelse:\n    import a"},
    "while": "while True:\n    import a\n    break\nimport b",
    "helper bool": "def has():\n    try:\n        import nothing\n        return True\n    except ImportError:\n        return False\nif has():\n    import a\nimport b",
    "int flag": "DEBUG = 0\nif DEBUG:\n    import a\nimport b",
    "submodule under a computed name": {"m.py": "try:\n    import n.alias\n    import a\nexcept ImportError:\n    import b", "n/__init__.py": "import codecs, sys\nsys.modules[codecs.decode('a.nyvnf', 'rot13')] = sys\nimport c"},
    "environ default kw": "import os\nif os.getenv('X', default='1') == '1':\n    import a\nimport b",
    "margin continuation": "import importlib\nx = importlib.import_module(\n'a'\n)\nnames = dict(\nfoo=1,\n)\nif True:\n    y = [\nx,\n    ]\n    import b",
    "ctypes pardir": {"m/__init__.py": "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), os.pardir, 'libd.so'))\nimport a"},
    "exception tuple name": "ERRORS = (ImportError, OSError)\ntry:\n    import unloadable\nexcept ERRORS:\n    import b",
    "custom exception": "class E(ImportError): pass\ndef f():\n    try:\n        import unloadable\n    except ImportError as e:\n        raise E(e)\ntry:\n    f()\nexcept ImportError:\n    import b",
    "suppress alias": "from contextlib import suppress as quiet\nwith quiet(ImportError):\n    import unloadable\nimport b",
    "contextmanager": "import contextlib\n@contextlib.contextmanager\ndef optional():\n    try:\n        yield\n    except ImportError:\n        pass\nwith optional():\n    import unloadable\nimport b",
    "context class": "class Opt:\n    def __enter__(self): pass\n    def __exit__(self, *a): return True\nwith Opt():\n    import unloadable\nimport b",
    "nested generator": "if True:\n    def g():\n        import a\n        yield\nx = g()\nimport b",
    "yield in comment": "def g():\n    '''x'''\n    import a  # may yield an error\ng()\nimport b",
    "for else first that works": "import importlib\nfor n in ('nothing', 'unloadable', 'a', 'c'):\n    try:\n        m = importlib.import_module(n)\n        break\n    except ImportError:\n        continue\nelse:\n    raise ImportError\nimport b",
    "stored error": "err = None\ntry:\n    import unloadable\nexcept ImportError as e:\n    err = e\nif err is None:\n    import a\nimport b",
    "after a docstring on its line": '"""doc"""; import a',
    "long call": "def f(x):\n    import a\nf('" + "x" * 2000 + "')",
    "margin inside a function": "def f():\n    x = [\n1]\n    y = '''\ndef g():\n'''\n    import a\nimport b\nf()",
    "the program in place of libm": "import ctypes\nctypes.CDLL(None).printf\nimport a",
    "star with a computed name": {"m.py": "try:\n    from p import x\n    import a\nexcept ImportError:\n    import b", "p/__init__.py": "from .q import *", "p/q.py": "import codecs\nx = 1\n__all__ = [codecs.decode('k', 'rot13')]"},
    "second instance that is made on a guess": "import random\nclass Proxy:\n    def __init__(self):\n        self.x = 1\n    def __getattr__(self, name):\n        import a\nif random.random() < 2:\n    first, second = Proxy(), Proxy()\nsecond.x\nimport b",
    "defined, not imported": {"m.py": "try:\n    from p import f, x\n    import a\nexcept ImportError:\n    import b", "p/__init__.py": "def f(): pass\nx = 1 + 1"},
}  # fmt: skip

# Each catches the failure, or might, and still dies of it.
FATAL = {
    "stored error": "err = None\ntry:\n    import unloadable\nexcept ImportError as e:\n    err = e\nif err is not None:\n    raise err",
    "flag": "try:\n    import unloadable\n    ok = True\nexcept ImportError:\n    ok = False\nif not ok:\n    raise ImportError('no')",
    "no candidate works": "import importlib\nfor n in ('unloadable',):\n    try:\n        importlib.import_module(n)\n        break\n    except ImportError:\n        pass\nelse:\n    raise ImportError('none')",
    "absent fallback": "try:\n    import unloadable\nexcept ImportError:\n    import nothing",
    "absent submodule after typing": {"m/__init__.py": "import typing\ntry:\n    import unloadable\nexcept ImportError:\n    import m.nothing"},
    "absent submodule after another package's aliases": {"m/__init__.py": "import n\ntry:\n    import unloadable\nexcept ImportError:\n    import m.nothing", "n.py": "import random, sys\nsys.modules[str(random.random())] = sys"},
    "helper that raises": "def die():\n    raise RuntimeError('x')\ntry:\n    import unloadable\nexcept ImportError:\n    die()",
    "test of the message": "try:\n    import unloadable\nexcept ImportError as e:\n    if 'nothing' in str(e):\n        pass\n    else:\n        raise",
    "manager that does not swallow": "import warnings\nwith warnings.catch_warnings():\n    import unloadable",
    "flag of another module": {"m.py": "from n import ok\nif not ok:\n    raise RuntimeError", "n.py": "ok = False\ntry:\n    import unloadable\n    ok = True\nexcept ImportError:\n    pass"},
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


def modelled(site):
    """Give the graph after `import m`, and the error that it ends with."""
    view = Store(StoreConfig()).view([], [str(site)])
    context = ScanContext(PackageFiles(Package("m", "m", (str(site),)), view), ScanOptions())
    context.start_python()
    graph = ImportGraph(context.python, Replay(context.observer.process))
    return graph, graph.take([Step(Verb.IMPORT, "m")])


def really_import(site):
    code = f"import site; site.addsitedir('{site}'); import m"
    command = [sys.executable, "-IBc", code]
    return subprocess.run(command, env={}, capture_output=True, text=True, check=False)


def predicted(site):
    graph, error = modelled(site)
    assert error is None
    opened = (Path(opening.request.file) for opening in graph.loader.openings)
    return [file.stem.removeprefix("lib") for file in opened if file.is_relative_to(site)]


@pytest.mark.parametrize("name", CASES)
def test_the_order_is_the_real_one(tmp_path, binaries, name):
    site = tmp_path / "site-packages"
    write_site(site, binaries, CASES[name])
    real = really_import(site)
    assert real.returncode == 0, real.stderr
    assert predicted(site) == real.stdout.split() != []


@pytest.mark.parametrize("name", FATAL)
def test_a_failure_that_is_caught_can_still_be_fatal(tmp_path, binaries, name):
    site = tmp_path / "site-packages"
    write_site(site, binaries, FATAL[name])
    assert really_import(site).returncode == 1
    assert modelled(site)[1].failure.soname == "libgone.so"


def test_a_chain_of_imports_beyond_the_limit_is_refused(tmp_path, binaries):
    links = range(limits.IMPORT_DEPTH + 1)
    chain = {f"m{n or ''}.py": f"try:\n    import m{n + 1}\nfinally:\n    pass" for n in links}
    write_site(tmp_path / "site-packages", binaries, chain)
    with pytest.raises(FormatError, match="deep"):
        predicted(tmp_path / "site-packages")


def test_syntax_that_we_cannot_parse_is_not_ok(tmp_path):
    (tmp_path / "m.py").write_text("x = $(__import__('a'))")
    assert closurescan_cli(tmp_path, "--import", "m", "--no-run", "--json").verdict == "unknown"
