"""A finding: what fails, who is to blame, how to see it happen, and what to do."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, TypeVar

from closurescan.model.loading import Fault, Kind, Via
from closurescan.model.packages import Definition, Maintainer
from closurescan.model.parts import Part
from closurescan.model.paths import module_in_environment, owner_of
from closurescan.model.triggers import Trigger

T = TypeVar("T", "DescribedFailure", "Blame", "Reproduction")


class Verdict(StrEnum):
    """What binaries show of a package."""

    BROKEN = "broken"
    AT_RISK = "at-risk"
    UNKNOWN = "unknown"
    OK = "ok"
    SKIPPED = "skipped"

    @property
    def failing(self) -> bool:
        return self in (Verdict.BROKEN, Verdict.AT_RISK)

    @property
    def gravity(self) -> int:
        return {Verdict.BROKEN: 2, Verdict.AT_RISK: 1}.get(self, 0)


class CauseKind(StrEnum):
    """The kind of thing that has to change."""

    PACKAGE = "package"
    FILE = "file"
    WRAPPER = "wrapper"
    VARIABLE = "variable"
    PRELOAD_FILE = "preload-file"


@dataclass(frozen=True)
class Acceptance:
    """Why somebody has accepted a finding, and until when."""

    reason: str
    until: str | None = None


@dataclass(frozen=True)
class Clues:
    """What was seen around a failure that bears on its fix."""

    serving_release: str | None = None  # of the newest copy at hand that has the needed version
    other_string_abi: bool = False  # a library has the symbol, under the other std::string
    renamed_to: str | None = None  # a file on the search path that has the library's new soname
    other_word_size: str | None = None  # a copy on the search path that the loader passes over
    shadowed: str | None = None  # the copy that it was linked against, and did not get
    beside_host_library: str | None = None  # where the host has it, which Nix's loader ignores
    in_nix_ld: str | None = None  # where nix-ld has it, which this program does not start through
    through_nix_ld: bool = False
    other_package: str | None = None  # that the victim does not fit: its path, or a module's name
    hidden_source: str | None = None  # the Python file in whose place a leftover extension loads
    fault: Fault | None = None
    lacks: str | None = None  # the name of what that fault is about


@dataclass(frozen=True)
class DescribedFailure:
    """What fails: the file that suffers, what it needs, and what it gets instead."""

    kind: Kind
    soname: str | None = None
    version: str | None = None
    symbol: str | None = None
    provider: str | None = None
    required_by: str | None = None
    victim: str | None = None  # the package of that file
    via: Via | None = None
    symbols: tuple[str, ...] = ()
    also_affects: tuple[str, ...] = ()
    needs_release: str | None = None
    gets_release: str | None = None
    detail: str | None = None
    clues: Clues = Clues()

    @property
    def library_file(self) -> str:
        """The library's name without a folder, or nothing if the failure is about no library."""
        return (self.soname or "").rpartition("/")[2]

    @property
    def unowned_submodule(self) -> str | None:
        """The module that suffers, while the victim is a folder that many packages may share."""
        file = self.required_by or ""
        module = module_in_environment(file)
        if module and "." in module and self.victim == owner_of(file):
            return module
        return None

    @property
    def needs_glibc(self) -> bool:
        return (self.version or "").startswith("GLIBC_")


@dataclass(frozen=True)
class Blame:
    """What has to change for a failure to go, and where that is defined."""

    cause: str | None = None
    cause_kind: CauseKind | None = None
    loaded_by: str | None = None  # the file that has asked for the provider
    brought_by: tuple[str, ...] = ()  # every package that links the same provider
    cause_attribute: str | None = None
    cause_position: str | None = None
    cause_maintainers: tuple[Maintainer, ...] = ()
    definitions: tuple[Definition, ...] = ()  # of the finding's culprits


@dataclass(frozen=True)
class Reproduction:
    """How to meet a failure, and what came of trying that."""

    imports: tuple[str, ...] | None = None
    program: str | None = None
    plugin: str | None = None
    units: tuple[str, ...] = ()  # of a system: the systemd units that meet it
    between: tuple[str, ...] = ()  # of a conflict: the two packages, in the order that fails
    trigger: Trigger | None = None
    reproducer: str | None = None  # that trigger, for someone who has the package installed
    command: str | None = None  # the same, for any machine with Nix
    workaround: tuple[str, ...] | None = None  # an order of imports that works
    uncertain: str | None = None
    confirmed: bool | None = None
    error: str | None = None  # what a real run ended with
    part: Part | None = None  # of the package, where a run of that has shown it
    worked_before: bool = False  # That is the only reason why it counts.


@dataclass(frozen=True)
class FlatFinding(Reproduction, Blame, DescribedFailure):
    """A finding as the JSON and the Python API show it, with all its fields side by side."""

    fix: str | None = None
    severity: Verdict = Verdict.BROKEN
    fingerprint: str | None = None
    accepted: Acceptance | None = None


_NO_BLAME, _NO_REPRODUCTION = Blame(), Reproduction()


class Finding:
    """One thing that fails. Like the dataclasses in it, it is never changed in place.

    It is no dataclass itself, because the codec can flatten only what it does not know.
    """

    def __init__(
        self,
        failure: DescribedFailure,
        blame: Blame = _NO_BLAME,
        reproduction: Reproduction = _NO_REPRODUCTION,
        fix: str | None = None,
        severity: Verdict = Verdict.BROKEN,
        fingerprint: str | None = None,
        accepted: Acceptance | None = None,
    ) -> None:
        self.failure = failure
        self.blame = blame
        self.reproduction = reproduction
        self.fix = fix
        self.severity = severity
        self.fingerprint = fingerprint
        self.accepted = accepted

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finding) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.failure, self.blame))

    def __repr__(self) -> str:
        return repr(self.flattened())

    def replace(self, **changes: Any) -> "Finding":
        return Finding(**vars(self) | changes)

    def with_failure(self, **changes: Any) -> "Finding":
        return self.replace(failure=replace(self.failure, **changes))

    def with_blame(self, **changes: Any) -> "Finding":
        return self.replace(blame=replace(self.blame, **changes))

    def with_reproduction(self, **changes: Any) -> "Finding":
        return self.replace(reproduction=replace(self.reproduction, **changes))

    def flattened(self) -> FlatFinding:
        return FlatFinding(
            **vars(self.failure),
            **vars(self.blame),
            **vars(self.reproduction),
            fix=self.fix,
            severity=self.severity,
            fingerprint=self.fingerprint,
            accepted=self.accepted,
        )

    @classmethod
    def from_flat(cls, flat: FlatFinding) -> "Finding":
        def part(kind: type[T]) -> T:
            return kind(**{field.name: getattr(flat, field.name) for field in fields(kind)})

        parts = part(DescribedFailure), part(Blame), part(Reproduction)
        return cls(*parts, flat.fix, flat.severity, flat.fingerprint, flat.accepted)

    @property
    def is_brought_by_linking(self) -> bool:
        # Everything links the process's glibc, and none of it is to blame for that.
        return self.blame.cause_kind is CauseKind.PACKAGE and not self.failure.needs_glibc

    @property
    def culprits(self) -> tuple[str, ...]:
        """All that has to change for the failure to go: the cause, and what else links the same."""
        if not self.blame.cause:
            return self.blame.brought_by
        culprits = [owner_of(self.blame.cause)]
        if self.is_brought_by_linking:
            culprits += self.blame.brought_by
        return tuple(dict.fromkeys(culprits))

    @property
    def stands(self) -> bool:
        """False once a real run has contradicted it."""
        return self.reproduction.confirmed is not False
