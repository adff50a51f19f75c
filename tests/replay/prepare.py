"""Builds the replay in a private store, and observes its imports. Usage: prepare DIR"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from examples.private_store import PrivateStore

HERE = Path(__file__).parent


def main():
    if not shutil.which("micromamba"):
        sys.exit("The replay takes its binaries from conda-forge: install micromamba first.")
    store = PrivateStore(Path(sys.argv[1]).resolve())
    env = store.env | {"HOME": os.environ["HOME"]}  # for micromamba's settings and downloads
    for action in ("build", "observe"):
        command = [sys.executable, HERE / "replay.py", action, HERE / "march-2023.toml", store.root]
        subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
