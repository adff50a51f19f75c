"""One real closure: closurescan against ldd, lddtree, libtree and the import itself."""

import json
import shutil
from functools import partial
from pathlib import Path

from benchmarks.commands import Closurescan
from benchmarks.measure import MB, medians, peak_memory, run, seconds, show
from examples.private_store import CUDA, PrivateStore

TARGET = "python3Packages.torchvision"


def closure_of(replay: PrivateStore) -> list[Path]:
    (built,) = replay.build(TARGET, arguments=CUDA)
    return list(map(Path, replay.run("nix-store", "-qR", built).stdout.split()))


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def main(work: Path, scratch: Path) -> None:
    replay = PrivateStore(work / "replay")
    closure = closure_of(replay)
    files = [file for path in closure for file in path.rglob("*") if is_elf(file)]
    print(f"{TARGET} with cudaSupport: {len(closure)} store paths, {len(files)} ELF files")

    scan = Closurescan(replay, scratch / "home", TARGET, *CUDA, "--json")
    (python,) = replay.build("python3", arguments=CUDA)
    sites = ":".join(str(site) for path in closure for site in path.glob("lib/*/site-packages"))
    importing = [python / "bin/python3", "-Bc", "import torchvision"]

    def others(tool: str) -> float:
        """As a person would: one call for each file. They all fail on some."""
        argv = [[shutil.which(tool), file] for file in files]
        return seconds(lambda: [run(one, replay.env, range(256)) for one in argv])

    def at_once(tool: str) -> float:
        return seconds(lambda: run([tool, *files], replay.env, range(256)))

    times = medians(
        {
            "closurescan, empty facts cache": scan.cold,
            "closurescan, warm": scan.warm,
            "ldd": partial(others, "ldd"),
            "ldd, all files in one call": partial(at_once, "ldd"),
            "libtree": partial(others, "libtree"),
            "libtree, all files in one call": partial(at_once, "libtree"),
            "the real import": lambda: seconds(lambda: run(importing, {"PYTHONPATH": sites})),
        }
    )
    times["lddtree, all files in one call (once)"] = at_once("lddtree")
    assert json.loads(scan.output)["packages"][0]["verdict"] == "at-risk"
    for name, time in times.items():
        show(name, time, "s")
    show(
        "empty facts cache",
        times["closurescan, empty facts cache"] / times["ldd"],
        "x ldd",
        at_most=0.5,
    )
    show("warm", times["closurescan, warm"] / times["ldd"], "x ldd", at_most=0.2)
    scan.forget()
    show(
        "peak memory, cold, all processes",
        peak_memory(scan.argv, scan.env) // MB,
        "MB",
        at_most=200,
    )
