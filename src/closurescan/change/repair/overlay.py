"""An overlay as a list of edits, and as Nix text in which names from packages stay quoted."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from closurescan.model.text import printable
from closurescan.nix.installable import nix_string

Attribute = tuple[str, ...]
_HEADER = "# Written by closurescan fix."
KEEP_COMPILER = "withSetRuntime"
_KEYWORDS = frozenset({"assert", "else", "if", "in", "inherit", "let", "or", "rec", "then", "with"})


class Idiom(Enum):
    """How a tree lets an overlay reach into one of its nested sets."""

    PYTHON_EXTENSIONS = auto()
    PACKAGE_OVERRIDES = auto()
    OVERRIDE_SCOPE = auto()
    MERGE = auto()


class Edit(NamedTuple):
    """One attribute that an overlay replaces."""

    attribute: Attribute
    value: str  # Nix text, which may use `final` and `prev`, and in a nested set `before`
    why: str
    idiom: Idiom | None = None


def name(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w'-]*", text, re.ASCII) and text not in _KEYWORDS
    return text if is_plain else nix_string(text)


def dotted(attribute: Attribute) -> str:
    return ".".join(map(name, attribute))


def interpreter_of(scope: Attribute) -> str | None:
    """Return `python3` for `python3Packages` and for `python3.pkgs`."""
    found = re.fullmatch(r"(py(?:thon|py)\d*)(?:Packages|\.pkgs)", ".".join(scope))
    return found[1] if found else None


def overlay_text(edits: Sequence[Edit]) -> str:
    by_scope: dict[Attribute, list[Edit]] = {}
    for edit in edits:
        by_scope.setdefault(edit.attribute[:-1], []).append(edit)
    lines = [_HEADER, "final: prev:"]
    if any(KEEP_COMPILER in edit.value for edit in edits):
        lines += [
            "let",
            "  # The same compiler, linking the package set's own libstdc++.",
            f"  {KEEP_COMPILER} = final.stdenvAdapters.useLibsFrom final.stdenv;",
            "in",
        ]
    body = [line for scope, inside in by_scope.items() for line in _scope_lines(scope, inside)]
    return "\n".join([*lines, "{", *_indented(body), "}", ""])


def _scope_lines(scope: Attribute, edits: list[Edit]) -> list[str]:
    lines = [
        line
        for edit in edits
        for line in (f"# {printable(edit.why)}", f"{name(edit.attribute[-1])} = {edit.value};")
    ]
    if not scope:
        return lines
    path, python = dotted(scope), interpreter_of(scope)
    match edits[0].idiom:
        case Idiom.PYTHON_EXTENSIONS:
            opening, closing = (
                "pythonPackagesExtensions = prev.pythonPackagesExtensions ++ [ (_: before: {",
                "}) ];",
            )
        case Idiom.PACKAGE_OVERRIDES:
            opening = (
                f"{python} = prev.{python}.override (old: {{ packageOverrides ="
                " prev.lib.composeExtensions (old.packageOverrides or (_: _: { })) (_: before: {"
            )
            closing = "}); });"
        case Idiom.OVERRIDE_SCOPE:
            opening, closing = f"{path} = prev.{path}.overrideScope (_: before: {{", "});"
        case _:
            opening, closing = f"{path} = let before = prev.{path}; in before // {{", "};"
    return [opening, *_indented(lines), closing]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
