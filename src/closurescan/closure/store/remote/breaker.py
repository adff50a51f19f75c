"""Stops asking a cache that is down, and tries it again now and then."""

import time
from collections.abc import Callable
from typing import TypeVar

from closurescan.closure.store.remote.transport import with_retries
from closurescan.errors import TransientError

T = TypeVar("T")
_PAUSE_SECONDS = 15


class Breaker:
    """Without it, a sweep would wait out every retry for each of ten thousand paths."""

    def __init__(self, failures_that_mean_down: int) -> None:
        self._patience = failures_that_mean_down
        self._failures_in_a_row = 0
        self._last_failure = ""
        self._next_try = 0.0

    def guarded(self, attempt: Callable[[], T], attempts: int) -> T:
        if self._failures_in_a_row >= self._patience:
            if (wait := self._next_try - time.monotonic()) > 0:
                raise TransientError(f"it is down ({self._last_failure})", wait)
            attempts, self._next_try = 1, time.monotonic() + _PAUSE_SECONDS
        try:
            result = with_retries(attempt, attempts)
        except TransientError as error:
            self._failures_in_a_row += 1
            self._last_failure, self._next_try = str(error), time.monotonic() + _PAUSE_SECONDS
            raise
        self._failures_in_a_row = 0
        return result
