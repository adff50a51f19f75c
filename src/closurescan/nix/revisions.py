"""Where a package set's source is, and at which revision."""

import os
from contextlib import suppress
from typing import NamedTuple

from closurescan.errors import ClosurescanError
from closurescan.nix import subprocesses
from closurescan.nix.command import Nix
from closurescan.nix.installable import Installable, evaluation_flags, file_expression


class Origin(NamedTuple):
    """A package set comes from a folder, which is at some revision."""

    root: str | None = None
    revision: str | None = None


def origin_of(nix: Nix, source: Installable) -> Origin:
    """As much as can be told: a sweep is worth having without it."""
    with suppress(ClosurescanError):
        flags = evaluation_flags(nix.options)
        if source.flake is not None:
            metadata = nix.json("flake", "metadata", "--json", "--no-write-lock-file", source.flake)
            return Origin(
                metadata.get("path"), metadata.get("revision") or metadata.get("dirtyRevision")
            )
        expression = f"toString ({file_expression(source.file or '')})"
        path = nix.json("eval", "--json", "--impure", *flags, "--expr", expression)
        root = path if os.path.isdir(path) else os.path.dirname(path)
        return Origin(root, _revision_at(root))
    return Origin()


def _revision_at(root: str) -> str | None:
    with suppress(OSError), open(f"{root}/.git-revision", "rb") as file:
        return file.read(100).decode("ascii", "replace").strip()  # Channels record it there.
    git = ["git", "-C", root]
    with suppress(ClosurescanError):
        # A tree that merely lies inside a repository is not at that repository's revision.
        tracked = subprocesses.run([*git, "ls-tree", "--name-only", "HEAD"], timeout=60)
        if tracked.status == 0 and tracked.stdout:
            return subprocesses.run([*git, "rev-parse", "HEAD"], timeout=60).stdout.strip()
    return None
