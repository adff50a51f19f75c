"""Finds where statements end, by Python's lexical rules and at the speed of `re`."""

import re
from functools import cache

_LONG_STRING = "|".join(rf"{q}{q}{q}(?>(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*){q}{q}{q}" for q in "\"'")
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
DEFINITION = r"(?:@|(?:async[ \t]+)?def[ \t\\]|class[ \t\\])"


def has_code(text: str) -> bool:
    """Whether there is more to it than comments and docstrings."""
    return not _NO_CODE.fullmatch(text)


def without_strings(text: str) -> str:
    return _STRING_OR_COMMENT.sub("", text)


def end_of_line(text: str, start: int) -> int:
    """Find the end of the logical line that begins at `start`."""
    return _end(text, start, "(?!)")


def end_of_block(text: str, start: int, indent: str) -> int:
    """Find the end of a line and of all that is indented under it."""
    return _end(text, start, rf"{indent}[ \t]|{_BLANK_LINE}|[ \t]*+[)\]}}]")


def next_definition(text: str, start: int, indent: str) -> int:
    """Find the next function or class at this indentation, or else the end of the text."""
    return _end(text, start, rf"(?!{indent}{DEFINITION})")


def _end(text: str, start: int, goes_on: str) -> int:
    """Find the first line after `start` that is outside all brackets and does not match `goes_on`."""
    skip, depth = _skipping_lines_that(goes_on), 0
    while True:
        skipped = skip.match(text, start)
        end = (skipped.end() if skipped else start) + 1
        if end >= len(text) or _SURE_START.match(text, end):
            return min(end, len(text))
        if skipped and skipped.start("sure") > 0:
            start, depth = skipped.start("sure"), 0
        code = without_strings(text[start:end])
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        if depth <= 0:
            return end
        start = end


@cache
def _skipping_lines_that(goes_on: str) -> re.Pattern[str]:
    """The group `sure` marks the last of them that is surely outside all brackets."""
    newline = rf"\n(?={goes_on})(?:[ \t]*+(?={_STATEMENT_WORD})(?P<sure>)|)"
    return re.compile(rf"(?>(?:[^\"'#\\\n]++|{newline}|{_NOT_CODE}|\\.|[\"'])*)", re.DOTALL)
