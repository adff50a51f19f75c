"""A Python module as far as its import runs it: the top-level statements, and functions as text.

Functions and classes are most of the source, so leaving them unparsed makes reading far quicker.
"""

import ast
import re
import warnings
from dataclasses import dataclass

# A definition at the margin, with its decorators and every line up to the next statement there.
_DEFINITION = re.compile(
    r"^(?:@.*\n)*(?:async )?(def|class) +(\w+).*\n(?>(?:(?:[ \t#)\]].*)?\n)*)", re.MULTILINE
)
_BYTES_PER_CHARACTER = 12  # of a syntax tree, as measured on real packages


@dataclass(frozen=True)
class Outline:
    """`body` is None if our Python cannot parse the module."""

    body: list[ast.stmt] | None
    functions: dict[str, str]
    classes: dict[str, str]
    size: int  # an estimate of its memory, in bytes


def outline(source: bytes) -> Outline:
    text = source.decode("utf-8-sig", "replace").replace("\r\n", "\n") + "\n"
    definitions: dict[str, dict[str, str]] = {"def": {}, "class": {}}

    def set_aside(found: re.Match[str]) -> str:
        if found[0].count('"""') % 2 or found[0].count("'''") % 2:
            return found[0]  # A string goes on at the margin.
        definitions[found[1]][found[2]] = found[0]
        return "pass\n"

    rest = _DEFINITION.sub(set_aside, text)
    body = parsed(rest)
    if body is None:
        rest, body = text, parsed(text)
    size = len(text) + _BYTES_PER_CHARACTER * len(rest)
    return Outline(body, definitions["def"], definitions["class"], size)


def parsed(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about the scanned code.
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
