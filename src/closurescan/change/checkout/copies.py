"""A revision in a copy of our own, with the options under which Nix may evaluate it."""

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
        if self._nix.file or Path(self._checkout, "default.nix").exists():
            return False
        return Path(self._checkout, "flake.nix").exists()

    def of(
        self, side: str, revision: Revision, targets: Sequence[str], *, is_trusted: bool
    ) -> Copy:
        """Check a revision out into the copy that is called `side`."""
        tree = self._workspace.check_out(side, revision)
        moved = Relocation(self._checkout, self.repository.top, tree)
        if self.is_flake:
            targets = [name if "#" in name else f".#{name}" for name in targets]
        there = tuple(map(moved.target, targets))
        flakes = list(dict.fromkeys(name.rpartition("#")[0] for name in there if "#" in name))
        nix = self._confiner.confined(moved, flakes, is_trusted=is_trusted)
        return Copy(revision, moved, nix, there)


@contextmanager
def copies_of(
    checkout: str, nix: NixOptions, progress: Progress, *, needs_sandbox: bool
) -> Iterator[Copies]:
    top = top_of(checkout)
    with workspace_for(top, progress) as workspace:
        yield Copies(_nearest_set(checkout, top), nix, workspace, needs_sandbox=needs_sandbox)


def _nearest_set(checkout: str, top: str) -> str:
    """Find the folder of the package set, which is at or above the one that the user has named."""
    here = Path(checkout).resolve()
    for folder in (here, *here.parents):
        has_set = (folder / "default.nix").exists() or (folder / "flake.nix").exists()
        if has_set and folder.is_relative_to(top):
            return str(folder)
    return str(here)
