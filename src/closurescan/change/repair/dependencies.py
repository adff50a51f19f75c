"""The amendment that adds a forgotten dependency to a Python package."""

import re

from tree_sitter import Node

from closurescan.change.repair.arguments import is_bound, separator_of
from closurescan.change.repair.patch import Amendment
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

_LISTS = ("dependencies", "propagatedBuildInputs")
_USUALLY_LATER = ("optional-dependencies", "nativeCheckInputs", "pythonImportsCheck", "meta")
_WAY_TO_THE_LIST = {"with_expression": "body", "binary_expression": "left"}
_BUILDER = re.compile(r"([\w.]+\.)buildPython(?:Package|Application)")


def adding(dependency: str, file: NixFile, line: int) -> Amendment | None:
    """`line` is that of the package's `meta.position`."""
    bindings = _package_at(file, line)
    if not bindings:
        return None
    last = list(bindings.values())[-1]
    builder = _BUILDER.search(file.text)
    listed = next(
        (field(bindings[name], "expression") for name in _LISTS if name in bindings), None
    )
    items = _unconditional_list(listed)
    has_scope = items and any(outer.type == "with_expression" for outer in ancestors(items))
    name = builder[1] + dependency if builder and not has_scope else dependency
    if items:
        change = _inserted(name, file, items)
    elif listed:
        change = Change(listed.start_byte, listed.start_byte, f"[ {name} ] ++ ")
    else:
        later = next((each for key, each in bindings.items() if key in _USUALLY_LATER), last)
        gap = _line_break(file, later)
        text = f"dependencies = [ {name} ];" + gap.rstrip(" \t") + gap
        change = Change(later.start_byte, later.start_byte, text)
    is_at_hand = has_scope or builder or is_bound(dependency, last)
    neighbours = [text_of(item) for item in items.named_children] if items else []
    beside = max(
        (each for each in neighbours if each < dependency), default=min(neighbours, default="")
    )
    return Amendment(file, (change,), () if is_at_hand else (dependency,), beside)


def _package_at(file: NixFile, line: int) -> dict[str, Node]:
    """The bindings of the innermost set around the line that describes a package."""
    found: dict[str, Node] = {}
    for node in descendants(file.root, "attrset_expression", "rec_attrset_expression"):
        if file.line_of(node) <= line <= file.line_of(node) + text_of(node).count("\n"):
            bindings = {name: each for each in bindings_of(node) for name in names_bound_by(each)}
            if not bindings.keys().isdisjoint(("pname", "name", "src", *_LISTS)):
                found = bindings
    return found


def _unconditional_list(node: Node | None) -> Node | None:
    while node and node.type in _WAY_TO_THE_LIST:
        node = field(node, _WAY_TO_THE_LIST[node.type])
    return node if node and node.type == "list_expression" else None


def _inserted(name: str, file: NixFile, items: Node) -> Change:
    """Keep the list in order, and lay it out as nixfmt would where the file is laid out so."""
    elements = items.children_by_field_name("element")
    texts = [text_of(element) for element in elements]
    if "\n" not in text_of(items) and len(elements) == len(items.named_children):
        names = sorted([*texts, name]) if texts == sorted(texts) else [*texts, name]
        if len(names) > 1 and re.match(r"\{\r?\n", file.text):
            gap = _line_break(file, items)
            return Change.replacing(items, "[" + "".join(f"{gap}  {n}" for n in names) + f"{gap}]")
        return Change.replacing(items, f"[ {' '.join(names)} ]")
    later = next((each for each in elements if text_of(each) > name), None)
    if later and texts == sorted(texts):
        gap = separator_of(file, elements) or _line_break(file, later)
        while (above := later.prev_named_sibling) and _is_comment_line(file, above):
            later = above
        return Change(later.start_byte, later.start_byte, name + gap)
    last = items.named_children[-1] if items.named_children else items.children[0]
    return Change(last.end_byte, last.end_byte, _line_break(file, last) + name)


def _is_comment_line(file: NixFile, node: Node) -> bool:
    return node.type == "comment" and file.between(0, node.start_byte).rstrip(" \t").endswith("\n")


def _line_break(file: NixFile, node: Node) -> str:
    """The end of a line, and the indent of the line on which the node starts."""
    line = file.between(0, node.start_byte).rpartition("\n")[2]
    return ("\r\n" if "\r\n" in file.text else "\n") + line[: len(line) - len(line.lstrip())]
