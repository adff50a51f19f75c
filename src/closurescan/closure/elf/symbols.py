"""Dynamic symbols, looked up through the file's own hash table as the loader does."""

import json
import os
import struct
import sys
from array import array
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import compress, filterfalse, repeat
from typing import Literal, NamedTuple

from closurescan import limits
from closurescan.closure.elf import image as elf
from closurescan.closure.elf.image import Abi, Image, Tag
from closurescan.errors import FormatError

_STB_LOCAL, _STB_GLOBAL, _STB_WEAK, _STT_TLS, _SHN_ABS = 0, 1, 2, 6, 0xFFF1
_HIDDEN = 0x8000
_ENCODING = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())  # as os.fsencode has it
_HASHES_PER_LOOKUP = 16  # So many go into a set in the time that it takes to look one name up.
_SYMBOL_BYTES = {32: 16, 64: 24}
_INFO_OFFSET = {32: 12, 64: 4}  # of st_info in a symbol
_TYPE_BITS = {32: 8, 64: 32}  # The rest of a relocation's r_info is the index of its symbol.
_WORD_CODES: dict[int, Literal["I", "Q"]] = {32: "I", 64: "Q"}
_COPY_RELOCATIONS = {elf.EM_386: 5, elf.EM_X86_64: 5, elf.EM_AARCH64: 1024}
_STATIC_TLS_RELOCATIONS = {elf.EM_386: 14, elf.EM_X86_64: 18, elf.EM_AARCH64: 1030}
_TLS_DESCRIPTORS = {elf.EM_386: 41, elf.EM_X86_64: 36, elf.EM_AARCH64: 1031}
_BINDINGS = bytes(info >> 4 for info in range(256))  # by st_info
# By st_info: whether a symbol is a global object, function or indirect function.
_IS_STRONG = bytes(info in (0x11, 0x12, 0x1A) for info in range(256))


class Reference(NamedTuple):
    """A symbol that another file has to supply."""

    name: str
    version: str | None
    library: str | None  # the one that the version is needed from
    lazy: bool  # a function, which may be bound at its first call
    copied: bool  # a program's copy of a library's data
    name_hash: int  # with its lowest bit set, since a table uses that bit to end a chain


class TlsUse(NamedTuple):
    """A thread-local variable that a file reaches."""

    symbol: str | None  # None for a variable of the file's own
    must_be_static: bool  # A descriptor can do without.


class _Header(NamedTuple):
    """What it takes to make sense of a file's tables."""

    abi: Abi
    gnu_hash: bool
    versions: dict[int, tuple[str, str | None]]  # number -> version, and library if needed


class _Tables(NamedTuple):
    """The tables as the file holds them."""

    hashes: bytes = b""
    symbols: bytes = b""
    names: bytes = b""
    version_numbers: bytes = b""
    eager: bytes = b""  # each relocation's r_info
    lazy: bytes = b""


