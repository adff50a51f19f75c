"""Reads how a failed import or a crash ended, from its traceback in a log."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from closurescan.closure.runtimes.systems import is_part_of_glibc
from closurescan.model.traces import Ending, Frame, Outcome
from closurescan.scanner.diagnosis.log_text import Passage

# The words for each signal of a crash, as faulthandler and shells print them.
_SIGNALS = {
    "SIGSEGV": "Segmentation fault",
    "SIGABRT": "Aborted",
    "SIGILL": "Illegal instruction",
    "SIGBUS": "Bus error",
    "SIGFPE": "Floating point exception",
}
KEYWORDS = (
    b"<module>", b"ERROR collecting", b"module&gt;", b"cmodule\\", b"Fatal Python", b"core dump",
    b"signal SIG", b"egmentation fault", b"llegal instruction", b"Bus error", b"point exception",
    b" Aborted",
)  # fmt: skip
_IN = r"(?:[:,]?\s*in\s*(?P<function><\w+>|__getattr__|import_module|))"
_PYTHONS_FRAME = rf"""File\s*"(?P<file>[^"]{{1,1000}})",\s*line\s*(?P<line>\d+){_IN}?"""
# As pytest, Rich and IPython begin a line.
_SHORT_FRAME = (
    rf"(?:File\s*|(?=\S+\s*in\b))(?P<file>[\w./~][^\s:]{{0,1000}}\.py):(?P<line>\d+){_IN}?"
)
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_PYTESTS_LAST_LINE = r"([^\s:]{1,1000}\.py):(\d{1,9}): (\w+Error)"
_ERROR = (
    r"(?:\w+\.)*([A-Z]\w*[a-z]\w*(?=:\s*\S)|[A-Z]\w*(?:Error|Exception)\b|(?<=\.)\w*error(?=:))"
)
_MOST_LINES_OF_SOURCE = 30
# An application's script. The tools of a Python build are named for their Python.
_PROGRAM_IN_THE_STORE = re.compile(r"/[0-9a-z]{32}-(?!python|pypy)[^/]+/bin/[^/]+\Z")
_CHAINED = r"During\s*handling\s*of\s*the|The\s*above\s*exception\s*was"
_SIGNAL = "|".join(words.replace(" ", r"[\s-]*") for words in _SIGNALS.values())
_FATAL = rf"Fatal\s*Python\s*error:\s*({_SIGNAL})"
_KILLED = (
    rf"(?i)(?:line\s*\d+:\s*\d+\s*|zsh:\s*|\]\s+\d+\s+)({_SIGNAL})|({_SIGNAL})\s*\(core\s*dumped\)"
    rf"|(?:terminated by|killed by|with) signal ({'|'.join(_SIGNALS)})"
    r"|(?-i:(?P<bare>Segmentation fault|Illegal instruction))"
)
_NATIVE_FRAME = (
    r"""\((\S+\.so[\d.]*) \+ 0x|\) from (/\S+\.so[\d.]*)|Binary file "([^"]+\.so[\d.]*)\""""
)


def endings_in(passage: Passage) -> Iterator[Ending]:
    if not re.search(rf"(?i)\.py\b|<module>|{_SIGNAL}|signal SIG", passage.text):
        return
    whole = passage.widened()
    yield from _exceptions_in(whole)
    yield from _crashes_in(whole)
    yield from _in_pytests_long_form(whole)


def _in_pytests_long_form(passage: Passage) -> Iterator[Ending]:
    """There the place comes after the error, and no frame says whether it is a module's."""
    text = passage.text
    for line in passage.line_spans():
        place = re.compile(_PYTESTS_LAST_LINE).fullmatch(text, *line)
        if place is None or (start := text.rfind(f"{place[3]}: ", 0, line[0])) < 0:
            continue
        heading = re.findall(r"__ ([^_]{5,200})", text[:start])[-1:]
        is_import = place[3] in _IMPORT_ERRORS or "ERROR collecting" in "".join(heading)
        if is_import:
            frame = Frame(place[1], int(place[2]), "<module>")
            yield Ending(Outcome.FAILED, passage.sentence_from(start), (), (frame,))


