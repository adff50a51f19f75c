"""Finds where statements end, by Python's lexical rules and at the speed of `re`."""

import re
from functools import lru_cache

# The first form refuses an escaped quote. It is several times faster, and nearly always enough.
_LONG_STRING = "|".join(
    rf"{q}{q}{q}(?:(?>(?:[^{q}]++|(?<!\\){q}(?!{q}{q}))*)(?<!\\){q}{q}{q}"
    rf"|(?>(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*){q}{q}{q})"
    for q in "\"'"
)
_SHORT_STRING = "|".join(rf"{q}(?>(?:[^{q}\\\n]++|\\.)*){q}" for q in "\"'")
# Since Python 3.12, a field of an f-string may hold the string's own kind of quote.
_FIELD = rf"\{{(?>(?:[^{{}}\"'#]++|{_SHORT_STRING}|\{{[^{{}}]*+\}})*)\}}"
_FORMATTED = "|".join(rf"{q}(?>(?:[^{q}\\{{\n]++|\\[^{{]|\\|\{{\{{|{_FIELD})*){q}" for q in "\"'")
_PREFIXED = r"(?:(?<=\b[fFtT])|(?<=\b[rR][fFtT])|(?<=\b[fFtT][rR]))"
_NOT_CODE = rf"\#[^\n]*+|{_LONG_STRING}|{_PREFIXED}(?:{_FORMATTED})|{_SHORT_STRING}"
_STRING_OR_COMMENT = re.compile(_NOT_CODE, re.DOTALL)
_NO_CODE = re.compile(rf"(?>(?:\s++|[rRuU]?(?:{_LONG_STRING})|\#[^\n]*+)*)", re.DOTALL)
_BLANK_LINE = r"[ \t\f]*+[\n#]"
# No expression holds these words, so a line that starts with one is outside all brackets.
_STATEMENT_WORD = r"(?:def|class|import|try|with|while|return|raise)\s"
_SURE_START = re.compile(rf"[ \t]*+(?:@[\w.]++\n[ \t]*+)*{_STATEMENT_WORD}")
_LAST_SURE_START = re.compile(rf".*\n(?=[ \t]*+{_STATEMENT_WORD})", re.DOTALL)
_DEFINITION = r"(?:@|(?:async[ \t]+)?def[ \t\\]|class[ \t\\])"
_REST_OF_LINE = re.compile(rf"(?>(?:[^\"'#\\\n]++|{_NOT_CODE}|\\.?|[\"'])*)\n?", re.DOTALL)
_MAY_SPAN_LINES = ('"""', "'''", "\\\n")


def folded(text: str) -> str:
    """Put a carriage return for each line break that is in a string, or after a backslash.

    Every line then starts in code, so the end of a block is found without reading what is in it.
    """
    pieces: list[str] = []
    at = 0
    for place in sorted(p for mark in _MAY_SPAN_LINES for p in _places_of(mark, text)):
        if place >= at:
            start = text.rfind("\n", at, place) + 1 or at
            end = _end_of_match(_REST_OF_LINE, text, start) - 1
            pieces += text[at:start], text[start:end].replace("\n", "\r"), text[end]
            at = end + 1
    return "".join([*pieces, text[at:]])


def unfolded(text: str) -> str:
    return text.replace("\r", "\n")


def has_code(text: str) -> bool:
    """Whether there is more to it than comments and docstrings."""
    return not _NO_CODE.fullmatch(text)


def without_strings(text: str) -> str:
    return _STRING_OR_COMMENT.sub("", text)


def end_of_line(text: str, start: int) -> int:
    """Find the end of the logical line that begins at `start`."""
    return _end(text, start, _REST_OF_LINE)


def end_of_block(text: str, start: int, indent: str) -> int:
    """In folded text, find the end of a line and of all that is indented under it."""
    return _end(text, start, _break_before_dedent(indent))


def next_definition(text: str, start: int, indent: str) -> int:
    """In folded text, find the next function or class at this indentation, or else the end."""
    return _end(text, start, _break_before_definition(indent))


@lru_cache
def _break_before_dedent(indent: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?!{indent}[ \t]|{_BLANK_LINE}|[ \t]*+[)\]}}])")


@lru_cache
def _break_before_definition(indent: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?={indent}{_DEFINITION})")


def _end(text: str, start: int, stop: re.Pattern[str]) -> int:
    """Find the first end of a match of `stop` that is outside all brackets."""
    depth = 0
    while True:
        end = _end_of_match(stop, text, start)
        if end == len(text) or _SURE_START.match(text, end):
            return end
        if sure := _LAST_SURE_START.match(text, start, end):
            start, depth = sure.end(), 0
        code = without_strings(text[start:end])
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        if depth <= 0:
            return end
        start = end


def _end_of_match(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.search(text, start)
    return found.end() if found else len(text)


def _places_of(mark: str, text: str) -> list[int]:
    return [found.start() for found in re.finditer(re.escape(mark), text)]
