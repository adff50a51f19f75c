"""The edits that might cure one cause, the narrowest first. Only evaluation tells which does."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from closurescan.change.repair.overlay import (
    KEEP_COMPILER,
    Attribute,
    Edit,
    Idiom,
    interpreter_of,
    name,
)
from closurescan.forecast.toolchains import LIBSTDCXX
from closurescan.model.forecasts import ForecastCause, release_number
from closurescan.model.paths import short_position

_COMPILER_ARGUMENT = re.compile(r"(?:gcc|gfortran|clang)[\d_]*|cc")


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
