"""Progress on a terminal."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from closurescan.model.progress import Progress
from closurescan.model.text import printable

if TYPE_CHECKING:
    import rich.progress


class ProgressBar(Progress):
    """Appears only after a moment: a quick scan neither flickers nor waits for rich to load."""

    def __init__(self, delay: float, say: Callable[[str], None]) -> None:
        self._say = say
        self._timer = threading.Timer(delay, self._appear)
        self._lock = threading.Lock()
        self._bar: rich.progress.Progress | None = None
        self._description, self._total, self._done = "", 0, 0
        self._warnings: dict[str, None] = {}

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._bar:
            self._bar.stop()
        for warning in self._warnings:
            self._say(f"warning: {warning}")

    def stage(self, description: str, total: int | None = None) -> None:
        with self._lock:
            self._description, self._total, self._done = printable(description), total or 0, 0
            self._show_stage()

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self._done += steps
            if self._bar:
                self._bar.advance(self._bar.task_ids[0], steps)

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
            self._bar.add_task(self._description, total=self._total or None, completed=self._done)
