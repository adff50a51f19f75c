"""What `closurescan graph` prints."""

from dataclasses import dataclass

from closurescan.model.forecasts import Basis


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
