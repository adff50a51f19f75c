"""Finds what failed to load or to import in a log, however it was pasted."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

from closurescan.model.findings import Clues
from closurescan.model.loading import Failure, Fault, Kind
from closurescan.model.paths import StorePath, owner_of
from closurescan.scanner.diagnosis import faults, hooks, messages, tracebacks
from closurescan.scanner.diagnosis.log_text import Passage, as_utf8, passages
from closurescan.scanner.diagnosis.messages import LoggedError
from closurescan.scanner.diagnosis.python_errors import (
    failure_in,
    finds_something_absent,
    may_follow_from,
)

_CHUNK_BYTES = 4 << 20
_MOST_ERRORS = 1000
_SCRIPT_IN_THE_STORE = re.compile(
    r"/[\w/.-]*/[0-9a-z]{32}-[^\s/]+/(?:bin/[\w.+-]+|[\w/@.+-]+\.(?:[cm]?js|pl|lua))\b"
)
_FAILING_FILE = r'(?:File "|(?<![\w./]))(/[^"\s:]+)(?:", line|: error while loading)'


@dataclass
class ReadLog:
    """Reading a log gives its errors, and the paths that it names near them."""

    errors: list[LoggedError]
    mentioned: list[str]  # store paths near the errors, last first
    last_source: str | None  # the program or Python file that met the first error

    @property
    def files(self) -> list[str]:
        files = []
        for error in self.errors:
            files += [file for file in _files(error) if file]
        return files


def errors_in_file(file: IO[bytes]) -> ReadLog:
    return read_errors(iter(partial(file.read, _CHUNK_BYTES), b""))


def read_errors(chunks: Iterable[bytes]) -> ReadLog:
    """Read a log in whatever encoding it was saved."""
    return _read(as_utf8(chunks))


def errors_in_text(text: str) -> ReadLog:
    return _read([text.encode(errors="replace")])


def _read(chunks: Iterable[bytes]) -> ReadLog:
    found: dict[LoggedError | Failure, None] = {}
    mentioned: dict[str, None] = {}
    last_source = None
    hook_errors = hooks.HookErrors()
    for passage in passages(chunks, messages.KEYWORDS + tracebacks.KEYWORDS + faults.KEYWORDS):
        known = len(found)
        found |= dict.fromkeys(_found_in(passage))
        found |= dict.fromkeys(hook_errors.in_passage(passage))
        if len(found) == known:
            continue
        if not last_source and (sources := re.findall(_FAILING_FILE, passage.context)):
            last_source = sources[-1]
        for path in reversed(re.findall(r"/[^\s\"':]+", passage.context)):
            if store_path := StorePath.containing(path):
                mentioned[str(store_path)] = None
        if len(found) >= _MOST_ERRORS:
            break
    return ReadLog(_each_once(list(found)), list(mentioned), last_source)


def _found_in(passage: Passage) -> Iterator[LoggedError | Failure]:
    """Yield what the messages say, and the failure that each traceback shows."""
    endings = list(tracebacks.endings_in(passage))
    failures = [failure_in(ending) for ending in endings]
    # The loader's errors come as an ImportError for an extension, and otherwise from Python's own call.
    is_a_call = not any(re.search(r"(?:ImportError|was): \S+\.so\b", e.all_errors) for e in endings)
    files = [f.required_by for f in failures if f.required_by and f.kind is not Kind.CRASH]
    met_in = next(iter(files), None)
    for _, error in sorted(messages.messages_in(passage), key=lambda pair: pair[0]):
        is_looked_up = error.kind is Kind.MISSING_SYMBOL and error.provider
        is_opened = error.kind is Kind.MISSING_LIBRARY and is_a_call and not error.required_by
        if is_looked_up or is_opened:
            yield replace(error, required_by=met_in, met_in=met_in)
        else:
            yield replace(error, met_in=met_in)
    yield from failures
    if not any(faults.fault_in(failure.detail or "") for failure in failures):
        yield from _faults_in(passage)


def _faults_in(passage: Passage) -> Iterator[LoggedError]:
    """Such a message names no culprit, so that is taken to be the nearest program or script."""
    for fault, found in faults.matches_in(passage, set(Fault).difference(hooks.FAULTS)):
        if fault is Fault.QT_PLUGIN and "could not connect to display" in passage.text:
            continue
        kind = faults.KINDS.get(fault, Kind.START_ERROR)
        culprits = _scripts_in(passage, 0, found.start())[-1:]
        culprits += _scripts_in(passage, found.end(), len(passage.text))
        if fault is Fault.STORE_WRITE:  # The nearest program may be mkdir.
            culprits = [each for each in culprits if owner_of(each) == owner_of(found["name"])]
            culprits.append(found["name"])
        name = None if kind is Kind.START_ERROR else faults.name_in(fault, found)
        yield LoggedError(kind, name, required_by=next(iter(culprits), None), detail=found[0])


def _scripts_in(passage: Passage, start: int, end: int) -> list[str]:
    """A passage joins its lines, so a path must be kept from running on into the next."""
    scripts = []
    for found in _SCRIPT_IN_THE_STORE.finditer(passage.text, start, end):
        if script := _SCRIPT_IN_THE_STORE.match(passage.path_after(found.start()) or ""):
            scripts.append(script[0])
    return scripts


def _each_once(found: list[LoggedError | Failure]) -> list[LoggedError]:
    """A log often tells of one error twice, in a message and in a traceback."""
    said = _without_fragments([each for each in found if isinstance(each, LoggedError)])
    failures = [each for each in found if isinstance(each, Failure)]
    errors = []
    for each in found:
        if isinstance(each, LoggedError):
            if each in said:
                errors.append(each)
        elif not _is_told_better(each, said, failures):
            errors.append(_as_logged(each))
    return errors


def _is_told_better(failure: Failure, said: list[LoggedError], failures: list[Failure]) -> bool:
    """Whether a traceback is only the end of an error of which the log says more elsewhere."""
    if failure.kind is Kind.CRASH:
        return _is_crash_told_better(failure, said, failures)
    later = failures[failures.index(failure) + 1 :]
    if failure.kind is Kind.IMPORT_ERROR and any(
        other.required_by == failure.required_by and other.other_package for other in later
    ):
        return True  # An extension has printed its error, and then raised another.
    return any(_comes_of(failure, error) for error in said)


def _is_crash_told_better(crash: Failure, said: list[LoggedError], failures: list[Failure]) -> bool:
    if any(error.kind is Kind.TWO_RELEASES for error in said):
        return True  # A library aborts when it meets another release of itself.
    words = crash.detail or ""
    if ":" in words:  # It has a line of source, so it is more than the shell's report.
        return False
    if said and "SIGABRT" in words:
        return True
    return any(f.kind is Kind.CRASH and len(f.detail or "") > len(words) for f in failures)


def _comes_of(failure: Failure, error: LoggedError) -> bool:
    if not failure.required_by or failure.required_by in (error.met_in, error.required_by):
        return True
    if file := error.required_by or error.met_in:
        return may_follow_from(failure, file)
    return finds_something_absent(failure)


def _as_logged(failure: Failure) -> LoggedError:
    return LoggedError(
        failure.kind,
        failure.soname,
        required_by=failure.required_by or None,
        detail=failure.detail,
        clues=Clues(other_package=failure.other_package),
    )


def _without_fragments(errors: list[LoggedError]) -> list[LoggedError]:
    """Drop repeats that were cut short, and a linker's further symbols of the same version."""
    kept: list[LoggedError] = []
    for error in errors:
        if error.kind is Kind.MISSING_VERSION:
            alike = [e for e in errors if e.kind is error.kind and e.version == error.version]
            is_repeat = any(other in kept and _files(other) == _files(error) for other in alike)
            if is_repeat or any(_tells_more(other, error) for other in alike):
                continue
        kept.append(error)
    return kept


def _files(error: LoggedError) -> tuple[str | None, str | None]:
    return error.provider, error.required_by


def _tells_more(whole: LoggedError, part: LoggedError) -> bool:
    pairs = zip(_files(whole), _files(part), strict=True)
    return _files(whole) != _files(part) and all((a or "").endswith(b or "") for a, b in pairs)
