"""Amendments to Nix files, in each file's own style, and a patch as a unified diff of them."""

import difflib
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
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
        file = own[0].file.changed(set().union(*(each.changes for each in own)))
        for each in own:
            file = _without_if_unused(_with_arguments(file, each.needs, each.beside), each.beside)
        files.append(file)
    return files


def root_of(files: Sequence[NixFile], source_folder: str | None) -> str:
    """The folder from which the patch names its files: that of the package set, if it holds them."""
    common = os.path.commonpath([os.path.dirname(file.path) for file in files])
    if source_folder and os.path.commonpath([common, source_folder]) == source_folder:
        return source_folder
    if store_path := StorePath.containing(common):
        return str(store_path)
    for folder in (Path(common), *Path(common).parents)[:-1]:
        if os.path.exists(folder / ".git"):
            return str(folder)
    return common


def diff_of(files: Sequence[NixFile], root: str) -> str:
    lines = []
    for file in files:
        # Only a line feed ends a line for git, and a tab ends a name that has spaces.
        old, new = (re.findall(r".*\n|.+", each.text) for each in (NixFile(file.path), file))
        name = os.path.relpath(file.path, root)
        if " " in name:
            name += "\t"
        for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"):
            lines.append(line)
            if not line.endswith("\n"):
                lines.append("\n\\ No newline at end of file\n")
    return "".join(lines)


def is_bound(name: str, node: Node) -> bool:
    """Whether a function, a `let` or a `rec` around the node gives the name. A `with` does not count."""
    for outer in ancestors(node):
        if outer.type == "function_expression":
            if name == text_of(field(outer, "universal")) or name in _arguments_of(outer):
                return True
        elif outer.type in _BINDERS and any(name in names_bound_by(b) for b in bindings_of(outer)):
            return True
    return False


def _with_arguments(file: NixFile, names: Sequence[str], beside: str) -> NixFile:
    taken = _arguments_around(file, beside)
    missing = [name for name in names if name not in taken]
    if not (taken and missing):
        return file
    arguments = list(taken.values())
    without_default = [node for node in arguments if field(node, "default") is None]
    end = taken.get(beside, (without_default or arguments)[-1]).end_byte
    between = separator_of(file, arguments) or ", "
    return file.changed([Change(end, end, "".join(between + name for name in missing))])


def _without_if_unused(file: NixFile, name: str) -> NixFile:
    taken = _arguments_around(file, name)
    if name not in taken or len(taken) < 2:
        return file
    if sum(text_of(node) == name for node in descendants(file.root, "identifier")) > 1:
        return file
    node = taken[name]
    before, after = node.prev_named_sibling, node.next_named_sibling
    if before and before.type == "formal":
        return file.changed([Change(before.end_byte, node.end_byte, "")])
    if after:
        return file.changed([Change(node.start_byte, after.start_byte, "")])
    return file


def separator_of(file: NixFile, items: Sequence[Node]) -> str | None:
    """The shortest text between two neighbours, which is one without comments and blank lines."""
    gaps = (file.between(one.end_byte, two.start_byte) for one, two in itertools.pairwise(items))
    return min((gap for gap in gaps if "#" not in gap and "/*" not in gap), key=len, default=None)


def _arguments_around(file: NixFile, name: str) -> dict[str, Node]:
    """Those of the first function that takes the name, or else of the first that takes a set."""
    first: dict[str, Node] = {}
    for function in descendants(file.root, "function_expression"):
        arguments = _arguments_of(function)
        if name in arguments:
            return arguments
        first = first or arguments
    return first


def _arguments_of(function: Node) -> dict[str, Node]:
    formals = field(function, "formals")
    if formals is None:
        return {}
    nodes = formals.children_by_field_name("formal")
    return {text_of(field(node, "name")): node for node in nodes if text_of(node)}
