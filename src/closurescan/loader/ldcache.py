"""Reads a distribution's ld.so.cache."""

import os
import struct
from functools import lru_cache

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES = 48
_ENTRY = struct.Struct("=4xII4xQ")


@lru_cache(maxsize=4)
def parse_ld_cache(data: bytes) -> dict[str, list[str]]:
    """The candidate files for each name. The loader ignores a damaged cache, and so does this."""
    start = data.find(_MAGIC)  # An older format may come first.
    if start < 0 or len(data) < start + _HEADER_BYTES:
        return {}
    table = data[start:]

    def string(offset: int) -> str:
        return os.fsdecode(table[offset : offset + 4096].partition(b"\0")[0])

    (count,) = struct.unpack_from("=I", table, len(_MAGIC))
    entries = table[_HEADER_BYTES : _HEADER_BYTES + count * _ENTRY.size]
    if len(entries) < count * _ENTRY.size:
        return {}
    files: dict[str, list[str]] = {}
    for name, path, capabilities in _ENTRY.iter_unpack(entries):
        if not capabilities:  # The others are builds of the same library for newer processors.
            files.setdefault(string(name), []).append(string(path))
    return files
