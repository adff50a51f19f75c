"""How a target's files were built. These types are the JSON output."""

from dataclasses import dataclass

RELOCATION_REACH = 1 << 31


@dataclass(frozen=True)
class VersionNeeded:
    soname: str
    version: str  # the newest of its family
    release: str | None


@dataclass(frozen=True)
class Blas:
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
