"""A sweep of the real packages of `make accuracy`, against really importing them."""

from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.measure import seconds, show
from tests.accuracy.worlds import WORLDS, RealSet


def main(work: Path, scratch: Path) -> None:
    real = RealSet(work / "accuracy")
    print(f"{len(real.names)} real packages, as they are and then with a dozen held back")
    swept, imported, seen = 0.0, 0.0, set[Path]()
    for arguments in (WORLDS["default"], WORLDS["held back"]):
        python, outputs = real.built(arguments)
        new = [path for path in outputs.values() if path not in seen]
        seen.update(new)
        imported += seconds(lambda: real.import_each(python, new))  # noqa: B023
        swept += Closurescan(real, scratch, "sweep", "python3Packages", *arguments).warm()
    show("two sweeps", swept, "s")
    show("the real imports, from bytecode", imported, "s")
    show("the one against the other", swept / imported, "x", at_most=0.25)
