"""Finds what failed to load or to import in a log, however it was pasted."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from closurescan.model.loading import Failure, Fault, Kind
from closurescan.model.paths import StorePath
from closurescan.scanner.diagnosis import faults, messages, tracebacks
from closurescan.scanner.diagnosis.log_text import Passage, as_utf8, passages
from closurescan.scanner.diagnosis.messages import LoggedError
from closurescan.scanner.diagnosis.python_errors import (
    failure_in,
    finds_something_absent,
    may_follow_from,
)

_MOST_ERRORS = 1000
_CHECKED_WHEEL = r"Checking\s*runtime\s*dependencies\s*for\s*([\w.]+)-"
_SCRIPT_IN_THE_STORE = (
    r"/[\w/.-]*/[0-9a-z]{32}-[^\s/]+/(?:bin/[\w.+-]+|[\w/@.+-]+\.(?:[cm]?js|pl|lua))\b"
)
_FAILING_FILE = r'(?:File "|(?<![\w./]))(/[^"\s:]+)(?:", line|: error while loading)'


@dataclass
class ReadLog:
    """The errors in a log, and the paths that it names near them."""

    errors: list[LoggedError] = field(default_factory=list)
    mentioned: list[str] = field(default_factory=list)  # store paths near the errors, last first
    last_source: str | None = None  # the program or Python file that met the first error

    @property
    def files(self) -> list[str]:
        return [path for e in self.errors for path in (e.provider, e.required_by) if path]


def read_errors(chunks: Iterable[bytes]) -> ReadLog:
    """Read a log in whatever encoding it was saved."""
    return _read(as_utf8(chunks))


def errors_in_text(text: str) -> ReadLog:
    return _read([text.encode(errors="replace")])


def _read(chunks: Iterable[bytes]) -> ReadLog:
    found: dict[LoggedError | Failure, None] = {}
    mentioned: dict[str, None] = {}
    last_source = None
    for passage in passages(chunks, messages.KEYWORDS + tracebacks.KEYWORDS + faults.KEYWORDS):
        if new := [each for each in _found_in(passage) if each not in found]:
            found |= dict.fromkeys(new)
            sources = re.findall(_FAILING_FILE, passage.context)
            last_source = last_source or next(reversed(sources), None)
            paths = map(StorePath.containing, re.findall(r"/[^\s\"':]+", passage.context)[::-1])
            mentioned |= dict.fromkeys(map(str, filter(None, paths)))
        if len(found) >= _MOST_ERRORS:
            break
    said = _without_fragments([each for each in found if isinstance(each, LoggedError)])
    failures = [each for each in found if isinstance(each, Failure)]
    errors = [
        each if isinstance(each, LoggedError) else _as_logged(each)
        for each in found
        if (each in said if isinstance(each, LoggedError) else _is_news(each, said, failures))
    ]
    return ReadLog(errors, list(mentioned), last_source)


def _found_in(passage: Passage) -> Iterator[LoggedError | Failure]:
    endings = list(tracebacks.endings_in(passage))
    failures = list(map(failure_in, endings))
    # The loader's errors come as an ImportError for an extension, and otherwise from Python's own call.
    is_a_call = not any(re.search(r"(?:ImportError|was): \S+\.so\b", e.all_errors) for e in endings)
    files = (failure.required_by for failure in failures if failure.kind is not Kind.CRASH)
    met_in = next(filter(None, files), None)
    for _, error in sorted(messages.messages_in(passage), key=lambda pair: pair[0]):
        is_asked_by_python = (error.kind is Kind.MISSING_SYMBOL and error.provider) or (
            error.kind is Kind.MISSING_LIBRARY and is_a_call and not error.required_by
        )
        victim = met_in if is_asked_by_python else error.required_by
        yield replace(error, required_by=victim, met_in=met_in)
    yield from failures
    if not any(faults.fault_in(failure.detail or "") for failure in failures):
        yield from _faults_in(passage)


def _faults_in(passage: Passage) -> Iterator[LoggedError]:
    """Such a message names no culprit, so that is taken to be the nearest program or script."""
    told = [(found, fault) for fault, words in faults.PATTERNS for found in passage.matches(words)]
    for found, fault in sorted(told, key=lambda pair: pair[0].start()):
        if fault is Fault.QT_PLUGIN and "could not connect to display" in passage.text:
            continue
        kind = faults.KINDS.get(fault, Kind.START_ERROR)
        if kind is Kind.UNMET_REQUIREMENT:
            culprits = re.findall(_CHECKED_WHEEL, passage.widened().text)
            if not culprits:
                continue
        else:
            culprits = re.findall(_SCRIPT_IN_THE_STORE, passage.text[: found.start()])[-1:]
            culprits += re.findall(_SCRIPT_IN_THE_STORE, passage.text[found.end() :])
        name = None if kind is Kind.START_ERROR else faults.name_in(fault, found)
        yield LoggedError(kind, name, required_by=next(iter(culprits), None), detail=found[0])


def _is_news(failure: Failure, said: list[LoggedError], failures: list[Failure]) -> bool:
    """Whether a traceback is more than the end of an error that the log tells better."""
    others = [other for other in failures if other != failure and other.kind is failure.kind]
    if failure.kind is Kind.CRASH:
        is_an_abort = any(error.kind is Kind.TWO_RELEASES for error in said)
        is_only_the_shells = ":" not in (failure.detail or "")
        has_a_fuller_twin = any(len(o.detail or "") > len(failure.detail or "") for o in others)
        is_an_abort |= bool(said) and is_only_the_shells and "SIGABRT" in (failure.detail or "")
        return not is_an_abort and not (is_only_the_shells and has_a_fuller_twin)
    later = failures[failures.index(failure) + 1 :]
    if failure.kind is Kind.IMPORT_ERROR and any(
        other.required_by == failure.required_by and other.other_package for other in later
    ):
        return False  # An extension has printed its error, and then raised another.
    for error in said:
        file = error.required_by or error.met_in
        is_the_same = (
            failure.required_by in (error.met_in, error.required_by) or not failure.required_by
        )
        if is_the_same or (
            may_follow_from(failure, file) if file else finds_something_absent(failure)
        ):
            return False
    return True


def _as_logged(failure: Failure) -> LoggedError:
    return LoggedError(
        failure.kind,
        failure.soname,
        required_by=failure.required_by or None,
        detail=failure.detail,
        other_package=failure.other_package,
    )


def _without_fragments(errors: list[LoggedError]) -> list[LoggedError]:
    """Drop repeats that were cut short, and a linker's further symbols of the same version."""
    kept: list[LoggedError] = []
    for error in errors:
        alike = [f for f in errors if (f.kind, f.version) == (error.kind, error.version)]
        is_fragment = error.kind is Kind.MISSING_VERSION and any(
            _tells_more(other, error) or (other in kept and _files(other) == _files(error))
            for other in alike
        )
        if not is_fragment:
            kept.append(error)
    return kept


def _files(error: LoggedError) -> tuple[str | None, str | None]:
    return error.provider, error.required_by


def _tells_more(whole: LoggedError, part: LoggedError) -> bool:
    pairs = zip(_files(whole), _files(part), strict=True)
    return _files(whole) != _files(part) and all((a or "").endswith(b or "") for a, b in pairs)
