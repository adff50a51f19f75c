"""Points what the user has named in a checkout at a copy of it."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from closurescan.model.codec import rewritten
from closurescan.nix.options import NixOptions
from closurescan.nix.syntax import with_paths_moved

T = TypeVar("T")


@dataclass(frozen=True)
class Relocation:
    """Translates paths between a checkout and its copy."""

    checkout: str
    top: str
    tree: str

    def path(self, path: str) -> str:
        relative = os.path.relpath(os.path.realpath(path), self.top)
        is_outside = relative.partition("/")[0] == ".."
        return os.path.abspath(path if is_outside else f"{self.tree}/{relative}")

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
        given = list(map(self.search_entry, nix.include))
        is_nixpkgs = os.path.exists(f"{root}/default.nix") and not _extends_nixpkgs(Path(root))
        own = [f"nixpkgs={root}"] if is_nixpkgs or not file else []
        return replace(with_paths_moved(nix, self._copy_if_any), file=file, include=(*given, *own))

    def search_entry(self, entry: str) -> str:
        prefix, equals, path = entry.rpartition("=")
        return prefix + equals + (self._copy_if_any(path) if os.path.exists(path) else path)

    def back(self, found: T) -> T:
        """Make the paths in a result lead into the user's checkout."""
        return rewritten(found, lambda text: text.replace(self.tree, self.top))

    def _copy_if_any(self, path: str) -> str:
        """A file of the user's that git does not know is the same for every revision."""
        copy = self.path(path)
        return copy if os.path.lexists(copy) else os.path.abspath(path)


def _extends_nixpkgs(file: Path, depth: int = 3) -> bool:
    """Whether it builds on <nixpkgs>, itself or by a file that it imports. It cannot be that too."""
    file = file / "default.nix" if file.is_dir() else file
    code = re.sub(rb"#.*", b"", file.read_bytes()) if depth and file.is_file() else b""
    imported = re.findall(rb"\bimport\s+(\./[\w./+-]+)", code)
    return b"<nixpkgs>" in code or any(
        _extends_nixpkgs(file.parent / name.decode(), depth - 1) for name in imported
    )
