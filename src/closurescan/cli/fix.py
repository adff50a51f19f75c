import os
from pathlib import Path
from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.options import Json, Target, nix_options, option, scan_options, with_groups
from closurescan.errors import UsageError
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.repair.overlay import HEADER
from closurescan.repair.repair import Repairer
from closurescan.report.files import write_whole
from closurescan.report.lines import plain
from closurescan.report.repairs import repair_sentences


@with_groups(options=scan_options, nix=nix_options)
def command(
    options: ScanOptions,
    nix: NixOptions,
    target: Target,
    destination: Annotated[
        str | None, option("-o", "--output", metavar="FILE", help="Write the overlay there.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write an overlay that cures a package's clash. With --build, prove it by importing."""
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
    raise typer.Exit(int(bool(repair.unfixed)))


def _is_the_users(destination: str) -> bool:
    start = Path(destination).read_bytes()[: len(HEADER)] if os.path.isfile(destination) else b""
    return start not in (b"", HEADER.encode())
