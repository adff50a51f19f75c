"""Coverage-guided fuzzing. Usage: python -m tests.fuzz FOLDER SECONDS [PARSER]..."""

import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["closurescan"]):
    from tests.support.fuzz_targets import TARGETS


def fuzz(folder, seconds, name):
    target, seeds = TARGETS[name]
    corpus = folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(folder / "built")):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = ("-timeout=10", "-rss_limit_mb=1024", "-max_len=8192", f"-max_total_time={seconds}")
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *limits], target)
    atheris.Fuzz()


def main(folder, seconds, *names):
    if len(names) == 1:
        fuzz(Path(folder), seconds, *names)
    for name in names or TARGETS:  # libFuzzer ends the process that it runs in.
        subprocess.run([sys.executable, "-m", "tests.fuzz", folder, seconds, name], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
