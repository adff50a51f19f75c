"""Amendments to Nix files, in each file's own style, and a patch as a unified diff of them."""

import difflib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from closurescan.model.paths import StorePath
from closurescan.nix.syntax import (
    Change,
    NixFile,
    ancestors,
    bindings_of,
    descendants,
    field,
    names_bound_by,
    text_of,
)

_BINDERS = ("let_expression", "rec_attrset_expression")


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


def is_bound(name: str, node: Node) -> bool:
    """Whether a function, a `let` or a `rec` around the node gives the name. A `with` does not count."""
    for outer in ancestors(node):
        if outer.type == "function_expression":
            if name == text_of(field(outer, "universal")) or name in _arguments_of(outer):
                return True
        elif outer.type in _BINDERS and any(name in names_bound_by(b) for b in bindings_of(outer)):
            return True
    return False


def with_arguments(file: NixFile, names: Sequence[str], beside: str) -> NixFile:
    taken = _arguments_around(file, beside)
    missing = [name for name in names if name not in taken]
    if not (taken and missing):
        return file
    plain = [node for node in taken.values() if field(node, "default") is None]
    end = (taken.get(beside) or (plain or list(taken.values()))[-1]).end_byte
    between = separator_of(file, list(taken.values())) or ", "
    return file.changed([Change(end, end, "".join(between + name for name in missing))])


def without_if_unused(file: NixFile, name: str) -> NixFile:
    taken = _arguments_around(file, name)
    if name not in taken or len(taken) < 2:
        return file
    if sum(text_of(node) == name for node in descendants(file.root, "identifier")) > 1:
        return file
    node = taken[name]
    before, after = node.prev_named_sibling, node.next_named_sibling
    if before and before.type == "formal":
        return file.changed([Change(before.end_byte, node.end_byte, "")])
    return file.changed([Change(node.start_byte, after.start_byte, "")]) if after else file


def separator_of(file: NixFile, items: Sequence[Node]) -> str | None:
    """The shortest text between two neighbours, which is one without comments and blank lines."""
    gaps = (file.between(one.end_byte, two.start_byte) for one, two in itertools.pairwise(items))
    return min((gap for gap in gaps if "#" not in gap and "/*" not in gap), key=len, default=None)


def _arguments_around(file: NixFile, name: str) -> dict[str, Node]:
    """Those of the first function that takes the name, or else of the first that takes a set."""
    taken = list(filter(None, map(_arguments_of, descendants(file.root, "function_expression"))))
    return next((each for each in taken if name in each), taken[0] if taken else {})


def _arguments_of(function: Node) -> dict[str, Node]:
    formals = field(function, "formals")
    nodes = formals.children_by_field_name("formal") if formals else ()
    return {text_of(field(node, "name")): node for node in nodes if text_of(node)}
