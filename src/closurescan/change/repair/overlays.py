"""The overlays that might cure a cause, as Nix text, and the user's package set with one on top."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import product
from pathlib import Path
from typing import NamedTuple

from closurescan.forecast.toolchains import GLIBC, LIBSTDCXX
from closurescan.model.forecasts import ForecastCause, release_number
from closurescan.model.paths import short_position
from closurescan.model.runs import attribute_of
from closurescan.model.text import printable
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import apply_to
from closurescan.nix.installable import (
    Installable,
    nix_source,
    nix_string,
    nix_value,
    split_attribute,
)
from closurescan.nix.syntax import with_paths_moved

Attribute = tuple[str, ...]
_HEADER = "# Written by closurescan fix."
_KEEP_COMPILER = "withSetRuntime"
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


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w'-]*", text, re.ASCII) and text not in _KEYWORDS
    return text if is_plain else nix_string(text)


def _interpreter_of(scope: Attribute) -> str | None:
    """Return `python3` for `python3Packages` and for `python3.pkgs`."""
    found = re.fullmatch(r"(py(?:thon|py)\d*)(?:Packages|\.pkgs)", ".".join(scope))
    return found[1] if found else None


def overlay_text(edits: Sequence[Edit]) -> str:
    by_scope: dict[Attribute, list[Edit]] = {}
    for edit in edits:
        by_scope.setdefault(edit.attribute[:-1], []).append(edit)
    lines = [_HEADER, "final: prev:"]
    if any(_KEEP_COMPILER in edit.value for edit in edits):
        lines += [
            "let",
            "  # The same compiler, linking the package set's own libstdc++.",
            f"  {_KEEP_COMPILER} = final.stdenvAdapters.useLibsFrom final.stdenv;",
            "in",
        ]
    lines.append("{")
    for scope, inside in by_scope.items():
        lines += _indented(_scope_lines(scope, inside))
    return "\n".join([*lines, "}", ""])


def _scope_lines(scope: Attribute, edits: list[Edit]) -> list[str]:
    lines = []
    for edit in edits:
        lines += [f"# {printable(edit.why)}", f"{_quoted(edit.attribute[-1])} = {edit.value};"]
    if not scope:
        return lines
    path, python = ".".join(map(_quoted, scope)), _interpreter_of(scope)
    match edits[0].idiom:
        case Idiom.PYTHON_EXTENSIONS:
            opening = "pythonPackagesExtensions = prev.pythonPackagesExtensions ++ [ (_: before: {"
            closing = "}) ];"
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


def _edits_for(
    cause: ForecastCause, attribute: Attribute, arguments: list[str], idioms: Sequence[Idiom | None]
) -> Iterator[Edit]:
    """Yield first the edits that keep its compiler. The attribute is empty if the cause has none."""
    why = f"{cause.name} links {cause.links} ({cause.how})."
    if cause.line_to_change:
        why += f" The lasting change belongs at {short_position(cause.line_to_change)}."
    holder = "before"
    if not attribute[:-1]:
        holder, idioms = "prev", [None]
    keeping: list[str] = []
    dropping: list[str] = []
    if attribute and cause.is_stdenv:
        keeping = [f"{_KEEP_COMPILER} {holder}.{_quoted(attribute[-1])}"]
    elif attribute:
        keeping, dropping = _overrides(holder, attribute, arguments)
    if can_keep_compiler(cause):
        for value, idiom in product(keeping, idioms):
            yield Edit(attribute, value, why, idiom)
        yield from _toolchain_edits(cause, why)
    why += " This drops its pin, which may have had a reason."
    for value, idiom in product(dropping, idioms):
        yield Edit(attribute, value, why, idiom)


def can_keep_compiler(cause: ForecastCause) -> bool:
    """Whether the compiler can stay and link the set's libstdc++, as only an older one can."""
    return cause.library == LIBSTDCXX and cause.is_older


