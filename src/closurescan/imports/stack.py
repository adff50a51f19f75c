"""Our own stack, on which the imports and calls of scanned code nest."""

import resource
import sys
from collections.abc import Callable

from closurescan import limits
from closurescan.errors import FormatError

_FRAMES_PER_LEVEL = 100  # of ours, for each import or call that is under way
_RESERVED_WORDS = 1 << 17


def run_deep(action: Callable[[], object]) -> None:
    """Run an action that calls `make_room` as it descends."""
    recursion_limit = sys.getrecursionlimit()
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    try:
        # Python 3.11 recurses in C for some calls, and does not look whether there is room.
        resource.setrlimit(resource.RLIMIT_STACK, (hard, hard))
        _in_a_large_frame(action)
    except RecursionError:
        raise FormatError("its Python code is nested too deeply to follow") from None
    finally:
        sys.setrecursionlimit(recursion_limit)  # A raised one lets C code overrun its stack.
        resource.setrlimit(resource.RLIMIT_STACK, (soft, hard))


def make_room(depth: int) -> None:
    if depth > limits.IMPORT_DEPTH:
        raise FormatError(f"its imports and calls go more than {limits.IMPORT_DEPTH:,} deep")
    if (needed := (depth + 10) * _FRAMES_PER_LEVEL) > sys.getrecursionlimit():
        sys.setrecursionlimit(needed)


def _in_a_large_frame(action: Callable[[], object]) -> None:
    action()


# CPython keeps frames in blocks of 16 KiB, and maps and unmaps one whenever the stack crosses the
# end of another. A frame of a power of two gets a block with as much again to spare.
_in_a_large_frame.__code__ = _in_a_large_frame.__code__.replace(co_stacksize=_RESERVED_WORDS)
