"""Other revisions of a user's checkout, in clones of our own."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from closurescan import subprocesses
from closurescan.errors import ClosurescanError, UsageError
from closurescan.nix.literals import with_paths_moved
from closurescan.nix.options import NixOptions

T = TypeVar("T")
_GIT_TIMEOUT = 3600


def top_of(checkout: str) -> str:
    return git(
        checkout, "rev-parse", "--show-toplevel", failure=f"{checkout} is not a git checkout"
    )


def commit_of(top: str, revision: str) -> str:
    arguments = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return git(top, *arguments, failure=f"{top} has no revision {revision}")


@contextmanager
def clone_of(top: str) -> Iterator[str]:
    """Unlike `git worktree`, a clone writes nothing to the user's repository, even if we are killed."""
    with tempfile.TemporaryDirectory(prefix="closurescan-") as scratch:
        # A derivation that takes the whole tree as its source depends on the folder's name.
        tree = os.path.join(os.path.realpath(scratch), os.path.basename(top))
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", top, tree)
        yield tree


@dataclass(frozen=True)
class Relocation:
    """Points what the user has named in a checkout at another tree."""

    checkout: str
    top: str
    tree: str

    def path(self, path: str) -> str:
        relative = os.path.relpath(os.path.realpath(path), self.top)
        return path if relative.startswith("..") else os.path.normpath(f"{self.tree}/{relative}")

    def target(self, target: str) -> str:
        flake, is_flake, attribute = target.rpartition("#")
        place = flake if os.path.realpath(flake).startswith(self.top) else self.checkout
        return (
            f"{self.path(place if os.path.exists(place) else self.checkout)}#{attribute}"
            if is_flake
            else target
        )

    def options(self, nix: NixOptions) -> NixOptions:
        places = (nix.file, os.path.join(self.checkout, nix.file)) if nix.file else ()
        # A relative file is taken from here if that is inside the checkout, and else from the checkout.
        found = sorted(
            filter(os.path.exists, places),
            key=lambda place: not os.path.realpath(place).startswith(self.top),
        )
        file = self.path(found[0]) if found else nix.file
        root = self.path(self.checkout)
        given = [self._include(entry) for entry in nix.include]
        own = [] if file and _extends_nixpkgs(file, root) else [f"nixpkgs={root}"]
        return replace(with_paths_moved(nix, self.path), file=file, include=(*given, *own))

    def back(self, found: T) -> T:
        """Make the paths in a result lead into the user's checkout, since our clone will go."""
        value: Any = found
        if type(value) is str:
            value = value.replace(self.tree, self.top)
        elif type(value) is tuple:
            value = tuple(map(self.back, value))
        elif type(value) is dict:
            value = {key: self.back(each) for key, each in value.items()}
        elif is_dataclass(value) and not isinstance(value, type):
            value = replace(value, **self.back(vars(value)))
        moved: T = value
        return moved

    def _include(self, entry: str) -> str:
        prefix, equals, path = entry.rpartition("=")
        return prefix + equals + (self.path(path) if os.path.exists(path) else path)


def _extends_nixpkgs(file: str, root: str) -> bool:
    """Whether it is a checkout's own default.nix, and builds on <nixpkgs>. It cannot be that too."""
    default = Path(root, "default.nix")
    is_default = Path(file) in (Path(root), default) and default.is_file()
    return is_default and re.search(rb"(?m)^[^#\n]*<nixpkgs>", default.read_bytes()) is not None


def run_git(folder: str, *arguments: str) -> subprocesses.Completed:
    # In a hook or a rebase, these would point git back at the user's repository.
    redirecting = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {k: v for k, v in subprocesses.clean_environment().items() if k not in redirecting}
    argv = ["git", "-C", folder, "-c", f"core.hooksPath={os.devnull}", *arguments]
    return subprocesses.run(argv, timeout=_GIT_TIMEOUT, env=env | {"LC_ALL": "C"})


def git(folder: str, *arguments: str, failure: str | None = None) -> str:
    done = run_git(folder, *arguments)
    if done.status and failure:
        raise UsageError(failure)
    if done.status:
        raise ClosurescanError(f"git {arguments[0]}: {' '.join(done.stderr.split())}")
    return done.stdout.strip()