def _overrides(
    holder: str, attribute: Attribute, arguments: list[str]
) -> tuple[list[str], list[str]]:
    """Write the overrides of a package that keep its compiler, and those that drop the pin."""
    old = f"{holder}.{_quoted(attribute[-1])}"
    keeping, dropping = [], []

    def offer(argument: str, kept: str, default: str) -> None:
        keeping.append(f"{old}.override {{ {_quoted(argument)} = {kept}; }}")
        dropping.append(f"{old}.override {{ {_quoted(argument)} = {default}; }}")

    kept_stdenv = f"{_KEEP_COMPILER} {old}.stdenv"
    for argument in arguments or ["stdenv"]:
        if argument.lower().endswith("stdenv"):
            offer(argument, kept_stdenv, "final.stdenv")
    for argument in filter(_COMPILER_ARGUMENT.fullmatch, arguments):
        of_set = "final.gfortran" if argument.startswith("gfortran") else "final.stdenv.cc"
        offer(argument, _wrapper_keeping(f"final.{_quoted(argument)}"), of_set)
    if _interpreter_of(attribute[:-1]) and "buildPythonPackage" in arguments:
        builder = f"{holder}.buildPythonPackage.override"
        offer(
            "buildPythonPackage",
            f"{builder} {{ stdenv = {kept_stdenv}; }}",
            f"{builder} {{ stdenv = final.stdenv; }}",
        )
    return keeping, dropping


def _toolchain_edits(cause: ForecastCause, why: str) -> Iterator[Edit]:
    major = release_number(cause.links)[0]
    why = f"{why} This changes every user of that compiler."
    yield Edit((f"gcc{major}Stdenv",), f"{_KEEP_COMPILER} prev.gcc{major}Stdenv", why)
    for compiler in (f"gcc{major}", f"gfortran{major}"):
        yield Edit((compiler,), _wrapper_keeping(f"prev.{compiler}"), why)


def _wrapper_keeping(compiler: str) -> str:
    return f"({_KEEP_COMPILER} (final.overrideCC final.stdenv {compiler})).cc"


class Trials:
    """Writes the user's package set with an overlay on top, as a file that Nix can evaluate."""

    def __init__(self, nix: Nix, source: Installable, folder: str) -> None:
        self._nix = nix
        self._source = source
        self._folder = folder
        self._count = 0

    def candidates_for(self, cause: ForecastCause, kept: list[Edit]) -> Iterator[Edit]:
        """Yield the edits that might cure a cause, beside those that have been kept."""
        if cause.library == GLIBC or not cause.is_of_a_toolchain:
            return
        attribute = self._inside_set(split_attribute(attribute_of(cause.attribute or "")))
        arguments, idioms = self._shape_of(attribute)
        # All edits of one nested set go in by the same way.
        for edit in kept:
            if edit.idiom and edit.attribute[:-1] == attribute[:-1]:
                idioms = [edit.idiom]
        yield from _edits_for(cause, attribute, arguments, idioms)

    def with_edits(self, edits: Sequence[Edit]) -> Installable:
        """Return the target, in the set with these edits."""
        return self._with_overlay(overlay_text(edits))

    def takes_overlays(self) -> bool:
        """Whether an overlay has an effect. A file may accept any argument, and ignore it."""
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
        return Installable(self._inside_set(self._source.attribute), file=file)

    def _inside_set(self, attribute: Attribute) -> Attribute:
        """Drop the words by which a flake's package set is reached."""
        if self._source.flake is not None and attribute[:1] == ("legacyPackages",):
            return attribute[2:]
        return attribute

    def _shape_of(self, attribute: Attribute) -> tuple[list[str], list[Idiom]]:
        """Ask Nix for a package's arguments, and for the ways into the set that holds it."""
        if not attribute:
            return [], []
        scope = attribute[:-1]
        request = {"scope": scope, "name": attribute[-1], "python": _interpreter_of(scope)}
        function = f"({nix_source('shape.nix')}) {nix_value(request)}"
        try:
            found = apply_to(self._nix, self.with_edits([]).at(), function)
        except NixError:
            return [], []
        return found["arguments"], [idiom for idiom in Idiom if idiom.name in found["idioms"]]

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