class _Symbols:
    """The symbol table in columns, which are far quicker to index than entries are to unpack."""

    def __init__(self, data: bytes, abi: Abi) -> None:
        size, word = _SYMBOL_BYTES[abi.bits], abi.bits // 8
        self.names = _integers(data, "I", abi)[:: size // 4]
        self.values = _words(data, abi)[1 :: size // word]
        self.infos = data[_INFO_OFFSET[abi.bits] :: size]
        self.bindings = self.infos.translate(_BINDINGS)
        self.sections = _integers(data, "H", abi)[_INFO_OFFSET[abi.bits] // 2 + 1 :: size // 2]

    def is_defined(self, index: int) -> bool:
        section = self.sections[index]
        if not section:
            return False
        return bool(self.values[index] or section == _SHN_ABS or self.infos[index] & 15 == _STT_TLS)

    def is_strong(self, index: int) -> bool:
        return self.is_defined(index) and self.bindings[index] == _STB_GLOBAL


class SymbolTable:
    """Holds copies of the tables, so that it can outlive the file and be cached."""

    def __init__(self, header: _Header, tables: _Tables) -> None:
        self._header = header
        self._tables = tables
        self._symbols = _Symbols(tables.symbols, header.abi)
        self._hashes = _integers(tables.hashes, "I", header.abi)
        self._version_numbers = _integers(tables.version_numbers, "H", header.abi)
        self._answers: dict[tuple[str, str | None], bool] = {}

    @classmethod
    def read(cls, image: Image) -> "SymbolTable":
        versions: dict[int, tuple[str, str | None]] = {
            number: (name, None)
            for number, name in image.version_definitions().items()
            if number > 1
        }
        versions |= {need.number: (need.version, need.library) for need in image.version_needs()}
        header = _Header(image.abi, Tag.GNU_HASH in image.tags, versions)
        if Tag.SYMTAB not in image.tags:
            return cls(header, _Tables())
        hashes, count = _gnu_hash(image) if header.gnu_hash else _sysv_hash(image)
        # DT_GNU_HASH covers only definitions, so the relocations may reach beyond it.
        eager, lazy = _read_relocations(image)
        highest = max(_words(eager + lazy, image.abi), default=0) >> _TYPE_BITS[image.abi.bits]
        count = max(count, highest + 1)
        tables = _Tables(
            hashes,
            image.table(Tag.SYMTAB, count * _SYMBOL_BYTES[image.abi.bits]),
            image.string_table(),
            image.table(Tag.VERSYM, count * 2),
            eager,
            lazy,
        )
        return cls(header, tables)

    def to_bytes(self) -> bytes:
        described = json.dumps([*self._header, [len(table) for table in self._tables]])
        return b"".join((described.encode(), b"\n", *self._tables))

    @classmethod
    def from_bytes(cls, data: bytes) -> "SymbolTable":
        at = data.index(b"\n") + 1
        abi, gnu_hash, versions, sizes = json.loads(data[:at])
        tables = []
        for size in sizes:
            tables.append(data[at : at + size])
            at += size
        numbered = {int(number): (pair[0], pair[1]) for number, pair in versions.items()}
        return cls(_Header(Abi(*abi), gnu_hash, numbered), _Tables(*tables))

    @property
    def size(self) -> int:
        return sum(map(len, self._tables))

    @property
    def has_version_numbers(self) -> bool:
        return bool(self._version_numbers)

    @cached_property
    def references(self) -> list[Reference]:
        """What the file cannot do without, in the order in which the loader binds it."""
        symbols, shift = self._symbols, _TYPE_BITS[self._header.abi.bits]
        copy, type_mask = _COPY_RELOCATIONS.get(self._header.abi.machine), (1 << shift) - 1
        sections, values = symbols.sections, symbols.values
        needs: dict[int, tuple[bool, bool]] = {}
        for lazy in (False, True):
            for info in self._relocations(lazy=lazy):
                index, copied = info >> shift, info & type_mask == copy
                # Most of a large library's relocations name its own symbols, so this is inline.
                if not copied and sections[index] and (values[index] or symbols.is_defined(index)):
                    continue
                if symbols.bindings[index] not in (_STB_LOCAL, _STB_WEAK):
                    needs.setdefault(index, (lazy, copied))
        parts = zip(self._names(needs), self._versions(needs), needs.values(), strict=True)
        return [
            Reference(name, version, library, lazy, copied, _gnu_hash_of(name) | 1)
            for name, (version, library), (lazy, copied) in parts
        ]

    @cached_property
    def own_references(self) -> list[tuple[str, str | None]]:
        """List the names and versions of its own strong symbols that the loader binds for it."""
        relocated = dict.fromkeys(index for index, _ in self._relocated_symbols())
        indexes = list(filter(self._symbols.is_strong, relocated))
        versions = [version for version, _ in self._versions(indexes)]
        return list(zip(self._names(indexes), versions, strict=True))

    @property
    def strong_names(self) -> list[str]:
        return self._names(filter(self._symbols.is_strong, range(len(self._symbols.names))))

    @cached_property
    def versioned_needs(self) -> dict[str, list[tuple[str, str]]]:
        """Names and versions, by library. Quicker than `references`, which reads each relocation."""
        needs: dict[int, tuple[str, str]] = {}
        for number, (version, library) in self._header.versions.items():
            if library:
                needs[number] = needs[number | _HIDDEN] = (version, library)
        numbers = self._version_numbers
        indexes = list(compress(range(len(numbers)), map(needs.__contains__, numbers)))
        found: dict[str, list[tuple[str, str]]] = {}
        for index, name in zip(indexes, self._names(indexes), strict=True):
            version, library = needs[numbers[index]]
            found.setdefault(library, []).append((name, version))
        return found

    @cached_property
    def tls_uses(self) -> list[TlsUse]:
        """List the relocations for which the loader puts a file's variables in static TLS."""
        machine = self._header.abi.machine
        types = {_STATIC_TLS_RELOCATIONS.get(machine): True, _TLS_DESCRIPTORS.get(machine): False}
        uses = [(index, types[kind]) for index, kind in self._relocated_symbols() if kind in types]
        foreign = [index for index, _ in uses if index and not self._symbols.is_defined(index)]
        names = dict(zip(foreign, self._names(foreign), strict=True))
        return list(dict.fromkeys(TlsUse(names.get(index), must) for index, must in uses))

    def defines_strongly(self, name: str) -> bool:
        """A weak symbol, such as an inline function, is meant to be defined in many files."""
        return any(map(self._symbols.is_strong, self._definitions(name)))

    def defines(self, name: str, version: str | None = None) -> bool:
        answer = self._answers.get((name, version))
        if answer is None:
            answer = False
            for index in self._definitions(name):
                answer |= self._satisfies(index, version)
            self._answers[name, version] = answer
        return answer

    def lacking(self, references: list[Reference]) -> list[Reference]:
        """Keep the references that this file does not answer."""
        are_few = _HASHES_PER_LOOKUP * len(references) < len(self._hashes)
        if are_few or not (self._header.gnu_hash and self._hashes):
            return [each for each in references if not self.defines(each.name, each.version)]
        # A name whose hash is not among those of the table need not be looked up.
        chains = self._hashes[self._gnu_buckets + self._hashes[0] :]
        stored = {word | 1 for word in chains}
        return [
            each
            for each in references
            if each.name_hash not in stored or not self.defines(each.name, each.version)
        ]

    def defined_names(self, part: str) -> list[str]:
        """Those that hold `part`. A linker may store one name as the tail of another."""
        names, wanted = self._tables.names, os.fsencode(part)
        found: dict[bytes, None] = {}
        end = 0
        while (at := names.find(wanted, end)) >= 0 and (end := names.find(b"\0", at)) >= 0:
            found |= dict.fromkeys((names[names.rfind(b"\0", 0, at) + 1 : end], names[at:end]))
        return list(filter(self.defines, map(os.fsdecode, found)))

    def _satisfies(self, index: int, wanted: str | None) -> bool:
        if not self._version_numbers:
            return True
        number = self._version_numbers[index]
        hidden, number = number & _HIDDEN, number & ~_HIDDEN
        if wanted is None:
            return not hidden or number <= 2
        if number in self._header.versions:
            return self._header.versions[number][0] == wanted
        return not hidden

    def _definitions(self, name: str) -> list[int]:
        if not self._hashes or not self._hashes[0]:
            return []
        chain = self._gnu_chain if self._header.gnu_hash else self._sysv_chain
        symbols, stored = self._symbols, name.encode(*_ENCODING) + b"\0"
        found = []
        try:
            for index in chain(name):
                is_exported = symbols.is_defined(index) and symbols.bindings[index] != _STB_LOCAL
                if is_exported and self._tables.names.startswith(stored, symbols.names[index]):
                    found.append(index)
        except IndexError:
            raise FormatError("its symbol hash table is damaged") from None
        return found

    @cached_property
    def _gnu_buckets(self) -> int:
        """The word at which they start, after the header and the Bloom filter."""
        return 4 + self._hashes[2] * self._header.abi.bits // 32

    def _gnu_chain(self, name: str) -> list[int]:
        words, buckets, wanted = self._hashes, self._gnu_buckets, _gnu_hash_of(name)
        index, chains = words[buckets + wanted % words[0]], buckets + words[0] - words[1]
        found = []
        while index:
            word = words[chains + index]
            if word ^ wanted <= 1:  # The lowest bit only marks the end of the chain.
                found.append(index)
            if word & 1:
                break
            index += 1
        return found

    def _sysv_chain(self, name: str) -> Iterator[int]:
        words, wanted = self._hashes, 0
        for byte in name.encode(*_ENCODING):
            wanted = ((wanted << 4) + byte) & 0xFFFFFFFF
            wanted = (wanted ^ (wanted & 0xF0000000) >> 24) & 0x0FFFFFFF
        index = words[2 + wanted % words[0]]
        for _ in range(words[1]):  # A damaged chain can be a circle.
            if not index:
                return
            yield index
            index = words[2 + words[0] + index]

    def _names(self, indexes: Iterable[int]) -> list[str]:
        strings, found = self._tables.names, []
        budget = limits.ELF_TABLE_BYTES // 8  # Many symbols may share one endless name.
        for offset in map(self._symbols.names.__getitem__, indexes):
            name = strings[offset : strings.find(b"\0", offset)]
            budget -= len(name)
            if budget < 0:
                raise FormatError("its symbol names are too long")
            found.append(name.decode(*_ENCODING))
        return found

    def _versions(self, indexes: Collection[int]) -> list[tuple[str | None, str | None]]:
        """Give the version of each symbol, and the library that this is needed from."""
        numbers, versions, none = self._version_numbers, self._header.versions, (None, None)
        if not numbers:
            return [none] * len(indexes)
        return [versions.get(numbers[index] & ~_HIDDEN, none) for index in indexes]

    def _relocations(self, *, lazy: bool) -> Iterable[int]:
        """Give the r_info of each relocation of one kind."""
        of_the_plt = _words(self._tables.lazy, self._header.abi)
        if lazy:
            return of_the_plt
        # Some linkers count the PLT's relocations in both tables.
        eager = dict.fromkeys(_words(self._tables.eager, self._header.abi))
        return filterfalse(set(of_the_plt).__contains__, eager)

    def _relocated_symbols(self) -> Iterator[tuple[int, int]]:
        """Yield the index of each relocation's symbol, with the relocation's type."""
        types = repeat(1 << _TYPE_BITS[self._header.abi.bits])
        for lazy in (False, True):
            yield from map(divmod, self._relocations(lazy=lazy), types)


def export_hashes(image: Image) -> "array[int]":
    """Hash the names of the strong symbols that a file defines. Most files hold these ready made."""
    if Tag.SYMTAB not in image.tags:
        return array("I")
    size, info_at = _SYMBOL_BYTES[image.abi.bits], _INFO_OFFSET[image.abi.bits]
    if Tag.GNU_HASH in image.tags:
        table, count = _gnu_hash(image)
        words = _integers(table, "I", image.abi)
        first, defined = words[1], count - words[1]
        symbols = image.source.read(image.offset_of(Tag.SYMTAB) + first * size, defined * size)
        is_strong = symbols[info_at::size].translate(_IS_STRONG)
        hashes: Iterable[int] = compress(words[len(words) - defined :], is_strong)
    else:
        hashes = map(_gnu_hash_of, SymbolTable.read(image).strong_names)
    # The lowest bit of a stored hash only marks the end of a chain.
    ready = array("I", [word | 1 for word in hashes])
    for name in ("_init", "_fini"):  # Old linkers export these from every file.
        with suppress(ValueError):
            ready.remove(_gnu_hash_of(name) | 1)
    return ready


@lru_cache(maxsize=1 << 14)
def _gnu_hash_of(name: str) -> int:
    value = 5381
    for byte in name.encode(*_ENCODING):
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _integers(data: bytes, code: Literal["H", "I", "Q"], abi: Abi) -> memoryview:
    """Read the data as numbers, with no copy unless its byte order is foreign."""
    whole = memoryview(data)[: len(data) - len(data) % struct.calcsize(code)]
    if abi.little_endian == (sys.byteorder == "little"):
        return whole.cast(code)
    swapped = array(code, whole.tobytes())
    swapped.byteswap()
    return memoryview(swapped)


def _words(data: bytes, abi: Abi) -> memoryview:
    return _integers(data, _WORD_CODES[abi.bits], abi)


def _read_relocations(image: Image) -> tuple[bytes, bytes]:
    word = image.abi.bits // 8

    def infos(table: Tag, size: Tag, words: int, relative: int = 0) -> bytes:
        # Relative relocations come first, name no symbol, and are most of a large library's.
        skipped = relative * words * word
        length = image.tags.get(size, 0) - skipped
        if table not in image.tags or length <= 0:
            return b""
        data = image.source.read(image.offset_of(table) + skipped, length)
        whole = data[: len(data) - len(data) % word]
        return array(_WORD_CODES[image.abi.bits], whole)[1::words].tobytes()

    eager = infos(Tag.RELA, Tag.RELASZ, 3, image.tags.get(Tag.RELACOUNT, 0))
    eager += infos(Tag.REL, Tag.RELSZ, 2, image.tags.get(Tag.RELCOUNT, 0))
    lazy = infos(Tag.JMPREL, Tag.PLTRELSZ, 3 if image.tags.get(Tag.PLTREL) == Tag.RELA else 2)
    return eager, lazy


def _gnu_hash(image: Image) -> tuple[bytes, int]:
    """The table, and the number of symbols, which only the end of its last chain tells."""
    start = image.offset_of(Tag.GNU_HASH)
    bucket_count, first_symbol, bloom_words = image.unpack("III", start)
    buckets = start + 16 + bloom_words * image.abi.bits // 8
    chains = buckets + 4 * bucket_count
    last = max(_integers(image.source.read(buckets, 4 * bucket_count), "I", image.abi), default=0)
    count = first_symbol
    if last and last >= first_symbol:
        rest = image.source.read_up_to(chains + 4 * (last - first_symbol), 1 << 16)
        ends = (n for n, word in enumerate(_integers(rest, "I", image.abi)) if word & 1)
        count = last + next(ends, 0) + 1
    return image.source.read(start, chains + 4 * (count - first_symbol) - start), count


def _sysv_hash(image: Image) -> tuple[bytes, int]:
    if Tag.HASH not in image.tags:
        return b"", 0
    start = image.offset_of(Tag.HASH)
    bucket_count, count = image.unpack("II", start)
    return image.source.read(start, 4 * (2 + bucket_count + count)), count
