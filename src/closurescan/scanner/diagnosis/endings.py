"""Reads how a real import or program has ended: what it lacked, or which error it died of."""

import os
import re
import signal
from collections.abc import Sequence
from functools import lru_cache

from closurescan.closure.runtimes.systems import EVERYDAY_PROGRAMS
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import StorePath
from closurescan.model.traces import Ending
from closurescan.nix.subprocesses import Completed
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.log_text import passages
from closurescan.scanner.diagnosis.logs import errors_in_text
from closurescan.scanner.diagnosis.messages import KEYWORDS, LoggedError, messages_in

GPU_DRIVER = "a GPU driver"
HIDDEN_FILE = "a file that the sandbox hides"
_FROM_THE_LOADER = (
    Kind.MISSING_VERSION, Kind.MISSING_LIBRARY, Kind.MISSING_SYMBOL, Kind.BAD_FILE,
    Kind.EXECUTABLE_STACK, Kind.STATIC_TLS,
)  # fmt: skip
# Each thing that a build lacks too, and the words in which libraries miss it.
_WANTS = {
    GPU_DRIVER: r"""(?ix)
        no\ (?:nvidia|cuda|gpu|hip|rocm|opencl)[\w\ -]{0,20}(?:driver|device|gpu|platform)
        | no\ gpu\b | (?:nvidia|cuda|gpu)\ driver | (?:cuda|hip)_?error_?(?:no_?device|insufficient)
        | cuda\ is\ (?:not\ available|needed|required) | requires\ an?\ (?:nvidia\ )?gpu
        | nvml.*(?:not\ ?found|not\ ?loaded) | platform_not_found_khr | /dev/(?:nvidia|kfd|dri)""",
    "a display": r"""(?x)
        \b(?:WAYLAND_)?DISPLAY\b | (?i:
        \b(?:no|open|to|bad|needs\ a|requires\ a)\ (?:the\ |an?\ )?(?:x11?\ |wayland\ )?display\b
        | \b(?:x11?|wayland)\ (?:server|display|compositor) | no\ available\ video\ device)""",
    "a terminal": r"""(?ix)
        inappropriate\ ioctl | not\ a\ (?:tty|terminal) | \b(?:_curses|termios)\.error | /dev/tty\b
        | opening\ terminal | \bsetupterm: | \(\)\ returned\ ERR\b""",
    "the network": r"""(?ix)
        \bgaierror: | network\ is\ unreachable | failure\ in\ name\ resolution | no\ route\ to\ host
        | name\ or\ service\ not\ known | could(?:n't|\ not)\ resolve\ host | connection\ refused""",
}
_OVER_A_LIMIT = re.compile(
    r"No space left on device|File too large|Resource temporarily unavailable"
    r"|Cannot allocate memory"
)
_NO_ADDRESS_SPACE = re.compile(r"failed to map segment|cannot map zero-fill pages")
_READ_ONLY = re.compile(r"Read-only file system: b?'(/[^']*)'")
_ABSENT_FILE = re.compile(r"No such file or directory: b?'(/[^']*)'")
_ABSENT_PROGRAM = re.compile(r"No such file or directory: b?'(\w+)'")
_DATABASE_REFUSED = re.compile(
    r"OperationalError: (?:unable to open database file|attempt to write a readonly database)"
)
# These quote a name from the code, which says nothing of the machine.
_ABOUT_A_NAME = re.compile(r"(?m)^.*(?:cannot import name|No module named).*$")
_TO_WRITE = "to write outside its home, which the sandbox forbids"
_USAGE = re.compile(
    r"(?im)^\W*usage\b|\btry .{,60}--help|^.*arguments? (?:is|are) required"
    r"|^(?:\S+: ){,2}(?:missing (?:required )?(?:argument|operand)|no input file)"
)
# How Python, Node, Java, Go, Rust, Ruby and Lua tell of an error that nothing has caught.
_UNCAUGHT = re.compile(
    r"(?m)Traceback \(most recent call last\)|^Node\.js v\d|^Exception in thread |^goroutine \d+ "
    r"|^thread .* panicked at |:\d+:in .* \([\w:]+Error\)$|^stack traceback:"
)
_NO_MAIN_MODULE = re.compile(r"(?m)python[\d.]*: No module named ([\w.]+)")


def want_in(error: str) -> str | None:
    """Name what the words of an error ask of the machine, if a build would lack that too."""
    text = _ABOUT_A_NAME.sub("", error)
    for want, pattern in _WANTS.items():
        if re.search(pattern, text):
            return want
    if _outside_the_store(_READ_ONLY, text):
        return _TO_WRITE
    if any(map(os.path.exists, _outside_the_store(_ABSENT_FILE, text))):
        return HIDDEN_FILE
    return None


def withheld_from(ending: Ending, *, is_writable: bool, has_memory_limit: bool) -> str | None:
    """Name what the code would have had anywhere but in this run, if it failed for lack of that.

    A package `is_writable` if its users can write where it is installed.
    """
    error, is_os_error = ending.error, "OSError" in ending.classes
    if has_memory_limit and _NO_ADDRESS_SPACE.search(ending.all_errors):
        return "more memory than the ulimit of this scan allows"
    is_exhausted = "MemoryError" in ending.classes or error.endswith("can't start new thread")
    if is_exhausted or (is_os_error and _OVER_A_LIMIT.search(error)):
        return "more memory, disk or processes than the sandbox allows"
    if is_os_error and EVERYDAY_PROGRAMS.intersection(_ABSENT_PROGRAM.findall(error)):
        return "a program that is not in its closure, though every machine has it"
    if is_writable and _DATABASE_REFUSED.match(error):
        return _TO_WRITE
    return None


def _outside_the_store(pattern: re.Pattern[str], text: str) -> list[str]:
    return [path for path in pattern.findall(text) if not StorePath.containing(path)]


def fatal_failure(ending: Ending, failures: Sequence[Failure]) -> Failure | None:
    """Pick the failure to load that the errors speak of. Code survives many others."""
    for text in (ending.error, *ending.earlier_errors):
        told = loader_errors_in(text)
        named = [f for f in failures if any(_is_same_failure(error, f) for error in told)]
        if named:
            return max(named, key=lambda failure: failure.weight)
    return None


def tells_of(text: str, failure: Failure) -> bool:
    return any(_is_same_failure(error, failure) for error in loader_errors_in(text))


def loader_errors_in(text: str) -> list[LoggedError]:
    return [error for error in messages_within(text) if error.kind in _FROM_THE_LOADER]


@lru_cache(maxsize=16)  # Each ending is asked about several times.
def messages_within(text: str) -> tuple[LoggedError, ...]:
    errors = []
    for passage in passages([text.encode(errors="replace")], KEYWORDS):
        errors += [error for _, error in messages_in(passage)]
    return tuple(dict.fromkeys(errors))


def _is_same_failure(told: LoggedError, failure: Failure) -> bool:
    if told.kind is not failure.kind:
        return False
    if failure.kind is Kind.MISSING_LIBRARY:
        return told.soname == failure.soname
    if failure.kind is Kind.MISSING_VERSION:
        return told.version == failure.version
    if failure.kind is Kind.MISSING_SYMBOL and told.provider:
        return False  # That is a lookup by name, and no load.
    # Of several symbols that one file lacks, the loader names whichever it binds first.
    names = {os.path.basename(file) for file in (told.required_by, failure.required_by) if file}
    return len(names) == 1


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
    """The rest of a usage line may quote an error, so that is left out too."""
    *before, rest = _USAGE.split(end.stderr)
    if before:
        return rest.partition("\n")[2]
    return rest
