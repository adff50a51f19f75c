"""The predicted order of dlopens against what the real interpreter does."""

import os
import random
import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

from closurescan import limits
from closurescan.analysis.context import ScanContext
from closurescan.errors import FormatError
from closurescan.model.packages import Package, ScanOptions
from closurescan.store.package_files import PackageFiles
from closurescan.store.store import Store, StoreConfig
from tests.support.cli import closurescan_cli
from tests.support.compile import extension, library
from tests.support.rewriting import rewritten
from tests.support.selection import long, seeds

ANNOUNCE = (
    'long write(); __attribute__((constructor)) static void f(void) { write(1, "NAME ", 2); }'
)

CASES = {
    "plain": "import b, a",
    "relative": {"m/__init__.py": "from .sub import x", "m/sub/__init__.py": "from .. import y\nx = 1", "m/y.py": "import a"},
    "submodule by from": {"m/__init__.py": "from m.p import q", "m/p/__init__.py": "import b", "m/p/q.py": "import a"},
    "star with __all__": {"m/__init__.py": "from .p import *", "m/p/__init__.py": "__all__ = ['q']", "m/p/q.py": "import a", "m/p/r.py": "import b"},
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
    "environment": "import os\nif os.environ.get('X') or 'Y' in os.environ:\n    import a\nif os.getenv('X', '1') == '1':\n    import b",
    "main guard": "if __name__ == '__main__':\n    import a\nimport b",
    "undefined name": "try:\n    __SETUP__\nexcept NameError:\n    __SETUP__ = False\nif __SETUP__:\n    import a\nelse:\n    import b",
    "find_spec": "import importlib.util\nif importlib.util.find_spec('nothing') is not None:\n    import a\nif importlib.util.find_spec('b'):\n    import b",
    "functions": "def never():\n    import a\ndef inner():\n    import b\ndef outer():\n    inner()\nimport c\nouter()",
    "function of another module": {"m.py": "from n import load\nload()\nimport b", "n.py": "def load():\n    import a"},
    "class body": "class K:\n    import a\n    def method(self):\n        import b\nimport c",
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
    "ctypes by subscript": "import ctypes, os\nctypes.cdll[os.path.dirname(__file__) + '/libd.so']\nimport a",
    "call with any arguments": {"m/__init__.py": "import n\nx, y = n.load(1 + 2, z=[3])\nimport b", "n.py": "def load(q, z):\n    import a\n    return 1, 2"},
    "class that makes its own kind": "import random\nclass K:\n    def __init__(self):\n        import a\n        if random.random() > 2:\n            self.next = K()\nK()",
    "sys.path": {"m.py": "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'v'))\nimport n", "v/n.py": "import a", "n.py": "import b"},
    "import_module format": {"m/__init__.py": "import importlib\nfor n in ['n']:\n    importlib.import_module('{}.{}'.format(__name__, n))\nimport b", "m/n.py": "import a"},
    "import_module percent": {"m/__init__.py": "import importlib\nfor n in ['n']:\n    importlib.import_module('%s.%s' % (__name__, n))\nimport b", "m/n.py": "import a"},
    "import_module join": {"m/__init__.py": "import importlib\nimportlib.import_module('.'.join([__name__, 'n']))\nimport b", "m/n.py": "import a"},
    "import_module comprehension": "import importlib\nmods = [importlib.import_module(n) for n in ('b', 'a')]\nimport c",
    "import_module dict items": "import importlib\nB = {'x': 'b', 'y': 'a'}\nfor k, v in B.items():\n    importlib.import_module(v)\nimport c",
    "import_module pairs": "import importlib\nfor k, v in [('x','b'), ('y','a')]:\n    importlib.import_module(v)\nimport c",
    "dunder import level": {"m/__init__.py": "__import__('n', globals(), locals(), [], 1)\nimport b", "m/n.py": "import a"},
    "dunder import fromlist": {"m/__init__.py": "__import__('m', fromlist=['n'])\nimport b", "m/n.py": "import a"},
    "lazy getattr unused": {"m/__init__.py": "import importlib\ndef __getattr__(name):\n    return importlib.import_module('.'+name, __name__)\nimport b", "m/n.py": "import a"},
    "lazy getattr used": {"m.py": "from p import thing\nimport b", "p/__init__.py": "def __getattr__(name):\n    if name == 'thing':\n        import a\n        return a\n    raise AttributeError(name)"},
    "lazy getattr attr": {"m.py": "import p\np.n.go()\nimport b", "p/__init__.py": "import importlib\ndef __getattr__(name):\n    return importlib.import_module('.'+name, __name__)", "p/n.py": "import a\ndef go(): pass"},
    "missing submodule in try": {"m/__init__.py": "try:\n    from . import _speedups\nexcept ImportError:\n    import b\nelse:\n    import a"},
    "static method": "class L:\n    @staticmethod\n    def load():\n        import a\nL.load()\nimport b",
    "constructor": "class L:\n    def __init__(self):\n        import a\nx = L()\nimport b",
    "method": "class L:\n    def load(self):\n        import a\nL().load()\nimport b",
    "while": "while True:\n    import a\n    break\nimport b",
    "match": "import sys\nmatch sys.platform:\n    case 'win32':\n        import c\n    case 'linux':\n        import a\nimport b",
    "walrus": "import importlib.util\nif (s := importlib.util.find_spec('nothing')) is not None:\n    import a\nimport b",
    "find_spec dotted": {"m.py": "import importlib.util\nif importlib.util.find_spec('p.nothing'):\n    import a\nimport b", "p/__init__.py": ""},
    "helper bool": "def has():\n    try:\n        import nothing\n        return True\n    except ImportError:\n        return False\nif has():\n    import a\nimport b",
    "int flag": "DEBUG = 0\nif DEBUG:\n    import a\nimport b",
    "submodule under a computed name": {"m.py": "try:\n    import n.alias\n    import a\nexcept ImportError:\n    import b", "n/__init__.py": "import codecs, sys\nsys.modules[codecs.decode('a.nyvnf', 'rot13')] = sys\nimport c"},
    "sys.modules": "import sys\nif 'nothing' in sys.modules:\n    import a\nimport b",
    "getattr frozen": "import sys\nif getattr(sys, 'frozen', False):\n    import a\nimport b",
    "maxsize": "import sys\nif sys.maxsize < 2**32:\n    import a\nimport b",
    "environ set": "import os\nos.environ['X'] = '1'\nif os.environ.get('X'):\n    import a\nimport b",
    "environ setdefault": "import os\nos.environ.setdefault('X', 'a')\nif os.environ['X'] == 'b':\n    import a\nimport b",
    "environ keyerror": "import os\ntry:\n    os.environ['X']\n    import a\nexcept KeyError:\n    pass\nimport b",
    "environ int": "import os\nif int(os.getenv('X', '0')):\n    import a\nimport b",
    "environ default kw": "import os\nif os.getenv('X', default='1') == '1':\n    import a\nimport b",
    "any": "import sys\nif any(sys.platform.startswith(p) for p in ('win', 'cygwin')):\n    import a\nimport b",
    "bracket start": "import importlib\ndef f(): pass\n[importlib.import_module(n) for n in ['a']]\nimport b",
    "margin continuation": "import importlib\nx = importlib.import_module(\n'a'\n)\nnames = dict(\nfoo=1,\n)\nif True:\n    y = [\nx,\n    ]\n    import b",
    "star all append": {"m/__init__.py": "from .p import *", "m/p/__init__.py": "__all__ = ['q']\n__all__.append('r')", "m/p/q.py": "import a", "m/p/r.py": "import b"},
    "list append": "import importlib\nN = ['b']\nN.append('a')\nfor n in N:\n    importlib.import_module(n)",
    "ctypes glob": "import ctypes, glob, os\nfor f in glob.glob(os.path.join(os.path.dirname(__file__), 'libd*.so')):\n    ctypes.CDLL(f)\nimport a",
    "ctypes path glob": "import ctypes, pathlib\nfor f in sorted(pathlib.Path(__file__).parent.glob('libd*.so')):\n    ctypes.CDLL(str(f))\nimport a",
    "ctypes listdir": "import ctypes, os\nd = os.path.dirname(__file__)\nfor f in os.listdir(d):\n    if f.startswith('libd'):\n        ctypes.CDLL(os.path.join(d, f))\nimport a",
    "ctypes pardir": {"m/__init__.py": "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), os.pardir, 'libd.so'))\nimport a"},
    "ctypes suffix": "import ctypes, os, sys\next = {'linux': 'so', 'darwin': 'dylib'}[sys.platform]\nctypes.CDLL(os.path.dirname(__file__) + '/libd.' + ext)\nimport a",
    "ctypes resources": {"m/__init__.py": "import ctypes, importlib.resources\nctypes.CDLL(str(importlib.resources.files('m') / '../libd.so'))\nimport a"},
    "spec from file": "import importlib.util, os\nspec = importlib.util.spec_from_file_location('a', os.path.join(os.path.dirname(__file__), 'a.so'))\nmod = importlib.util.module_from_spec(spec)\nspec.loader.exec_module(mod)\nimport b",
    "path extend": {"m/__init__.py": "import os\n__path__.append(os.path.join(os.path.dirname(__file__), 'v'))\nfrom . import n\nimport b", "m/v/n.py": "import a"},
    "sys.path iadd": {"m.py": "import os, sys\nsys.path += [os.path.dirname(__file__) + '/v']\nimport n\nimport b", "v/n.py": "import a"},
    "iter_modules": {"m/__init__.py": "import pkgutil, importlib\nfor _, name, _ in pkgutil.iter_modules(__path__):\n    importlib.import_module(f'{__name__}.{name}')\nimport c", "m/n.py": "import b", "m/o.py": "import a"},
    "assert": {"m.py": "try:\n    import n\nexcept AssertionError:\n    import b", "n.py": "import sys\nassert sys.platform == 'win32'\nimport a"},
    "exception tuple name": "ERRORS = (ImportError, OSError)\ntry:\n    import unloadable\nexcept ERRORS:\n    import b",
    "custom exception": "class E(ImportError): pass\ndef f():\n    try:\n        import unloadable\n    except ImportError as e:\n        raise E(e)\ntry:\n    f()\nexcept ImportError:\n    import b",
    "suppress alias": "from contextlib import suppress as quiet\nwith quiet(ImportError):\n    import unloadable\nimport b",
    "contextmanager": "import contextlib\n@contextlib.contextmanager\ndef optional():\n    try:\n        yield\n    except ImportError:\n        pass\nwith optional():\n    import unloadable\nimport b",
    "context class": "class Opt:\n    def __enter__(self): pass\n    def __exit__(self, *a): return True\nwith Opt():\n    import unloadable\nimport b",
    "contextmanager flags": "import contextlib, os, sys\n@contextlib.contextmanager\ndef g():\n    old = sys.getdlopenflags()\n    sys.setdlopenflags(old | os.RTLD_GLOBAL)\n    yield\n    sys.setdlopenflags(old)\nwith g():\n    import a\nimport u",
    "nested generator": "if True:\n    def g():\n        import a\n        yield\nx = g()\nimport b",
    "yield in comment": "def g():\n    '''x'''\n    import a  # may yield an error\ng()\nimport b",
    "kwonly": "def f(*, gpu=False):\n    if gpu:\n        import a\nf()\nimport b",
    "varargs": "import importlib\ndef f(*names):\n    for n in names:\n        importlib.import_module(n)\nf('a', 'c')\nimport b",
    "for else first that works": "import importlib\nfor n in ('nothing', 'unloadable', 'a', 'c'):\n    try:\n        m = importlib.import_module(n)\n        break\n    except ImportError:\n        continue\nelse:\n    raise ImportError\nimport b",
    "stored error": "err = None\ntry:\n    import unloadable\nexcept ImportError as e:\n    err = e\nif err is None:\n    import a\nimport b",
    "comment in a table": "import importlib\nN = [\n    'b',  # why (not\n    'a',\n]\nfor n in N:\n    importlib.import_module(n)",
    "after a docstring on its line": '"""doc"""; import a',
    "long call": "def f(x):\n    import a\nf('" + "x" * 2000 + "')",
    "deep helpers": "def f0():\n    import a\n" + "".join(f"def f{n + 1}():\n    f{n}()\n" for n in range(150)) + "f150()",
    "late round": "for n in range(300):\n    if n == 299:\n        import a\n    if n == 0:\n        import b",
    "late call": "def f(n):\n    if n == 99:\n        import a\nn = 0\nwhile n < 100:\n    f(n)\n    n += 1",
    "long class": "class K:\n" + "".join(f"    def m{n}(self):\n        return {n}\n" for n in range(300)) + "    def go(self):\n        import a\nK().go()",
    "inherited method": "class A:\n    def __init__(self):\n        self.go()\nclass B(A):\n    def __init__(self):\n        super().__init__()\n    def go(self):\n        import a\nB()",
    "decorator that swallows": "def quiet(f):\n    def g():\n        try:\n            f()\n        except ImportError:\n            import b\n    return g\n@quiet\ndef load():\n    import unloadable\nload()",
    "generator of candidates": "import ctypes, os\ndef names():\n    yield 'libnothing.so'\n    yield os.path.dirname(__file__) + '/libd.so'\nfor n in names():\n    try:\n        ctypes.CDLL(n)\n        break\n    except OSError:\n        pass",
    "property": "class L:\n    @property\n    def lib(self):\n        import a\n    def __getattr__(self, name):\n        return self.lib\nL().anything",
    "margin inside a function": "def f():\n    x = [\n1]\n    y = '''\ndef g():\n'''\n    import a\nimport b\nf()",
    "the program in place of libm": "import ctypes\nctypes.CDLL(None).printf\nimport a",
    "helper called twice in a module that is imported on a guess": {"m.py": "import random\nif random.random() < 2:\n    import n", "n.py": "NAMES = []\ndef add(more):\n    NAMES.extend(more)\nadd(['b'])\nadd(['a'])\nfor name in NAMES:\n    __import__(name)"},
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
    "absent submodule as fallback": {"m/__init__.py": "try:\n    import unloadable\nexcept ImportError:\n    from . import nothing"},
    "absent submodule after typing": {"m/__init__.py": "import typing\ntry:\n    import unloadable\nexcept ImportError:\n    import m.nothing"},
    "absent submodule after another package's aliases": {"m/__init__.py": "import n\ntry:\n    import unloadable\nexcept ImportError:\n    import m.nothing", "n.py": "import random, sys\nsys.modules[str(random.random())] = sys"},
    "absent submodule that a hook declines": {"m/__init__.py": "import sys\nclass Hook:\n    def find_spec(self, name, path, target=None):\n        return None if path else eval('None')\nsys.meta_path.append(Hook())\ntry:\n    import unloadable\nexcept ImportError:\n    import m.nothing"},
    "helper that raises": "def die():\n    raise RuntimeError('x')\ntry:\n    import unloadable\nexcept ImportError:\n    die()",
    "test of the message": "try:\n    import unloadable\nexcept ImportError as e:\n    if 'nothing' in str(e):\n        pass\n    else:\n        raise",
    "test of the name": "try:\n    import unloadable\nexcept ImportError as e:\n    if e.name != 'other':\n        raise",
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


def new_session(site):
    view = Store(StoreConfig()).view([], [str(site)])
    context = ScanContext(PackageFiles(Package("m", "m", (str(site),)), view), ScanOptions())
    context.start_python()
    return context.python.session(context.interpreter)


def really_import(site):
    code = f"import site; site.addsitedir('{site}'); import m"
    command = [sys.executable, "-IBc", code]
    return subprocess.run(command, env={}, capture_output=True, text=True, check=False)


def predicted(site):
    session = new_session(site)
    assert session.importer.run_command("import m") is None
    opened = (Path(opening.request.file) for opening in session.openings)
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
    assert new_session(site).importer.import_module("m").soname == "libgone.so"


def test_a_package_that_swaps_itself_for_its_extension(tmp_path, binaries):
    site = tmp_path / "site-packages"
    swap = (
        "import importlib, sys\nsys.path[:0] = __path__\n"
        "del sys.modules['m']\nimportlib.import_module('m')\nimport b"
    )
    write_site(site, binaries, {"m/__init__.py": swap})
    extension(site / "m/m.so", code=ANNOUNCE.replace("NAME", "m"))
    assert predicted(site) == really_import(site).stdout.split() == ["m", "b"]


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


TRY, GUESS = "try:\n{}\nfinally:\n    pass", "if unknown():\n{}"


def chain_of(length, last, blocks=(TRY,)):
    link = "import m{}"
    for block in blocks:
        link = block.format(indent(link, "    "))
    links = {f"m{n or ''}.py": link.format(n + 1) for n in range(length)}
    return links | {f"m{length}.py": last}


@pytest.mark.parametrize("last", ["import a", "x = 1" + "+1" * 200_000 + "\nimport a"], ids=len)
def test_a_chain_of_imports_longer_than_the_recursion_limit(tmp_path, binaries, last):
    limit = sys.getrecursionlimit()
    write_site(tmp_path / "site-packages", binaries, chain_of(3000, last))
    assert predicted(tmp_path / "site-packages") == ["a"]
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize("blocks", [[TRY], long([TRY, GUESS] * 5)], ids=len)
def test_a_chain_beyond_the_limit_is_refused(tmp_path, binaries, blocks):
    chain = chain_of(limits.IMPORT_DEPTH, "import a", blocks)
    write_site(tmp_path / "site-packages", binaries, chain)
    with pytest.raises(FormatError, match="deep"):
        predicted(tmp_path / "site-packages")


def test_the_deepest_calls_fit_on_the_stack(tmp_path, binaries):
    helpers = "".join(
        f"def f{n + 1}():\n    return list(x for x in [f{n}() for _ in [1]])\n"
        for n in range(limits.IMPORT_DEPTH)
    )
    source = f"def f0():\n    import a\n{helpers}f{limits.IMPORT_DEPTH}()"
    write_site(tmp_path / "site-packages", binaries, source)
    with pytest.raises(FormatError, match="deep"):
        predicted(tmp_path / "site-packages")


# Each looks for libgone, and gives up.
SEARCHES = {
    "find_library": "from ctypes.util import find_library\nif not find_library('gone'):\n    raise ImportError('no')",
    "None opens the program": "import ctypes.util\nlib = ctypes.CDLL(ctypes.util.find_library('gone'))\nlib.gone_init",
    "candidates": "import os\ndef find():\n    paths = [p for p in [os.path.dirname(__file__) + '/libgone.so'] if os.path.exists(p)]\n    if not paths:\n        raise RuntimeError('no')\nfind()",
    "a helper that imports": "def load():\n    import ctypes, platform, sysconfig, os\n    if os.path.exists(sysconfig.get_path('platlib') + '/libgone.so'):\n        return True\n    try:\n        ctypes.CDLL('libgone.so')\n    except OSError:\n        return False\nif not load():\n    raise RuntimeError('no')",
    "settings at home": "import collections, os, pathlib\nends = collections.defaultdict(lambda: '.so', win32='.dll')\ndef find():\n    if pathlib.Path('~/.gone-settings').expanduser().exists():\n        return 'configured'\n    path = os.path.expanduser('~/lib/libgone' + ends['linux'])\n    return path if os.path.exists(path) else None\nfound = find()\nif found is None:\n    raise RuntimeError('no')",
    "glob": "import pathlib\nfound = list(pathlib.Path(__file__).parent.glob('libgone.so'))\nassert found",
    "helper that returns None": "import ctypes\ndef load():\n    try:\n        return ctypes.CDLL('libgone.so')\n    except OSError:\n        return None\nlib = load()\nlib.init()",
}  # fmt: skip


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_that_finds_nothing_is_the_fault_of_the_file_that_asks(tmp_path, binaries, name):
    site = tmp_path / "site-packages"
    write_site(site, binaries, SEARCHES[name])
    assert really_import(site).returncode == 1
    failure = new_session(site).importer.import_module("m")
    assert (failure.soname, failure.required_by) == ("libgone.so", f"{site}/m.py")


def test_a_fork_changes_nothing_in_its_parent(tmp_path, binaries):
    files = {
        "flags.py": "ON = False\nN = []",
        "n.py": "import flags\nflags.ON = True\nflags.N.append(1)",
    }
    write_site(
        tmp_path / "site-packages",
        binaries,
        files | {"m.py": "import flags\nif flags.ON or flags.N:\n    import a"},
    )
    parent = new_session(tmp_path / "site-packages")
    parent.importer.import_module("flags")
    fork = parent.fork()
    fork.importer.run_command("import n, m")
    parent.importer.import_module("m")
    assert len(fork.openings) == len(parent.openings) + 1


@pytest.mark.parametrize(
    "source", ["while True:\n    pass", "x = $(__import__('a'))"], ids=["endless", "foreign syntax"]
)
def test_what_cannot_be_followed_to_its_end_is_not_ok(tmp_path, source):
    (tmp_path / "m.py").write_text(source)
    assert closurescan_cli(tmp_path, "--import", "m", "--no-run", "--json").verdict == "unknown"


ONE_FILE = [case for case in CASES.values() if isinstance(case, str) and len(case) < 1000]


@pytest.mark.parametrize("seed", seeds(150))
def test_no_rewriting_that_keeps_the_meaning_changes_the_order(tmp_path, binaries, seed):
    chance = random.Random(seed)
    source = rewritten(chance.choice(ONE_FILE), chance)
    write_site(tmp_path / "site-packages", binaries, source)
    real = really_import(tmp_path / "site-packages")
    assert real.returncode == 0, real.stderr
    assert predicted(tmp_path / "site-packages") == real.stdout.split(), source
