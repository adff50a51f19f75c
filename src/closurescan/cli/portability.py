from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Json, NixFlags
from closurescan.cli.targets import takes_targets
from closurescan.model.gpus import parse_card
from closurescan.report.binaries import portability_lines
from closurescan.scanner.queries.portability.hosts import host_system
from closurescan.scanner.queries.portability.judge import portability


@subcommand("portability", "dist/x.whl --on rhel-8")
@takes_targets("TARGET")
def command(
    target: str,
    nix: NixFlags,
    *,
    on: Annotated[
        str | None,
        Option(
            "--on",
            metavar="SYSTEM",
            help="Such as ubuntu-20.04 or manylinux_2_28, or a folder of a machine's libraries.",
        ),
    ] = None,
    gpu: Annotated[
        str | None, Option("--gpu", metavar="sm_NN", help="Check CUDA code against this card.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Tell whether it will load on another system, or name the oldest on which it will.

    TARGET is an attribute, a flake#attribute, a store path, a folder, a wheel or a file.
    """
    host = None if on is None else host_system(on)
    card = None if gpu is None else parse_card(gpu)
    with output.progress() as progress:
        result = portability(target, host, card, nix, progress)
    if as_json:
        output.show_json(**vars(result))
    else:
        output.show(portability_lines(result))
    if result.verdict.failing:
        return 1
    return 3 if result.reason else 0
