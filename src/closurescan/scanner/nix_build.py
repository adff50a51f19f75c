"""Scanning inside a Nix build, where there is no Nix to call and the closure is handed to us."""

import json
import os

from closurescan.errors import FormatError, UsageError
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult
from closurescan.nix.evaluate import package_from
from closurescan.nix.options import NixOptions
from closurescan.nix.paths import parse_path_infos
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.targets import Resolved


def check_build(
    attributes_file: str, options: ScanOptions, progress: Progress
) -> tuple[PackageResult, str]:
    """Scan what a derivation of nix/check.nix describes. Also return the path of its output."""
    try:
        with open(attributes_file, "rb") as file:
            attributes = json.load(file)
        package = package_from(attributes["package"]["name"], attributes["package"])
        infos = parse_path_infos(attributes["closure"], os.path.dirname(package.outputs[0]))
        output = attributes["outputs"]["out"]
    except OSError as error:
        raise UsageError(f"cannot read {attributes_file}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, FormatError):
        raise UsageError(f"{attributes_file} is not from a derivation of nix/check.nix") from None
    # Nix gives a builder both. A nix-shell has only the first, and confines nothing.
    is_nix_build = {"NIX_BUILD_TOP", "NIX_LOG_FD"} <= os.environ.keys()
    nix = NixOptions(option=(("substituters", ""),))
    with Scanner(nix, options, progress, is_nix_build=is_nix_build) as scanner:
        scanner.analyser.closures.infos |= infos
        (analysis,) = scanner.analyse([Resolved(package)])
    return analysis.result, output
