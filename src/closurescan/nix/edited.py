"""A package set in which some files have other contents, while the user's tree stays as it is."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from closurescan.model.paths import lies_in
from closurescan.nix.installable import Installable, nix_source, nix_string, nix_value
from closurescan.nix.options import NixOptions
from closurescan.nix.syntax import Change, NixFile, descendants, with_paths_moved

FILE_TRACE = "trace: closurescan-file "


class EditedTree:
    """Evaluates a package set as if some of its files were changed."""

    def __init__(self, source: Installable, options: NixOptions, folder: str) -> None:
        """`folder` takes the copies."""
        self._folder = folder
        self._confinement = options.confinement
        self._numbers = itertools.count()
        text = source.at().expression(with_paths_moved(options))
        if source.flake is not None:
            kinds = ("legacyPackages", "packages")
            sets = "".join(
                f" // flake.{kind}.${{builtins.currentSystem}} or {{ }}" for kind in kinds
            )
            text = f"let flake = {source.flake_expression}; in flake{sets}"
        self._entry = self._written(os.fsencode(text))

    def with_files(self, files: Iterable[NixFile], *, traces_files: bool = False) -> Installable:
        """Return the root of the set, in which the source's attributes mean what they did."""
        copies = {
            file.path: self._written(_movable(file).content)
            for file in files
            if self.may_read(file.path)
        }
        request = nix_value({"entry": self._entry, "copies": copies, "tracesFiles": traces_files})
        text = f"{{ ... }}: ({nix_source('edited.nix')}) {request}"
        return Installable((), file=self._written(os.fsencode(text)))

    def may_read(self, path: str) -> bool:
        """Confined code can name any file as its position, and must not get a copy of it that way."""
        return not self._confinement or lies_in(os.path.realpath(path), self._confinement.readable)

    def _written(self, content: bytes) -> str:
        path = f"{self._folder}/edited-{next(self._numbers)}.nix"
        Path(path).write_bytes(content)
        return path


def _movable(file: NixFile) -> NixFile:
    """Make its relative paths mean the same in any folder."""
    opening = f'(/. + ({nix_string(os.path.dirname(file.path))} + "/'
    changes = []
    for path in descendants(file.root, "path_expression"):
        start, end = path.start_byte, path.end_byte
        if file.between(start, start + 1) != "/":
            changes += [Change(start, start, opening), Change(end, end, '"))')]
    return file.changed(changes)
