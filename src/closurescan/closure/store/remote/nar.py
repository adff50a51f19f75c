"""Nix's archive format, read as a stream."""

import os
from collections.abc import Iterator

from closurescan import limits
from closurescan.closure.store.archives import Member, Readable
from closurescan.closure.store.mounts import check_size
from closurescan.errors import FormatError


class _Content:
    """One file's bytes. What its reader leaves is skipped."""

    def __init__(self, stream: Readable, size: int) -> None:
        self._stream = stream
        self._left = size

    def read(self, size: int, /) -> bytes:
        data = _exactly(self._stream, min(size, self._left))
        self._left -= len(data)
        return data

    def skip_rest(self) -> None:
        while self._left:
            self.read(limits.MIB)


def members(stream: Readable, declared_size: int) -> Iterator[Member]:
    """`stream` must return as many bytes as are asked for, until it ends."""
    _expect(stream, b"nix-archive-1")
    folders: list[tuple[str, bytes]] = []  # each open folder, and the last name seen in it
    path = ""
    while True:
        _expect(stream, b"(", b"type")
        kind = _token(stream)
        if kind == b"directory":
            check_size("the archive", len(folders), 0)
            yield Member(path)
            folders.append((path, b""))
        else:
            yield from _leaf(stream, kind, path, declared_size)
            _expect(stream, b")")
            if folders:
                _expect(stream, b")")  # This closes the entry that holds it.
        while folders and (token := _token(stream)) != b"entry":
            folders.pop()
            _require(token == b")")
            if folders:
                _expect(stream, b")")
        if not folders:
            return
        _expect(stream, b"(", b"name")
        name, (folder, previous) = _token(stream), folders[-1]
        if name <= previous or name in (b".", b"..") or b"/" in name or b"\0" in name:
            raise FormatError("the archive has a name that is invalid or out of order")
        _expect(stream, b"node")
        folders[-1] = (folder, name)
        path = f"{folder}/{os.fsdecode(name)}" if folder else os.fsdecode(name)
        _require(len(path) <= limits.NAME_BYTES)


def _leaf(stream: Readable, kind: bytes, path: str, declared_size: int) -> Iterator[Member]:
    if kind == b"symlink":
        _expect(stream, b"target")
        yield Member(path, target=os.fsdecode(_token(stream)))
        return
    token = _token(stream)
    executable = token == b"executable"
    if executable:
        _expect(stream, b"")
        token = _token(stream)
    _require((kind, token) == (b"regular", b"contents"))
    size = int.from_bytes(_exactly(stream, 8), "little")
    if size > declared_size:
        raise FormatError("the archive is larger than its narinfo says")
    content = _Content(stream, size)
    yield Member(path, content=content, size=size, executable=executable)
    content.skip_rest()
    _exactly(stream, -size % 8)


def _token(stream: Readable) -> bytes:
    length = int.from_bytes(_exactly(stream, 8), "little")
    _require(length <= limits.NAME_BYTES)
    return _exactly(stream, length + -length % 8)[:length]


def _expect(stream: Readable, *tokens: bytes) -> None:
    for token in tokens:
        _require(_token(stream) == token)


def _require(is_well_formed: bool) -> None:
    if not is_well_formed:
        raise FormatError("the archive is not a valid NAR")


def _exactly(stream: Readable, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise FormatError("the archive is cut short")
    return data
