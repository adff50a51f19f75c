"""A package gets the same result alone, and from a worker that has scanned another before it."""

import subprocess
import sys
from textwrap import dedent
from typing import NamedTuple

import pytest

from closurescan import limits
from closurescan.analysis.package import analyse
from closurescan.errors import FormatError
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import PathInfo
from closurescan.store.package_files import PackageFiles
from closurescan.store.store import Store, StoreConfig


class Case(NamedTuple):
    shared: dict  # the modules in both closures
    earlier: str
    later: str
    only_earlier: dict = {}  # noqa: RUF012
    only_later: dict = {}  # noqa: RUF012


HOOK_THAT_IMPORTS = {
    "hook": """
        import sys
        class Finder:
            def find_spec(self, name, path, target=None):
                if name != "extra":
                    import helper
        sys.meta_path.append(Finder())
        """,
    "helper": "try:\n    import extra\nexcept ImportError:\n    pass",
    "pkg/__init__": "",
}
ASKS_THE_HOOK = "import hook\ntry:\n    import pkg.optional\nexcept ImportError:\n    pass\n"
RAISES_ON_A_FLAG = """
    import ctypes, os, base
    if os.getpid():
        base.init()
    from flag import FOUND
    if not FOUND:
        raise ImportError
    ctypes.CDLL("libother.so.1")
    """
FAILING = {
    "a replay is undone under a hook's guess": Case(
        HOOK_THAT_IMPORTS, ASKS_THE_HOOK, ASKS_THE_HOOK + "import absent", {"extra": ""}
    ),
    "a replay is undone while a module is missed": Case(
        HOOK_THAT_IMPORTS, "import hook, pkg.absent", "import hook, pkg.absent", {"extra": ""}
    ),
    "a function loads in one closure only": Case(
        {
            "lib": """
                import os
                try:
                    from backend import load
                except ImportError:
                    def load(name):
                        pass
                def want(name):
                    try:
                        os.getpid()
                    except OSError:
                        pass
                    if name:
                        load(name)
                want("")
                """
        },
        "import lib",
        "import lib\nlib.want('')\nlib.want('libabsent.so.1')",
        only_later={"backend": "import ctypes\ndef load(name):\n    ctypes.CDLL(name)"},
    ),
    "a function imports through its default argument": Case(
        {"first": "", "second": "import ctypes\nctypes.CDLL('libabsent.so.1')"},
        "import first",
        """
        import importlib, os
        def enable(name, load=importlib.import_module):
            load(name).ENABLED = True
            if os.getpid() < 0:
                print()
        enable("first")
        enable("second")
        """,
    ),
    "equal values read differently": Case(
        {"settings": "", "user": "import settings\n__import__('v%s' % settings.V[0])", "v1": ""},
        "import settings\nsettings.V = (1,)\nimport user",
        "import settings\nsettings.V = (True,)\nimport user",
    ),
    "an equal failure is another process's": Case(
        {
            "base": """
                import ctypes
                FOUND = True
                def init():
                    global FOUND
                    try:
                        ctypes.CDLL("libabsent.so.1")
                    except OSError:
                        FOUND = False
                """,
            "flag": "from base import FOUND",
        },
        RAISES_ON_A_FLAG,
        RAISES_ON_A_FLAG,
    ),
}


class Pair:
    def __init__(self, folder, case):
        self.folder = folder
        self._write("shared", case.shared)
        for name in ("earlier", "later"):
            self._write(f"only-{name}", getattr(case, f"only_{name}"))
            site = self._write(f"{name}/site-packages", {name: getattr(case, name)})
            (site / "dependencies.pth").write_text("\n".join(map(str, self._closure(name))))

    def _write(self, place, modules):
        (self.folder / place).mkdir(parents=True)
        for name, source in modules.items():
            file = self.folder / place / f"{name}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(dedent(source))
        return self.folder / place

    def _closure(self, name):
        return [self.folder / "shared", self.folder / f"only-{name}"]

    def scan(self, *names):
        """Give the result of the last, from one worker."""
        store = Store(StoreConfig(cache_file=str(self.folder / "facts")), pytest.fail)
        for name in names:
            site = str(self.folder / name / "site-packages")
            closure = [PathInfo(str(p), f"sha256:{p.name}", 0, ()) for p in self._closure(name)]
            package = Package(name, name, (site,), import_checks=(name,))
            scanned = analyse(PackageFiles(package, store.view(closure, [site])), ScanOptions())
        return scanned.result

    def really_imports(self):
        code = "import site, sys; site.addsitedir(sys.argv[1]); import later"
        command = [sys.executable, "-BSc", code, self.folder / "later/site-packages"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("case", FAILING.values(), ids=FAILING)
def test_an_earlier_package_hides_no_failure(tmp_path, case):
    pair = Pair(tmp_path, case)
    assert not pair.really_imports()
    assert pair.scan("later").verdict == "broken"
    assert pair.scan("earlier", "later") == pair.scan("later")


def test_a_replayed_import_counts_towards_the_limit_on_depth(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_DEPTH", 60)
    chain = {f"m{number}": f"import m{number + 1}" for number in range(40)}
    deep = "def descend(n):\n    if n:\n        descend(n - 1)\ndescend(40)"
    pair = Pair(tmp_path, Case(chain | {"m40": deep}, "import m40", "import m0"))
    for names in (["later"], ["earlier", "later"]):
        with pytest.raises(FormatError, match="more than 60 deep"):
            pair.scan(*names)


def test_a_limit_that_only_a_replay_runs_into_is_no_result(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STATEMENTS_PER_IMPORT", 50_000)
    host = """
        import sys
        PENDING = []
        class Finder:
            def find_spec(self, name, path, target=None):
                for one in PENDING:
                    for other in PENDING:
                        pass
        sys.meta_path.append(Finder())
        try:
            import space.plugin
        except ImportError:
            pass
        sys.meta_path.pop()
        PENDING.extend(range(500))
        """
    earlier = f"import space\nspace.__path__.append('{tmp_path}/only-earlier')\nimport host"
    case = Case({"host": host, "space/__init__": ""}, earlier, "import space, host", {"plugin": ""})
    pair = Pair(tmp_path, case)
    assert pair.really_imports()
    assert pair.scan("earlier", "later").verdict == "ok"
