from collections.abc import Sequence

from click import argument, option

from closurescan.checkout.proposal import Proposal
from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.diff import Format, format_option, show_diff
from closurescan.cli.options import (
    changed_option,
    jobs_option,
    json_option,
    nix_options,
    number,
    publish_errors_option,
    repeated,
    scan_options,
    suppressions_option,
    trusted_option,
)
from closurescan.errors import UsageError
from closurescan.history.public import Publisher
from closurescan.model.packages import ScanOptions
from closurescan.nix.command import Nix
from closurescan.nix.options import NixOptions
from closurescan.review.review import review
from closurescan.settings.changed import read_changed
from closurescan.settings.suppressions import Suppressions
from closurescan.sweep.sweeper import Sweep


@subcommand(
    "review",
    "master --format markdown",
    options=scan_options,
    nix=nix_options,
)
@argument("base", required=False)
@argument("head", required=False)
@number("--pr", "pull_request", help="Fetch and review this pull request.")
@option("-C", "--checkout", metavar="DIR", default=".", help="The git checkout.")
@repeated("--set", "sets", metavar="SET", help="[default: python3Packages]")
@changed_option
@format_option
@publish_errors_option
@trusted_option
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
    changed: str | None,
    shape: Format,
    publish_errors: bool,
    trusted: bool,
    jobs: int | None,
    suppressions: str | None,
    as_json: bool,
) -> int:
    """Tell what a change breaks, whether it is built or not.

    It compares HEAD, by default the working tree, with the commit at which that left BASE.
    BASE..HEAD compares exactly those two.
    """
    if not (base or pull_request) or (pull_request and (head or ".." in (base or ""))):
        raise UsageError("name a change: BASE, BASE HEAD, BASE..HEAD or --pr N")
    if changed and sets:
        raise UsageError("give --changed or --set, not both")
    nix.require_one_system()
    names = sets or ["python3Packages"]
    if changed:
        names = read_changed(changed, Nix(nix).system, with_removed=True)
    with output.progress() as progress:
        accepted = Suppressions.load(suppressions, progress.warn)
        request = Sweep(tuple(names), nix, options, jobs=jobs, suppressions=accepted)
        try:
            change = Proposal(checkout, base, head, pull_request)
            diff = review(change, request, progress, is_listed=bool(changed), is_trusted=trusted)
        except KeyboardInterrupt:
            progress.warn("interrupted; your checkout is as it was")
            raise
    return show_diff(diff, shape, Publisher(publish_errors), as_json=as_json)
