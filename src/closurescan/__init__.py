"""Finds the shared-library clashes in Nix package sets that ldd cannot see."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from closurescan.api import (
        ClosurescanError,
        Finding,
        NixOptions,
        Note,
        PackageResult,
        ScanOptions,
        Verdict,
        scan,
    )

__version__ = "0.4.0"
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


def __getattr__(name: str) -> object:
    # Imported on first use, so that each command pays only for the modules that it needs.
    if name in __all__:
        return getattr(import_module("closurescan.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
