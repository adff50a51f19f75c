"""Progress on a terminal."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from closurescan.model.progress import Progress, Stage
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
        self._stage = Stage("starting")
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
