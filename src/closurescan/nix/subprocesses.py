"""The one place that starts subprocesses."""

import logging
import os
import selectors
import shlex
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from closurescan import limits
from closurescan.errors import ClosurescanError, MemoryLimitError, TimeLimitError
from closurescan.model.text import clipped, without_credentials

DISCARDED = subprocess.DEVNULL
_POLL_SECONDS = 0.05
_KEPT_STDERR_LINES = 2000
# These flags carry the user's own text, which may hold a secret, this many words further on.
_PRIVATE_WORD = {"--arg": 2, "--argstr": 2, "--option": 2, "--setenv": 2, "--expr": 1, "--apply": 1}
_log = logging.getLogger(__name__)


class Completed(NamedTuple):
    """This says how a subprocess has ended, and what it has printed."""

    status: int
    stdout: str
    stderr: str


def clean_environment() -> dict[str, str]:
    """Ours, less the loader's variables, which can break Nix itself, and less our own secrets."""
    hidden = ("LD_", "CLOSURESCAN_")
    return {name: value for name, value in os.environ.items() if not name.startswith(hidden)}


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | int | None = None,
    merges_output: bool = False,
    consume: Callable[[str], bool] | None = None,
    max_memory: int | None = None,
    cancelled: Callable[[], bool] | None = None,
    pass_fds: Sequence[int] = (),
    started: Callable[[int], None] | None = None,
    watch: Callable[[], None] | None = None,
    wrapper: Sequence[str] = (),
) -> Completed:
    """Run a command in a process group of its own, which ends however this call does.

    `consume` sees each line of stderr. A line for which it returns true is a sign of progress:
    it restarts the time limit, and is left out of the result. `started` is given the process id.
    `watch` is called many times a second, and may raise to end the command. `wrapper` is a
    bubblewrap to run it under. With `merges_output`, what it prints to stdout counts as stderr.
    """
    name = os.path.basename(argv[0])
    try:
        child = subprocess.Popen(
            [*wrapper, *argv],
            env=clean_environment() if env is None else env,
            cwd=cwd,
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.STDOUT if merges_output else subprocess.PIPE,
            start_new_session=True,
            pass_fds=pass_fds,
        )
    except OSError as error:
        raise ClosurescanError(f"cannot run {argv[0]}: {error.strerror}") from error
    with _ended_afterwards(child, argv):
        if started:
            started(child.pid)
        output = _Output(child, consume)
        began = time.monotonic()
        while not output.read_until_exit():
            if time.monotonic() - max(began, output.last_progress) > timeout:
                raise TimeLimitError(f"{name} did not finish within {timeout:g} s")
            if max_memory and _resident_bytes(child.pid) > max_memory:
                raise MemoryLimitError(f"{name} used more than {max_memory // limits.MIB} MiB")
            if len(output.stdout) > limits.OUTPUT_BYTES:
                raise ClosurescanError(f"{name} printed more than can be read")
            if cancelled and cancelled():
                raise ClosurescanError(f"{name} was cancelled")
            if watch:
                watch()
        status = child.returncode
        if wrapper and 128 < status < 128 + signal.NSIG:  # It reports a signal as a shell does.
            status = 128 - status
        return Completed(status, _text(output.stdout), "\n".join(output.stderr))


@contextmanager
def _ended_afterwards(child: "subprocess.Popen[bytes]", argv: Sequence[str]) -> Iterator[None]:
    began = time.monotonic()
    try:
        with child:
            try:
                yield
            finally:
                _end_group(child)
    finally:
        if _log.isEnabledFor(logging.DEBUG):
            seconds = time.monotonic() - began
            _log.debug("ran for %.2f s, status %s: %s", seconds, child.returncode, _shown(argv))


def _shown(argv: Sequence[str]) -> str:
    private = {i + _PRIVATE_WORD[word] for i, word in enumerate(argv) if word in _PRIVATE_WORD}
    words = ("…" if i in private else shlex.quote(word) for i, word in enumerate(argv))
    return clipped(without_credentials(" ".join(words)), 600)


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    try:
        if child.poll() is None:
            # Nix starts builders in sessions of their own, and ends them only if asked nicely.
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(child.pid, signal.SIGTERM)
                child.wait(timeout=1)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


class _Output:
    """Collects what a child prints, without ever blocking for long."""

    def __init__(
        self, child: "subprocess.Popen[bytes]", consume: Callable[[str], bool] | None
    ) -> None:
        self.stdout = bytearray()
        self.stderr: deque[str] = deque(maxlen=_KEPT_STDERR_LINES)
        self.last_progress = 0.0
        self._child = child
        self._consume = consume
        self._partial_line = b""
        self._pipes = selectors.PollSelector()
        for pipe in filter(None, (child.stdout, child.stderr)):
            self._pipes.register(pipe, selectors.EVENT_READ)

    def read_until_exit(self) -> bool:
        """Read for a moment. True once the child has exited and its output is in."""
        if not self._pipes.get_map():
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout=_POLL_SECONDS)
            return self._child.returncode is not None
        ready = self._pipes.select(_POLL_SECONDS)
        for key, _ in ready:
            data = os.read(key.fd, 1 << 16)
            if not data:
                self._pipes.unregister(key.fileobj)
            if key.fileobj is self._child.stdout and self._child.stderr:
                self.stdout += data
            else:
                self._take_stderr(data)
        if ready or self._child.poll() is None:
            return False
        # The child is gone, but something that it left behind holds the pipes open.
        self._take_stderr(b"")
        return not self._pipes.select(0)

    def _take_stderr(self, data: bytes) -> None:
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        if self._partial_line and (not data or len(self._partial_line) > 4 * limits.MIB):
            lines.append(self._partial_line)
            self._partial_line = b""
        for line in map(_text, lines):
            if self._consume and self._consume(line):
                self.last_progress = time.monotonic()
            else:
                self.stderr.append(line[: 1 << 16])


def _text(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogateescape")


def _resident_bytes(pid: int) -> int:
    """Count those of a process and of all that it has started."""
    size = 0
    with suppress(OSError, IndexError):
        with open(f"/proc/{pid}/statm") as statm:
            size = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        with open(f"/proc/{pid}/task/{pid}/children") as children:
            size += sum(_resident_bytes(int(child)) for child in children.read().split())
    return size
