"""A cache's listing of an archive, which can spare fetching it."""

import json
import os
import re
from typing import Any

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.store.index import PLAIN, Index, Node, check_size
from closurescan.store.remote.streams import at_most, decompressed, sniffed

_OF_INTEREST = re.compile(
    r"\.(?:so|py|pth|node|dylib)$|\.so\.|^nix-support/propagated-build-inputs$"
)


class _WorthFetchingError(Exception):
    pass


def index_from_listing(data: bytes, nar_size: int) -> Index | None:
    """None unless the archive holds nothing that a process could load or run.

    A listing is not signed, so it is believed only if it adds up to the signed size.
    """
    index = Index({})
    try:
        compression = sniffed(data) or ("none" if data.lstrip()[:1] == b"{" else "br")
        text = at_most(decompressed(iter([data]), compression), limits.LISTING_BYTES, "too long")
        index.tree, size = _node(json.loads(b"".join(text))["root"], "", index)
    except (
        _WorthFetchingError,
        FormatError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        return None
    return index.in_order() if size + _size_of("nix-archive-1") == nar_size else None


def _node(listed: Any, path: str, index: Index) -> tuple[Node, int]:
    """With the bytes that it takes in a NAR."""
    check_size("the listing", path.count("/"), 0)
    size = _size_of("(", "type", listed["type"], ")")
    if listed["type"] == "symlink":
        index.symlinks.append(path)
        return str(listed["target"]), size + _size_of("target", listed["target"])
    if listed["type"] == "regular":
        if listed.get("executable") or not path or _OF_INTEREST.search(path):
            raise _WorthFetchingError
        return PLAIN, size + _size_of("contents", "") + listed["size"] + -listed["size"] % 8
    folder: dict[str, Node] = {}
    for name, child in listed["entries"].items():
        folder[name], child_size = _node(child, f"{path}/{name}" if path else name, index)
        size += child_size + _size_of("entry", "(", "name", name, "node", ")")
    return folder, size


def _size_of(*tokens: str) -> int:
    return sum(8 + length + -length % 8 for length in map(len, map(os.fsencode, tokens)))
