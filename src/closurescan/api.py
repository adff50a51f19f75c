"""The public Python API."""

from closurescan.errors import ClosurescanError
from closurescan.model.packages import ScanOptions
from closurescan.model.results import Finding, Note, PackageResult, Verdict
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


def scan(
    *targets: str, nix: NixOptions | None = None, options: ScanOptions | None = None
) -> list[PackageResult]:
    """Scan each target as `closurescan scan` does, and return one result for each.

    Something that cannot be evaluated or read gives the verdict `unknown`. ClosurescanError is
    raised only for a target that names nothing, and when Nix is needed and cannot be run.
    """
    with Scanner(nix or NixOptions(), options or ScanOptions()) as scanner:
        return scanner.scan(targets)
