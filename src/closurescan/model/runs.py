"""A sweep, as the history records it."""

import hashlib
import re
from dataclasses import dataclass, field

from closurescan.model.findings import Finding, Verdict
from closurescan.model.results import PackageResult

NIGHTLY = "nightly"  # In a run's configuration, it tells which nightly file it is a night of.
# In a stored series, these begin the digests of its nightly file and of its arguments.
_NIGHT, _WITH = "night ", "with "


@dataclass(frozen=True)
class Argument:
    """One name and value that a sweep was given."""

    flag: str  # arg, argstr, env or option
    name: str
    value: str  # Nix text is in one spelling, and what looks like a secret is only a digest.


@dataclass(frozen=True)
class RunInfo:
    """What was swept, when and how."""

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
    arguments: tuple[Argument, ...] = ()
    caches: tuple[str, ...] | None = None  # the binary caches that were asked, where that is known
    former_names: tuple[str, ...] = ()  # of its nightly configuration; "" if that once had none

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
            return (*self.named_subject, _NIGHT + file)
        if not self.configuration_name and (digest := self.arguments_digest):
            return (*self.subject, digest)
        return self.named_subject

    @property
    def named_subject(self) -> tuple[str, ...]:
        if self.configuration_name:
            return (*self.subject, self.configuration_name)
        return self.subject

    @property
    def subject(self) -> tuple[str, ...]:
        """What was swept, in whichever configuration."""
        names = (name.rpartition("#")[2].removesuffix(".*") for name in self.sets)
        return (*sorted(names), self.configuration.get("system", ""))

    @property
    def arguments_digest(self) -> str:
        """A digest of what the packages were given, or nothing if they were given nothing."""
        given = sorted(
            (each.flag, each.name, each.value)
            for each in self.arguments
            if each.flag != "option" and each.value not in ("{ }", "[ ]")
        )
        if not given:
            return ""
        return _WITH + hashlib.sha256(ascii(given).encode()).hexdigest()[:12]

    @property
    def is_labelled_by_hand(self) -> bool:
        """`nightly` labels each run with its date."""
        if self.label is None or self.label == self.started[:10]:
            return False
        return not (NIGHTLY in self.configuration and re.fullmatch(r"\d{4}-\d\d-\d\d", self.label))

    @property
    def configuration_name(self) -> str | None:
        """Which of a nightly file's named configurations it is a night of."""
        return self.configuration.get("name")


@dataclass(frozen=True)
class Run:
    """A sweep with its results."""

    info: RunInfo
    packages: tuple[PackageResult, ...] = ()
    conflicts: tuple[Finding, ...] = ()

    @property
    def arguments_digest(self) -> str:
        return self.info.arguments_digest


def named_subject_of(series: tuple[str, ...]) -> tuple[str, ...]:
    """Undo what `RunInfo.series` adds to the named subject."""
    return tuple(word for word in series if not word.startswith((_NIGHT, _WITH)))


def attribute_of(target: str) -> str:
    """Give a target without its flake, whose reference changes with every revision."""
    return target.rpartition("#")[2]
