"""Ends the program cleanly on Ctrl-C, SIGTERM or SIGHUP, wherever the signal happens to land."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.01


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Unwind the stack, so that child processes are ended too, and exit as a shell expects."""
    our_pid = os.getpid()
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        if frame and frame.f_code is retry.__code__:  # It would be lost here too.
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        elif os.getpid() == our_pid:  # A fresh worker still has this handler, and ends with us.
            received.append(number)
            raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit

    def retry(lost: "sys.UnraisableHookArgs") -> None:
        """Python prints and then drops what is raised in a finalizer or in a fork's hooks."""
        if received and isinstance(lost.exc_value, KeyboardInterrupt | SystemExit):
            signal.signal(signal.SIGALRM, unwind)
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        else:
            sys.__unraisablehook__(lost)

    ending = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM)
    handled = [number for number in ending if signal.getsignal(number) is not signal.SIG_IGN]
    try:
        sys.unraisablehook = retry
        for number in handled:
            signal.signal(number, unwind)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:  # On its way here, the exception may have been wrapped in another.
            sys.exit(128 + received[0])
