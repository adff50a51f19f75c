"""A Python module as far as its import runs it: the top-level statements, and functions as text.

Functions and classes are most of the source, so leaving them unparsed makes reading far quicker.
"""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import cached_property

# The rest of a line, and every line up to the next statement at the margin.
_STATEMENT = r"(?>.*(?:\n(?:[ \t#)\]].*|(?=\n)))*)"
_DEFINITION = re.compile(rf"\n(?:@{_STATEMENT}\n)*(?:async )?(def|class) +(\w+){_STATEMENT}")
# What a list or dict holds, where it is assigned at the margin and has lines of its own.
_TABLE = re.compile(r"(\n\w+(?:: .*)? = )[\[{](?>(?:\n(?:[ \t#].*|(?=\n)))*)\n[\]}](?=\n)")
_BYTES_PER_CHARACTER = 12  # of a syntax tree, as measured on real packages


@dataclass(frozen=True)
class Outline:
    """A module's top level is parsed, and its definitions are kept as text, by name."""

    body: list[ast.stmt] | None  # None if our Python cannot parse the module
    functions: dict[str, str]
    classes: dict[str, str]
    size: int  # an estimate of its memory, in bytes

    @cached_property
    def may_hook_imports(self) -> bool:
        """Whether one of its functions may change how modules are found."""
        return any("sys.modules" in text or "meta_path" in text for text in self.functions.values())


def outline(source: bytes) -> Outline:
    text = source.decode("utf-8-sig", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    text = f"\n{text}\n"
    definitions: dict[str, dict[str, str]] = {"def": {}, "class": {}}

    def set_aside(found: re.Match[str]) -> str:
        whole, keyword, name = found.group(0, 1, 2)
        if whole.count('"""') % 2 or whole.count("'''") % 2:
            return whole  # A string goes on at the margin.
        definitions[keyword][name] = whole
        return ""

    rest = _TABLE.sub(_emptied, _DEFINITION.sub(set_aside, text))
    body = parsed(rest)
    if body is None:
        rest, body = text, parsed(text)
    size = len(text) + _BYTES_PER_CHARACTER * len(rest)
    return Outline(body, definitions["def"], definitions["class"], size)


def _emptied(table: re.Match[str]) -> str:
    """No table is looked into, but a comprehension may load something."""
    return table[0] if re.search(r"for\s", table[0]) else f"{table[1]}[]"


def parsed(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about the scanned code.
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
