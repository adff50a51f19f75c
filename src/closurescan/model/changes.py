"""What `fix` and `review` say of a change. These types are their JSON output."""

from dataclasses import dataclass
from enum import StrEnum

from closurescan.model.forecasts import ForecastCause, Toolchain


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


class Configuration(StrEnum):
    """The settings of nixpkgs under which a change is judged."""

    DEFAULT = "default"
    CUDA = "cuda"
    GIVEN = "given"  # by the user, as the argument `config`


@dataclass(frozen=True)
class ChangedLine:
    """The line of a change that brings a problem."""

    file: str  # from the top of the repository
    line: int  # in the base revision if it is removed, and else in the head
    text: str
    is_removed: bool = False
    is_certain: bool = True  # Otherwise no hunk does it alone, and this is the likeliest.


@dataclass(frozen=True)
class Explanation:
    """Where a problem comes from, and what cures it."""

    problem: str  # its id
    line: ChangedLine | None = None
    patch: str | None = None  # a unified diff for the top of the repository, proven by evaluation
    pin: ForecastCause | None = None


@dataclass(frozen=True)
class Neighbours:
    """The unchanged packages, counted by whether the changed ones were tried beside them."""

    tried: int = 0
    from_cache: int = 0  # of those that were tried
    untried: int = 0


@dataclass(frozen=True)
class Covered:
    """What a review has looked at under one configuration."""

    configuration: Configuration
    changed: int  # under CUDA, only those that differ from the default configuration's
    never_evaluate: int  # packages that fail to evaluate in the same way at both revisions
    nested_sets: int  # members that are sets themselves, and were not entered
    neighbours: Neighbours
    dropped: tuple[str, ...] = ()  # Python packages that have left some package's dependencies


@dataclass(frozen=True)
class Review:
    """What a review adds to a diff."""

    covered: tuple[Covered, ...]
    explanations: tuple[Explanation, ...] = ()
    # Older compilers that the set has moved further from, and whose runtime no package links.
    lagging_compilers: tuple[Toolchain, ...] = ()
    from_cuda: tuple[str, ...] = ()  # targets whose results are those of the CUDA configuration
