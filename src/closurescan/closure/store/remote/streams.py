"""Streams of bytes, decompressed a bounded piece at a time."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import brotli
import zstandard

from closurescan import limits
from closurescan.closure.store.archives import Readable
from closurescan.errors import FormatError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Chunks = Iterator[bytes]
PIECE_BYTES = 1 << 18
_DICTIONARY_BYTES = 256 * limits.MIB
_DAMAGE = (zstandard.ZstdError, lzma.LZMAError, zlib.error, brotli.error, EOFError, OSError)


class _Raw(io.RawIOBase):
    """Makes a raw file of chunks, for the buffered reader to wrap."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        room = memoryview(buffer)
        size = min(len(room), len(self._rest))
        room[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def as_file(chunks: Chunks) -> "io.BufferedReader[_Raw]":
    return io.BufferedReader(_Raw(chunks), PIECE_BYTES)


def pieces(file: Readable) -> Chunks:
    return iter(lambda: file.read(PIECE_BYTES), b"")


def at_most(chunks: Chunks, size: int, complaint: str) -> Chunks:
    for chunk in chunks:
        if (size := size - len(chunk)) < 0:
            raise FormatError(complaint)
        yield chunk


def decompressed(chunks: Chunks, compression: str) -> Chunks:
    try:
        match compression:
            case "none" | "identity" | "":
                yield from chunks
            case "zstd":
                # Or it would end, in silence, after the first frame.
                reader = zstandard.ZstdDecompressor(max_window_size=_DICTIONARY_BYTES).stream_reader
                yield from pieces(reader(as_file(chunks), read_across_frames=True))
            case "xz":
                yield from _xz(chunks)
            case "bzip2":
                yield from pieces(bz2.BZ2File(as_file(chunks)))
            case "gzip":
                yield from pieces(gzip.GzipFile(fileobj=as_file(chunks)))
            case "br":
                yield from _brotli(chunks)
            case _:
                raise FormatError(
                    f"it is compressed with {compression[:20]}, which is not supported"
                )
    except _DAMAGE as error:
        raise FormatError(f"its {compression} data is damaged: {error}") from None


def _xz(chunks: Chunks) -> Chunks:
    """Unlike lzma.open, this limits the memory that a stream can ask for."""
    decoder = None
    for chunk in chunks:
        data = chunk
        while data or (decoder and not decoder.needs_input):
            decoder = decoder or lzma.LZMADecompressor(memlimit=_DICTIONARY_BYTES)
            yield decoder.decompress(data, PIECE_BYTES)
            data = b""
            if decoder.eof:
                data, decoder = decoder.unused_data, None


def _brotli(chunks: Chunks) -> Chunks:
    decoder = brotli.Decompressor()
    for chunk in chunks:
        piece = decoder.process(chunk, output_buffer_limit=PIECE_BYTES)
        while piece or not decoder.can_accept_more_data():
            yield piece
            piece = decoder.process(b"", output_buffer_limit=PIECE_BYTES)
