from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import Json, nix_options, with_groups
from closurescan.nix.command import Nix
from closurescan.nix.options import NixOptions
from closurescan.queries.explain import explain
from closurescan.report.lines import plain
from closurescan.report.terminal import finding_lines


@with_groups(nix=nix_options)
def command(
    nix: NixOptions,
    log: Annotated[
        str,
        typer.Argument(metavar="LOG", help="A file, - for standard input, or a package or .drv."),
    ],
    as_json: Json = False,
) -> None:
    """Say what a loader or linker error means, and trace its cause."""
    with output.progress() as progress:
        findings = explain(log, Nix(nix), progress)
    if as_json:
        output.show_json(findings=findings)
    else:
        none = [plain("no loader or linker error is in this log")]
        output.show(finding_lines(findings, indent=0) if findings else none)
    raise typer.Exit(int(bool(findings)))
