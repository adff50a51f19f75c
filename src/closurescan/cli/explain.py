from typer import Typer

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Json, nix_options
from closurescan.cli.targets import takes_targets
from closurescan.nix.command import Nix
from closurescan.nix.options import NixOptions
from closurescan.queries.explain import explain
from closurescan.report.lines import plain
from closurescan.report.terminal import finding_lines

app = Typer(add_completion=False)


@subcommand(app, "explain", "build.log", nix=nix_options)
@takes_targets("LOG")
def command(
    target: str,
    nix: NixOptions,
    *,
    as_json: Json = False,
) -> int:
    """Say what a failed import, a crash or a loader's error means, and trace its cause.

    LOG is a file, - for standard input, or a package or derivation whose build has a log.
    """
    with output.progress() as progress:
        findings = explain(target, Nix(nix), progress)
    if as_json:
        output.show_json(findings=findings)
    else:
        none = [
            plain("this log shows no failed import, no crash, and no error of a loader or linker")
        ]
        output.show(finding_lines(findings, indent=0) if findings else none)
    return int(bool(findings))
