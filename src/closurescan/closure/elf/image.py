"""An ELF file as the loader maps it: header, segments and the dynamic section."""

import io
import os
import struct
import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

from closurescan import limits
from closurescan.errors import FormatError

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_TLS, PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
PF_X, PF_W = 1, 2
EM_386, EM_X86_64, EM_AARCH64 = 3, 62, 183
_VER_FLG_WEAK = 2
# These are for `struct`, by the file's bits. They skip the fields that are not read.
_FILE_HEADER = {32: "16xH6xIII6xHHHHH", 64: "16xH6xQQQ6xHHHHH"}
_PROGRAM_HEADER = {32: "III4xIIII", 64: "IIQQ8xQQQ"}
_SECTION_HEADER = {32: "I12xII16x", 64: "I20xQQ24x"}
_DYNAMIC_ENTRY = {32: "II", 64: "QQ"}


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
    """Reads an open file. It uses pread, since mmap would end in SIGBUS if the file shrank."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self.size = size

    def read_up_to(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return os.pread(self._descriptor, size, offset) if size > 0 else b""


@contextmanager
def open_source(path: str) -> Iterator[FileSource]:
    with open(path, "rb", buffering=0) as file:
        yield FileSource(file.fileno(), os.fstat(file.fileno()).st_size)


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


class Tag(IntEnum):
    """The entries of a dynamic section that are read."""

    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    REL = 17
    RELSZ = 18
    PLTREL = 20
    JMPREL = 23
    BIND_NOW = 24
    RUNPATH = 29
    FLAGS = 30
    RELR = 36
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    RELACOUNT = 0x6FFFFFF9
    RELCOUNT = 0x6FFFFFFA
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE
    AUXILIARY = 0x7FFFFFFD
    FILTER = 0x7FFFFFFF


class Abi(NamedTuple):
    """Files can share a process only if these agree."""

    bits: int
    little_endian: bool
    machine: int

    @property
    def order(self) -> str:
        return "<" if self.little_endian else ">"

    def integers(self, data: bytes, code: Literal["H", "I", "Q"]) -> memoryview:
        """Read the data as numbers, with no copy unless its byte order is foreign."""
        whole = memoryview(data)[: len(data) - len(data) % struct.calcsize(code)]
        if self.little_endian == (sys.byteorder == "little"):
            return whole.cast(code)
        swapped = array(code, whole.tobytes())
        swapped.byteswap()
        return memoryview(swapped)

    @property
    def word_code(self) -> Literal["I", "Q"]:
        return "Q" if self.bits == 64 else "I"

    def words(self, data: bytes) -> memoryview:
        return self.integers(data, self.word_code)

    @property
    def architecture(self) -> str | None:
        """For the two that nixpkgs builds for."""
        if self.bits != 64 or not self.little_endian:
            return None
        return {EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}.get(self.machine)


class Segment(NamedTuple):
    """One program header."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class VersionNeed(NamedTuple):
    """A version that a file needs of a library."""

    library: str
    version: str
    number: int  # by which symbols refer to it
    weak: bool


def read_abi(header: bytes) -> Abi:
    if header[:4] != MAGIC:
        raise FormatError("not an ELF file")
    if len(header) < (52 if header[4:5] == b"\1" else 64):
        raise FormatError("the file is cut short")
    if header[4] not in (1, 2) or header[5] not in (1, 2):
        raise FormatError("its ELF header is invalid")
    little = header[5] == 1
    return Abi(32 * header[4], little, int.from_bytes(header[18:20], "little" if little else "big"))


