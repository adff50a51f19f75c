"""Reads how a program has ended from its exit status and what it has printed."""

import re
import signal

from closurescan.model.loading import Kind
from closurescan.nix.subprocesses import Completed
from closurescan.scanner.diagnosis.endings import want_in
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.logs import errors_in_text
from closurescan.scanner.diagnosis.messages import LoggedError

_USAGE = re.compile(r"(?im)^\W*usage\b|\btry .{,60}--help|^.*arguments? (?:is|are) required")
# How Python, Node, Java, Go, Rust, Ruby and Lua tell of an error that nothing has caught.
_UNCAUGHT = re.compile(
    r"(?m)Traceback \(most recent call last\)|^Node\.js v\d|^Exception in thread |^goroutine \d+ "
    r"|^thread .* panicked at |:\d+:in .* \([\w:]+Error\)$|^stack traceback:"
)
_NO_MAIN_MODULE = re.compile(r"(?m)python[\d.]*: No module named ([\w.]+)")


def asks_for_arguments(end: Completed) -> bool:
    return _USAGE.search(end.stderr) is not None and not has_died(end) and not errors_at(end)


def has_died(end: Completed) -> bool:
    is_signal = end.status < 0 and -end.status not in (signal.SIGTERM, signal.SIGINT)
    return is_signal or _UNCAUGHT.search(_after_usage(end)) is not None


def errors_at(end: Completed) -> list[LoggedError]:
    """List the errors that may have ended it. It has got past those before it asked for something."""
    text = _after_usage(end)
    if not fault_in(text):
        lines = text.splitlines()
        asking = [number for number, line in enumerate(lines) if want_in(line)]
        if asking:
            text = "\n".join(lines[asking[-1] + 1 :])
    errors = errors_in_text(text).errors
    errors += (LoggedError(Kind.MISSING_MODULE, name) for name in _NO_MAIN_MODULE.findall(text))
    return errors


def _after_usage(end: Completed) -> str:
    return _USAGE.split(end.stderr)[-1]
