import os
from pathlib import Path
from typing import Annotated

from typer import Option

from closurescan.change.repair.repair import Repairer
from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Json, NixFlags, ScanFlags
from closurescan.cli.targets import takes_targets
from closurescan.errors import UsageError
from closurescan.report.files import write_whole
from closurescan.report.lines import plain
from closurescan.report.repairs import patch_sentences, repair_sentences


@subcommand("fix", "python3Packages.jax -f . --patch")
@takes_targets("TARGET")
def command(
    target: str,
    options: ScanFlags,
    nix: NixFlags,
    *,
    as_patch: Annotated[
        bool, Option("--patch", help="Write a patch for `git apply`, and not an overlay.")
    ] = False,
    rebuilds: Annotated[
        bool, Option("--rebuilds", help="Also count the packages that would rebuild. This is slow.")
    ] = False,
    destination: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write the overlay or patch there."),
    ] = None,
    as_json: Json = False,
) -> int:
    """Write an overlay or a patch that cures a package. With --build, prove it by importing.

    TARGET is an attribute, or a flake#attribute.
    """
    with output.progress() as progress:
        repairer = Repairer(nix, options, progress)
        repair = repairer.repair(target, as_patch=as_patch, counts_rebuilds=rebuilds)
    text = repair.patch if as_patch else repair.overlay
    # A patch must keep the bytes of the lines around it, whatever the terminal's encoding.
    cure = (text or "").encode(errors="surrogateescape")
    mark = ""
    if cure and destination:
        _refuse_to_erase(destination, cure)
        write_whole(destination, cure)
    elif cure and not as_json:
        output.write(cure)
        mark = "# "  # Beside an overlay the sentences are comments, so the whole output is Nix.
    if as_json:
        output.show_json(**vars(repair))
    elif as_patch:
        for sentence in patch_sentences(target, repair):
            output.say(sentence)
    else:
        output.show(plain(mark + sentence) for sentence in repair_sentences(target, repair))
    return 1 if repair.unfixed else 0


def _refuse_to_erase(destination: str, cure: bytes) -> None:
    if os.path.isfile(destination) and Path(destination).read_bytes() not in (b"", cure):
        raise UsageError(
            f"{destination} was not written by this cure, and would be lost: name another file"
        )
