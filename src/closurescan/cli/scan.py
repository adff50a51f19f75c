from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import (
    FailOnOption,
    Json,
    Many,
    SuppressionsFile,
    nix_options,
    scan_options,
    with_groups,
)
from closurescan.cli.status import FailOn, exit_status
from closurescan.errors import UsageError
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.report.terminal import result_lines, tally_line
from closurescan.scanner.scanner import Scanner
from closurescan.settings.suppressions import Suppressions


@with_groups(options=scan_options, nix=nix_options)
def command(
    options: ScanOptions,
    nix: NixOptions,
    targets: Annotated[
        Many,
        typer.Argument(
            metavar="TARGET",
            help="Attributes, flake#attributes, store paths, derivations, folders, wheels or files.",
        ),
    ] = None,
    as_json: Json = False,
    fail_on: FailOnOption = FailOn.AT_RISK,
    suppressions: SuppressionsFile = None,
) -> None:
    """Find what will fail to load, why, and how to fix it. This is the default command."""
    if not targets and not nix.file:
        raise UsageError("name something to scan, such as python3Packages.torchvision")
    with output.progress() as progress, Scanner(nix, options, progress) as scanner:
        accepted = Suppressions.load(suppressions, progress.warn)
        results = list(map(accepted.apply, scanner.scan(targets or [""])))
    if as_json:
        output.show_json(packages=results)
    else:
        output.show(
            line for result in results for line in result_lines(result, nix.selecting_flags)
        )
        output.show([tally_line(results)] if len(results) > 1 else [])
    raise typer.Exit(exit_status(results, fail_on))
