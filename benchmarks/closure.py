"""One real closure: closurescan against ldd, lddtree, libtree and the import itself."""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.commands import Closurescan, source_at
from benchmarks.measure import MB, medians, peak_memory, run, seconds, show
from examples.private_store import CUDA, PrivateStore

TARGET = "python3Packages.torchvision"
COLD, WARM = "closurescan, empty facts cache", "closurescan, warm"
NO_CLASH = "closurescan, empty cache, without the clash"
MODEL = "closurescan --no-run, empty cache"
IMPORT, LDD_ALL = "the plain import", "ldd, one call"
SOUND_WARM = "closurescan, warm, without the clash"
RELEASE = "730652a"  # 0.3.0, which had no Typer, and an interpreter of Python for --no-run
WARM_BEFORE, MODEL_BEFORE = "0.3.0, warm, without the clash", "0.3.0 --no-run, empty cache"
TYPER = "importing Typer"
TIME_TYPER = "from time import time; began = time(); import typer; print(time() - began)"
FIND_RODATA = """import sys; from elftools.elf.elffile import ELFFile
for name in sys.argv[1:]: ELFFile.load_from_path(name).get_section_by_name(".rodata")"""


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
    replay.build(TARGET)
    sound = Closurescan(replay, scratch / "sound", TARGET, "--json", status=0)
    model = Closurescan(replay, scratch / "model", TARGET, *CUDA, "--no-run")
    before = Closurescan(replay, scratch / "before", TARGET, "--json", status=0)
    model_before = Closurescan(replay, scratch / "model", TARGET, *CUDA, "--no-run")
    before.env["PYTHONPATH"] = model_before.env["PYTHONPATH"] = str(source_at(RELEASE, scratch))
    before.cold()
    (python,) = replay.build("python3", arguments=CUDA)
    sites = ":".join(str(site) for path in closure for site in path.glob("lib/*/site-packages"))
    importing = [python / "bin/python3", "-Bc", "import torchvision"]

    def checking(program: list[object], files_per_call: int) -> Callable[[], float]:
        (scratch / "files").write_text("\0".join(map(str, files)))
        argv = ["xargs", "-0", "-a", scratch / "files", "-n", files_per_call, *program]
        return lambda: seconds(lambda: run(argv, replay.env, [0, 123]))  # Some files fail.

    lddtree = [sys.executable, shutil.which("lddtree")]  # It needs pyelftools.
    times = medians(
        {
            COLD: scan.cold,
            WARM: scan.warm,
            NO_CLASH: sound.cold,
            SOUND_WARM: sound.warm,
            WARM_BEFORE: before.warm,
            TYPER: lambda: float(run([sys.executable, "-c", TIME_TYPER], replay.env)),
            MODEL: model.cold,
            MODEL_BEFORE: model_before.cold,
            LDD_ALL: checking(["ldd"], len(files)),
            "libtree, one call": checking(["libtree"], len(files)),
            IMPORT: lambda: seconds(lambda: run(importing, {"PYTHONPATH": sites})),
        }
    )
    times["lddtree, one call (timed once)"] = checking(lddtree, len(files))()
    assert json.loads(scan.output)["packages"][0]["verdict"] == "at-risk"
    for name, time in times.items():
        show(name, time, "s")
    for name, key, target in (("no clash", NO_CLASH, 2), ("cold", COLD, 3), ("warm", WARM, None)):
        show(f"{name} against {IMPORT}", times[key] / times[IMPORT], "x", at_most=target)
    allowed = times[WARM_BEFORE] + times[TYPER]
    show("warm against 0.3.0 and Typer", times[SOUND_WARM] / allowed, "x", at_most=1)
    show("--no-run against 0.3.0", times[MODEL] / times[MODEL_BEFORE], "x", at_most=0.33)
    modules = [file for file in files if ".cpython-" in file.name]
    lookups = seconds(lambda: run([sys.executable, "-c", FIND_RODATA, *modules], replay.env))
    show("pyelftools finding each module's .rodata", lookups / times[COLD], "of cold")

    def cold_peak() -> float:
        scan.forget()
        return peak_memory(scan.argv, scan.env) // MB

    peak = medians({COLD: cold_peak}, rounds=3)[COLD]
    show("peak memory, cold, with the imports", peak, "MB")
