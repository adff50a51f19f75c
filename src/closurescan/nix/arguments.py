"""The Nix expression of an `--arg`: one spelling for each, and the bindings of a plain set."""

import json
import re
from contextlib import suppress

from tree_sitter import Node

from closurescan.nix.syntax import NixFile, bindings_of, field, text_of

_AS_WRITTEN = ("string_expression", "indented_string_expression", "path_expression", "attrpath")
_TABLE = re.compile(r'\(builtins\.fromJSON "((?:[^"\\]|\\.)*)"\)')
_NAME = re.compile(r"[A-Za-z_][\w'-]*")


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
