from collections.abc import Sequence
from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Changed, Db, Jobs, Json, NixFlags
from closurescan.cli.status import forecast_status
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.history.exchange import summary_of
from closurescan.history.grouping import forecast_causes
from closurescan.history.history import History
from closurescan.imports.running.capacity import core_count
from closurescan.model.changed_lists import read_changed
from closurescan.nix.command import Nix
from closurescan.report.forecasts import outlook_lines, toolchain_lines


@subcommand("forecast", "python3Packages -f . --toolchains")
@takes_targets("[TARGET]...")
def command(
    targets: Sequence[str],
    nix: NixFlags,
    *,
    toolchains: Annotated[
        bool, Option("--toolchains", help="List each compiler, and what still needs it.")
    ] = False,
    like: Annotated[
        str | None, Option("--like", metavar="RUN", help="Rehearse on this run's binaries.")
    ] = None,
    changed: Changed = None,
    db: Db = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> int:
    """Tell which packages will mix two runtimes, or fail, once they are built. Builds nothing.

    TARGET is a package, a set, a glob or a derivation.
    """
    from closurescan.scanner.sweep.forecasts import forecast_targets

    if not (targets or nix.file or changed):
        raise UsageError("name a package or a set to forecast, such as python3Packages")
    if not (targets or changed):
        targets = [""]  # It means all of the file.
    nix.require_one_system()
    listed: Sequence[str] = ()
    if changed:
        listed = read_changed(changed, Nix(nix).system, with_removed=False).names
    earlier = None
    if like:
        with History(db) as history:
            earlier = history.load(history.find(like))
    with output.progress() as progress:
        packages, compilers = forecast_targets(
            targets,
            nix,
            jobs or core_count(),
            progress,
            toolchains=toolchains,
            like=earlier,
            listed=listed,
        )
    if as_json:
        causes = [summary_of(cause) for cause in forecast_causes(packages)]
        output.show_json(packages=packages, causes=causes, toolchains=compilers)
    elif compilers is not None:
        output.show(toolchain_lines(compilers, packages))
    else:
        output.show(outlook_lines(packages, nix.selecting_flags))
    if changed and not packages:  # A change may rebuild nothing.
        return 0
    return forecast_status(packages)
