"""Bounds-checked random access to a file's bytes."""

import io
import os
from abc import ABC, abstractmethod

from closurescan import limits
from closurescan.errors import FormatError


class Source(ABC):
    """Bytes that can be read at any offset."""

    size: int

    @abstractmethod
    def read_up_to(self, offset: int, size: int) -> bytes:
        """Fewer bytes come back at the end of the file."""

    def read(self, offset: int, size: int) -> bytes:
        if size > limits.ELF_TABLE_BYTES:
            raise FormatError(f"it declares a table of {size:,} bytes")
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError("the file is cut short")
        data = self.read_up_to(offset, size)
        if len(data) < size:
            raise FormatError("the file is cut short")
        return data


class FileSource(Source):
    """Uses pread and not mmap, which would kill us with SIGBUS if the file shrank."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self.size = size

    def read_up_to(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return os.pread(self._descriptor, size, offset) if size > 0 else b""


class BytesSource(Source):
    """A file that is in memory already."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size = len(data)

    def read_up_to(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class SourceStream(io.RawIOBase):
    """A source as a file, for libraries that want one."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._at = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._source.size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        data = self._source.read_up_to(self._at, self._source.size if size < 0 else size)
        self._at += len(data)
        return data
