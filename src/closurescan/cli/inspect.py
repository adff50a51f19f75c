from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Env, InheritEnv, Json, NixFlags, environment
from closurescan.cli.targets import takes_targets
from closurescan.model.packages import ScanOptions
from closurescan.report.binaries import inspection_lines
from closurescan.scanner.queries.inspection import inspect


@subcommand("inspect", "python3Packages.torch --build-flags")
@takes_targets("TARGET")
def command(
    target: str,
    nix: NixFlags,
    *,
    build_flags: Annotated[
        bool, Option("--build-flags", help="Add the options from its derivation and build log.")
    ] = False,
    env: Env,
    inherit_env: InheritEnv = False,
    as_json: Json = False,
) -> int:
    """Show each library's compiler, runtime needs, debug data, GPU code, BLAS and size.

    TARGET is an attribute, a flake#attribute, a store path, a folder, a wheel or a file.
    """
    options = ScanOptions(env=environment(env, inherit=inherit_env))
    with output.progress() as progress:
        result = inspect(target, nix, options, progress, build_flags=build_flags)
    if as_json:
        output.show_json(**vars(result))
    else:
        output.show(inspection_lines(result))
    return 3 if result.unread else 0
