"""The places in a Nix file that name one particular toolchain, and so may be pins."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from closurescan.nix.syntax import (
    NixFile,
    ancestors,
    bindings_of,
    call_around,
    descendants,
    field,
    holds,
    names_bound_by,
    text_of,
)

_TOOLCHAIN = re.compile(
    r"(?P<compiler>gcc|gfortran|gccgo|gnat)_?(?P<major>\d+)[\w-]*"
    r"|llvmPackages\w*|clang(?:_\d+)?|(?:clang|libcxx)\w*Stdenv"
)
_COMPUTED = re.compile(r'"(?:gcc|gfortran|llvmPackages_)\$\{|\}Stdenv"')
_QUESTION = re.compile(r"\.(?:\w+Platform|is[A-Z]\w*|version|meta|system)\b")
_COMPILER_ITSELF = re.compile(r".+\.cc(?:\.lib)?")
_PARTS_OF_A_NAME = (
    "identifier",
    "attrpath",
    "string_expression",
    "string_fragment",
    "interpolation",
)
# Each site holds one of these. Walking the whole of all-packages.nix would take seconds.
CLUES = re.compile(rb"(?:gcc|gfortran|gccgo|gnat)_?[\d$]|llvmPackages|clang|[\w}]Stdenv|\.cc\b")


@dataclass(frozen=True)
class Site:
    """A place in a Nix file that names a toolchain."""

    file: NixFile
    node: Node  # a variable, or a whole selection such as pkgs.gcc13.cc.lib
    name: str  # the toolchain's, or empty if only evaluation tells which is meant
    is_compiler_of_any: bool = False  # It is `.cc` of something that may be no other toolchain.

    @cached_property
    def position(self) -> str:
        return f"{self.file.path}:{self.file.line_of(self.node)}"

    @property
    def major(self) -> str | None:
        found = _TOOLCHAIN.fullmatch(self.name)
        return found["major"] if found else None

    @property
    def other_language(self) -> str | None:
        """The set's own compiler for the same language, where that is not C or C++."""
        found = _TOOLCHAIN.fullmatch(self.name)
        return found["compiler"] if found and found["compiler"] != "gcc" else None

    @property
    def stdenv(self) -> str | None:
        """The start of its text, if that is a stdenv. Those are what nixpkgs computes names for."""
        text = text_of(self.node)
        if not (self.name or self.is_compiler_of_any):
            return text
        found = re.match(r".*[sS]tdenv(?![\w-])", text)
        return found[0] if found else None

    @property
    def as_stdenv(self) -> str | None:
        """Nix text for the stdenv that it names, or for one with the compiler that it names."""
        text = text_of(self.node)
        is_compiler = self.name and text.endswith(self.name) and not text.endswith("-lib")
        return self.stdenv or (f"(overrideCC stdenv {text})" if is_compiler else None)

    @cached_property
    def bindings(self) -> list[str]:
        """The names of the bindings that it stands in, the innermost first."""
        around = (
            field(node, "attrpath") for node in ancestors(self.node) if node.type == "binding"
        )
        return [text_of(path.named_children[-1]).strip('"') for path in around if path]


def sites_in(file: NixFile) -> Iterator[Site]:
    around = (_expression_at(file, clue.end() - 1) for clue in CLUES.finditer(file.content))
    for node in dict.fromkeys(filter(None, around)):
        path = field(node, "attrpath")
        words = [field(node, "expression") or node, *(path.named_children if path else ())]
        if name := next(filter(_TOOLCHAIN.fullmatch, map(text_of, words)), None):
            found = [Site(file, node, name)]
        elif _COMPUTED.search(text_of(path)):
            found = [Site(file, use, "") for use in _uses_of(node)]
        else:
            is_compiler = _COMPILER_ITSELF.fullmatch(text_of(node))
            found = [Site(file, node, "", is_compiler_of_any=True)] if is_compiler else []
        yield from filter(_may_pin, found)


def _expression_at(file: NixFile, offset: int) -> Node | None:
    """Find the variable there, or the whole selection that it is a part of."""
    node = file.root.named_descendant_for_byte_range(offset, offset + 1)
    while node and node.type in _PARTS_OF_A_NAME:
        node = node.parent
    outer = node.parent if node else None
    if outer and outer.type == "select_expression" and field(outer, "expression") == node:
        return outer
    return node if node and node.type in ("variable_expression", "select_expression") else None


def _may_pin(site: Site) -> bool:
    """A question about a toolchain is no pin. Nor is its definition, or what useLibsFrom keeps."""
    if _QUESTION.search(text_of(site.node)):
        return False
    if any(_TOOLCHAIN.fullmatch(name) or _COMPUTED.search(f'"{name}"') for name in site.bindings):
        return False
    calls = filter(None, map(call_around, (site.node, *ancestors(site.node))))
    return not any(
        function == "useLibsFrom" and any(holds(each, site.node) for each in arguments[1:])
        for _, function, arguments in calls
    )


def _uses_of(computed: Node) -> list[Node]:
    """Follow a computed name through the helpers of its `let`, to where the result is put to use."""
    let = next((node for node in ancestors(computed) if node.type == "let_expression"), None)
    body = let and field(let, "body")
    if let is None or body is None or holds(body, computed):
        return [computed]
    bindings = bindings_of(let)
    helpers = {name for each in bindings if holds(each, computed) for name in names_bound_by(each)}
    for _ in bindings:
        using = (each for each in bindings if any(_references(each, helpers)))
        helpers |= {name for each in using for name in names_bound_by(each)}
    return [use for use in _references(body, helpers) if not _is_condition(use)] or [computed]


def _references(node: Node, names: set[str]) -> Iterator[Node]:
    return (each for each in descendants(node, "variable_expression") if text_of(each) in names)


def _is_condition(node: Node) -> bool:
    return any(holds(field(outer, "condition"), node) for outer in ancestors(node))
