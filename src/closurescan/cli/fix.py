import os
from pathlib import Path

from click import option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import json_option, nix_options, scan_options
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.repair.overlay import HEADER
from closurescan.repair.repair import Repairer
from closurescan.report.files import write_whole
from closurescan.report.lines import plain
from closurescan.report.repairs import repair_sentences


@subcommand("fix", "python3Packages.jax --build -o fix.nix", options=scan_options, nix=nix_options)
@takes_targets("TARGET")
@option("-o", "--output", "destination", metavar="FILE", help="Write the overlay there.")
@json_option
def command(
    target: str, options: ScanOptions, nix: NixOptions, destination: str | None, as_json: bool
) -> int:
    """Write an overlay that cures a package's clash. With --build, prove it by importing.

    TARGET is an attribute, or a flake#attribute.
    """
    if destination and _is_the_users(destination):
        raise UsageError(
            f"{destination} exists and was not written by closurescan fix: name another file"
        )
    with output.progress() as progress:
        repair = Repairer(nix, options, progress).repair(target)
    if destination and repair.overlay:
        write_whole(destination, repair.overlay)
    if as_json:
        output.show_json(**vars(repair))
    else:
        output.write("" if destination else repair.overlay or "")
        # Beside an overlay they are comments, so that the whole output is Nix.
        mark = "# " if repair.overlay and not destination else ""
        output.show(plain(mark + sentence) for sentence in repair_sentences(target, repair))
    return int(bool(repair.unfixed))


def _is_the_users(destination: str) -> bool:
    start = Path(destination).read_bytes()[: len(HEADER)] if os.path.isfile(destination) else b""
    return start not in (b"", HEADER.encode())
