"""The closurescan command on a private store, with a facts cache and a history of its own."""

import compileall
import os
import shutil
import sys
from pathlib import Path

from benchmarks.measure import run, seconds
from examples.private_store import PrivateStore


def source_at(revision: str, scratch: Path) -> Path:
    """This project's source at an earlier commit, as an entry for PYTHONPATH."""
    archive = scratch / f"{revision}.tar"
    run(
        ["git", "-C", Path(__file__).parents[1], "archive", "-o", archive, revision, "src"],
        os.environ,
    )
    shutil.unpack_archive(archive, scratch / revision)
    compileall.compile_dir(scratch / revision, quiet=1)
    return scratch / revision / "src"


class Closurescan:
    def __init__(
        self, store: PrivateStore, home: Path, *arguments: object, status: int = 1
    ) -> None:
        """`status` is the right answer, which is checked because a wrong one could be fast."""
        self.home = home
        self.status = status
        self.argv = [Path(sys.executable).with_name("closurescan"), *arguments]
        self.env = store.env | {"XDG_CACHE_HOME": f"{home}/cache", "XDG_DATA_HOME": f"{home}/data"}
        self.output = ""

    def forget(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)

    def cold(self) -> float:
        self.forget()
        return self.warm()

    def warm(self) -> float:
        def scan() -> None:
            self.output = run(self.argv, self.env, statuses=[self.status])

        return seconds(scan)
