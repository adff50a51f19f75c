"""Describes an exception from inside the sandbox. Like probe.py, it runs under any Python."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import TracebackType

LONGEST_CHAIN = 20
READ_ONLY = 30  # EROFS


def tell_of(error: BaseException, tell: "Callable[..., None]") -> None:
    gives_up = isinstance(error.__context__, ImportError)
    if isinstance(error, SystemExit) and isinstance(error.code or 0, int) and not gives_up:
        tell("exited", int(error.code or 0))
    tell("classes", *(each.__name__ for each in type(error).__mro__))
    if is_on_purpose(error):
        tell("on-purpose")
    for folder in sys.path:
        if isinstance(folder, str) and folder and not os.path.exists(folder):
            tell("absent", folder)
    chain = [error]
    for each in chain:
        tell("error", type(each).__name__ + ": " + text_of(each))
        for frame in reversed(frames_of(each)):
            tell("frame", *frame)
        earlier = each.__cause__ or each.__context__
        if earlier and len(chain) < LONGEST_CHAIN:
            chain.append(earlier)


def frames_of(error: BaseException) -> "list[tuple[str, int, str]]":
    frames = []
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        frames.append((code.co_filename, trace.tb_lineno or 0, code.co_name))
        trace = trace.tb_next
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno or 0, "<module>"))
    return frames


def text_of(error: BaseException) -> str:
    try:
        if isinstance(error, OSError):
            spell_out_file(error)
        return str(error)
    except Exception:
        return ""


def spell_out_file(error: OSError) -> None:
    """Only its whole path shows that a file lies in the store."""
    is_refused_write = error.errno == READ_ONLY and isinstance(error.filename, str)
    if is_refused_write and not os.access(".", os.W_OK):
        error.filename = os.path.abspath(error.filename)


def is_on_purpose(error: BaseException) -> bool:
    """Tell whether Python code chose to raise it, with `raise`, `assert` or `sys.exit`."""
    if isinstance(error, SystemExit):
        return True
    last = innermost(error)
    # This is only how an object says that it has no such attribute.
    if isinstance(error, AttributeError) and last.tb_frame.f_code.co_name == "__getattr__":
        return False
    try:
        raise ValueError  # The number of the instruction differs between releases.
    except ValueError as sample:
        return instruction_at(last) == instruction_at(innermost(sample))


def innermost(error: BaseException) -> "TracebackType":
    trace = error.__traceback__
    assert trace is not None
    while trace.tb_next:
        trace = trace.tb_next
    return trace


def instruction_at(trace: "TracebackType") -> bytes:
    if trace.tb_frame.f_code.co_filename.endswith((".pyx", ".pxd", ".pxi")):
        return b""  # Cython makes up frames for its C code.
    return trace.tb_frame.f_code.co_code[trace.tb_lasti : trace.tb_lasti + 1]
