"""Builds the set of many fields, and really imports each package. Usage: prepare DIR"""

import json
import os
import subprocess
import sys
from pathlib import Path

from examples.private_store import PrivateStore
from tests.accuracy.worlds import RECIPE, WORLDS, RealSet


def main():
    store = PrivateStore(Path(sys.argv[1]).resolve())
    env = store.env | {"HOME": os.environ["HOME"]}  # for micromamba's settings and downloads
    builder = RECIPE.parents[1] / "replay/replay.py"
    subprocess.run([sys.executable, builder, "build", RECIPE, store.root], env=env, check=True)
    real, errors, observed = RealSet(store.root), {}, {}
    for world, arguments in WORLDS.items():
        python, outputs = real.built(arguments)
        errors |= real.import_each(
            python, [path for path in outputs.values() if path not in errors]
        )
        observed[world] = {target: errors[path] for target, path in outputs.items()}
    (store.root / "observed.json").write_text(json.dumps(observed, indent=1))


if __name__ == "__main__":
    main()
