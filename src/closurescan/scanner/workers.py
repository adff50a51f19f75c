"""Where jobs run: in this process, or in a pool of them on this machine."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from closurescan.imports.running.staging import gain_right_to_mount

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor
    from multiprocessing.connection import Connection

Job = TypeVar("Job")
Result = TypeVar("Result")


class Workers:
    """Runs each job here and now."""

    shares_our_cache = True
    count = 1

    def map(
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | None]]:
        """Yield each job with its result, in any order. That is None if it has killed its worker."""
        return ((job, function(job)) for job in jobs)

    def close(self) -> None:
        pass


class ProcessWorkers(Workers):
    """Runs jobs in processes of this machine."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: ProcessPoolExecutor | None = None
        self._lifeline: list[Connection] = []

    def map(
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | None]]:
        waiting = iter(jobs)
        while suspects := (yield from self._until_a_death(function, waiting, 3 * self.count)):
            # Any of the jobs in flight may have been the killer, so each is tried alone.
            for job in suspects:
                if (yield from self._until_a_death(function, iter([job]), 1)):
                    yield job, None

    def _until_a_death(
        self, function: Callable[[Job], Result], jobs: Iterator[Job], width: int
    ) -> Generator[tuple[Job, Result], None, list[Job]]:
        """Yield results until a worker dies. Return the jobs that were lost with it."""
        from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait

        running: dict[Future[Result], Job] = {}
        submitting: list[Job] = []
        try:
            while True:
                submitting = list(islice(jobs, width - len(running)))
                while submitting:
                    future = self._started().submit(_work, function, submitting[0])
                    running[future] = submitting[0]
                    del submitting[0]
                if not running:
                    return []
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    yield running.pop(future), result
        except BrokenExecutor:
            self.close()
            return [*running.values(), *submitting]

    def _started(self) -> "ProcessPoolExecutor":
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        if self._pool is None:
            # A fork starts in a millisecond, and does not import the caller's __main__ again.
            context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
            self._lifeline = list(context.Pipe(duplex=False))
            self._pool = ProcessPoolExecutor(self.count, context, _serve, tuple(self._lifeline))
        return self._pool

    def close(self) -> None:
        if self._pool is not None:
            for end in self._lifeline:
                end.close()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _work(function: Callable[[Job], Result], job: Job) -> Result:
    result = function(job)
    # What the job has left is quickest to free now, and the next one reuses the room.
    gc.collect(0)
    return result


def _serve(*lifeline: "Connection") -> None:
    """Make a worker end when its parent lets go of the pipe, even by kill -9."""
    ours, parents = lifeline
    parents.close()
    gc.freeze()  # A search among the parent's objects would copy all their pages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, no exit status can be had.
    if sys.platform == "linux":
        gain_right_to_mount()

    def watch() -> None:
        ours.poll(None)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
