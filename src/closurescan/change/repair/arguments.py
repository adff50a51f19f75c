"""Adds and removes the arguments that a Nix file takes, in the file's own style."""

import itertools
from collections.abc import Sequence

from tree_sitter import Node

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
