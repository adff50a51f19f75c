"""A patch as a list of amendments to Nix files, and as a unified diff."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from closurescan.change.repair.arguments import with_arguments, without_if_unused
from closurescan.model.paths import StorePath
from closurescan.nix.syntax import Change, NixFile


class Amendment(NamedTuple):
    """Changes to one Nix file that may cure a cause."""

    file: NixFile
    changes: tuple[Change, ...]
    needs: tuple[str, ...] = ()  # arguments that the file must take
    beside: str = ""  # the argument that they belong with; it goes if nothing uses it any more


def amended(amendments: Sequence[Amendment]) -> list[NixFile]:
    by_path: dict[str, list[Amendment]] = {}
    for amendment in amendments:
        by_path.setdefault(amendment.file.path, []).append(amendment)
    files = []
    for own in by_path.values():
        file = own[0].file.changed({change for each in own for change in each.changes})
        for each in own:
            file = without_if_unused(with_arguments(file, each.needs, each.beside), each.beside)
        files.append(file)
    return files


def root_of(files: Sequence[NixFile], source_folder: str | None) -> str:
    """The folder from which the patch names its files: that of the package set, if it holds them."""
    common = os.path.commonpath([os.path.dirname(file.path) for file in files])
    if source_folder and os.path.commonpath([common, source_folder]) == source_folder:
        return source_folder
    if store_path := StorePath.containing(common):
        return str(store_path)
    folder = common
    while folder != "/" and not os.path.exists(f"{folder}/.git"):
        folder = os.path.dirname(folder)
    return common if folder == "/" else folder


def diff_of(files: Sequence[NixFile], root: str) -> str:
    return "".join(line for file in files for line in _diff_lines(file, root))


def _diff_lines(file: NixFile, root: str) -> Iterator[str]:
    # Only a line feed ends a line for git, and a tab ends a name that has spaces.
    old, new = (re.findall(r".*\n|.+", each.text) for each in (NixFile(file.path), file))
    name = os.path.relpath(file.path, root)
    if " " in name:
        name += "\t"
    for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
