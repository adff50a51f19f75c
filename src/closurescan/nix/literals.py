"""Path literals in the Nix expressions that users give on the command line."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from closurescan.nix.installable import nix_string
from closurescan.nix.options import NixOptions

_NOT_A_PATH = (
    r"""(?s:"(?:[^"\\]|\\.)*"|''.*?''|/\*.*?\*/)|#.*|<[\w./+-]+>|[\w+.-]+:[\w/][^\s;)\]]*|//"""
)
_PATH = re.compile(
    r"""/\.\s*\+\s*"(?P<quoted>/(?:[^"\\$]|\\["\\$])*)"|"""  # This is how to write one with spaces.
    rf"{_NOT_A_PATH}|(?P<path>(?>(?:~|[\w.+-]*)(?:/[\w.+-]+)+)(?![/$]))|[\w.+-]+"
)


def with_paths_moved(options: NixOptions, move: Callable[[str], str] = str) -> NixOptions:
    """Make each path in an --arg absolute, so that it means the same in any file, and `move` it."""

    def moved(found: re.Match[str]) -> str:
        path = _path_at(found)
        return f"(/. + {nix_string(move(path))})" if path else found[0]

    return replace(options, arg=tuple((name, _PATH.sub(moved, text)) for name, text in options.arg))


def paths_in(expression: str) -> Iterator[str]:
    return filter(None, map(_path_at, _PATH.finditer(expression)))


def _path_at(found: re.Match[str]) -> str | None:
    if found["quoted"]:
        return re.sub(r"\\(.)", r"\1", found["quoted"])
    return found["path"] and os.path.abspath(os.path.expanduser(found["path"]))
