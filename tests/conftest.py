import os
import signal
import sys

import pytest
from hypothesis import settings

from tests.support.cli import warm_pythons
from tests.support.selection import long
from tests.support.synapse import Synapse
from tests.support.warm_start import WarmPython
from tests.support.world import NIX_VERSIONS, World

OLDEST, MIDDLE, NEWEST = NIX_VERSIONS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--cold-starts", action="store_true", help="Start a new Python for each scan.")


def pytest_configure():
    """No test depends on the caller's variables, or on the user's Nix settings."""
    for name in list(os.environ):
        if name.startswith(("LD_", "PYTHON", "NIX_", "CLOSURESCAN_", "FORCE_COLOR", "COLUMNS")):
            del os.environ[name]
    # Fixtures call python3, which must be the one that runs the tests.
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # No Python may add to a store path.
    os.environ["NIX_CONFIG"] = "substituters =\nflake-registry ="


@pytest.fixture(scope="session", autouse=True)
def warm_python(request):
    if not request.config.getoption("cold_starts"):
        warm_pythons.append(WarmPython(os.environ))
    yield
    while warm_pythons:
        warm_pythons.pop().close()


@pytest.fixture(autouse=True)
def private_homes(tmp_path_factory, monkeypatch):
    """No test touches the user's cache or history."""
    homes = tmp_path_factory.mktemp("homes")
    monkeypatch.setenv("XDG_CACHE_HOME", str(homes / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(homes / "data"))


@pytest.fixture(scope="session")
def worlds(tmp_path_factory):
    made = {}

    def get(version):
        if version not in made:
            made[version] = World.with_test_set(tmp_path_factory.mktemp("nix"), version)
        return made[version]

    return get


@pytest.fixture(scope="session")
def world(worlds):
    """The test set in a private store, under this machine's Nix."""
    return worlds("system")


@pytest.fixture(scope="session", params=[long(OLDEST), long(MIDDLE), NEWEST])
def each_world(request, worlds):
    """The same, under each version of Nix. Most other tests have the oldest."""
    return worlds(request.param)


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium  # The runs under other Pythons lack Playwright.

    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with Synapse(tmp_path_factory.mktemp("synapse")) as server:
        yield server
