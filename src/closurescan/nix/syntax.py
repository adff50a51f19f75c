"""A Nix file as tree-sitter parses it, and changes to its text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import tree_sitter_nix
from tree_sitter import Language, Node, Parser

_NIX = Language(tree_sitter_nix.language())


class Change(NamedTuple):
    """Text that replaces some bytes of a file."""

    start: int  # in bytes
    end: int
    text: str

    @classmethod
    def replacing(cls, node: Node, text: str) -> "Change":
        return cls(node.start_byte, node.end_byte, text)


class Call(NamedTuple):
    """A function of Nix, applied to its arguments."""

    node: Node
    function: str  # the last part of its name
    arguments: list[Node]


class NixFile:
    """A Nix file, parsed."""

    def __init__(self, path: str, content: bytes | None = None) -> None:
        self.path = path
        self.content = Path(path).read_bytes() if content is None else content
        self.root = Parser(_NIX).parse(self.content).root_node

    @property
    def text(self) -> str:
        return self.between(0, len(self.content))

    def between(self, start: int, end: int) -> str:
        return self.content[start:end].decode(errors="surrogateescape")

    def line_of(self, node: Node) -> int:
        return self.content.count(b"\n", 0, node.start_byte) + 1

    def changed(self, changes: Iterable[Change]) -> "NixFile":
        """The changes must not overlap."""
        parts, kept_from = [], 0
        for start, end, text in sorted(changes):
            parts += [self.content[kept_from:start], text.encode(errors="surrogateescape")]
            kept_from = end
        return NixFile(self.path, b"".join([*parts, self.content[kept_from:]]))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="surrogateescape") if node else ""


def field(node: Node, name: str) -> Node | None:
    return node.child_by_field_name(name)


def descendants(node: Node, *types: str) -> Iterator[Node]:
    """In the order of the text."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in types:
            yield node
        pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def holds(outer: Node | None, inner: Node) -> bool:
    return bool(outer and outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte)


def bindings_of(node: Node) -> list[Node]:
    """The bindings and `inherit`s that stand directly in a set or a `let`."""
    sets = (child for child in node.named_children if child.type == "binding_set")
    return [each for found in sets for each in found.named_children if each.type != "comment"]


def names_bound_by(binding: Node) -> list[str]:
    if path := field(binding, "attrpath"):
        return [text_of(path.named_children[0])]
    inherited = field(binding, "attrs")
    return list(map(text_of, inherited.named_children)) if inherited else []


def call_around(node: Node) -> Call | None:
    """The whole call, if the node is one of its arguments."""
    while node.parent and node.parent.type == "parenthesized_expression":
        node = node.parent
    call = node.parent
    if call is None or call.type != "apply_expression" or field(call, "argument") != node:
        return None
    while call.parent and call.parent.type == "apply_expression":
        if field(call.parent, "function") != call:
            break
        call = call.parent
    arguments: list[Node] = []
    function = call
    while function.type == "apply_expression":
        arguments.insert(0, function.named_children[-1])
        function = function.named_children[0]
    return Call(call, text_of(function).rpartition(".")[2], arguments)
