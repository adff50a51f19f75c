"""Parses Python, giving up single statements rather than the file where the syntax is foreign."""

import ast
import re
import sys
import traceback
import warnings
from functools import lru_cache

from closurescan.pysource import tokens

_REPAIRS = 200
_SAFE_LENGTH = 10_000
_PARSER_FRAMES = 2000
_BLOCK_HEADS = {"elif": "elif ...:", "except": "except Exception:", "def": "def _():"}
_TYPE_PARAMETERS = re.compile(r"\b((?:def|class) +\w+)\[(?:[^\[\]]|\[[^\[\]]*\])*\]")
_OLD_OR_NEW_EXCEPT = re.compile(r"(?m)^([ \t]*except) +([\w., ]+,[\w., ]+):")
_PLAIN_IMPORT = re.compile(r"^[ \t]*(import [\w.]+|from [\w.]+ import (?:\w+|\*))", re.MULTILINE)


class Unparsed(ast.stmt):
    """Stands for code that our Python cannot parse."""

    text: str


def parse(text: str) -> list[ast.stmt]:
    """Parse statements, which may all be indented. What had to be given up comes last."""
    lost: list[str] = []
    text = tokens.unfolded(text)
    is_indented = re.match(r"(?>(?:[ \t\f]*(?:#.*)?\n)*)[ \t]", text) is not None
    statements = _parse_or_repair(f"if 1:\n{text}" if is_indented else text, lost)
    if is_indented and statements and isinstance(statements[0], ast.If):
        statements[:1] = statements[0].body
    if lost:
        unparsed = Unparsed()
        unparsed.text = "\n".join(lost)
        statements.append(unparsed)
    return statements


@lru_cache(maxsize=4096)
def parse_decorator(text: str) -> ast.expr:
    match parse(text.lstrip()[1:].lstrip()):
        case [ast.Expr(value)]:
            return value
    return ast.Constant(...)


def _parse_or_repair(text: str, lost: list[str]) -> list[ast.stmt]:
    for _ in range(_REPAIRS):
        try:
            return _parse(text)
        except SyntaxError as error:
            repaired = _respelled(text)
            repaired = repaired if repaired != text else _without_line(text, error, lost)
            if repaired == text:
                break
            text = repaired
        except (ValueError, RecursionError, MemoryError):
            break
    lost.append(text)
    imports = (line for line in _PLAIN_IMPORT.findall(text) if line != text)
    return [statement for line in imports for statement in _parse_or_repair(line, [])]


def _parse(text: str) -> list[ast.stmt]:
    # Python 3.11's parser trusts the recursion limit, which a deep import has raised, and would
    # overrun the C stack. Only a long text can nest deeply enough.
    limit = sys.getrecursionlimit()
    if len(text) > _SAFE_LENGTH:
        sys.setrecursionlimit(sum(1 for _ in traceback.walk_stack(None)) + _PARSER_FRAMES)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about the scanned code.
            return ast.parse(text).body
    finally:
        sys.setrecursionlimit(limit)


def _respelled(text: str) -> str:
    """Rewrite the syntax of other Pythons where nothing that bears on loading is lost by it."""
    text = _OLD_OR_NEW_EXCEPT.sub(r"\1 (\2):", _TYPE_PARAMETERS.sub(r"\1", text))
    return text.replace("\0", " ")


def _without_line(text: str, error: SyntaxError, lost: list[str]) -> str:
    """Replace the offending logical line by one of the same shape that says nothing."""
    offset = sum(len(line) + 1 for line in text.split("\n")[: max(error.lineno or 1, 1) - 1])
    start, end, above = 0, tokens.end_of_line(text, 0), ""
    while end <= offset and end < len(text):
        above = text[start:end] if tokens.has_code(text[start:end]) else above
        start, end = end, tokens.end_of_line(text, end)
    line = text[start:end]
    code = tokens.without_strings(line).strip()
    if "expected an indented block" in error.msg:
        return f"{text[:start]}{_indent_of(above)} pass\n{text[start:]}"
    if isinstance(error, IndentationError) or code == "pass":
        replacement = ""
    elif code.endswith(":"):
        replacement = _BLOCK_HEADS.get(re.split(r"\W", code)[0], "if ...:")
    else:
        replacement = "pass"
    lost.append(code)
    return f"{text[:start]}{_indent_of(line)}{replacement}\n{text[end:]}"


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
