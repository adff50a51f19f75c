import os
from typing import Annotated

from typer import Option

from closurescan.change.bisect import bisect
from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Json, NixFlags, ScanFlags, Trusted
from closurescan.cli.targets import takes_targets
from closurescan.nix.options import NixOptions
from closurescan.report.lines import plain
from closurescan.report.terminal import result_lines


@subcommand("bisect", "python3Packages.jax --good v1 --bad master -C ~/nixpkgs")
@takes_targets("TARGET", in_checkout=True)
def command(
    target: str,
    options: ScanFlags,
    nix: NixFlags,
    *,
    good: Annotated[str, Option("--good", metavar="REV", help="Before the verdict turned.")],
    bad: Annotated[str, Option("--bad", metavar="REV", help="After it turned.")],
    checkout: Annotated[
        str | None,
        Option(
            "-C",
            "--checkout",
            metavar="DIR",
            help="The git checkout.",
            show_default="that of -f, or this folder",
        ),
    ] = None,
    trusted: Trusted = False,
    as_json: Json = False,
) -> int:
    """Find the commit of a checkout at which a package's verdict turned.

    TARGET is an attribute, or .#attribute.
    """
    with output.progress() as progress:
        folder = checkout or _implied_checkout(target, nix)
        found = bisect(target, folder, (good, bad), nix, options, progress, is_trusted=trusted)
    commit = None
    where = "at one of these, some of which could not be checked"
    if len(found.candidates) == 1:
        commit, where = found.candidates[0].commit, "at"
    if as_json:
        output.show_json(commit=commit, **vars(found))
    else:
        turned = f"{target} turned from {found.before} to {found.result.verdict} {where}:"
        commits = (plain(f"  {step.commit} {step.subject}") for step in found.candidates)
        output.show([plain(turned, "bold"), *commits, plain(), *result_lines(found.result)])
    return 0 if commit else 3


def _implied_checkout(target: str, nix: NixOptions) -> str:
    """The first that is named. NIX_PATH counts only if we are not in a package set ourselves."""
    entries = list(nix.include)
    if not any(map(os.path.exists, ("default.nix", "flake.nix"))):
        entries += os.environ.get("NIX_PATH", "").split(":")
    nixpkgs = [entry.removeprefix("nixpkgs=") for entry in entries if entry.startswith("nixpkgs=")]
    for path in (target.rpartition("#")[0].removeprefix("path:"), nix.file, *nixpkgs):
        if path and os.path.isdir(path):
            return path
        if path and os.path.exists(path):
            return os.path.dirname(path) or "."
    return "."
