"""Parses an outline, giving up single lines rather than the file where the syntax is foreign."""

import ast
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

_REPAIRS = 50
_BLOCK_HEADS = {"elif": "elif ...:", "except": "except Exception:", "def": "def _():"}
_PLAIN_IMPORT = re.compile(r"^(?:import [\w.]+|from [\w.]+ import (?:\w+|\*))", re.MULTILINE)


class Parsed(NamedTuple):
    statements: list[ast.stmt]
    repaired: bool


@lru_cache(maxsize=8192)
def parse(text: str) -> Parsed:
    lines = None
    for _ in range(_REPAIRS):
        try:
            return Parsed(_parse(text), repaired=lines is not None)
        except SyntaxError as error:
            lines = lines or text.split("\n")
            if not _repair(lines, error):
                break
            text = "\n".join(lines)
        except (ValueError, RecursionError, MemoryError):
            break
    statements = []
    for line in _PLAIN_IMPORT.findall(text):
        try:
            statements += _parse(line)
        except SyntaxError:
            continue
    return Parsed(statements, repaired=True)


def _parse(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the scanned code, such as invalid escapes
        return ast.parse(text).body


def _repair(lines: list[str], error: SyntaxError) -> bool:
    """Replace the offending line by one of the same shape that says nothing."""
    number = min(max(error.lineno or 1, 1), len(lines)) - 1
    line = lines[number]
    code = line.partition("#")[0].strip()
    indent = line[: len(line) - len(line.lstrip())]
    if "expected an indented block" in error.msg:
        above = next((text for text in reversed(lines[:number]) if text.strip()), "")
        lines.insert(number, above[: len(above) - len(above.lstrip())] + " pass")
        return True
    if isinstance(error, IndentationError) or code == "pass":
        replacement = ""
    elif code.endswith(":"):
        replacement = indent + _BLOCK_HEADS.get(re.split(r"\W", code)[0], "if ...:")
    else:
        replacement = indent + "pass"
    lines[number] = "" if replacement == line else replacement
    return lines[number] != line
