"""The entry point: turns each way of ending, a signal among them, into an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from closurescan.errors import ClosurescanError

_CRASHED = 70  # EX_SOFTWARE in sysexits.h
_RETRY_SECONDS = 0.01


def main() -> NoReturn:
    # A scan makes millions of objects and keeps most. Looking among them for cycles, as it goes
    # and again at exit, took a fifth of its time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        with ending_on_signals():
            status = _run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    except ClosurescanError as error:
        _fail(str(error), error.exit_status)
    except (OSError, MemoryError) as error:
        _fail(str(error) or "out of memory", 3)
    except Exception:
        # Scripts read status 1, Python's own, as a finding, and 3 as an incomplete run.
        import traceback

        traceback.print_exc()
        _fail("that is a bug in closurescan; please report it", _CRASHED)
    sys.exit(status)


def _run(argv: list[str]) -> int:
    from closurescan.cli.program import run  # Ctrl-C is handled while this loads.

    return run(argv)


def _fail(message: str, status: int) -> NoReturn:
    from closurescan.cli.output import say

    say(f"error: {message}")
    sys.exit(status)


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
