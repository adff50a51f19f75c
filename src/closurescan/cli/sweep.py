from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import (
    Db,
    FailOnOption,
    Jobs,
    Json,
    SuppressionsFile,
    nix_options,
    option,
    scan_options,
    with_groups,
)
from closurescan.cli.status import FailOn, exit_status
from closurescan.errors import UsageError
from closurescan.history.exchange import document_of
from closurescan.history.history import History
from closurescan.model.packages import ScanOptions
from closurescan.model.results import Verdict
from closurescan.nix.options import NixOptions
from closurescan.report.runs import sweep_lines
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep, run_sweep


@with_groups(options=scan_options, nix=nix_options)
def command(
    options: ScanOptions,
    nix: NixOptions,
    sets: Annotated[
        list[str] | None,
        typer.Argument(metavar="SET", help="Sets, globs such as 'python3Packages.t*', or flakes."),
    ] = None,
    label: Annotated[str | None, option("--label", metavar="NAME", help="Name the run.")] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, option("--scheduler", metavar="ADDRESS", help="Scan on this Dask cluster.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
    fail_on: FailOnOption = FailOn.AT_RISK,
    suppressions: SuppressionsFile = None,
) -> None:
    """Scan every package of a set, and record the run in the history."""
    if not sets and not nix.file:
        raise UsageError("name a set to sweep, such as python3Packages")
    with output.progress() as progress, History(db, create=True) as history:
        accepted = Suppressions.load(suppressions, progress.warn)
        sweep = Sweep(tuple(sets or ["*"]), nix, options, label, jobs, scheduler, accepted)
        run = run_sweep(sweep, history, progress)
    if all(package.verdict is Verdict.SKIPPED for package in run.packages):
        output.say(f"no attribute is a package; {run.packages[0].target}: {run.packages[0].reason}")
    if as_json:
        output.show_json(**document_of(run))
    else:
        output.show(sweep_lines(run))
    raise typer.Exit(exit_status(run.packages, fail_on))
