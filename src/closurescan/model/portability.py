"""What a target asks of the machine that it is copied to. These types are the JSON output."""

from dataclasses import dataclass

from closurescan.model.results import Finding, Note, Verdict


@dataclass(frozen=True)
class Floor:
    """The newest version of one family that the files take from the host."""

    family: str
    version: str
    release: str | None
    required_by: str
    host_has: str | None


@dataclass(frozen=True)
class Portability:
    """Whether a target loads on another system."""

    target: str
    verdict: Verdict
    on: str | None = None
    gpu: str | None = None
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    reason: str | None = None  # what could not be read
    floors: tuple[Floor, ...] = ()
    oldest_systems: tuple[str, ...] = ()  # of each family of systems, the oldest that will do
