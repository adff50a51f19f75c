"""Tells when a symbol is missing because two files disagree on what std::string is."""

import os
import re

from closurescan.closure.store.view import View
from closurescan.model.loading import Failure

_NEW_ABI = re.compile(r"__cxx11|B5cxx11")
_NAME_START = re.compile(r"_Z(N[KVRO]*)?")


def string_abi_mismatch(view: View, failure: Failure) -> str | None:
    """Looks for the same function, mangled for libstdc++'s other ABI, in the victim's libraries."""
    symbol = failure.symbol or ""
    if failure.version or not (name := _qualified_name(symbol)):
        return None
    wants_new = bool(_NEW_ABI.search(symbol))
    for library in failure.libraries:
        twins = view.symbols(library).defined_names(name)
        if any(bool(_NEW_ABI.search(twin)) != wants_new for twin in twins):
            return (
                f"it was built with _GLIBCXX_USE_CXX11_ABI={int(wants_new)},"
                f" and {os.path.basename(library)} with {int(not wants_new)}"
            )
    return None


def _qualified_name(symbol: str) -> str | None:
    """A mangled name up to its parameters and ABI tags: each part is a length and that many bytes."""
    start = _NAME_START.match(symbol)
    if start is None:
        return None
    end = start.end()
    while length := re.match(r"\d{1,4}", symbol[end : end + 4]):
        end += length.end() + int(length[0])
        if not start[1]:
            break
    return symbol[:end] if end > start.end() else None
