from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.diff import Format, show_diff
from closurescan.cli.options import (
    Jobs,
    Json,
    Many,
    SuppressionsFile,
    nix_options,
    option,
    scan_options,
    with_groups,
)
from closurescan.errors import UsageError
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.review.review import review
from closurescan.review.revisions import Proposal
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep


@with_groups(options=scan_options, nix=nix_options)
def command(
    options: ScanOptions,
    nix: NixOptions,
    base: Annotated[
        str | None, typer.Argument(metavar="BASE", help="A revision, or BASE..HEAD.")
    ] = None,
    head: Annotated[
        str | None, typer.Argument(metavar="HEAD", help="[default: the working tree]")
    ] = None,
    pull_request: Annotated[
        int | None, option("--pr", metavar="N", min=1, help="Fetch and review this pull request.")
    ] = None,
    checkout: Annotated[
        str, option("-C", "--checkout", metavar="DIR", help="The git checkout.")
    ] = ".",
    sets: Annotated[Many, option("--set", metavar="SET", help="[default: python3Packages]")] = None,
    shape: Annotated[Format, option("--format", help="How to print it.")] = Format.TEXT,
    jobs: Jobs = None,
    suppressions: SuppressionsFile = None,
    as_json: Json = False,
) -> None:
    """Tell what a change breaks, whether it is built or not."""
    if not (base or pull_request) or (pull_request and (head or ".." in (base or ""))):
        raise UsageError("name a change: BASE, BASE HEAD, BASE..HEAD or --pr N")
    with output.progress() as progress:
        accepted = Suppressions.load(suppressions, progress.warn)
        request = Sweep(
            tuple(sets or ["python3Packages"]), nix, options, jobs=jobs, suppressions=accepted
        )
        try:
            diff = review(Proposal(checkout, base, head, pull_request), request, progress)
        except KeyboardInterrupt:
            progress.warn("interrupted; your checkout is as it was")
            raise
    show_diff(diff, shape, as_json=as_json)
