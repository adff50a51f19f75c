"""The messages of loaders, linkers and libraries, and what each says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from closurescan.closure.runtimes.releases import soname_of
from closurescan.closure.runtimes.systems import CUDA_DRIVER
from closurescan.model.loading import NOT_PAGE_ALIGNED, Kind
from closurescan.model.text import listed
from closurescan.scanner.diagnosis.log_text import QUOTES, Passage

# Wrapping can split any one of them, so each kind of message has at least two.
KEYWORDS = (
    *(b"GLIBC", b"CXXABI", b"required by", b"not found (", b"' not found", b"undefined "),
    *(
        b"shared object",
        b"object file",
        b"cannot open sh",
        b"static TLS",
        b"cannot allocate m",
        b"executable st",
    ),
    *(
        b"relocation ",
        b"to fit: R_",
        b"GOTPCREL r",
        b"ELF ",
        b"file too short",
        b"=> not found",
        b" symbol: ",
    ),
    *(b"could not satisfy", b"wanted by", b"not start dyn", b"linked executable: "),
    *(b"Error loading sh", b"Exec format", b"Error relocating", b"symbol not found"),
    *(
        b"ImportError:",
        b"OSError:",
        b": lib",
        b"library not found",
        b"find lib",
        b"load lib",
    ),
    *(b"mix incompatible", b"this library (", b"more than once", b"CommandLine Error"),
    *(b"already exists in", b"in database", b"compiled against version"),
    *(b"No module named", b"ModuleNotFound", b"version mismatch"),
    *(b"load any of", b"linked to incompatible"),
    *(b"-aligned", b"properly aligned", b"stub library", b"STUB_LIBRARY", b"driver is a "),
)
_VERSION = r"(?P<version>(?a:[A-Za-z_][\w.+-]*\w))"


def _pattern(text: str) -> str:
    """A space may have been lost or doubled where a line was wrapped."""
    return text.replace(" ", r"\s*")


_MISSING_VERSION = _pattern(rf"(?<!weak\s)version {QUOTES}{_VERSION}{QUOTES} not found")
_REQUIRED_BY = _pattern(r" \(required by (?P<path>(?>(?:[^()]|\([^()]*\)){1,2000}))\)")
# Markdown takes a closing bracket for the end of a link.
_UNCLOSED_REQUIRED_BY = _pattern(r" \(required by (?P<path>/[^()]*\.so(?:\.\d+)*)[`*\s]*$")
_UNDEFINED_SYMBOL = _pattern(r": undefined symbol: ")
# ctypes and cffi name the library that lacks the symbol, where the loader names the one that needs it.
_ASKED_BY_PYTHON = _pattern(r"(?:AttributeError|ValueError|not found in library [^:]*):")
_OPENED = _pattern(rf"shared object {QUOTES}(/(?:(?![:'])[\x00-\x7f])+){QUOTES}: ")
_OLD_UNDEFINED_SYMBOL = _pattern(
    rf": symbol (?P<symbol>[\w.$]+?),? version {_VERSION} not defined in file (?P<soname>\S+?) with"
)
_UNDEFINED_REFERENCE = _pattern(
    rf": undefined reference (?:to|due to --no-allow-shlib-undefined:|:) {QUOTES}"
    rf"(?P<symbol>[^@`']{{1,2000}})@+(?P<version>[A-Z][A-Z0-9+]*_(?:[\d.]*\d|[A-Z_]+))"
)
_ABOUT_ONE_FILE = {
    Kind.MISSING_LIBRARY: _pattern(r": cannot open shared object file|(?<=\s)=> not found"),
    Kind.EXECUTABLE_STACK: _pattern(r": cannot enable executable stack"),
    Kind.STATIC_TLS: _pattern(r": cannot allocate memory in static TLS block"),
    Kind.BAD_FILE: _pattern(
        r": (?P<detail>invalid ELF header|file too short|wrong ELF class|ELF load command \S+ not (?:page-|properly )aligned)"
    ),
}
_LIBRARY = r"(?P<soname>lib[\w+.-]*?\.so(?:\.\d+)*)"
_PATH = r"/[^\s:]*?"
# Each group is named for the field that it fills.
_WHOLE_MESSAGES = [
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
_WHOLE_PATTERNS = [(kind, _pattern(text)) for kind, text in _WHOLE_MESSAGES]
_ABSENT_SUBMODULE = _pattern(rf"No module named {QUOTES}(?P<module>\w+(?:\.\w+)+)")
_PYTHON_VERSION = re.compile(r"(?:/lib/python|version\s*is:\s*Python)(\d\.\d+)")
_OVERFLOW = _pattern(
    r"relocation truncated to fit|failed to convert GOTPCREL relocation|relocation R_\w+ out of range"
)


@dataclass(frozen=True)
class LoggedError:
    """What one message says, before any file has been looked at."""

    kind: Kind
    soname: str | None = None
    version: str | None = None
    symbol: str | None = None
    provider: str | None = None
    required_by: str | None = None
    detail: str | None = None
    other_package: str | None = None
    met_in: str | None = field(default=None, compare=False)  # the Python file of its traceback

    @property
    def is_wrong_class(self) -> bool:
        return "class" in (self.detail or "") and self.kind is Kind.BAD_FILE


def messages_in(passage: Passage) -> Iterator[tuple[int, LoggedError]]:
    for found in passage.matches(_MISSING_VERSION):
        provider = passage.path_before(found.start())
        requirer = re.compile(_REQUIRED_BY).match(passage.text, found.end())
        is_loaders = requirer or ".so" in (provider or "") or soname_of(found["version"])
        if is_loaders:
            is_whole = requirer and passage.is_one_path(*requirer.span("path"))
            unclosed = re.match(_UNCLOSED_REQUIRED_BY, passage.rest_of_line(found.end()))
            named = requirer if is_whole else unclosed
            error = LoggedError(
                Kind.MISSING_VERSION,
                soname=_file_name(provider) or soname_of(found["version"]),
                version=found["version"],
                provider=provider if provider and "/" in provider else None,
                required_by=named["path"].strip() if named else None,
            )
            yield found.start(), error
    for found in passage.matches(_UNDEFINED_SYMBOL):
        rest = _pattern(rf"(?P<symbol>[\w.$]*\w)(?:, version {_VERSION})?")
        victim = passage.path_before(found.start())
        named = re.match(rest, passage.rest_of_line(found.end()))
        if named and victim and ("/" in victim or ".so" in victim):
            version = named["version"]
            soname = soname_of(version) if version else None
            error = LoggedError(Kind.MISSING_SYMBOL, soname, version, named["symbol"], None, victim)
            if re.search(_ASKED_BY_PYTHON + r"[^:]*\Z", passage.text[: found.start()][-2000:]):
                error = replace(error, soname=_file_name(victim), provider=victim, required_by=None)
            yield found.start(), error
    for found in passage.matches(_OLD_UNDEFINED_SYMBOL):
        soname, version, symbol = found.group("soname", "version", "symbol")
        victim = passage.path_before(found.start())
        yield found.start(), LoggedError(Kind.MISSING_SYMBOL, soname, version, symbol, None, victim)
    for found in passage.matches(_UNDEFINED_REFERENCE):
        version, victim = found["version"], passage.path_before(found.start())
        error = LoggedError(
            Kind.MISSING_VERSION,
            soname_of(version),
            version,
            found["symbol"],
            required_by=victim if victim and "/" in victim else None,
            detail="the linker met this, not the loader",
        )
        yield found.start(), error
    for kind, pattern in _ABOUT_ONE_FILE.items():
        for found in passage.matches(pattern):
            if file := passage.path_before(found.start()):
                error = _about_one_file(kind, file, found.groupdict().get("detail"))
                opened = re.search(rf"{_OPENED}{re.escape(file)}\Z", passage.text[: found.start()])
                if opened and opened[1] != file and not error.required_by:
                    error = replace(error, required_by=opened[1])
                yield found.start(), error
    for found in passage.matches(_OVERFLOW):
        yield found.start(), LoggedError(Kind.RELOCATION_OVERFLOW)
    for kind, pattern in _WHOLE_PATTERNS:
        for found in passage.matches(pattern):
            fields = found.groupdict()
            if fields.get("required_by") == "":  # It is the rest of the line.
                fields["required_by"] = passage.path_after(found.end())
            if kind is Kind.STUB_LIBRARY:
                fields["soname"] = CUDA_DRIVER
            yield found.start(), LoggedError(kind, **fields)
    for found in passage.matches(_ABSENT_SUBMODULE):
        if len(versions := set(_PYTHON_VERSION.findall(passage.text))) > 1:
            detail = f"{found['module']} is missing, and it mixes Python {listed(sorted(versions))}"
            yield found.start(), LoggedError(Kind.OTHER_PYTHON, detail=detail)


def _about_one_file(kind: Kind, file: str, detail: str | None) -> LoggedError:
    path = file if "/" in file else None
    if kind is Kind.MISSING_LIBRARY:
        return LoggedError(kind, soname=file)
    if kind is Kind.BAD_FILE:
        detail = NOT_PAGE_ALIGNED if "aligned" in (detail or "") else detail
        return LoggedError(kind, soname=_file_name(file), provider=path, detail=detail)
    return LoggedError(kind, soname=_file_name(file), required_by=path)


def _file_name(path: str | None) -> str | None:
    return path.rpartition("/")[2] if path and ".so" in path else None
