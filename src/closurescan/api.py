"""The public Python API. Its results have the same fields as the JSON."""

from dataclasses import dataclass

from closurescan.errors import ClosurescanError
from closurescan.model import results
from closurescan.model.codec import decode, encode
from closurescan.model.findings import FlatFinding as Finding
from closurescan.model.findings import Verdict
from closurescan.model.packages import ScanOptions
from closurescan.model.results import Note
from closurescan.nix.options import NixOptions
from closurescan.scanner.scanner import Scanner

__all__ = [
    "ClosurescanError",
    "Finding",
    "NixOptions",
    "Note",
    "PackageResult",
    "ScanOptions",
    "Verdict",
    "scan",
]


@dataclass(frozen=True)
class Forecast(results.Forecast):
    """What can be said of a package that has no binaries."""

    findings: tuple[Finding, ...] = ()  # type: ignore[assignment]


@dataclass(frozen=True)
class PackageResult(results.PackageResult):
    """All that a scan says of one target."""

    findings: tuple[Finding, ...] = ()  # type: ignore[assignment]
    forecast: Forecast | None = None


def scan(
    *targets: str, nix: NixOptions | None = None, options: ScanOptions | None = None
) -> list[PackageResult]:
    """Scan each target as `closurescan scan` does, and return one result for each.

    Something that cannot be evaluated or read gives the verdict `unknown`. ClosurescanError is
    raised only for a target that names nothing, and when Nix is needed and cannot be run.
    """
    with Scanner(nix or NixOptions(), options or ScanOptions()) as scanner:
        return decode(list[PackageResult], encode(scanner.scan(targets)))
