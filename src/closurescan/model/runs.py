"""A sweep, as the history records it."""

import hashlib
import re
from dataclasses import dataclass, field

from closurescan.model.arguments import essence_of
from closurescan.model.results import Finding, PackageResult, Verdict

NIGHTLY = "nightly"  # In a run's configuration, it tells which nightly file it is a night of.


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
    def time(self) -> str:
        """When it finished, or else when it started."""
        return self.finished or self.started

    @property
    def tally(self) -> str:
        return ", ".join(f"{self.counts[v]:,} {v}" for v in Verdict if v in self.counts)

    @property
    def series(self) -> tuple[str, ...]:
        """Runs are comparable if they sweep the same things in one configuration, at any revision.

        The nights of one file are a series of their own, however that file is edited.
        """
        if file := self.configuration.get(NIGHTLY):
            return (*self.named_subject, f"night {file}")
        if self.configuration_name:
            return self.named_subject
        return (*self.subject, *filter(None, [self.arguments]))

    @property
    def named_subject(self) -> tuple[str, ...]:
        return (*self.subject, *filter(None, [self.configuration_name]))

    @property
    def subject(self) -> tuple[str, ...]:
        """What was swept, in whichever configuration."""
        names = (name.rpartition("#")[2].removesuffix(".*") for name in self.sets)
        return (*sorted(names), self.configuration.get("system", ""))

    @property
    def arguments(self) -> str:
        """A digest of what the package set was given, or nothing if it was given nothing."""
        given = self.configuration
        text = essence_of(given.get("arg", "")) + given.get("argstr", "")
        return text and "with " + hashlib.sha256(ascii(text).encode()).hexdigest()[:12]

    @property
    def is_labelled_by_hand(self) -> bool:
        """`nightly` labels each run with its date."""
        is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", self.label or "")
        is_night = self.label == self.started[:10] or (is_date and NIGHTLY in self.configuration)
        return self.label is not None and not is_night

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
