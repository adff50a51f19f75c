"""Usage: python -m benchmarks WORK [BENCHMARK]..."""

import compileall
import sys
import tempfile
from pathlib import Path

import closurescan
from benchmarks import cache, closure, forecast, growth, imports, mounts, names, review, sweep

BENCHMARKS = {
    "closure": closure,
    "growth": growth,
    "mounts": mounts,
    "sweep": sweep,
    "names": names,
    "forecast": forecast,
    "review": review,
    "imports": imports,
    "cache": cache,
}


def main() -> None:
    if len(sys.argv) < 2 or not BENCHMARKS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    compileall.compile_dir(Path(closurescan.__file__).parent, quiet=1)  # as any installer does
    work = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:] or BENCHMARKS:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            BENCHMARKS[name].main(work, Path(scratch))


main()
