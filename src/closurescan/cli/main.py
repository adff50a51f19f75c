"""The entry point: turns each way of ending into an exit status."""

import atexit
import gc
import sys
from typing import NoReturn

from closurescan.cli.signals import ending_on_signals
from closurescan.errors import ClosurescanError

_CRASHED = 70  # EX_SOFTWARE in sysexits.h


def main() -> NoReturn:
    # A scan makes millions of objects and keeps most. Looking among them for cycles, as it goes
    # and again at exit, took a fifth of its time.
    gc.set_threshold(400_000)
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
