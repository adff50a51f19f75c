from collections.abc import Sequence

from click import argument, option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.diff import Format, format_option, show_diff
from closurescan.cli.options import (
    jobs_option,
    json_option,
    nix_options,
    number,
    repeated,
    scan_options,
    suppressions_option,
)
from closurescan.errors import UsageError
from closurescan.model.packages import ScanOptions
from closurescan.nix.options import NixOptions
from closurescan.review.review import review
from closurescan.review.revisions import Proposal
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep


@subcommand(
    "review",
    "master --arg config '{ cudaSupport = true; }' --format markdown",
    options=scan_options,
    nix=nix_options,
)
@argument("base", required=False)
@argument("head", required=False)
@number("--pr", "pull_request", help="Fetch and review this pull request.")
@option("-C", "--checkout", metavar="DIR", default=".", help="The git checkout.")
@repeated("--set", "sets", metavar="SET", help="[default: python3Packages]")
@format_option
@jobs_option
@suppressions_option
@json_option
def command(
    base: str | None,
    head: str | None,
    options: ScanOptions,
    nix: NixOptions,
    pull_request: int | None,
    checkout: str,
    sets: Sequence[str],
    shape: Format,
    jobs: int | None,
    suppressions: str | None,
    as_json: bool,
) -> int:
    """Tell what a change breaks, whether it is built or not.

    BASE is a revision, or BASE..HEAD. By default, HEAD is the working tree.
    """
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
    return show_diff(diff, shape, as_json=as_json)
