import json

import pytest

from tests.support.cli import REPOSITORY
from tests.support.world import World

ROOT = REPOSITORY / ".work/replay"


@pytest.fixture(scope="session")
def replay():
    assert (ROOT / "observed.json").exists(), "run `make test-replay`, which builds the replay"
    return World(ROOT)


@pytest.fixture(scope="session")
def observed(replay):
    return json.loads((ROOT / "observed.json").read_text())
