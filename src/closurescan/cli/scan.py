from collections.abc import Sequence

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import (
    FailOnOption,
    Json,
    NixFlags,
    ScanFlags,
    SuppressionsFile,
)
from closurescan.cli.status import FailOn, exit_status
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.model.suppressions import Suppressions
from closurescan.report.terminal import result_lines, tally_line
from closurescan.scanner.scanner import Scanner


@subcommand("scan", "python3Packages.torchvision --import torchvision,scipy.optimize")
@takes_targets("[TARGET]...")
def command(
    targets: Sequence[str],
    options: ScanFlags,
    nix: NixFlags,
    *,
    as_json: Json = False,
    fail_on: FailOnOption = FailOn.AT_RISK,
    suppressions: SuppressionsFile = None,
) -> int:
    """Find what will fail to load, why, and how to fix it. This is the default command.

    TARGET is an attribute, a flake#attribute, a store path, a folder, a wheel or a file.
    """
    if not targets and not nix.file:
        raise UsageError("name something to scan, such as python3Packages.torchvision")
    with output.progress() as progress, Scanner(nix, options, progress) as scanner:
        accepted = Suppressions.load(suppressions, progress.warn)
        results = list(map(accepted.apply, scanner.scan(targets or [""])))
    if as_json:
        output.show_json(packages=results)
    else:
        for result in results:
            output.show(result_lines(result, nix.selecting_flags))
        if len(results) > 1:
            output.show([tally_line(results)])
    return exit_status(results, fail_on)
