from typing import Annotated

from typer import Argument, Option

from closurescan.change.checkout.proposal import Proposal
from closurescan.change.review.review import review
from closurescan.cli import output
from closurescan.cli.command import repeatable, subcommand
from closurescan.cli.diff import Format, FormatOption, show_diff
from closurescan.cli.options import (
    Changed,
    Jobs,
    Json,
    NixFlags,
    PublishErrors,
    ScanFlags,
    SuppressionsFile,
    Trusted,
)
from closurescan.errors import UsageError
from closurescan.history.public import Publisher
from closurescan.history.sweeper import Sweep
from closurescan.model.changed_lists import read_changed
from closurescan.model.suppressions import Suppressions
from closurescan.nix.command import Nix


@subcommand("review", "master --format markdown")
def command(
    options: ScanFlags,
    nix: NixFlags,
    *,
    base: Annotated[str | None, Argument()] = None,
    head: Annotated[str | None, Argument()] = None,
    pull_request: Annotated[
        int | None, Option("--pr", min=1, metavar="N", help="Fetch and review this pull request.")
    ] = None,
    checkout: Annotated[
        str, Option("-C", "--checkout", metavar="DIR", help="The git checkout.")
    ] = ".",
    sets: Annotated[
        list[str],
        repeatable("--set", metavar="SET", help="Review this set.", show_default="python3Packages"),
    ],
    changed: Changed = None,
    shape: FormatOption = Format.TEXT,
    publish_errors: PublishErrors = False,
    trusted: Trusted = False,
    jobs: Jobs = None,
    suppressions: SuppressionsFile = None,
    as_json: Json = False,
) -> int:
    """Tell what a change breaks, whether it is built or not.

    It compares HEAD, by default the working tree, with the commit at which that left BASE.
    BASE..HEAD compares exactly those two.
    """
    names_a_head = head or ".." in (base or "")
    if not (base or pull_request) or (pull_request and names_a_head):
        raise UsageError("name a change: BASE, BASE HEAD, BASE..HEAD or --pr N")
    if changed and sets:
        raise UsageError("give --changed or --set, not both")
    nix.require_one_system()
    names = sets or ["python3Packages"]
    made_for = None
    if changed:
        names, made_for = read_changed(changed, Nix(nix).system, with_removed=True)
    with output.progress() as progress:
        accepted = Suppressions.load(suppressions, progress.warn)
        request = Sweep(tuple(names), nix, options, jobs=jobs, suppressions=accepted)
        try:
            change = Proposal(checkout, base, head, pull_request)
            diff = review(
                change,
                request,
                progress,
                is_listed=bool(changed),
                made_for=made_for,
                is_trusted=trusted,
            )
        except KeyboardInterrupt:
            progress.warn("interrupted; your checkout is as it was")
            raise
    return show_diff(diff, shape, Publisher(publish_errors), as_json=as_json)
