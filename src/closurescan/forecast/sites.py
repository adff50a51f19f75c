"""The places in a Nix file that name one particular toolchain, and so may be pins."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from closurescan.model.paths import Position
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
        """The release of GCC that it names, if it names one."""
        return self._part_of_name("major")

    @property
    def other_language(self) -> str | None:
        """The set's own compiler for the same language, where that is not C or C++."""
        compiler = self._part_of_name("compiler")
        return None if compiler == "gcc" else compiler

    def _part_of_name(self, part: str) -> str | None:
        found = _TOOLCHAIN.fullmatch(self.name)
        return found[part] if found else None

    @property
    def stdenv(self) -> str | None:
        """The start of its text, if that is a stdenv. A computed name is taken to be one."""
        text = text_of(self.node)
        if not (self.name or self.is_compiler_of_any):
            return text
        found = re.match(r".*[sS]tdenv(?![\w-])", text)
        return found[0] if found else None

    @property
    def as_stdenv(self) -> str | None:
        """Nix text for the stdenv that it names, or for one with the compiler that it names."""
        text = text_of(self.node)
        if self.stdenv:
            return self.stdenv
        if self.name and text.endswith(self.name) and not text.endswith("-lib"):
            return f"(overrideCC stdenv {text})"
        return None

    @cached_property
    def bindings(self) -> list[str]:
        """The names of the bindings that it stands in, the innermost first."""
        names = []
        for node in ancestors(self.node):
            if node.type == "binding" and (path := field(node, "attrpath")):
                names.append(text_of(path.named_children[-1]).strip('"'))
        return names


def sites_in(file: NixFile) -> Iterator[Site]:
    around = (_expression_at(file, clue.end() - 1) for clue in CLUES.finditer(file.content))
    for node in dict.fromkeys(around):
        if node:
            yield from filter(_may_pin, _sites_at(file, node))


def _sites_at(file: NixFile, node: Node) -> list[Site]:
    words = [field(node, "expression") or node]
    if path := field(node, "attrpath"):
        words += path.named_children
    for name in map(text_of, words):
        if _TOOLCHAIN.fullmatch(name):
            return [Site(file, node, name)]
    if _COMPUTED.search(text_of(path)):
        return [Site(file, use, "") for use in _uses_of(node)]
    if _COMPILER_ITSELF.fullmatch(text_of(node)):
        return [Site(file, node, "", is_compiler_of_any=True)]
    return []


def pin_beside(position: str, major: int) -> str | None:
    """Find the one line in the file of a position that names a release of GCC, without evaluating."""
    path = Position.parse(position).file
    if not path.endswith(".nix"):
        return None
    try:
        file = NixFile(path, Path(path).read_bytes())
    except OSError:
        return None
    lines = {site.position for site in sites_in(file) if site.major == str(major)}
    return lines.pop() if len(lines) == 1 else None


def _expression_at(file: NixFile, offset: int) -> Node | None:
    """Find the variable there, or the whole selection that it is a part of."""
    node = file.root.named_descendant_for_byte_range(offset, offset + 1)
    while node and node.type in _PARTS_OF_A_NAME:
        node = node.parent
    if node is None:
        return None
    outer = node.parent
    if outer and outer.type == "select_expression" and field(outer, "expression") == node:
        return outer
    return node if node.type in ("variable_expression", "select_expression") else None


def _may_pin(site: Site) -> bool:
    """Whether it chooses a toolchain. A query, a definition and what useLibsFrom keeps do not."""
    if _QUESTION.search(text_of(site.node)):
        return False
    if any(_TOOLCHAIN.fullmatch(name) or _COMPUTED.search(f'"{name}"') for name in site.bindings):
        return False
    for node in (site.node, *ancestors(site.node)):
        if call := call_around(node):
            _, function, arguments = call
            if function == "useLibsFrom" and any(holds(each, site.node) for each in arguments[1:]):
                return False
    return True


def _uses_of(computed: Node) -> list[Node]:
    """Follow a computed name through the helpers of its `let`, to where the result is put to use."""
    let = next((node for node in ancestors(computed) if node.type == "let_expression"), None)
    if let is None or (body := field(let, "body")) is None or holds(body, computed):
        return [computed]
    bindings = bindings_of(let)
    helpers: set[str] = set()
    for _ in bindings:  # No chain of helpers is longer than this.
        for binding in bindings:
            if holds(binding, computed) or any(_references(binding, helpers)):
                helpers.update(names_bound_by(binding))
    return [use for use in _references(body, helpers) if not _is_condition(use)] or [computed]


def _references(node: Node, names: set[str]) -> Iterator[Node]:
    return (each for each in descendants(node, "variable_expression") if text_of(each) in names)


def _is_condition(node: Node) -> bool:
    return any(holds(field(outer, "condition"), node) for outer in ancestors(node))
