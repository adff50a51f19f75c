"""C++ symbols as a person would write them."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from closurescan.errors import ClosurescanError
from closurescan.nix import subprocesses

_MANGLED = re.compile(r"_Z[\w.$]{1,1000}", re.ASCII)


def demangle(symbols: Sequence[str]) -> tuple[str, ...]:
    mangled = tuple(filter(_MANGLED.fullmatch, symbols))
    readable = _with_binutils(mangled) or [_in_python(symbol) for symbol in mangled]
    names = dict(zip(mangled, readable, strict=True))
    return tuple(names.get(symbol, symbol) for symbol in symbols)


@lru_cache(maxsize=256)  # One old runtime gives many findings with the same symbols.
def _with_binutils(symbols: tuple[str, ...]) -> list[str] | None:
    """Preferred where it is installed: its spelling is the one in linker errors."""
    if symbols and (program := shutil.which("c++filt")):
        with suppress(ClosurescanError):
            lines = subprocesses.run([program, *symbols], timeout=10).stdout.splitlines()
            if len(lines) == len(symbols):
                return lines
    return None


def _in_python(symbol: str) -> str:
    import itanium_demangler

    try:
        return str(itanium_demangler.parse(symbol) or symbol)
    except Exception:  # It raises all sorts on the manglings that it does not know.
        return symbol
