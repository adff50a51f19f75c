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
        if not self._is_inside(path):
            return os.path.abspath(path)
        relative = os.path.relpath(os.path.realpath(path), self.top)
        return os.path.abspath(f"{self.tree}/{relative}")

    def target(self, target: str) -> str:
        flake, is_flake, attribute = target.rpartition("#")
        if not is_flake:
            return target
        if not (self._is_inside(flake) and os.path.exists(flake)):
            flake = self.checkout
        return f"{self.path(flake)}#{attribute}"

    def options(self, nix: NixOptions) -> NixOptions:
        root = Path(self.path(self.checkout))
        include = [self.search_entry(entry) for entry in nix.include]
        is_nixpkgs = (root / "default.nix").exists() and not _extends_nixpkgs(root)
        if is_nixpkgs or not nix.file:
            include.append(f"nixpkgs={root}")
        file = self._file(nix.file) if nix.file else None
        return replace(with_paths_moved(nix, self._copy_if_any), file=file, include=tuple(include))

    def search_entry(self, entry: str) -> str:
        prefix, equals, path = entry.rpartition("=")
        if not os.path.exists(path):
            return entry
        return prefix + equals + self._copy_if_any(path)

    def back(self, found: T) -> T:
        """Make the paths in a result lead into the user's checkout."""
        return rewritten(found, lambda text: text.replace(self.tree, self.top))

    def _file(self, name: str) -> str:
        """Find the file of -f: from the current folder if that is in the checkout, or else from there."""
        found = list(filter(os.path.exists, (name, os.path.join(self.checkout, name))))
        if not found:
            return name
        return self.path(next(filter(self._is_inside, found), found[0]))

    def _is_inside(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.top)

    def _copy_if_any(self, path: str) -> str:
        """Return the path in the copy, or else the user's own file, which git does not know."""
        copy = self.path(path)
        return copy if os.path.lexists(copy) else os.path.abspath(path)


def _extends_nixpkgs(file: Path, depth: int = 3) -> bool:
    """Whether it builds on <nixpkgs>, itself or by a file that it imports. It cannot be that too."""
    if file.is_dir():
        file /= "default.nix"
    if depth == 0 or not file.is_file():
        return False
    code = re.sub(rb"#.*", b"", file.read_bytes())
    imported = re.findall(rb"\bimport\s+(\./[\w./+-]+)", code)
    return b"<nixpkgs>" in code or any(
        _extends_nixpkgs(file.parent / name.decode(), depth - 1) for name in imported
    )
