from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import (
    Env,
    InheritEnv,
    Json,
    Target,
    environment,
    nix_options,
    option,
    with_groups,
)
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.queries.inspection.target import inspect
from closurescan.report.inspection import inspection_lines


@with_groups(nix=nix_options)
def command(
    nix: NixOptions,
    target: Target,
    build_flags: Annotated[
        bool, option("--build-flags", help="Add the options from its derivation and build log.")
    ] = False,
    env: Env = None,
    inherit_env: InheritEnv = False,
    as_json: Json = False,
) -> None:
    """Show each library's compiler, runtime needs, debug data, GPU code, BLAS and size."""
    options = ScanOptions(env=environment(env, inherit=inherit_env))
    with output.progress() as progress:
        result = inspect(target, nix, options, progress, build_flags=build_flags)
    if as_json:
        output.show_json(**vars(result))
    else:
        output.show(inspection_lines(result))
    raise typer.Exit(3 if result.unread else 0)
