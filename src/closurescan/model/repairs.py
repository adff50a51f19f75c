"""What `fix` comes to. These types are its JSON output."""

from dataclasses import dataclass
from enum import StrEnum

from closurescan.model.forecasts import ForecastCause


class Proof(StrEnum):
    """How far a cure has been shown to work."""

    EVALUATED = "evaluated"  # With the change, it is forecast clear and has its dependencies.
    BUILT = "built"  # It was also built, scanned and really imported.


@dataclass(frozen=True)
class Unfixed:
    """A cause for which no cure was found."""

    name: str
    reason: str
    position: str | None = None


@dataclass(frozen=True)
class Added:
    """A dependency that a cure adds."""

    dependency: str
    to: str


@dataclass(frozen=True)
class Rebuilds:
    """How many packages a cure would rebuild."""

    count: int
    among: str  # the set, or the one package, that was counted


@dataclass(frozen=True)
class Repair:
    """The cure for a package, and what is left."""

    overlay: str | None = None
    unfixed: tuple[Unfixed, ...] = ()
    proof: Proof | None = None
    cured: tuple[ForecastCause, ...] = ()
    rebuilds: Rebuilds | None = None
    patch: str | None = None  # a unified diff
    patch_root: str | None = None  # the folder in which it applies
    added: tuple[Added, ...] = ()
