from collections.abc import Sequence

from click import option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import (
    db_option,
    fail_on_option,
    jobs_option,
    json_option,
    nix_options,
    scan_options,
    suppressions_option,
)
from closurescan.cli.status import FailOn, exit_status
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.history.exchange import document_of
from closurescan.history.history import History
from closurescan.model.packages import ScanOptions
from closurescan.model.results import Verdict
from closurescan.nix.options import NixOptions
from closurescan.report.runs import sweep_lines
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep, run_sweep


@subcommand("sweep", "python3Packages -f . --label before", options=scan_options, nix=nix_options)
@takes_targets("[SET]...")
@option("--label", metavar="NAME", help="Name the run.")
@jobs_option
@option("--scheduler", metavar="ADDRESS", help="Scan on this Dask cluster.")
@db_option
@json_option
@fail_on_option
@suppressions_option
def command(
    targets: Sequence[str],
    options: ScanOptions,
    nix: NixOptions,
    label: str | None,
    jobs: int | None,
    scheduler: str | None,
    db: str | None,
    as_json: bool,
    fail_on: FailOn,
    suppressions: str | None,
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
