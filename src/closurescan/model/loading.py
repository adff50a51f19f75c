"""A process as the loader sees it: what it is asked to load, and what comes of that."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    """What has gone wrong."""

    MISSING_VERSION = "missing-version"
    MISSING_LIBRARY = "missing-library"
    MISSING_SYMBOL = "missing-symbol"
    BAD_FILE = "bad-file"
    EXECUTABLE_STACK = "executable-stack"
    STATIC_TLS = "static-tls"
    RELOCATION_OVERFLOW = "relocation-overflow"
    MISSING_GPU_CODE = "missing-gpu-code"
    MISSING_MODULE = "missing-module"
    OTHER_PYTHON = "other-python"
    STUB_LOADER = "stub-loader"
    TWO_RELEASES = "two-releases"
    STUB_LIBRARY = "stub-library"  # It is for the linker alone, and every call into it fails.
    CRASH = "crash"  # The import ended by a signal.
    IMPORT_ERROR = "import-error"  # any other exception that a real run shows
    BUILD_ERROR = "build-error"  # Its build has failed, and the log shows none of these.
    UNMET_REQUIREMENT = "unmet-requirement"  # as pythonRuntimeDepsCheck finds it in a build
    START_ERROR = "start-error"  # A program has ended with an error, or has no interpreter.


# Only its own words say what such a failure is.
TOLD_BY_ERROR = (Kind.IMPORT_ERROR, Kind.START_ERROR, Kind.BUILD_ERROR, Kind.CRASH)
# No loader has a say in these.
PYTHONS_OWN = (Kind.MISSING_MODULE, Kind.UNMET_REQUIREMENT, *TOLD_BY_ERROR)
NO_SUCH_FILE = "there is no such file"
NOT_PAGE_ALIGNED = "a load segment of it is not page-aligned"


class Fault(StrEnum):
    """A fault of packaging that an error's words show, whatever the language."""

    INTERPRETER = "interpreter"
    OWN_FILE = "own-file"  # A wrapper names a file in the store that is not there.
    TYPELIB = "typelib"
    SCHEMA = "schema"
    QT_PLUGIN = "qt-plugin"
    STORE_WRITE = "store-write"
    GENERATED_CODE = "generated-code"
    NODE_MODULE = "node-module"
    PERL_MODULE = "perl-module"
    RUBY_MODULE = "ruby-module"
    LUA_MODULE = "lua-module"
    ABSENT_REQUIREMENT = "absent-requirement"
    UNMET_REQUIREMENT = "unmet-requirement"
    DUPLICATE = "duplicate"  # two builds of one Python package in a closure


class Via(StrEnum):
    """How a name led to a file."""

    PROGRAM = "program"
    INTERPRETER = "interpreter"
    DIRECT = "direct"
    PRELOAD = "LD_PRELOAD"
    PRELOAD_FILE = "preload-file"
    RPATH = "RPATH"
    LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    CACHE = "cache"
    DEFAULT = "default"
    PYTHONPATH = "PYTHONPATH"


FROM_OUTSIDE = (Via.LIBRARY_PATH, Via.PRELOAD, Via.PRELOAD_FILE)


class Dlopen(NamedTuple):
    """One call of dlopen. The defaults are CPython's."""

    file: str
    lazy: bool = False
    is_global: bool = False
    optional: bool = False
    caller: str | None = None  # the file that makes the call, if not the program


@dataclass(frozen=True)
class Scenario:
    """A program, and the libraries that it goes on to open."""

    program: str
    env: dict[str, str] = field(default_factory=dict)
    dlopens: tuple[Dlopen, ...] = ()
    cwd: str | None = None


class Load(NamedTuple):
    """A request that no loaded name could answer, and the file that did."""

    name: str
    path: str
    requested_by: str | None
    via: Via
    entry: str | None = None  # the element of a variable or search path, or the preload file
    because_of: "Load | None" = None  # what the environment brought, and in turn needed this

    @property
    def injection(self) -> "Load | None":
        """The load by which the environment brought it, or something above it."""
        return self if self.via in FROM_OUTSIDE else self.because_of


class Failure(NamedTuple):
    """One thing that a process could not do, before anybody is blamed for it."""

    kind: Kind
    required_by: str
    soname: str | None = None
    version: str | None = None
    symbol: str | None = None
    provider: Load | None = None
    detail: str | None = None
    injection: Load | None = None  # how the environment brought the victim, if it did
    libraries: tuple[str, ...] = ()  # those that the victim loads, where a symbol is missing
    other_package: str | None = None  # that the victim does not fit: its path, or a module's name

    @property
    def weight(self) -> tuple[bool, bool]:
        """Of a search's misses, a library that is there says more than a name for another system."""
        is_for_linux = not (self.soname or "").removesuffix(".so").endswith((".dll", ".dylib"))
        return not self.required_by.endswith(".py"), is_for_linux


@dataclass(frozen=True)
class LoadTrace:
    """All that the loader does in one scenario."""

    loaded: tuple[Load, ...]
    failures: tuple[Failure, ...]  # of the step that ended the process, in the loader's order
    tolerated: tuple[Failure, ...]  # of optional dlopens
    deferred: tuple[Failure, ...]  # functions that are missing, but bound only when called
