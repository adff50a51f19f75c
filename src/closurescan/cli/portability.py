from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import Json, Target, nix_options, option, with_groups
from closurescan.model.gpu import parse_card
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.queries.portability.hosts import host_system
from closurescan.queries.portability.target import portability
from closurescan.report.portability import portability_lines
from closurescan.scanner.scanner import Scanner


@with_groups(nix=nix_options)
def command(
    nix: NixOptions,
    target: Target,
    on: Annotated[
        str | None,
        option(
            "--on",
            metavar="SYSTEM",
            help="Such as ubuntu-20.04 or manylinux_2_28, or a folder of a machine's libraries.",
        ),
    ] = None,
    gpu: Annotated[
        str | None, option("--gpu", metavar="sm_NN", help="Check CUDA code against this card.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Tell whether it will load on another system, or name the oldest on which it will."""
    host = None if on is None else host_system(on)
    card = None if gpu is None else parse_card(gpu)
    with output.progress() as progress, Scanner(nix, ScanOptions(), progress) as scanner:
        result = portability(scanner, target, host, card)
    if as_json:
        output.show_json(**vars(result))
    else:
        output.show(portability_lines(result))
    raise typer.Exit(1 if result.verdict.failing else 3 if result.reason else 0)
