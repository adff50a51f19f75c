"""What can be said of a package before it is built. These types are the JSON output."""

from dataclasses import dataclass
from enum import StrEnum

from closurescan.model.packages import Maintainer


class Outlook(StrEnum):
    """Never a verdict: it rests on how a package will be built, not on its binaries."""

    LIKELY = "likely"
    EXPOSED = "exposed"
    UNKNOWN = "unknown"
    CLEAR = "clear"

    @property
    def is_alarming(self) -> bool:
        return self in (Outlook.LIKELY, Outlook.EXPOSED)


class Basis(StrEnum):
    """What a result rests on. The first two give a verdict, and the others an outlook."""

    RUN = "run"
    MODEL = "model"
    DERIVATIONS = "derivations"
    REHEARSAL = "rehearsal"


@dataclass(frozen=True)
class ForecastCause:
    """A derivation that links another release of a runtime than its package set does."""

    name: str
    library: str  # libstdc++ or glibc
    links: str
    set_links: str
    how: str
    chain: tuple[str, ...]  # the derivations' names, from the package to this one
    derivation: str
    attribute: str | None = None
    position: str | None = None
    maintainers: tuple[Maintainer, ...] = ()


@dataclass(frozen=True)
class Toolchain:
    """One compiler, and what still needs it. Packages go by attribute, or else by name."""

    compiler: str
    release: str | None  # of its libstdc++, if it has one
    is_default: bool
    linked_by: tuple[str, ...]
    dependants: tuple[str, ...]  # packages that reach one of `linked_by`
    builds_only: tuple[str, ...]  # built with it, without bringing its runtime to any package
