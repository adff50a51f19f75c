"""Runs jobs on a Dask cluster. Its workers need only the binary caches."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from closurescan import __version__
from closurescan.errors import ClosurescanError, UsageError
from closurescan.model.text import clipped, without_credentials
from closurescan.scanner.workers import Job, Result, Workers

_IN_FLIGHT = 256
_CONNECT_SECONDS = 15
_WAIT_FOR_WORKERS_SECONDS = 300


class ClusterWorkers(Workers):
    """Runs jobs on a Dask cluster."""

    shares_our_cache = False

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: install closurescan's `dask` extra") from None
        self._dask: Any = distributed
        self._address = without_credentials(address)
        # We word its failures ourselves.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = self._dask.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except ValueError as error:
            raise UsageError(f"--scheduler {self._address}: {error}") from None
        except OSError:
            raise ClosurescanError(f"no Dask scheduler answers at {self._address}") from None

    def map(
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | None]]:
        waiting = iter(jobs)
        running: dict[Any, Job] = {}
        while True:
            batch = list(islice(waiting, _IN_FLIGHT - len(running)))
            if not batch and not running:
                return
            try:
                for job in batch:
                    running[self._client.submit(_run, __version__, function, job, pure=False)] = job
                for future in self._finished(list(running)):
                    yield running.pop(future), self._result(future)
            except ClosurescanError:
                raise
            except Exception as error:
                why = clipped(f"{type(error).__name__}: {error}", 300)
                raise ClosurescanError(f"the cluster at {self._address} failed: {why}") from None

    def _finished(self, futures: list[Any]) -> list[Any]:
        while not (done := [future for future in futures if future.done()]):
            try:
                with self._client.as_current():
                    self._dask.wait(futures, timeout=10, return_when="FIRST_COMPLETED")
            except TimeoutError:
                self._client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_SECONDS)
        return done

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except self._dask.KilledWorker:
            return None

    def close(self) -> None:
        self._client.close()


def _run(version: str, function: Callable[[Job], Result], job: Job) -> Result:
    if version != __version__:
        raise ClosurescanError(f"a worker has closurescan {__version__}, and this is {version}")
    return function(job)
