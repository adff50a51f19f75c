from collections.abc import Sequence
from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import (
    Db,
    FailOnOption,
    Jobs,
    Json,
    NixFlags,
    ScanFlags,
    SuppressionsFile,
)
from closurescan.cli.status import FailOn, exit_status
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.history.exchange import document_of
from closurescan.history.history import History
from closurescan.history.sweeper import Sweep, run_sweep
from closurescan.model.findings import Verdict
from closurescan.model.suppressions import Suppressions
from closurescan.report.runs import sweep_lines


@subcommand("sweep", "python3Packages -f . --label before")
@takes_targets("[SET]...")
def command(
    targets: Sequence[str],
    options: ScanFlags,
    nix: NixFlags,
    *,
    label: Annotated[str | None, Option("--label", metavar="NAME", help="Name the run.")] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Scan on this Dask cluster.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
    fail_on: FailOnOption = FailOn.AT_RISK,
    suppressions: SuppressionsFile = None,
) -> int:
    """Scan every package of a set, and record the run in the history.

    SET is an attribute set, a glob such as 'python3Packages.t*', or a flake.
    """
    if not targets and not nix.file:
        raise UsageError("name a set to sweep, such as python3Packages")
    with output.progress() as progress, History(db, create=True) as history:
        accepted = Suppressions.load(suppressions, progress.warn)
        sweep = Sweep(tuple(targets or ["*"]), nix, options, label, jobs, scheduler, accepted)
        run = run_sweep(sweep, history, progress)
    if all(package.verdict is Verdict.SKIPPED for package in run.packages):
        output.say(f"no attribute is a package; {run.packages[0].target}: {run.packages[0].reason}")
    if as_json:
        output.show_json(**document_of(run))
    else:
        output.show(sweep_lines(run))
    return exit_status(run.packages, fail_on)
