"""Path literals in the Nix expressions that users give on the command line."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from closurescan.nix.installable import nix_string
from closurescan.nix.options import NixOptions

_NOT_A_PATH = (
    r"""(?s:"(?:[^"\\]|\\.)*"|''.*?''|/\*.*?\*/)|#.*|<[\w./+-]+>|[\w+.-]+:[\w/][^\s;)\]]*|//|~\S*"""
)
_PATH = re.compile(rf"{_NOT_A_PATH}|(?P<path>(?>[\w.+-]*(?:/[\w.+-]+)+)(?![/$]))|[\w.+-]+")


def with_paths_moved(options: NixOptions, move: Callable[[str], str] = str) -> NixOptions:
    """Make each path in an --arg absolute, so that it means the same in any file, and `move` it."""

    def moved(found: re.Match[str]) -> str:
        path = found["path"]
        return f"(/. + {nix_string(move(os.path.abspath(path)))})" if path else found[0]

    return replace(options, arg=tuple((name, _PATH.sub(moved, text)) for name, text in options.arg))
