"""A sweep, as the history records it."""

from dataclasses import dataclass, field

from closurescan.model.results import Finding, PackageResult, Verdict


@dataclass(frozen=True)
class RunInfo:
    uid: str  # the same in every history that the run is imported into
    started: str  # ISO 8601, in UTC
    id: int = 0
    label: str | None = None
    finished: str | None = None
    failure: str | None = None  # why it did not finish, where that is known
    revision: str | None = None
    source_root: str | None = None  # what the packages' positions are relative to
    sets: tuple[str, ...] = ()
    configuration: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # by verdict

    @property
    def name(self) -> str:
        name = self.label or f"run {self.id}"
        return f"{name} ({self.configuration_name})" if self.configuration_name else name

    @property
    def tally(self) -> str:
        return ", ".join(f"{self.counts[v]:,} {v}" for v in Verdict if v in self.counts)

    @property
    def series(self) -> tuple[str, ...]:
        """Runs are comparable if they sweep the same things, from whichever revision."""
        names = (name.rpartition("#")[2].removesuffix(".*") for name in self.sets)
        named = filter(None, [self.configuration_name])
        return (*sorted(names), self.configuration.get("system", ""), *named)

    @property
    def configuration_name(self) -> str | None:
        """Which of a nightly file's named configurations it is a night of."""
        return self.configuration.get("name")


@dataclass(frozen=True)
class Run:
    info: RunInfo
    packages: tuple[PackageResult, ...] = ()
    conflicts: tuple[Finding, ...] = ()


def attribute_of(target: str) -> str:
    """Less its flake, whose reference changes with every revision."""
    return target.rpartition("#")[2]
