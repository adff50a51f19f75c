"""The overlays that might cure a cause, as Nix text, and the user's package set with one on top."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from closurescan.forecast.toolchains import LIBSTDCXX
from closurescan.model.forecasts import ForecastCause, release_number
from closurescan.model.paths import short_position
from closurescan.model.text import printable
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import apply_to
from closurescan.nix.installable import Installable, nix_source, nix_string, nix_value
from closurescan.nix.syntax import with_paths_moved

Attribute = tuple[str, ...]
_HEADER = "# Written by closurescan fix."
KEEP_COMPILER = "withSetRuntime"
_KEYWORDS = frozenset({"assert", "else", "if", "in", "inherit", "let", "or", "rec", "then", "with"})
_COMPILER_ARGUMENT = re.compile(r"(?:gcc|gfortran|clang)[\d_]*|cc")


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


class Shape(NamedTuple):
    """What evaluation says of a cause's package and of the set that holds it."""

    arguments: list[str]
    idioms: list[Idiom]


def candidates_for(
    cause: ForecastCause, attribute: Attribute | None, shape: Shape
) -> Iterator[Edit]:
    if not cause.is_of_a_toolchain:
        return iter(())
    position = cause.line_to_change
    where = f" The lasting change belongs at {short_position(position)}." if position else ""
    why = f"{cause.name} links {cause.links} ({cause.how}).{where}"
    edits = _stdenv_edits if cause.is_stdenv else _own_edits
    keeping, dropping = edits(attribute, shape, why) if attribute else ([], [])
    whole = _toolchain_edits(cause, why)
    return chain(keeping, whole, dropping) if can_keep_compiler(cause) else iter(dropping)


def can_keep_compiler(cause: ForecastCause) -> bool:
    """An old compiler was pinned for a reason. No other can do with the set's runtime."""
    return cause.library == LIBSTDCXX and cause.is_older


def _own_edits(attribute: Attribute, shape: Shape, why: str) -> tuple[list[Edit], list[Edit]]:
    """Return the edits of its own arguments that keep its compiler, and those that drop the pin."""
    scope = attribute[:-1]
    holder = "before" if scope else "prev"
    old = f"{holder}.{name(attribute[-1])}"
    kept, default = f"{KEEP_COMPILER} {old}.stdenv", "final.stdenv"
    stdenvs = [each for each in shape.arguments if each.lower().endswith("stdenv")]
    changes = [(each, kept, default) for each in (stdenvs if shape.arguments else ["stdenv"])]
    for each in filter(_COMPILER_ARGUMENT.fullmatch, shape.arguments):
        of_set = "final.gfortran" if each.startswith("gfortran") else "final.stdenv.cc"
        changes.append((each, _wrapper_keeping(f"final.{name(each)}"), of_set))
    if interpreter_of(scope) and "buildPythonPackage" in shape.arguments:
        builder = f"{holder}.buildPythonPackage.override {{{{ stdenv = {{}}; }}}}"
        changes.append(("buildPythonPackage", builder.format(kept), builder.format(default)))

    def edits(choice: int, remark: str) -> list[Edit]:
        return [
            Edit(
                attribute,
                f"{old}.override {{ {name(change[0])} = {change[choice]}; }}",
                why + remark,
                idiom,
            )
            for change in changes
            for idiom in (shape.idioms if scope else [None])
        ]

    return edits(1, ""), edits(2, " This drops its pin, which may have had a reason.")


def _stdenv_edits(attribute: Attribute, shape: Shape, why: str) -> tuple[list[Edit], list[Edit]]:
    holder, idioms = ("before", shape.idioms) if attribute[:-1] else ("prev", [None])
    kept = f"{KEEP_COMPILER} {holder}.{name(attribute[-1])}"
    return [Edit(attribute, kept, why, idiom) for idiom in idioms], []


def _toolchain_edits(cause: ForecastCause, why: str) -> Iterator[Edit]:
    major = release_number(cause.links)[0]
    why = f"{why} This changes every user of that compiler."
    yield Edit((f"gcc{major}Stdenv",), f"{KEEP_COMPILER} prev.gcc{major}Stdenv", why)
    for compiler in (f"gcc{major}", f"gfortran{major}"):
        yield Edit((compiler,), _wrapper_keeping(f"prev.{compiler}"), why)


def _wrapper_keeping(compiler: str) -> str:
    return f"({KEEP_COMPILER} (final.overrideCC final.stdenv {compiler})).cc"


class Trials:
    def __init__(self, nix: Nix, source: Installable, folder: str) -> None:
        self._nix = nix
        self._source = source
        self._folder = folder
        self._count = 0

    def inside_set(self, attribute: Attribute) -> Attribute:
        """Drop the words by which a flake's package set is reached."""
        is_spelled_out = self._source.flake is not None and attribute[:1] == ("legacyPackages",)
        return attribute[2:] if is_spelled_out else attribute

    def with_edits(self, edits: Sequence[Edit]) -> Installable:
        """Return the target, in the set with these edits."""
        return self._with_overlay(overlay_text(edits))

    def takes_overlays(self) -> bool:
        """A file may accept any argument, and ignore it."""
        marked = self._with_overlay("final: prev: { closurescanWasHere = true; }").at()
        try:
            return bool(apply_to(self._nix, marked, "set: set ? closurescanWasHere"))
        except NixError:
            return False

    def _with_overlay(self, overlay: str) -> Installable:
        self._count += 1
        file = f"{self._folder}/{self._count}.nix"
        plain, with_overlay = self._expressions()
        text = (
            f"{{ ... }}:\nlet\n  overlay = {overlay};\n  set = {plain};\nin\n"
            "if set ? appendOverlays then set.appendOverlays [ overlay ]\n"
            f"else if set ? extend then set.extend overlay else {with_overlay}"
        )
        Path(file).write_bytes(os.fsencode(text))
        return Installable(self.inside_set(self._source.attribute), file=file)

    def shape_of(self, attribute: Attribute) -> Shape:
        scope = attribute[:-1]
        request = nix_value(
            {"scope": scope, "name": attribute[-1], "python": interpreter_of(scope)}
        )
        try:
            found = apply_to(
                self._nix, self.with_edits([]).at(), f"({nix_source('shape.nix')}) {request}"
            )
        except NixError:
            return Shape([], [])
        return Shape(
            found["arguments"], [idiom for idiom in Idiom if idiom.name in found["idioms"]]
        )

    def _expressions(self) -> tuple[str, str]:
        """Write the set as it is, and the set called with one more overlay after the user's own."""
        options, source = with_paths_moved(self._nix.options), self._source
        if source.flake is not None:
            system = nix_string(self._nix.system)
            plain = source.at("legacyPackages", self._nix.system).expression(options)
            tree = source.at("outPath").expression(options)
            return plain, f"import ({tree}) {{ system = {system}; overlays = [ overlay ]; }}"
        own = dict(options.arg).get("overlays", "[ ]")
        others = tuple(pair for pair in options.arg if pair[0] != "overlays")
        more = replace(options, arg=(*others, ("overlays", f"({own}\n) ++ [ overlay ]")))
        return source.at().expression(options), source.at().expression(more)
