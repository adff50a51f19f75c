"""What this machine can run, and how much of it at once."""

import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from closurescan import limits
from closurescan.closure.elf.facts import read_facts
from closurescan.closure.elf.image import Abi, open_source

_BYTES_FOR_EACH = 1536 * limits.MIB  # A large import, and the worker that waits for it.


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def is_native(system: str | None) -> bool:
    """Whether one of Nix's systems is this machine's. Where none is named, its files must tell."""
    machine = os.uname().machine.replace("ppc", "powerpc")
    return system is None or system.partition("-")[0] == machine


def can_execute(abi: Abi) -> bool:
    """An emulator would not do: it is slow, and its faults would be put down to packages."""
    return abi == _own_abi()


@cache
def _own_abi() -> Abi | None:
    with open_source("/proc/self/exe") as source:
        return read_facts(source).abi


def has_memory_limit() -> bool:
    """Tell whether the caller has set `ulimit -v` or `-d`, which every run inherits."""
    kinds = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    return any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in kinds)


def runs_at_once() -> int:
    by_memory = (size // _BYTES_FOR_EACH for size in _bounds_on_memory())
    return max(min([core_count(), *by_memory]), 1)


def _bounds_on_memory() -> Iterator[int]:
    """Yield what the machine has free, and the limit of each control group that holds us."""
    with suppress(OSError):
        for kib in re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text()):
            yield 1024 * int(kib)
        for group in re.findall(r"(?m)^0::/(.*)", Path("/proc/self/cgroup").read_text()):
            for each in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # A group without a limit says "max".
                    yield int(Path("/sys/fs/cgroup", each, "memory.max").read_text())
