"""Nix text as tree-sitter parses it: files and changes to them, and the expressions of `--arg`."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import tree_sitter_nix
from tree_sitter import Language, Node, Parser

from closurescan.nix.installable import nix_string
from closurescan.nix.options import NixOptions

_NIX = Language(tree_sitter_nix.language())
_NOT_A_PATH = (
    r"""(?s:"(?:[^"\\]|\\.)*"|''.*?''|/\*.*?\*/)|#.*|<[\w./+-]+>|[\w+.-]+:[\w/][^\s;)\]]*|//"""
)
_PATH = re.compile(
    r"""/\.\s*\+\s*"(?P<quoted>/(?:[^"\\$]|\\["\\$])*)"|"""  # This is how to write one with spaces.
    rf"{_NOT_A_PATH}|(?P<path>(?>(?:~|[\w.+-]*)(?:/[\w.+-]+)+)(?![/$]))|[\w.+-]+"
)
_AS_WRITTEN = ("string_expression", "indented_string_expression", "path_expression", "attrpath")
_TABLE = re.compile(r'\(builtins\.fromJSON "((?:[^"\\]|\\.)*)"\)')
_NAME = re.compile(r"[A-Za-z_][\w'-]*")


class Change(NamedTuple):
    """A change replaces some bytes of a file with text."""

    start: int  # in bytes
    end: int
    text: str

    @classmethod
    def replacing(cls, node: Node, text: str) -> "Change":
        return cls(node.start_byte, node.end_byte, text)


class Call(NamedTuple):
    """A call applies a function of Nix to its arguments."""

    node: Node
    function: str  # the last part of its name
    arguments: list[Node]


class NixFile:
    """Holds a Nix file with its syntax tree."""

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
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="surrogateescape")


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
    for child in node.named_children:
        if child.type == "binding_set":
            return [each for each in child.named_children if each.type != "comment"]
    return []


def names_bound_by(binding: Node) -> list[str]:
    if path := field(binding, "attrpath"):
        return [text_of(path.named_children[0])]
    if inherited := field(binding, "attrs"):
        return list(map(text_of, inherited.named_children))
    return []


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


def with_paths_moved(options: NixOptions, move: Callable[[str], str] = str) -> NixOptions:
    """Make each path in an --arg absolute, so that it means the same in any file, and `move` it."""

    def moved(found: re.Match[str]) -> str:
        path = _path_at(found)
        return f"(/. + {nix_string(move(path))})" if path else found[0]

    return replace(options, arg=tuple((name, _PATH.sub(moved, text)) for name, text in options.arg))


def paths_in(expression: str) -> Iterator[str]:
    return filter(None, map(_path_at, _PATH.finditer(expression)))


def _path_at(found: re.Match[str]) -> str | None:
    if found["quoted"]:
        return re.sub(r"\\(.)", r"\1", found["quoted"])
    if found["path"]:
        return os.path.abspath(os.path.expanduser(found["path"]))
    return None


def canonical(expression: str) -> str:
    """Spell it so that layout, comments and the order of bindings make no difference."""
    # A nightly file hands its table to Nix as JSON.
    if table := _TABLE.fullmatch(expression):
        with suppress(ValueError):
            expression = _as_nix(json.loads(re.sub(r"\\(.)", r"\1", table[1])))
    root = _parsed(expression)
    return expression if root.has_error else _spelled(root)


def bindings_in(expression: str) -> dict[str, str] | None:
    """Give each value by its name. None unless it is a set of nothing but `name = value;`."""
    root = _parsed(expression)
    value = field(root, "expression")
    if root.has_error or value is None or value.type != "attrset_expression":
        return None
    bindings = {}
    for binding in bindings_of(value):
        name = text_of(field(binding, "attrpath"))
        if not all(map(_NAME.fullmatch, name.split("."))):
            return None
        bindings[name] = text_of(field(binding, "expression"))
    return bindings


def _parsed(expression: str) -> Node:
    return NixFile("", expression.encode(errors="surrogateescape")).root


def _spelled(node: Node) -> str:
    if node.type in _AS_WRITTEN or not node.children:
        return text_of(node)
    parts = [_spelled(child) for child in node.children if child.type != "comment"]
    if node.type == "binding_set":
        parts.sort()
    if node.type == "binding":
        return " ".join(parts[:-1]) + ";"
    return " ".join(parts)


def _as_nix(value: object) -> str:
    if isinstance(value, list):
        return f"[ {' '.join(map(_as_nix, value))} ]"
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    bindings = []
    for key, each in value.items():
        name = key if _NAME.fullmatch(key) else json.dumps(key)
        bindings.append(f"{name} = {_as_nix(each)};")
    return f"{{ {' '.join(bindings)} }}"