def _exceptions_in(passage: Passage) -> Iterator[Ending]:
    text, start = passage.text, 0
    frames: list[Frame] = []  # of the traceback that is being read, the innermost first
    chained: list[tuple[str, tuple[Frame, ...]]] = []  # the exceptions that have led to it
    matches = _frames_in(passage)
    for found, following in zip_longest(matches, matches[1:]):
        if not frames:
            start = found.start()
        frames.insert(0, _frame(found))
        end = following.start() if following else len(text)
        errors = list(_errors_between(passage, found.end(), end))
        if not errors:
            continue
        error_start, error = errors[0]
        if re.search(_CHAINED, text[error_start:end]):
            chained.insert(0, (error, tuple(frames)))
        else:
            is_in_focus = passage.is_in_focus(start, error_start + len(error))
            if is_in_focus and _is_import_or_start(error, frames):
                # An error that quotes another goes on with that one's line.
                earlier = tuple(words for words, _ in chained) + tuple(e for _, e in errors[1:2])
                stacks = tuple(stack for _, stack in chained)
                yield Ending(Outcome.FAILED, error, earlier, tuple(frames), stacks)
            chained = []
        frames = []


def _frames_in(passage: Passage) -> list[re.Match[str]]:
    frames = []
    for found in re.finditer(_PYTHONS_FRAME, passage.text):
        # Without a comma it is faulthandler's, which lists frames the other way round.
        if not re.search(r"line\s*\d+\s*in", found[0]):
            frames.append(found)
    for line in passage.line_spans():
        if short := re.compile(_SHORT_FRAME).match(passage.text, *line):
            frames.append(short)
    return sorted(frames, key=lambda found: found.start())


def _errors_between(passage: Passage, start: int, end: int) -> Iterator[tuple[int, str]]:
    """Yield each line that begins with the name of an exception, with its offset."""
    for at in passage.line_starts(start, end)[:_MOST_LINES_OF_SOURCE]:
        if name := re.match(_ERROR, passage.text[at : at + 200]):
            yield at, passage.sentence_from(at + name.start(1))


def _is_import_or_start(error: str, frames: list[Frame]) -> bool:
    """Any other exception is the business of the program's user."""
    if error.startswith(_IMPORT_ERRORS):
        return True
    if any(frame.function == "<module>" and _is_imported(frame, frames) for frame in frames):
        return True
    return bool(_PROGRAM_IN_THE_STORE.search(frames[-1].file)) and "Interrupt" not in error


def _is_imported(frame: Frame, frames: list[Frame]) -> bool:
    """The outermost code is a script, unless the log has lost the frames above it."""
    is_script = frame.file.endswith(("/__main__.py", ">")) or "/bin/" in frame.file
    return not is_script and (frame is not frames[-1] or "-packages/" in frame.file)


def _crashes_in(passage: Passage) -> Iterator[Ending]:
    text = passage.text
    for found in passage.matches(_FATAL):
        _, _, current = text[found.end() :].rpartition("Current thread 0x")
        thread = re.split(r"\s*(?:Thread 0x|Extension modules)", current, maxsplit=2)
        frames = map(_frame, re.finditer(_PYTHONS_FRAME, thread[0] or "".join(thread[1:2])))
        library = _library_in(text[found.end() :])
        yield Ending(Outcome.CRASHED, _signal(found[1]), (), tuple(frames), library=library)
    for found in passage.matches(_KILLED):
        begins_a_line = passage.line_starts(found.start(), found.start() + 1)
        if found["bare"] and not begins_a_line:
            continue
        checked = re.findall(r"can\s*be\s*imported:\s*([A-Za-z_][\w.]*)", text[: found.start()])
        imported = tuple(Frame(name, 0, "<module>") for name in checked[-1:])
        library = _library_in(text[found.end() :])
        words = found[found.lastindex or 0]
        yield Ending(Outcome.CRASHED, _signal(words), (), imported, library=library)


def _frame(found: re.Match[str]) -> Frame:
    file, line, function = found.groups()
    # Only a syntax error's frame, and IPython's for a module, name no function.
    return Frame(file, int(line[:9]), "<module>" if function is None else function)


def _signal(words: str) -> str:
    letters = re.sub(r"\W", "", words).lower()
    return next(
        f"{name} ({said})"
        for name, said in _SIGNALS.items()
        if letters in (name.lower(), said.replace(" ", "").lower())
    )


def _library_in(stack: str) -> str | None:
    """Name the innermost library of a native stack, short of those that only deliver the signal."""
    for groups in re.findall(_NATIVE_FRAME, stack):
        file = "".join(groups)
        name = file.rpartition("/")[2]
        if not is_part_of_glibc(name) and "libpython" not in name:
            return file
    return None
