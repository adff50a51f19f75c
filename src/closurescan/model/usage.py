"""What a sweep remembers of a package, so as to compare it with its siblings."""

from dataclasses import dataclass, field

from closurescan.model.parts import Parts
from closurescan.model.results import PackageResult


@dataclass(frozen=True)
class Runtime:
    """One copy of a versioned library."""

    soname: str
    path: str
    versions: tuple[str, ...]


@dataclass(frozen=True)
class Need:
    """The versions that one store path needs of a library."""

    owner: str  # the store path whose files have it
    soname: str
    versions: tuple[str, ...]


@dataclass(frozen=True)
class Brought:
    """A runtime that a dependency brings into the closure."""

    owner: str  # a store path in the closure
    runtime: Runtime  # what its files link


@dataclass(frozen=True)
class RuntimeUse:
    """Which runtimes a package links, holds and needs."""

    linked: tuple[Runtime, ...] = ()  # what its own files were linked against
    held: tuple[Runtime, ...] = ()  # what a process holds after importing it
    needs: tuple[Need, ...] = ()  # of all that such a process holds
    interpreter: str | None = None
    brought: tuple[Brought, ...] = ()  # the C++ runtime of each of its dependencies


@dataclass(frozen=True)
class ScannedPackage:
    """A result, with what only a sweep needs beside it."""

    result: PackageResult
    usage: RuntimeUse = field(default_factory=RuntimeUse)
    absent_modules: tuple[str, ...] = ()  # that its own failing files import
    parts: Parts = field(default_factory=Parts)
    warning: str | None = None  # about the machine that scanned it, and the same for many packages
