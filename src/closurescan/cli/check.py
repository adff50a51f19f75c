import os
import tempfile
from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import (
    FailOnOption,
    Json,
    SuppressionsFile,
    option,
    scan_options,
    with_groups,
)
from closurescan.cli.status import FailOn, exit_status
from closurescan.model.packages import ScanOptions
from closurescan.report.terminal import result_lines
from closurescan.scanner.nix_build import check_build
from closurescan.settings.suppressions import Suppressions


@with_groups(options=scan_options)
def command(
    options: ScanOptions,
    attributes: Annotated[
        str, typer.Argument(metavar="ATTRIBUTES", help="The build's .attrs.json.")
    ] = ".attrs.json",
    hydra: Annotated[
        bool, option("--hydra", help="Mark a failure as Hydra does, and keep the output.")
    ] = False,
    as_json: Json = False,
    fail_on: FailOnOption = FailOn.AT_RISK,
    suppressions: SuppressionsFile = None,
) -> None:
    """Be the builder of a check derivation (see nix/check.nix)."""
    from closurescan.report.hydra import write_products

    os.environ.setdefault("XDG_CACHE_HOME", tempfile.gettempdir())  # A build has no home.
    with output.progress() as progress:
        accepted = Suppressions.load(suppressions, progress.warn)
        result, folder = check_build(attributes, options, progress)
    result = accepted.apply(result)
    status = exit_status([result], fail_on)
    write_products(folder, result, failed=bool(status))
    if as_json:
        output.show_json(packages=[result])
    else:
        output.show(result_lines(result))
    raise typer.Exit(0 if hydra else status)
