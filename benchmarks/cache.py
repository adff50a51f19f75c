"""A scan straight from a binary cache, against copying the closure from it."""

import shutil
from pathlib import Path

from benchmarks.closure import TARGET, closure_of
from benchmarks.commands import Closurescan
from benchmarks.measure import medians, run, seconds, show
from examples.private_store import CUDA
from tests.support.server import serving
from tests.support.world import World


def main(work: Path, scratch: Path) -> None:
    print(f"{TARGET} with cudaSupport, from a signed zstd cache on loopback into an empty store")
    replay = World(work / "replay")
    closure = closure_of(replay)
    trust = replay.copy_to_cache(scratch / "cache", closure)
    with serving(scratch / "cache") as server:
        scan = Closurescan(
            replay, scratch / "home", TARGET, *CUDA, "--from-cache", server.url, *trust
        )
        scan.argv[:0] = replay.with_empty_store
        empty = scratch / "empty"
        on_disk = (
            "--bind",
            empty / "store",
            replay.root / "store",
            "--tmpfs",
            replay.root / "state",
        )
        copy = ["bwrap", "--dev-bind", "/", "/", *on_disk, "nix", "copy", "--from", server.url]

        def nix_copy() -> float:
            (empty / "store").mkdir(parents=True)
            time = seconds(lambda: run([*copy, *trust, *closure], replay.env))
            run(["chmod", "-R", "u+w", empty], replay.env)
            shutil.rmtree(empty)
            return time

        times = medians({"nix copy --from": nix_copy, "closurescan, cold": scan.cold}, rounds=3)
        server.requests.clear()
        times["closurescan, again"] = scan.warm()
        fetched = server.archives_fetched
    for name, time in times.items():
        show(name, time, "s")
    show("cold", times["closurescan, cold"] / times["nix copy --from"], "x copy", at_most=1)
    show("archives that the second scan fetches", len(fetched), at_most=0)