class Image:
    """Reads an ELF file as the loader does, through its program headers."""

    def __init__(self, source: Source) -> None:
        self.source = source
        header = source.read_up_to(0, 64)
        self.abi = read_abi(header)
        fields = self._layout(_FILE_HEADER).unpack_from(header)
        self.type: int = fields[0]
        self._section_table: tuple[int, ...] = (fields[3], *fields[6:])
        self.segments = self._read_segments(offset=fields[2], size=fields[4], count=fields[5])
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        if any(s.file_size and s.offset + s.file_size > source.size for s in self.loads):
            raise FormatError("the file is cut short")
        self.dynamic = self._read_dynamic()
        self.tags = dict(self.dynamic)
        self._string_budget = 16 * limits.ELF_STRING_BYTES

    def segment(self, wanted: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == wanted), None)

    def offset_of(self, tag: Tag) -> int:
        """Where in the file the table that a dynamic entry points to begins."""
        address = self.tags.get(tag, -1)
        for segment in self.loads:
            if segment.address <= address < segment.address + segment.file_size:
                return segment.offset + address - segment.address
        raise FormatError(f"its DT_{tag.name} points outside the file")

    def table(self, tag: Tag, size: int) -> bytes:
        """Read the table that a dynamic entry points to. It is empty if there is no such entry."""
        return self.source.read(self.offset_of(tag), size) if tag in self.tags else b""

    def string_table(self) -> bytes:
        return self.table(Tag.STRTAB, self.tags.get(Tag.STRSZ, 0))

    def unpack(self, layout: str, offset: int) -> tuple[int, ...]:
        layout = self.abi.order + layout
        return struct.unpack(layout, self.source.read(offset, struct.calcsize(layout)))

    def string(self, index: int) -> str:
        """An entry of the dynamic string table."""
        return self.string_at(self._strings + index)

    @cached_property
    def _strings(self) -> int:
        return self.offset_of(Tag.STRTAB)

    def string_at(self, offset: int) -> str:
        for size in (128, 8192, limits.ELF_STRING_BYTES):
            text, terminator, _ = self.source.read_up_to(offset, size).partition(b"\0")
            self._string_budget -= len(text)
            if terminator and self._string_budget > 0:
                return os.fsdecode(text)
        raise FormatError("a name in it has no end")

    def version_needs(self) -> list[VersionNeed]:
        needs: list[VersionNeed] = []
        if Tag.VERNEED not in self.tags:
            return needs
        for at, (file, first, _) in self._chain("4xIII", self.offset_of(Tag.VERNEED)):
            library = self.string(file)
            for _, (flags, number, name, _) in self._chain("4xHHII", at + first):
                weak = bool(flags & _VER_FLG_WEAK)
                needs.append(VersionNeed(library, self.string(name), number & 0x7FFF, weak))
            if len(needs) > limits.ELF_TABLE_ENTRIES:
                raise FormatError("it needs too many versions")
        return needs

    def version_definitions(self) -> dict[int, str]:
        """By number. Number 1 is the library's own name."""
        if Tag.VERDEF not in self.tags:
            return {}
        return {
            number & 0x7FFF: self.string(self.unpack("I", at + first)[0])
            for at, (number, first, _) in self._chain("4xH6xII", self.offset_of(Tag.VERDEF))
        }

    def read_only_data(self) -> bytes:
        """The start of .rodata or, where there are no sections, of the read-only segments."""
        spans = self._rodata()
        if not spans:
            spans = [(s.offset, s.file_size) for s in self.loads[:8] if not s.flags & PF_W]
        return b"\0".join(
            self.source.read_up_to(offset, min(size, limits.ELF_SEARCHED_BYTES))
            for offset, size in spans
        )

    def _rodata(self) -> list[tuple[int, int]]:
        """Find .rodata. A scan does so for each module, which is too often for pyelftools."""
        table, entry_size, count, names_index = self._section_table
        layout = self._layout(_SECTION_HEADER)
        if entry_size != layout.size or names_index >= count:
            return []
        try:
            rows = list(layout.iter_unpack(self.source.read(table, entry_size * count)))
            names = self.source.read(*rows[names_index][1:])
        except FormatError:
            return []  # That is no error, since the loader never looks at sections.
        return [(at, size) for name, at, size in rows if names.startswith(b".rodata\0", name)][:1]

    def _layout(self, by_bits: dict[int, str]) -> struct.Struct:
        return struct.Struct(self.abi.order + by_bits[self.abi.bits])

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records whose last field is the distance to the next one."""
        for _ in range(limits.ELF_TABLE_ENTRIES):
            record = self.unpack(layout, offset)
            yield offset, record
            if not record[-1]:
                return
            offset += record[-1]
        raise FormatError("its version table has no end")

    def _read_segments(self, offset: int, size: int, count: int) -> list[Segment]:
        if not count:
            return []
        layout = self._layout(_PROGRAM_HEADER)
        if size != layout.size or count > 1024:
            raise FormatError("its program headers are invalid")
        rows = layout.iter_unpack(self.source.read(offset, size * count))
        if self.abi.bits == 32:  # Its flags are further on.
            rows = ((row[0], row[5], *row[1:5], row[6]) for row in rows)
        return list(map(Segment._make, rows))

    def _read_dynamic(self) -> list[tuple[int, int]]:
        segment = self.segment(PT_DYNAMIC)
        if segment is None:
            return []
        layout = self._layout(_DYNAMIC_ENTRY)
        count = min(segment.file_size // layout.size, limits.ELF_TABLE_ENTRIES)
        entries = []
        for tag, value in layout.iter_unpack(self.source.read(segment.offset, count * layout.size)):
            if not tag:
                break
            entries.append((tag, value))
        if len(entries) == limits.ELF_TABLE_ENTRIES:
            raise FormatError("its dynamic section has no end")
        return entries
