"""Results go to stdout; progress and messages to stderr. All scanned text is made printable here."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TextIO

from closurescan.model.codec import json_text
from closurescan.model.progress import Progress, Stage
from closurescan.model.text import printable, without_credentials
from closurescan.report.lines import Line

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.5
_SLOW_SECONDS = 10
_LOGGED_EVERY_SECONDS = 30
_LOG = logging.getLogger("closurescan")


def show(lines: Iterable[Line]) -> None:
    forced = os.environ.get("FORCE_COLOR") or os.environ.get("CLICOLOR_FORCE")
    has_colour = (forced or _is_terminal(sys.stdout)) and not os.environ.get("NO_COLOR")
    pieces = []
    for line in lines:
        for text, style in line:
            piece = printable(text)
            if has_colour and style:
                from rich.style import Style

                piece = Style.parse(style).render(piece)
            pieces.append(piece)
        pieces.append("\n")
    write("".join(pieces))


def show_json(**fields: object) -> None:
    write(json_text(**fields))


def write(text: str | bytes) -> None:
    if isinstance(text, str):
        text = text.encode(sys.stdout.encoding, "replace")
    try:
        sys.stdout.buffer.write(text)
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
    """Prints the log of --verbose, with times and without credentials."""

    def emit(self, record: logging.LogRecord) -> None:
        say(f"[{record.relativeCreated / 1000:.2f} s] {without_credentials(record.getMessage())}")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def progress() -> "closing[_Logged | _Bar]":
    if _LOG.handlers or not _is_terminal(sys.stderr):
        return closing(_Logged())
    return closing(_Bar())


class _Logged(Progress):
    """Tells of progress in a log: nothing of quick work, and a line now and then of slow work."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._began = time.monotonic()
        self._next_line = self._began + _SLOW_SECONDS
        self._stage = self._counted = Stage("starting")
        self._closed = threading.Event()
        threading.Thread(target=self._keep_talking, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def show(self, stage: Stage) -> None:
        self._stage = stage
        if stage.done or stage.total == 0:
            return
        is_an_interlude = stage.total is None and self._counted.has_steps_left
        if stage.total:
            self._counted = stage
        is_late = stage.began - self._began > _SLOW_SECONDS
        if stage.is_slow or (is_late and not is_an_interlude):
            self._next_line = stage.began + _LOGGED_EVERY_SECONDS
            say(stage.description + (f" ({stage.total:,})" if stage.total else ""))

    def _keep_talking(self) -> None:
        """A step may wait for a disk or a server, and then tells of no progress itself."""
        while not self._closed.wait(1):
            now, stage = time.monotonic(), self._stage
            if now < self._next_line:
                continue
            self._next_line, spent = now + _LOGGED_EVERY_SECONDS, now - stage.began
            state = f"{spent:,.0f} s so far"
            if stage.total and stage.done and stage.has_steps_left:
                left = spent * (stage.total - stage.done) / stage.done
                state = f"{stage.done:,} of {stage.total:,}, about {left:,.0f} s left"
            say(f"{stage.description}: {state}")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            say(f"warning: {message}")


class _Bar(Progress):
    """Shows progress on a terminal after a moment, so a quick scan neither flickers nor loads rich."""

    def __init__(self) -> None:
        self._timer = threading.Timer(_QUIET_SECONDS, self._appear)
        self._lock = threading.Lock()
        self._bar: rich.progress.Progress | None = None
        self._stage = Stage("starting")
        self._warnings: dict[str, None] = {}
        self._timer.start()

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._bar:
            self._bar.stop()
        for warning in self._warnings:
            say(f"warning: {warning}")

    def show(self, stage: Stage) -> None:
        with self._lock:
            if self._bar and stage is self._stage:
                self._bar.update(self._bar.task_ids[0], completed=stage.done)
            else:
                self._stage = stage
                self._show_stage()

    def warn(self, message: str) -> None:
        self._warnings[message] = None

    def _appear(self) -> None:
        from rich import progress
        from rich.console import Console

        with self._lock:
            self._bar = progress.Progress(
                progress.SpinnerColumn(),
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn("{task.completed}/{task.total}"),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._show_stage()
            self._bar.start()

    def _show_stage(self) -> None:
        if self._bar:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            description, total = printable(self._stage.description), self._stage.total or None
            self._bar.add_task(description, total=total, completed=self._stage.done)
