"""The messages of loaders, linkers and libraries, and what each says."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from closurescan.closure.runtimes.releases import soname_of
from closurescan.closure.runtimes.systems import CUDA_DRIVER
from closurescan.model.findings import Clues, DescribedFailure
from closurescan.model.loading import NOT_PAGE_ALIGNED, Kind
from closurescan.model.text import listed
from closurescan.scanner.diagnosis.log_text import QUOTES, Passage, however_wrapped

# Wrapping can split any one of them, so each kind of message has at least two.
KEYWORDS = (
    b"GLIBC", b"CXXABI", b"required by", b"not found (", b"' not found", b"undefined ",
    b"shared object", b"object file", b"cannot open sh", b"static TLS", b"cannot allocate m",
    b"executable st", b"relocation ", b"to fit: R_", b"GOTPCREL r", b"ELF ", b"file too short",
    b"=> not found", b" symbol: ", b"could not satisfy", b"wanted by", b"not start dyn",
    b"linked executable: ", b"Error loading sh", b"Exec format", b"Error relocating",
    b"symbol not found", b"ImportError:", b"OSError:", b": lib", b"library not found", b"find lib",
    b"load lib", b"mix incompatible", b"this library (", b"more than once", b"CommandLine Error",
    b"already exists in", b"in database", b"compiled against version", b"No module named",
    b"ModuleNotFound", b"version mismatch", b"load any of", b"linked to incompatible", b"-aligned",
    b"properly aligned", b"stub library", b"STUB_LIBRARY", b"driver is a ",
)  # fmt: skip
_VERSION = r"(?P<version>(?a:[A-Za-z_][\w.+-]*\w))"

# These find a message. `_READERS`, at the end, pairs each with the function that reads it.
_MISSING_VERSION = rf"(?<!weak\s)version {QUOTES}{_VERSION}{QUOTES} not found"
_OLD_UNDEFINED_SYMBOL = (
    rf": symbol (?P<symbol>[\w.$]+?),? version {_VERSION} not defined in file (?P<soname>\S+?) with"
)
_UNDEFINED_REFERENCE = (
    rf": undefined reference (?:to|due to --no-allow-shlib-undefined:|:) {QUOTES}"
    rf"(?P<symbol>[^@`']{{1,2000}})@+(?P<version>[A-Z][A-Z0-9+]*_(?:[\d.]*\d|[A-Z_]+))"
)
_ABSENT_SUBMODULE = rf"No module named {QUOTES}(?P<module>\w+(?:\.\w+)+)"
# The name of the file stands before each of these.
_ABOUT_ONE_FILE = [
    (Kind.MISSING_LIBRARY, r": cannot open shared object file|(?<=\s)=> not found"),
    (Kind.EXECUTABLE_STACK, r": cannot enable executable stack"),
    (Kind.STATIC_TLS, r": cannot allocate memory in static TLS block"),
    (Kind.BAD_FILE, r": (?P<detail>invalid ELF header|file too short|(?P<word_size>wrong ELF class)|(?P<unaligned>ELF load command \S+ not (?:page-|properly )aligned))"),
]  # fmt: skip
_LIBRARY = r"(?P<soname>lib[\w+.-]*?\.so(?:\.\d+)*)"
_PATH = r"/[^\s:]*?"
# Each group is named for the field that it fills.
_WHOLE_MESSAGES = [
    (Kind.RELOCATION_OVERFLOW, r"relocation truncated to fit|failed to convert GOTPCREL relocation|relocation R_\w+ out of range"),
    (Kind.MISSING_LIBRARY, r"could not satisfy dependency (?P<soname>\S+?) wanted by (?P<required_by>)"),
    (Kind.STUB_LOADER, r"Could not start dynamically linked executable: (?P<required_by>)"),
    # musl's loader
    (Kind.MISSING_LIBRARY, rf"Error loading shared library (?P<soname>\S+?): No such file or directory(?: \(needed by (?P<required_by>{_PATH})\))?"),
    (Kind.BAD_FILE, r"Error loading shared library (?P<provider>\S+?): (?P<detail>Exec format error)"),
    (Kind.MISSING_SYMBOL, rf"Error relocating (?P<required_by>{_PATH}): (?P<symbol>\w+): symbol not found"),
    # In any language, a bare soname with an error of the system is a library that was not found.
    (Kind.MISSING_LIBRARY, rf"(?:Error|libraries|:[^:/]{{25,70}}): {_LIBRARY}:(?! (?:ELF|error|version|undefined|cannot|failed|invalid|wrong|file too|symbol)) [^:/]{{10,90}}: \w"),
    # Python code that has searched by itself
    (Kind.MISSING_LIBRARY, r"Error: (?i:(?:failed to|unable to|could not|cannot) (?:find|load)) (?P<soname>lib(?!rar)[\w+-]+)"),
    (Kind.MISSING_LIBRARY, r"Error: (?P<soname>\w+?) library not found"),
    (Kind.MISSING_LIBRARY, rf"Unable to load any of \{{{_LIBRARY}"),
    (Kind.TWO_RELEASES, r"(?P<detail>linked to incompatible \S*/(?P<soname>libruby)\S*?) - (?=/)(?P<required_by>)"),
    (Kind.OTHER_PYTHON, r"(?P<detail>Python version mismatch: module was compiled for Python \d\.\d+)"),
    (Kind.STUB_LIBRARY, r"(?P<detail>CUDA driver is a stub library|CUDA_ERROR_STUB_LIBRARY|cudaErrorStubLibrary)"),
    # What libraries say when two releases of them are in one process
    (Kind.TWO_RELEASES, r"(?P<detail>Cannot mix incompatible (?P<soname>Qt) library \([^)]*\) with this library \([^)]*\))"),
    (Kind.TWO_RELEASES, r"CommandLine Error: (?P<detail>Option \S+ registered more than once)"),
    (Kind.TWO_RELEASES, r"(?P<detail>File already exists in database)"),
    (Kind.TWO_RELEASES, r"(?P<detail>compiled against version [\d.]+ of the Protocol Buffer runtime)"),
]  # fmt: skip

# These read the details that stand around a message.
_REQUIRED_BY = however_wrapped(r" \(required by (?P<path>(?>(?:[^()]|\([^()]*\)){1,2000}))\)")
# Markdown takes a closing bracket for the end of a link.
_UNCLOSED_REQUIRED_BY = however_wrapped(r" \(required by (?P<path>/[^()]*\.so(?:\.\d+)*)[`*\s]*$")
_SYMBOL = however_wrapped(rf"(?P<symbol>[\w.$]*\w)(?:, version {_VERSION})?")
# ctypes and cffi name the library that lacks the symbol, where the loader names the one that needs it.
_ASKED_BY_PYTHON = however_wrapped(
    r"(?:AttributeError|ValueError|not found in library [^:]*):[^:]*\Z"
)
# Python, Perl and Lua name the extension that they were loading before the message, and Ruby after it.
_OPENED = however_wrapped(
    rf"(?:shared object|Can\S+t load|from file) {QUOTES}(/(?:(?![:'])[\x00-\x7f])+){QUOTES}"
    r"(?: for module [\w:]+)?: "
)
_OPENED_BY_RUBY = however_wrapped(r": No such file or directory - (/\S+?\.so)\b")
_PYTHON_VERSION = re.compile(r"(?:/lib/python|version\s*is:\s*Python)(\d\.\d+)")


@dataclass(frozen=True)
class LoggedError(DescribedFailure):
    """A logged error is a failure as one message tells it, before any file has been looked at."""

    met_in: str | None = field(default=None, compare=False)  # the Python file of its traceback


def messages_in(passage: Passage) -> Iterator[tuple[int, LoggedError]]:
    """Yield each message with its offset in the passage."""
    for pattern, read in _READERS:
        for found in passage.matches(however_wrapped(pattern)):
            if error := read(passage, found):
                yield found.start(), error


def _missing_version(passage: Passage, found: re.Match[str]) -> LoggedError | None:
    version, provider = found["version"], passage.path_before(found.start())
    soname = _file_name(provider) or soname_of(version)
    requirer = re.compile(_REQUIRED_BY).match(passage.text, found.end())
    if not (requirer or soname or ".so" in (provider or "")):
        return None  # These are not the loader's words.
    if not requirer or not passage.is_one_path(*requirer.span("path")):
        requirer = re.match(_UNCLOSED_REQUIRED_BY, passage.rest_of_line(found.end()))
    victim = requirer["path"].strip() if requirer else None
    return LoggedError(
        Kind.MISSING_VERSION, soname, version, provider=_if_path(provider), required_by=victim
    )


def _undefined_symbol(passage: Passage, found: re.Match[str]) -> LoggedError | None:
    file = passage.path_before(found.start()) or ""
    named = re.match(_SYMBOL, passage.rest_of_line(found.end()))
    if not named or not ("/" in file or ".so" in file):
        return None
    error = LoggedError(Kind.MISSING_SYMBOL, version=named["version"], symbol=named["symbol"])
    if re.search(_ASKED_BY_PYTHON, passage.text[: found.start()][-2000:]):
        return replace(error, soname=_file_name(file), provider=file)
    return replace(error, soname=soname_of(error.version or ""), required_by=file)


def _old_undefined_symbol(passage: Passage, found: re.Match[str]) -> LoggedError:
    victim = passage.path_before(found.start())
    soname, version, symbol = found.group("soname", "version", "symbol")
    return LoggedError(Kind.MISSING_SYMBOL, soname, version, symbol, required_by=victim)


def _undefined_reference(passage: Passage, found: re.Match[str]) -> LoggedError:
    return LoggedError(
        Kind.MISSING_VERSION,
        soname=soname_of(found["version"]),
        version=found["version"],
        symbol=found["symbol"],
        required_by=_if_path(passage.path_before(found.start())),
        detail="the linker met this, not the loader",
    )


def _about_one_file(kind: Kind, passage: Passage, found: re.Match[str]) -> LoggedError | None:
    file = passage.path_before(found.start())
    if not file:
        return None
    opened = re.search(rf"{_OPENED}{re.escape(file)}\Z", passage.text[: found.start()])
    opened = opened or re.compile(_OPENED_BY_RUBY).match(passage.text, found.end())
    opener = opened[1] if opened and opened[1] != file else None
    if kind is Kind.MISSING_LIBRARY:
        return LoggedError(kind, file, required_by=opener)
    name, path = _file_name(file), _if_path(file)
    if kind is not Kind.BAD_FILE:
        return LoggedError(kind, name, required_by=path or opener)
    error = LoggedError(kind, name, provider=path, required_by=opener, detail=found["detail"])
    if found["unaligned"]:
        return replace(error, detail=NOT_PAGE_ALIGNED)
    if found["word_size"]:
        return replace(error, clues=Clues(other_word_size=path))
    return error


def _whole_message(kind: Kind, passage: Passage, found: re.Match[str]) -> LoggedError:
    fields: dict[str, Any] = found.groupdict()
    if fields.get("required_by") == "":  # It is the rest of the line.
        fields["required_by"] = passage.path_after(found.end())
    if kind is Kind.STUB_LIBRARY:
        fields["soname"] = CUDA_DRIVER
    return LoggedError(kind, **fields)


def _two_pythons(passage: Passage, found: re.Match[str]) -> LoggedError | None:
    versions = sorted(set(_PYTHON_VERSION.findall(passage.text)))
    if len(versions) < 2:
        return None
    detail = f"{found['module']} is missing, and it mixes Python {listed(versions)}"
    return LoggedError(Kind.OTHER_PYTHON, detail=detail)


def _file_name(path: str | None) -> str | None:
    return path.rpartition("/")[2] if path and ".so" in path else None


def _if_path(text: str | None) -> str | None:
    return text if text and "/" in text else None


_READERS: list[tuple[str, Callable[[Passage, re.Match[str]], LoggedError | None]]] = [
    (_MISSING_VERSION, _missing_version),
    (": undefined symbol: ", _undefined_symbol),
    (_OLD_UNDEFINED_SYMBOL, _old_undefined_symbol),
    (_UNDEFINED_REFERENCE, _undefined_reference),
    *((pattern, partial(_about_one_file, kind)) for kind, pattern in _ABOUT_ONE_FILE),
    *((pattern, partial(_whole_message, kind)) for kind, pattern in _WHOLE_MESSAGES),
    (_ABSENT_SUBMODULE, _two_pythons),
]
