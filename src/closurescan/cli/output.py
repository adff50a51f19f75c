"""Results go to stdout; progress and messages to stderr. All scanned text is made printable here."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TextIO

from closurescan.model.codec import json_text
from closurescan.model.progress import Progress
from closurescan.model.text import printable, without_credentials
from closurescan.report.lines import Line

_QUIET_SECONDS = 0.5
_SLOW_SECONDS = 10
_LOGGED_EVERY_SECONDS = 30
_LOG = logging.getLogger("closurescan")


def show(lines: Iterable[Line]) -> None:
    safe = [[(printable(text), style) for text, style in line] for line in lines]
    forced = os.environ.get("FORCE_COLOR") or os.environ.get("CLICOLOR_FORCE")
    if os.environ.get("NO_COLOR") or not (forced or _is_terminal(sys.stdout)):
        write("".join("".join(text for text, _ in line) + "\n" for line in safe))
        return
    from rich.style import Style

    def styled(line: Line) -> str:
        return "".join(Style.parse(style or "none").render(text) for text, style in line)

    write("".join(styled(line) + "\n" for line in safe))


def show_json(**fields: object) -> None:
    write(json_text(**fields))


def write(text: str | bytes) -> None:
    data = text.encode(sys.stdout.encoding, "replace") if isinstance(text, str) else text
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Or Python would try once more, and complain, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # as after `| head`, which has all it wants
            raise


def say(message: str) -> None:
    with suppress(OSError):
        # It is one write, since workers and threads share the stream.
        sys.stderr.write(f"closurescan: {printable(message)}\n")
        sys.stderr.flush()


def show_log() -> None:
    _LOG.setLevel(logging.DEBUG)
    _LOG.handlers = [_LogLines()]


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"[{record.relativeCreated / 1000:.2f} s] {without_credentials(record.getMessage())}")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@contextmanager
def progress() -> Iterator[Progress]:
    if _LOG.handlers or not _is_terminal(sys.stderr):
        with closing(_Logged()) as logged:
            yield logged
        return
    from closurescan.cli.progress_bar import ProgressBar

    with ProgressBar(_QUIET_SECONDS, say) as bar:
        yield bar


class _Logged(Progress):
    """For a log: silent about quick work, and a line now and then about slow work."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._began = self._stage_began = time.monotonic()
        self._next_line = self._began + _SLOW_SECONDS
        self._description, self._total, self._done = "", 0, 0
        self._closed = threading.Event()
        threading.Thread(target=self._keep_talking, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def stage(self, description: str, total: int | None = None) -> None:
        self._description, self._total, self._done = description, total or 0, 0
        self._stage_began = time.monotonic()
        is_slow = description.startswith(("copying", "building"))
        if total != 0 and (is_slow or self._stage_began - self._began > _SLOW_SECONDS):
            self._next_line = self._stage_began + _LOGGED_EVERY_SECONDS
            say(description + (f" ({total:,})" if total else ""))

    def advance(self, steps: int = 1) -> None:
        self._done += steps

    def _keep_talking(self) -> None:
        """A step may wait for a disk or a server, and then tells of no progress itself."""
        while not self._closed.wait(1):
            now, done, total = time.monotonic(), self._done, self._total
            if now > self._next_line and self._description:
                self._next_line, spent = now + _LOGGED_EVERY_SECONDS, now - self._stage_began
                if 0 < done < total:
                    state = (
                        f"{done:,} of {total:,}, about {spent * (total - done) / done:,.0f} s left"
                    )
                else:
                    state = f"{spent:,.0f} s so far"
                say(f"{self._description}: {state}")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            say(f"warning: {message}")
