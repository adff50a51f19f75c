import os
import tempfile
from typing import Annotated

from typer import Argument, Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import FailOnOption, Json, ScanFlags, SuppressionsFile
from closurescan.cli.status import FailOn, exit_status
from closurescan.model.suppressions import Suppressions
from closurescan.report.terminal import result_lines
from closurescan.scanner.nix_build import check_build


@subcommand("check", ".attrs.json --hydra")
def command(
    options: ScanFlags,
    *,
    attributes: Annotated[str, Argument()] = ".attrs.json",
    hydra: Annotated[
        bool, Option("--hydra", help="Mark a failure as Hydra does, and keep the output.")
    ] = False,
    as_json: Json = False,
    fail_on: FailOnOption = FailOn.AT_RISK,
    suppressions: SuppressionsFile = None,
) -> int:
    """Be the builder of a check derivation (see nix/check.nix).

    ATTRIBUTES is the build's .attrs.json.
    """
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
    return 0 if hydra else status
