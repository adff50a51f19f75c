"""Dynamic symbols, looked up through the file's own hash table as the loader does."""

import json
import os
import sys
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import compress, filterfalse, repeat
from operator import not_
from typing import NamedTuple

from closurescan import limits
from closurescan.closure.elf import image as elf
from closurescan.closure.elf.hashes import GnuHashTable, Key, SysvHashTable, key_of
from closurescan.closure.elf.image import Abi, Image, Tag
from closurescan.errors import FormatError

_STB_LOCAL, _STB_GLOBAL, _STB_WEAK, _STT_TLS, _SHN_ABS = 0, 1, 2, 6, 0xFFF1
_NEEDLESS = (_STB_LOCAL, _STB_WEAK)  # The loader does without a symbol of these bindings.
_HIDDEN = 0x8000
_ENCODING = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())  # as os.fsencode has it
_SYMBOL_BYTES = {32: 16, 64: 24}
_INFO_OFFSET = {32: 12, 64: 4}  # of st_info in a symbol
_TYPE_BITS = {32: 8, 64: 32}  # The rest of a relocation's r_info is the index of its symbol.
_COPY_RELOCATIONS = {elf.EM_386: 5, elf.EM_X86_64: 5, elf.EM_AARCH64: 1024}
_STATIC_TLS_RELOCATIONS = {elf.EM_386: 14, elf.EM_X86_64: 18, elf.EM_AARCH64: 1030}
_TLS_DESCRIPTORS = {elf.EM_386: 41, elf.EM_X86_64: 36, elf.EM_AARCH64: 1031}
_BINDINGS = bytes(info >> 4 for info in range(256))  # by st_info
# By st_info: whether a symbol is a global object, function or indirect function.
_IS_STRONG = bytes(info in (0x11, 0x12, 0x1A) for info in range(256))

Origin = tuple[str | None, str | None]  # a version, and the library that it is needed from


