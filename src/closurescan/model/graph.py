"""What `closurescan graph` prints."""

from dataclasses import dataclass

from closurescan.model.forecasts import Basis


@dataclass(frozen=True)
class GraphPath:
    path: str
    references: tuple[str, ...]
    links: tuple[str, ...]  # the copies of the runtime that its files link against
    needs: str | None  # the newest version that they need of it
    needs_release: str | None


@dataclass(frozen=True)
class GraphRuntime:
    path: str
    store_path: str
    provides: str | None
    release: str | None
    is_older: bool
    linked_by: tuple[str, ...]
    chains: tuple[tuple[str, ...], ...]  # from the target to this copy, through each that links it


@dataclass(frozen=True)
class RuntimeGraph:
    target: str
    soname: str
    root: str
    paths: tuple[GraphPath, ...]
    runtimes: tuple[GraphRuntime, ...]
    basis: Basis | None = None  # what it is forecast from; None if it is drawn from binaries
