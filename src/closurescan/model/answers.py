"""The answers of `graph`, `inspect` and `portability`. These types are their JSON output."""

from dataclasses import dataclass

from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.results import Note

RELOCATION_REACH = 1 << 31


@dataclass(frozen=True)
class GraphPath:
    """One store path of a drawn closure."""

    path: str
    references: tuple[str, ...]
    links: tuple[str, ...]  # the copies of the runtime that its files link against
    needs: str | None  # the newest version that they need of it
    needs_release: str | None


@dataclass(frozen=True)
class GraphRuntime:
    """One copy of the library in a drawn closure."""

    path: str
    store_path: str
    provides: str | None
    release: str | None
    is_older: bool
    linked_by: tuple[str, ...]
    chains: tuple[tuple[str, ...], ...]  # from the target to this copy, through each that links it


@dataclass(frozen=True)
class RuntimeGraph:
    """A closure, marked with the copies of one library."""

    target: str
    soname: str
    root: str
    paths: tuple[GraphPath, ...]
    runtimes: tuple[GraphRuntime, ...]
    basis: Basis | None = None  # what it is forecast from; None if it is drawn from binaries


@dataclass(frozen=True)
class VersionNeeded:
    """A file needs this symbol version of a library."""

    soname: str
    version: str  # the newest of its family
    release: str | None


@dataclass(frozen=True)
class Blas:
    """A file gets its BLAS from this implementation."""

    name: str | None  # None for one that shows no sign of who made it, as Netlib's
    provider: str | None  # None if the library calls one and gets none


@dataclass(frozen=True)
class InspectedFile:
    """How one ELF file was built."""

    path: str
    soname: str | None
    size: int
    compilers: tuple[str, ...]
    needs: tuple[VersionNeeded, ...]
    debug_bytes: int
    symbol_table_bytes: int
    unstripped_sections: dict[str, int]
    gpu_machine_code: tuple[str, ...]
    gpu_ptx: tuple[str, ...]
    blas: Blas | None
    span_bytes: int | None  # on x86-64, where it must stay under RELOCATION_REACH


@dataclass(frozen=True)
class BuildFlag:
    """A package was configured with this option."""

    name: str
    value: str | None
    source: str  # an attribute of the derivation, "environment" or "log"


@dataclass(frozen=True)
class Inspection:
    """How the files of a target were built."""

    target: str
    files: tuple[InspectedFile, ...] = ()
    build_flags: tuple[BuildFlag, ...] | None = None
    unread: tuple[str, ...] = ()  # what could not be told, and why


@dataclass(frozen=True)
class Floor:
    """The newest version of one family that the files take from the host."""

    family: str
    version: str
    release: str | None
    required_by: str
    host_has: str | None


@dataclass(frozen=True)
class Portability:
    """Whether a target loads on another system."""

    target: str
    verdict: Verdict
    on: str | None = None
    gpu: str | None = None
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    reason: str | None = None  # what could not be read
    floors: tuple[Floor, ...] = ()
    oldest_systems: tuple[str, ...] = ()  # of each family of systems, the oldest that will do
