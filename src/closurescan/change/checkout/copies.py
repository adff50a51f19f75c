"""A revision in a copy of our own, with the options under which Nix may evaluate it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from closurescan.change.checkout.confinement import Confiner
from closurescan.change.checkout.relocation import Relocation
from closurescan.change.checkout.repository import Revision, run_git, top_of
from closurescan.change.checkout.workspace import Workspace, workspace_for
from closurescan.model.progress import Progress
from closurescan.nix.options import NixOptions


@dataclass(frozen=True)
class Copy:
    """One revision on disk, with the options that evaluate it there."""

    revision: Revision
    moved: Relocation
    nix: NixOptions
    targets: tuple[str, ...]  # as they are named there

    def mentions(self, word: str, likely_files: str) -> bool:
        """Look in the files that match a pattern first, since a whole tree takes seconds."""
        search = ("grep", "--quiet", "-IF", "-e", word, "--")
        return any(
            not run_git(self.moved.tree, *search, each).status for each in (likely_files, ".")
        )


class Copies:
    """Makes the copies of the revisions that one command compares."""

    def __init__(
        self, checkout: str, nix: NixOptions, workspace: Workspace, *, needs_sandbox: bool
    ) -> None:
        self.repository = workspace.repository
        self._checkout = checkout
        self._nix = nix
        self._workspace = workspace
        self._confiner = Confiner(nix, workspace, needs_sandbox=needs_sandbox)

    @property
    def is_flake(self) -> bool:
        """Whether a bare attribute means one of the checkout's flake."""
        has = {
            name for name in ("default", "flake") if os.path.exists(f"{self._checkout}/{name}.nix")
        }
        return has == {"flake"} and not self._nix.file

    def of(
        self, side: str, revision: Revision, targets: Sequence[str], *, is_trusted: bool
    ) -> Copy:
        """Later revisions of a flake may fetch their inputs from where a trusted one does."""
        tree = self._workspace.check_out(side, revision)
        moved = Relocation(self._checkout, self.repository.top, tree)
        named = (f".#{name}" if self.is_flake and "#" not in name else name for name in targets)
        there = tuple(map(moved.target, named))
        flakes = list(dict.fromkeys(name.rpartition("#")[0] for name in there if "#" in name))
        if is_trusted:
            self._confiner.trust_inputs_of(flakes)
        nix = self._confiner.confined(self._nix, moved, flakes)
        return Copy(revision, moved, nix, there)


@contextmanager
def copies_of(
    checkout: str, nix: NixOptions, progress: Progress, *, needs_sandbox: bool
) -> Iterator[Copies]:
    """The package set is the nearest at or above the folder `checkout`."""
    top, here = top_of(checkout), Path(checkout).resolve()
    folders = (folder for folder in (here, *here.parents) if folder.is_relative_to(top))
    has_set = (f for f in folders if (f / "default.nix").exists() or (f / "flake.nix").exists())
    with workspace_for(top, progress) as workspace:
        yield Copies(str(next(has_set, here)), nix, workspace, needs_sandbox=needs_sandbox)
