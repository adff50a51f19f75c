from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import Db, Jobs, Json, Many, nix_options, option, with_groups
from closurescan.cli.status import forecast_status
from closurescan.errors import UsageError
from closurescan.history.exposures import exposures_among
from closurescan.history.history import History
from closurescan.nix.options import NixOptions
from closurescan.report.forecasts import outlook_lines, toolchain_lines
from closurescan.running.capacity import core_count


@with_groups(nix=nix_options)
def command(
    nix: NixOptions,
    targets: Annotated[
        Many, typer.Argument(metavar="TARGET", help="Packages, sets, globs or derivations.")
    ] = None,
    toolchains: Annotated[
        bool, option("--toolchains", help="List each compiler, and what still needs it.")
    ] = False,
    like: Annotated[
        str | None, option("--like", metavar="RUN", help="Rehearse on this run's binaries.")
    ] = None,
    db: Db = None,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Tell which packages will mix two runtimes, or fail, once they are built. Builds nothing."""
    from closurescan.sweep.forecasts import forecast_targets

    if not targets and not nix.file:
        raise UsageError("name a package or a set to forecast, such as python3Packages")
    nix.require_one_system()
    earlier = None
    if like:
        with History(db) as history:
            earlier = history.load(history.find(like))
    with output.progress() as progress:
        packages, compilers = forecast_targets(
            targets or [""],
            nix,
            jobs or core_count(),
            progress,
            toolchains=toolchains,
            like=earlier,
        )
    if as_json:
        causes = [exposure.summary() for exposure in exposures_among(packages)]
        output.show_json(packages=packages, causes=causes, toolchains=compilers)
    elif compilers is not None:
        output.show(toolchain_lines(compilers, packages))
    else:
        output.show(outlook_lines(packages, nix.selecting_flags))
    raise typer.Exit(forecast_status(packages))
