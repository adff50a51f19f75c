"""What a scan finds. These types are the JSON output, field for field."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis, ForecastCause, Outlook
from closurescan.model.packages import Maintainer, Package
from closurescan.model.parts import Tried


class ReasonKind(StrEnum):
    """Why a package is `unknown` or `skipped`, or was scanned only in part."""

    NOT_BUILT = "not-built"
    BUILD_FAILED = "build-failed"
    EVALUATION_FAILED = "evaluation-failed"
    NOT_ALLOWED = "not-allowed"  # as unfree or insecure; other settings would allow it
    REFUSED = "refused"  # marked as broken or unsupported
    REMOVED = "removed"
    NOT_A_PACKAGE = "not-a-package"
    OTHER_PLATFORM = "other-platform"
    UNREADABLE = "unreadable"
    NOT_FOLLOWED = "not-followed"  # its files were read, but not all that they do can be told
    NEEDS_MORE = "needs-more"  # than the sandbox has: a driver, a display or the network
    DID_NOT_FINISH = "did-not-finish"
    FLAKY = "flaky"
    NO_SANDBOX = "no-sandbox"

    @property
    def may_pass(self) -> bool:
        """Whether the same files may give another result on the next try."""
        return self in (ReasonKind.DID_NOT_FINISH, ReasonKind.FLAKY, ReasonKind.NO_SANDBOX)


class Reason(NamedTuple):
    """Why a package has no verdict, or only part of one."""

    kind: ReasonKind
    text: str
    position: str | None = None  # FILE:LINE, where Nix has met an error


class NoteKind(StrEnum):
    """What a note is about."""

    STALE_RUNTIME = "stale-runtime"
    SEVERAL_RUNTIMES = "several-runtimes"
    OPTIONAL_LIBRARY = "optional-library"
    DRIVER_LIBRARY = "driver-library"
    UNRESOLVED_SYMBOL = "unresolved-symbol"
    UNLOADABLE_FILE = "unloadable-file"
    MISSING_MODULE = "missing-module"
    UNCERTAIN_ORDER = "uncertain-order"
    UNPARSED_SOURCE = "unparsed-source"
    OPAQUE_WRAPPER = "opaque-wrapper"
    MIXED_GLIBC = "mixed-glibc"
    STATIC_RUNTIME = "static-runtime"
    NOT_BUILT = "not-built"
    COMPILERS = "compilers"
    VERIFICATION = "verification"
    HOST_LIBRARY = "host-library"
    OWN_LOADER = "own-loader"
    FIXED_PATH = "fixed-path"
    NO_GPU_CODE = "no-gpu-code"
    INCOMPLETE = "incomplete"
    UNFOLLOWED_LOAD = "unfollowed-load"
    TWO_RELEASES = "two-releases"
    NOT_RUN = "not-run"
    OPTIONAL_IMPORT = "optional-import"


@dataclass(frozen=True)
class Note:
    """A note tells something that is worth knowing, and is no failure."""

    kind: NoteKind
    message: str
    soname: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class Link:
    """A versioned library that a package's own files were linked against."""

    soname: str
    provider: str
    release: str | None
    needs: str | None  # the newest version that they need of it


@dataclass(frozen=True)
class Forecast:
    """What can be said of a package that has no binaries."""

    outlook: Outlook
    basis: Basis = Basis.DERIVATIONS
    causes: tuple[ForecastCause, ...] = ()  # the likeliest to matter first
    reason: str | None = None  # what the derivations do not show
    findings: tuple[Finding, ...] = ()  # of a rehearsal


@dataclass(frozen=True)
class PackageResult:
    """All that a scan says of one target."""

    target: str
    verdict: Verdict
    maintainers: tuple[Maintainer, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    reason: str | None = None  # why it is unknown or skipped, or what could not be read
    name: str | None = None
    system: str | None = None
    outputs: tuple[str, ...] = ()
    position: str | None = None
    alias_of: str | None = None
    links: tuple[Link, ...] = ()
    forecast: Forecast | None = None  # for a package that has no binaries
    reason_kind: ReasonKind | None = None
    basis: Basis | None = None  # a run or the model, where there is a verdict
    tried: Tried | None = None  # None if its code could not be run
    worked: str = ""  # digests of the modules and programs that have worked, now or earlier
    blocked_by: tuple[str, ...] = ()  # outputs that it needs, and whose builds have failed

    @classmethod
    def of(
        cls,
        package: Package,
        findings: Iterable[Finding] = (),
        notes: Iterable[Note] = (),
        reason: Reason | None = None,
        basis: Basis = Basis.MODEL,
    ) -> "PackageResult":
        findings = tuple(findings)
        verdict = verdict_of(findings, complete=reason is None)
        result = cls(
            target=package.target,
            verdict=verdict,
            basis=None if verdict is Verdict.UNKNOWN else basis,
            maintainers=package.maintainers,
            findings=findings,
            notes=tuple(notes),
            name=package.name,
            system=package.system,
            outputs=package.outputs,
            position=package.position,
        )
        return result.because(reason) if reason else result

    @classmethod
    def without_package(cls, target: str, reason: Reason) -> "PackageResult":
        """The result for a target that does not evaluate to a package."""
        verdict = Verdict.UNKNOWN
        if reason.kind in (ReasonKind.REFUSED, ReasonKind.REMOVED, ReasonKind.NOT_A_PACKAGE):
            verdict = Verdict.SKIPPED
        return cls(target, verdict, position=reason.position).because(reason)

    def as_of(self, package: Package) -> "PackageResult":
        """Give a remembered result the name, position and maintainers that its package has now."""
        return replace(
            self, target=package.target, position=package.position, maintainers=package.maintainers
        )

    def because(self, reason: Reason) -> "PackageResult":
        return replace(self, reason=reason.text, reason_kind=reason.kind)

    def cannot_undo(self, earlier: "PackageResult") -> bool:
        """Whether it looks better only by the model, which is blind to much that a run has shown."""
        has_given_way = (earlier.basis, self.basis) == (Basis.RUN, Basis.MODEL)
        return has_given_way and self.verdict.gravity < earlier.verdict.gravity

    @property
    def has_verdict(self) -> bool:
        """Whether its binaries have shown that it works, or that it fails."""
        return self.verdict is Verdict.OK or self.verdict.failing

    @property
    def is_exposed(self) -> bool:
        return self.forecast is not None and self.forecast.outlook.is_alarming

    @property
    def is_noted_as_mixed(self) -> bool:
        """Whether its binaries have shown a mix of runtimes, be that harmless."""
        mixed = (NoteKind.STALE_RUNTIME, NoteKind.SEVERAL_RUNTIMES)
        return any(note.kind in mixed for note in self.notes)

    @property
    def standing_findings(self) -> tuple[Finding, ...]:
        """Those that no run has contradicted."""
        return tuple(finding for finding in self.findings if finding.stands)

    @property
    def open_findings(self) -> tuple[Finding, ...]:
        """Those that nobody has accepted and no run has contradicted."""
        return tuple(f for f in self.findings if f.stands and f.accepted is None)


def verdict_of(findings: Iterable[Finding], *, complete: bool = True) -> Verdict:
    severities = {finding.severity for finding in findings if finding.stands}
    if Verdict.BROKEN in severities:
        return Verdict.BROKEN
    if severities:
        return Verdict.AT_RISK
    return Verdict.OK if complete else Verdict.UNKNOWN


def reason_from(whys: Iterable[str]) -> str | None:
    return "; ".join(list(dict.fromkeys(whys))[:3]) or None
