from collections.abc import Sequence
from itertools import chain

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Json, NixFlags
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.history.exchange import summary_of
from closurescan.history.grouping import found_causes
from closurescan.model.runs import Run, RunInfo
from closurescan.nix.command import Nix
from closurescan.report.lines import plain
from closurescan.report.runs import triage_lines
from closurescan.report.terminal import finding_lines
from closurescan.scanner.queries.explain import explain_all


@subcommand("explain", "build.log")
@takes_targets("LOG...")
def command(targets: Sequence[str], nix: NixFlags, *, as_json: Json = False) -> int:
    """Say what a failed import, a crash or a loader's error means, and trace its cause.

    LOG is a file, a folder of logs, - for standard input, or a package or derivation whose build
    has a log. The findings of several are grouped by their causes.
    """
    if not targets:
        raise UsageError("name one LOG, or several")
    with output.progress() as progress:
        results = explain_all(targets, Nix(nix), progress)
    findings = list(chain.from_iterable(result.findings for result in results))
    causes = found_causes(Run(RunInfo("", ""), tuple(results)))
    if as_json:
        summaries = [summary_of(cause) for cause in causes]
        output.show_json(findings=findings, causes=summaries, packages=results)
    elif len(results) > 1:
        output.show(triage_lines(causes, results))
    elif findings:
        output.show(finding_lines(findings, indent=0))
    else:
        none = "this log shows no failed import, no crash, and no error of a loader or linker"
        output.show([plain(none)])
    return 1 if findings else 0
