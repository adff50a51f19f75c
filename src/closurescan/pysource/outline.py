"""A module as a list of statements, in which a function stays text until something calls it.

Function bodies are most of the source, and an import calls few of them. Everything else is parsed.
"""

import ast
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from closurescan.pysource import tokens
from closurescan.pysource.parse import parse, parse_decorator

_HEAD = re.compile(r"[ \t]*(?:(@)|(?:async[ \t]+)?(def|class)[\s\\]+(\w+))")
_FIRST_INDENT = re.compile(r"(?>(?:[ \t\f]*(?:#.*)?\n)*)([ \t]+)")
_DEEPEST_CLASS = 50  # Python's own limit is 100 levels of indentation.
_BYTES_PER_CHARACTER, _BYTES_PER_FUNCTION = 5, 400  # as measured on real packages

Statement: TypeAlias = "ast.stmt | LazyFunction | PlainFunctions | ClassOutline"


class LazyFunction:
    def __init__(self, name: str, text: str, decorators: Sequence[ast.expr]) -> None:
        self.name = name
        self.text = text
        self.decorator_list = decorators

    @cached_property
    def body(self) -> list[ast.stmt]:
        """The definition itself, or what could be saved of it."""
        return parse(self.text)


class PlainFunctions(list[LazyFunction]):
    """Successive functions without decorators. They are most statements, and can be bound at once."""


class ClassOutline(NamedTuple):
    name: str
    bases: Sequence[ast.expr]
    keywords: Sequence[ast.keyword]
    decorator_list: Sequence[ast.expr]
    body: Sequence[Statement]


class Outline:
    """The size is an estimate of its memory, in bytes."""

    def __init__(self, body: Sequence[Statement], text: str) -> None:
        self.body = body
        self.size = _BYTES_PER_CHARACTER * len(text) + _BYTES_PER_FUNCTION * text.count("def ")


def outline(source: bytes) -> Outline:
    text = source.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    body = _statements(tokens.folded(f"{text}\n"), "", 0)
    return Outline(body, text)


def _statements(text: str, indent: str, depth: int) -> list[Statement]:
    statements: list[Statement] = []
    decorators: list[ast.expr] = []
    at = 0
    while at < len(text):
        head = _HEAD.match(text, at)
        end = (tokens.end_of_block if head else tokens.next_definition)(text, at, indent)
        piece, at = text[at:end], end
        if head is None:
            statements += parse(piece) if tokens.has_code(piece) else ()
        elif head[1]:
            decorators.append(parse_decorator(piece))
        elif head[2] == "def" and not decorators:
            if not (statements and isinstance(run := statements[-1], PlainFunctions)):
                statements.append(run := PlainFunctions())
            run.append(LazyFunction(head[3], piece, ()))
        else:
            if head[2] == "def":
                statements.append(LazyFunction(head[3], piece, decorators))
            else:
                statements += _class(piece, decorators, depth)
            decorators = []
    return statements


def _class(text: str, decorators: list[ast.expr], depth: int) -> Sequence[Statement]:
    """A class body runs when its module does, so it is outlined in the same way."""
    header_end = tokens.end_of_line(text, 0)
    indent = _FIRST_INDENT.match(text, header_end)
    is_split = indent and depth < _DEEPEST_CLASS and tokens.has_code(text[header_end:])
    parsed = parse(f"{text[:header_end]}{indent[1]}pass\n" if indent and is_split else text)
    if not parsed or not isinstance(node := parsed[0], ast.ClassDef):
        return parse(text)
    body = (
        _statements(text[header_end:], indent[1], depth + 1) if indent and is_split else node.body
    )
    return [ClassOutline(node.name, node.bases, node.keywords, decorators, body), *parsed[1:]]
