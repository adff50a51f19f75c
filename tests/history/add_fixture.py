"""Writes the fixtures of a new history format: python -m tests.history.add_fixture.

It migrates the fixture of the format before. Then add to it a run that holds the new value.
"""

import shutil

from closurescan.history.database import MIGRATIONS
from tests.support.cli import REPOSITORY, closurescan_cli

if __name__ == "__main__":
    data, number = REPOSITORY / "tests/data", len(MIGRATIONS)
    database = data / f"history-{number}.sqlite"
    assert not database.exists(), "append a migration first"
    shutil.copy(data / f"history-{number - 1}.sqlite", database)
    export = ("history", "export", "cuda", "--db", database, "-o", database.with_suffix(".json"))
    assert closurescan_cli(*export).status == 0
