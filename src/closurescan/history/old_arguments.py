"""Splits the arguments of a run from before format 6, which recorded each flag's as one text."""

import re
from collections.abc import Iterator
from functools import cache

from closurescan.model.runs import Argument

_TOKEN = re.compile(r"""#[^\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*"|''.*?''|[\w'+./~-]+|\S)""", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][\w'-]*")
_USUAL_NAMES = ("config", "overlays")


@cache
def arguments_in(flag: str, text: str) -> tuple[Argument, ...]:
    if flag == "arg":
        from closurescan.nix.arguments import canonical  # It needs tree-sitter.

        return tuple(Argument(flag, name, canonical(value)) for name, value in _expressions(text))
    # Only where no value holds a space can a name be told from a value.
    words = text.split(" ")
    names = words[::2]
    if len(words) % 2 or not all(map(_NAME.fullmatch, names)):
        return (Argument(flag, words[0], " ".join(words[1:])),)
    return tuple(Argument(flag, *pair) for pair in zip(names, words[1::2], strict=True))


def _expressions(text: str) -> Iterator[tuple[str, str]]:
    """A name follows a value that is complete, which is one that takes no argument."""
    parts = list(_outermost(text))
    while parts:
        name, *parts = parts
        is_complete = bool(parts) and not _NAME.fullmatch(parts[0]) and parts[1:2] != [":"]
        end = len(parts)
        for place, part in enumerate(parts[1:], 1):
            if part in _USUAL_NAMES or (place == 1 and is_complete and _NAME.fullmatch(part)):
                end = place
                break
        yield name, " ".join(parts[:end])
        parts = parts[end:]


def _outermost(text: str) -> Iterator[str]:
    """Yield each token that is in no brackets, and each pair of brackets with all that it holds."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        if token[1] is None:
            continue
        if depth <= 0:
            depth, start = 0, token.start()
        if token[1] in ("(", "[", "{"):
            depth += 1
        elif token[1] in (")", "]", "}"):
            depth -= 1
        if depth <= 0:
            yield text[start : token.end()]
    if depth > 0:
        yield text[start:]
