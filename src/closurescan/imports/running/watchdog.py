"""Holds all the processes of one sandbox to the limits.

The kernel's own limits are for one process each, or do not bind root, and few users may make a
control group. So the sandbox is looked at from outside, many times a second.
"""

import os
import re
import resource
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from closurescan import limits
from closurescan.errors import SandboxLimitError

_EVERY_SECONDS = 0.04
_IDLE_CPU_SECONDS = 0.03  # A daemon that polls uses a little.
_PRIVATE_KIB = re.compile(rb"(?m)^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s*(\d+)")
_THREADS = re.compile(rb"(?m)^Threads:\s*(\d+)")
_KERNEL_LIMITS = {
    resource.RLIMIT_FSIZE: limits.RUN_WRITTEN_BYTES,
    resource.RLIMIT_NPROC: 2 * limits.RUN_THREADS,
}


class Watchdog:
    """Watches the processes of one sandbox from outside."""

    def __init__(self, init: int, writable: Sequence[str]) -> None:
        """`init` is the sandbox's first process, which has not yet started any other."""
        self._init = init
        self._writable = writable
        self._root = f"/proc/{init}/root"
        self._handle = os.open(f"/proc/{init}", os.O_RDONLY)  # A later process cannot take it over.
        self._looked = time.monotonic()
        self._last_busy: float | None = None
        self._cpu_seconds = 0.0
        for kind, most in _KERNEL_LIMITS.items():
            hard = resource.getrlimit(kind)[1]
            allowed = most if hard == resource.RLIM_INFINITY else min(most, hard)
            resource.prlimit(init, kind, (allowed, allowed))
        # Code may ask for core files, as it may on a user's machine.
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.prlimit(init, resource.RLIMIT_CORE, (0, hard))
        with suppress(OSError):  # If the machine runs out of memory, the import goes first.
            Path(f"/proc/{init}/oom_score_adj").write_text("1000")

    def look(self) -> None:
        if time.monotonic() - self._looked < _EVERY_SECONDS:
            return
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):  # It starts or ends.
            if os.stat(f"{self._root}/proc").st_dev != os.stat("/proc").st_dev:
                self._check_processes()
                self._check_folders()
        self._looked = time.monotonic()

    @property
    def has_settled(self) -> bool:
        """Whether its processes only wait, or have computed for longer than a start takes."""
        if self._last_busy is None:
            return False
        is_idle = self._looked - self._last_busy > limits.START_IDLE_SECONDS
        return is_idle or self._cpu_seconds > limits.START_CPU_SECONDS

    def end(self) -> None:
        self._kill()
        os.close(self._handle)

    def _kill(self) -> None:
        """The end of the first process ends all others, but among thousands it waits for its turn."""
        with suppress(OSError):
            os.stat("status", dir_fd=self._handle)
            os.kill(self._init, signal.SIGKILL)
            os.killpg(self._init, signal.SIGKILL)

    def _check_processes(self) -> None:
        processes = list(filter(str.isdecimal, os.listdir(f"{self._root}/proc")))
        if len(processes) > limits.RUN_PROCESSES:
            self._kill()
            raise SandboxLimitError(f"started more than {limits.RUN_PROCESSES} processes")
        memory = threads = ticks = 0
        is_busy = False
        unmapped: dict[int, int] = {}
        for folder in (f"{self._root}/proc/{pid}" for pid in processes):
            with suppress(OSError):
                status = _read(f"{folder}/status")
                memory += 1024 * sum(map(int, _PRIVATE_KIB.findall(status)))
                threads += sum(map(int, _THREADS.findall(status)))
                # After the name come the state, and from the twelfth field the four times.
                fields = _read(f"{folder}/stat").rpartition(b") ")[2].split()
                is_busy |= fields[0] in (b"R", b"D")
                ticks += sum(map(int, fields[11:15]))
                unmapped |= _memory_files(folder)
        cpu_seconds = ticks / os.sysconf("SC_CLK_TCK")
        if (
            is_busy
            or self._last_busy is None
            or cpu_seconds > self._cpu_seconds + _IDLE_CPU_SECONDS
        ):
            self._last_busy, self._cpu_seconds = time.monotonic(), cpu_seconds
        if threads > limits.RUN_THREADS:
            raise SandboxLimitError(f"started more than {limits.RUN_THREADS:,} threads")
        if memory + sum(unmapped.values()) > limits.RUN_MEMORY_BYTES:
            raise SandboxLimitError(f"used more than {limits.RUN_MEMORY_BYTES >> 30} GiB of memory")

    def _check_folders(self) -> None:
        for usage in (os.statvfs(self._root + folder) for folder in self._writable):
            if usage.f_files - usage.f_ffree > limits.RUN_WRITTEN_FILES:
                raise SandboxLimitError(f"wrote more than {limits.RUN_WRITTEN_FILES:,} files")
            if not usage.f_bfree:
                raise SandboxLimitError(f"wrote {limits.RUN_WRITTEN_BYTES // limits.MIB} MiB")


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _memory_files(process: str) -> dict[int, int]:
    """Give the size of each file from memfd_create, by inode. No process is charged for those."""
    sizes = {}
    for number in os.listdir(f"{process}/fd"):
        file = f"{process}/fd/{number}"
        if os.readlink(file).startswith("/memfd:"):
            status = os.stat(file)
            sizes[status.st_ino] = 512 * status.st_blocks
    return sizes
