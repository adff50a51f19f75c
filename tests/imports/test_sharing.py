"""An import that is replayed from another process, against the same import played afresh."""

import gc
import random
import weakref

import pytest

from closurescan.analysis.context import ScanContext
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import PathInfo
from closurescan.store.memo import Memo, RecentCycles
from closurescan.store.package_files import PackageFiles
from closurescan.store.store import Store, StoreConfig

PACKAGES = ["p", "q", "r", "s"]
HEAD = "import os, sys\nFLAG = False\nSEEN = []\ndef mark():\n    global FLAG\n    FLAG = True\n"
# Each changes, or depends on, something outside its module. An absent module marks a way taken.
STATEMENTS = [
    "import {other}",
    "import {other}.sub",
    "from {other} import sub",
    "import {other}\n{other}.FLAG = True",
    "import {other}\n{other}.mark()",
    "import {other}\n{other}.SEEN.append(1)",
    "import {other}\nif {other}.FLAG:\n    import {absent}",
    "import {other}\nif len({other}.SEEN) == 1:\n    import {absent}",
    "from {other} import *\nif FLAG:\n    import {absent}",
    "FLAG = not FLAG",
    "if '{other}' in sys.modules:\n    import {absent}",
    "if 'AGAIN' not in os.environ:\n    os.environ['AGAIN'] = ''\n    sys.modules.pop('{other}', None)",
    "sys.modules['optional'] = None",
    "os.environ['X'] = '{other}'",
    "if os.environ.get('X') == '{other}':\n    import {absent}",
    "sys.setdlopenflags(1)",
    "if sys.getdlopenflags() == 1:\n    import {absent}",
    "sys.path.append(os.path.dirname(__file__) + '/../more')",
    "try:\n    import optional\nexcept ImportError:\n    import {absent}",
    "try:\n    import {other}\nexcept KeyError:\n    import {absent}",
    "os.environ['X']",
    "if os.getpid():\n    import {other}",
    "sys.modules[os.getpid()] = None",
    "class Hook:\n    def find_spec(self, name, path):\n        return FLAG or None\n"
    "sys.meta_path.append(Hook())",
    "class Hook:\n    def find_spec(self, name, path):\n        import {other}\n"
    "sys.meta_path.append(Hook())",
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def start(store, site, *dependencies):
    """The dependencies are mounted as store paths are, under a hash of their content."""
    closure = [PathInfo(str(path), f"sha256:{path.name}", 0, ()) for path in dependencies]
    (site / "dependencies.pth").write_text("\n".join(map(str, dependencies)))
    view = store.view(closure, [str(site)])
    context = ScanContext(PackageFiles(Package("m", "m", (str(site),)), view), ScanOptions())
    context.start_python()
    return context.bare_python.session


def after(session, modules):
    session = session.fork()
    for module in modules:
        assert session.importer.run_command(f"import {module}") is None
    return session.importer


def outcome(importer):
    return list(importer.modules), list(importer.blind.missing), importer.blind.surely_missing


@pytest.fixture
def store(tmp_path):
    return Store(StoreConfig(cache_file=str(tmp_path / "facts")), pytest.fail)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site-packages").mkdir()
    return tmp_path / "site-packages"


def test_two_closures_share_a_dependency_until_it_would_behave_otherwise(tmp_path, store, site):
    library, optional, unrelated = (tmp_path / name for name in ("library", "optional", "other"))
    write(library, {"lib.py": "try:\n    import extra\nexcept ImportError:\n    import fallback"})
    write(optional, {"extra.py": ""})
    write(unrelated, {"m.py": "import json, lib"})

    alone = after(start(store, site, library), ["lib"])
    below = after(start(store, site, unrelated, library), ["m"])
    with_extra = after(start(store, site, library, optional), ["lib"])

    assert below.modules["lib"] is alone.modules["lib"]
    assert list(below.blind.missing) == list(alone.blind.missing) == ["fallback"]
    assert "extra" in with_extra.modules
    assert not with_extra.blind.missing


def test_a_file_that_has_changed_is_played_again(store, site):
    write(site, {"m.py": "import old"})
    assert list(after(start(store, site), ["m"]).blind.missing) == ["old"]
    write(site, {"m.py": "import new"})
    assert list(after(start(store, site), ["m"]).blind.missing) == ["new"]


def test_what_is_forgotten_is_freed_though_it_holds_cycles():
    class Cycle:
        def __init__(self):
            self.itself = self

    memo, alive = RecentCycles(10, lambda value: 1), weakref.WeakSet()
    gc.disable()
    try:
        for key in range(100):
            alive.add(memo.get(key, Cycle))
    finally:
        gc.enable()
    assert 10 <= len(alive) <= 15


@pytest.mark.parametrize("seed", range(100))
def test_what_other_processes_have_imported_changes_nothing(store, site, seed):
    chance = random.Random(seed)

    def source(name):
        lines = (
            statement.format(other=chance.choice(PACKAGES), absent=f"absent_{name}_{place}")
            for place, statement in enumerate(chance.choices(STATEMENTS, k=chance.randint(1, 5)))
        )
        return HEAD + "\n".join(lines)

    files = {f"{p}/{name}.py": source(p + name) for p in PACKAGES for name in ("__init__", "sub")}
    write(site, files | {"more/optional.py": ""})
    sharing, afresh = start(store, site), start(Store(store.config, pytest.fail), site)
    for _ in range(20):
        modules = chance.sample([*PACKAGES, *(f"{p}.sub" for p in PACKAGES)], 3)
        afresh.importer.view.memo.imports = Memo().imports
        assert outcome(after(sharing, modules)) == outcome(after(afresh, modules)), files