class Reference(NamedTuple):
    """A symbol that another file has to supply."""

    name: str
    version: str | None
    library: str | None  # the one that the version is needed from
    lazy: bool  # a function, which may be bound at its first call
    copied: bool  # a program's copy of a library's data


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
        self.names = abi.integers(data, "I")[:: size // 4]
        self.values = abi.words(data)[1 :: size // word]
        self.infos = data[_INFO_OFFSET[abi.bits] :: size]
        self.bindings = self.infos.translate(_BINDINGS)
        self.sections = abi.integers(data, "H")[_INFO_OFFSET[abi.bits] // 2 + 1 :: size // 2]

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
        self._hashes: GnuHashTable | SysvHashTable
        if header.gnu_hash and tables.hashes:
            self._hashes = GnuHashTable(tables.hashes, header.abi)
        else:
            self._hashes = SysvHashTable(tables.hashes, header.abi)
        self._version_numbers = header.abi.integers(tables.version_numbers, "H")
        self._found: dict[str | None, set[bytes]] = defaultdict(set)  # by version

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
        hashes, count = GnuHashTable.read(image) if header.gnu_hash else SysvHashTable.read(image)
        # DT_GNU_HASH covers only definitions, so the relocations may reach beyond it.
        eager, lazy = _read_relocations(image)
        highest = max(image.abi.words(eager + lazy), default=0) >> _TYPE_BITS[image.abi.bits]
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
                if symbols.bindings[index] not in _NEEDLESS:
                    needs.setdefault(index, (lazy, copied))
        parts = zip(self._names(needs), self._versions(needs), needs.values(), strict=True)
        return [
            Reference(name, version, library, lazy, copied)
            for name, (version, library), (lazy, copied) in parts
        ]

    @cached_property
    def needs(self) -> dict[Origin, list[Key]]:
        """Give what it leaves undefined. Far quicker than `references`, which reads each relocation."""
        symbols = self._symbols
        undefined = compress(range(len(symbols.bindings)), map(not_, symbols.sections))
        indexes = [each for each in undefined if symbols.bindings[each] not in _NEEDLESS]
        needs: dict[Origin, list[Key]] = defaultdict(list)
        for origin, name in zip(self._versions(indexes), self._stored_names(indexes), strict=True):
            needs[origin].append(key_of(name))
        return needs

    @cached_property
    def own_references(self) -> list[tuple[str, str | None]]:
        """List the names and versions of its own strong symbols that the loader binds for it."""
        relocated = dict.fromkeys(index for index, _ in self._relocated_symbols())
        indexes = list(filter(self._symbols.is_strong, relocated))
        versions = [version for version, _ in self._versions(indexes)]
        return list(zip(self._names(indexes), versions, strict=True))

    @property
    def strong_names(self) -> list[bytes]:
        indexes = filter(self._symbols.is_strong, range(len(self._symbols.names)))
        return self._stored_names(indexes)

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
        return any(map(self._symbols.is_strong, self._definitions(key_of(os.fsencode(name)))))

    def defines(self, name: str, version: str | None = None) -> bool:
        return not self.lacking([key_of(os.fsencode(name))], version)

    def lacking(self, keys: list[Key], version: str | None) -> list[Key]:
        """Keep the names that this file does not define in that version."""
        found = self._found[version]
        keys = [key for key in keys if key[0] not in found]
        for key in self._hashes.likely(keys):
            for index in self._definitions(key):
                if self._satisfies(index, version):
                    found.add(key[0])
        return [key for key in keys if key[0] not in found]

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

    def _definitions(self, key: Key) -> list[int]:
        symbols, stored = self._symbols, key[0] + b"\0"
        found = []
        try:
            for index in self._hashes.chain(key):
                is_exported = symbols.is_defined(index) and symbols.bindings[index] != _STB_LOCAL
                if is_exported and self._tables.names.startswith(stored, symbols.names[index]):
                    found.append(index)
        except IndexError:
            raise FormatError("its symbol hash table is damaged") from None
        return found

    def _names(self, indexes: Iterable[int]) -> list[str]:
        return [name.decode(*_ENCODING) for name in self._stored_names(indexes)]

    def _stored_names(self, indexes: Iterable[int]) -> list[bytes]:
        strings, offsets, found = self._tables.names, self._symbols.names, []
        budget = limits.ELF_TABLE_BYTES // 8  # Many symbols may share one endless name.
        for index in indexes:
            start = offsets[index]
            name = strings[start : strings.find(0, start)]
            budget -= len(name)
            if budget < 0:
                raise FormatError("its symbol names are too long")
            found.append(name)
        return found

    def _versions(self, indexes: Collection[int]) -> list[Origin]:
        numbers, versions, none = self._version_numbers, self._header.versions, (None, None)
        if not numbers:
            return [none] * len(indexes)
        return [versions.get(numbers[index] & ~_HIDDEN, none) for index in indexes]

    def _relocations(self, *, lazy: bool) -> Iterable[int]:
        """Give the r_info of each relocation of one kind."""
        of_the_plt = self._header.abi.words(self._tables.lazy)
        if lazy:
            return of_the_plt
        # Some linkers count the PLT's relocations in both tables.
        eager = dict.fromkeys(self._header.abi.words(self._tables.eager))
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
        table = GnuHashTable(GnuHashTable.read(image)[0], image.abi)
        start = image.offset_of(Tag.SYMTAB) + table.first_symbol * size
        symbols = image.source.read(start, len(table.chains) * size)
        is_strong = symbols[info_at::size].translate(_IS_STRONG)
        hashes: Iterable[int] = compress(table.chains, is_strong)
    else:
        hashes = (key_of(name)[1] for name in SymbolTable.read(image).strong_names)
    # The lowest bit of a stored hash only marks the end of a chain.
    ready = [word | 1 for word in hashes]
    for name in (b"_init", b"_fini"):  # Old linkers export these from every file.
        with suppress(ValueError):
            ready.remove(key_of(name)[1] | 1)
    return array("I", ready)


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
        return array(image.abi.word_code, whole)[1::words].tobytes()

    eager = infos(Tag.RELA, Tag.RELASZ, 3, image.tags.get(Tag.RELACOUNT, 0))
    eager += infos(Tag.REL, Tag.RELSZ, 2, image.tags.get(Tag.RELCOUNT, 0))
    lazy = infos(Tag.JMPREL, Tag.PLTRELSZ, 3 if image.tags.get(Tag.PLTREL) == Tag.RELA else 2)
    return eager, lazy
