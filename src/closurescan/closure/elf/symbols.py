"""Dynamic symbols, looked up through the file's own hash table as the loader does."""

import json
import os
import struct
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import compress, filterfalse, repeat
from typing import NamedTuple

from closurescan import limits
from closurescan.closure.elf import image as elf
from closurescan.closure.elf.image import Abi, Image, Tag
from closurescan.errors import FormatError

_STB_LOCAL, _STB_GLOBAL, _STB_WEAK, _STT_TLS, _SHN_ABS = 0, 1, 2, 6, 0xFFF1
_HIDDEN = 0x8000
_COPY_RELOCATIONS = {elf.EM_386: 5, elf.EM_X86_64: 5, elf.EM_AARCH64: 1024}
_STATIC_TLS_RELOCATIONS = {elf.EM_386: 14, elf.EM_X86_64: 18, elf.EM_AARCH64: 1030}
_TLS_DESCRIPTORS = {elf.EM_386: 41, elf.EM_X86_64: 36, elf.EM_AARCH64: 1031}
# By st_info: whether a symbol is a global object, function or indirect function.
_IS_STRONG = bytes(info in (0x11, 0x12, 0x1A) for info in range(256))


class Reference(NamedTuple):
    """A symbol that another file has to supply."""

    name: str
    version: str | None
    library: str | None  # the one that the version is needed from
    lazy: bool  # a function, which may be bound at its first call
    copied: bool  # a program's copy of a library's data


class TlsUse(NamedTuple):
    symbol: str | None  # None for a variable of the file's own
    must_be_static: bool  # A descriptor can do without.


class _Entry(NamedTuple):
    name: int
    binding: int
    defined: bool


class _Header(NamedTuple):
    abi: Abi
    gnu_hash: bool
    versions: dict[int, tuple[str, str | None]]  # number -> version, and library if needed


class _Tables(NamedTuple):
    hashes: bytes = b""
    symbols: bytes = b""
    names: bytes = b""
    version_numbers: bytes = b""
    eager: bytes = b""  # each relocation's r_info
    lazy: bytes = b""


class SymbolTable:
    """Holds copies of the tables, so that it can outlive the file and be cached."""

    def __init__(self, header: _Header, tables: _Tables) -> None:
        self._header = header
        self._tables = tables
        self._symbols, self._names = tables.symbols, tables.names
        abi = header.abi
        self._layout = struct.Struct(abi.order + ("IBxHQ8x" if abi.bits == 64 else "II4xBxH"))
        self._hashes = _integers(tables.hashes, "I", abi)
        self._version_numbers = _integers(tables.version_numbers, "H", abi)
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
        eager, lazy = _relocations(image)
        highest = max(_words(eager + lazy, image.abi), default=0) >> _type_bits(image.abi)
        count = max(count, highest + 1)

        def table(tag: Tag, size: int) -> bytes:
            return image.source.read(image.offset_of(tag), size) if tag in image.tags else b""

        tables = _Tables(
            hashes,
            table(Tag.SYMTAB, count * (24 if image.abi.bits == 64 else 16)),
            table(Tag.STRTAB, image.tags.get(Tag.STRSZ, 0)),
            table(Tag.VERSYM, count * 2),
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
        found: dict[int, Reference] = {}
        copy = _COPY_RELOCATIONS.get(self._header.abi.machine)
        is_surely_defined, name_at = self._is_surely_defined(), self._name_reader()
        for lazy in (False, True):
            for index, relocation_type in self._relocations(lazy=lazy):
                copied = relocation_type == copy
                if is_surely_defined(index) and not copied:
                    continue
                entry = self._entry(index)
                needless = entry.binding in (_STB_LOCAL, _STB_WEAK) or (
                    entry.defined and not copied
                )
                if needless or index in found:
                    continue
                name = name_at(entry.name)
                number = self._version_number(index) & ~_HIDDEN
                version, library = self._header.versions.get(number, (None, None))
                found[index] = Reference(name, version, library, lazy, copied)
        return list(found.values())

    @cached_property
    def own_references(self) -> list[tuple[str, str | None]]:
        """List the names and versions of its own strong symbols that the loader binds for it."""
        name_at, versions = self._name_reader(), self._header.versions
        indexes = dict.fromkeys(
            i for lazy in (False, True) for i, _ in self._relocations(lazy=lazy)
        )
        entries = ((index, self._entry(index)) for index in indexes)
        return [
            (name_at(entry.name), versions.get(self._version_number(index) & ~_HIDDEN, (None,))[0])
            for index, entry in entries
            if entry.defined and entry.binding == _STB_GLOBAL
        ]

    @property
    def strong_names(self) -> Iterator[str]:
        name_at = self._name_reader()
        entries = map(self._entry, range(len(self._symbols) // self._layout.size))
        return (name_at(e.name) for e in entries if e.defined and e.binding == _STB_GLOBAL)

    @cached_property
    def versioned_needs(self) -> dict[str, list[tuple[str, str]]]:
        """Names and versions, by library. Quicker than `references`, which reads each relocation."""
        needs = {
            n | bit: need
            for n, need in self._header.versions.items()
            if need[1]
            for bit in (0, _HIDDEN)
        }
        numbers, name_at = self._version_numbers, self._name_reader()
        found: dict[str, list[tuple[str, str]]] = {}
        for index in compress(range(len(numbers)), map(needs.__contains__, numbers)):
            version, library = needs[numbers[index]]
            name = name_at(self._entry(index).name)
            found.setdefault(library or "", []).append((name, version))
        return found

    @cached_property
    def tls_uses(self) -> list[TlsUse]:
        """List the relocations for which the loader puts a file's variables in static TLS."""
        machine, name_at = self._header.abi.machine, self._name_reader()
        types = {_STATIC_TLS_RELOCATIONS.get(machine): True, _TLS_DESCRIPTORS.get(machine): False}
        uses = (
            TlsUse(None if not index or entry.defined else name_at(entry.name), types[kind])
            for lazy in (False, True)
            for index, kind in self._relocations(lazy=lazy)
            if kind in types and (entry := self._entry(index))
        )
        return list(dict.fromkeys(uses))

    def defines_strongly(self, name: str) -> bool:
        """A weak symbol, such as an inline function, is meant to be defined in many files."""
        return any(self._entry(index).binding == _STB_GLOBAL for index in self._definitions(name))

    def defines(self, name: str, version: str | None = None) -> bool:
        answer = self._answers.get((name, version))
        if answer is None:
            answer = self._answers[name, version] = any(
                self._satisfies(index, version) for index in self._definitions(name)
            )
        return answer

    def defined_names(self, part: str) -> list[str]:
        """Those that hold `part`. A linker may store one name as the tail of another."""
        names, wanted = self._names, os.fsencode(part)
        found: dict[bytes, None] = {}
        end = 0
        while (at := names.find(wanted, end)) >= 0 and (end := names.find(b"\0", at)) >= 0:
            found |= dict.fromkeys((names[names.rfind(b"\0", 0, at) + 1 : end], names[at:end]))
        return list(filter(self.defines, map(os.fsdecode, found)))

    def _satisfies(self, index: int, wanted: str | None) -> bool:
        number = self._version_number(index)
        hidden, number = number & _HIDDEN, number & ~_HIDDEN
        if wanted is None:
            return not hidden or number <= 2
        if number in self._header.versions:
            return self._header.versions[number][0] == wanted
        return not hidden

    def _definitions(self, name: str) -> Iterator[int]:
        if not self._hashes or not self._hashes[0]:
            return
        encoded = os.fsencode(name)
        chain = self._gnu_chain if self._header.gnu_hash else self._sysv_chain
        try:
            for index in chain(encoded):
                entry = self._entry(index)
                exported = entry.defined and entry.binding != _STB_LOCAL
                if exported and self._names.startswith(encoded + b"\0", entry.name):
                    yield index
        except IndexError:
            raise FormatError("its symbol hash table is damaged") from None

    def _gnu_chain(self, name: bytes) -> Iterator[int]:
        words, wanted = self._hashes, _gnu_hash_of(name)
        buckets = 4 + words[2] * self._header.abi.bits // 32
        index, chains = words[buckets + wanted % words[0]], buckets + words[0] - words[1]
        while index:
            word = words[chains + index]
            if word | 1 == wanted | 1:
                yield index
            index = 0 if word & 1 else index + 1

    def _sysv_chain(self, name: bytes) -> Iterator[int]:
        words, wanted = self._hashes, 0
        for byte in name:
            wanted = ((wanted << 4) + byte) & 0xFFFFFFFF
            wanted = (wanted ^ (wanted & 0xF0000000) >> 24) & 0x0FFFFFFF
        index = words[2 + wanted % words[0]]
        for _ in range(words[1]):  # A damaged chain can be a circle.
            if not index:
                return
            yield index
            index = words[2 + words[0] + index]

    def _entry(self, index: int) -> _Entry:
        try:
            fields = self._layout.unpack_from(self._symbols, index * self._layout.size)
        except struct.error:
            raise FormatError("its symbol table is damaged") from None
        if self._header.abi.bits == 64:
            name, info, section, value = fields
        else:
            name, value, info, section = fields
        has_place = value or section == _SHN_ABS or info & 0xF == _STT_TLS
        return _Entry(name, info >> 4, bool(section and has_place))

    def _name_reader(self) -> Callable[[int], str]:
        """For one pass over the symbols, many of which may share one endless name."""
        budget = limits.ELF_TABLE_BYTES // 8

        def name_at(offset: int) -> str:
            nonlocal budget
            name = self._names[offset : self._names.find(b"\0", offset)]
            if (budget := budget - len(name)) < 0:
                raise FormatError("its symbol names are too long")
            return os.fsdecode(name)

        return name_at

    def _version_number(self, index: int) -> int:
        return self._version_numbers[index] if index < len(self._version_numbers) else 1

    def _is_surely_defined(self) -> Callable[[int], object]:
        """Most of a large library's relocations name its own symbols; this tells so quickly."""
        abi = self._header.abi
        halves, words = _integers(self._symbols, "H", abi), _words(self._symbols, abi)
        sections, values = (
            (halves[3::12], words[1::3]) if abi.bits == 64 else (halves[7::8], words[1::4])
        )
        return lambda index: index < len(sections) and sections[index] and values[index]

    def _relocations(self, *, lazy: bool) -> Iterator[tuple[int, int]]:
        """Each symbol's index and the type of its relocation, once."""
        abi = self._header.abi
        infos: Iterable[int] = dict.fromkeys(_words(self._tables.lazy, abi))
        if not lazy:  # Some linkers count the PLT's relocations in both tables.
            infos = filterfalse(
                set(infos).__contains__, dict.fromkeys(_words(self._tables.eager, abi))
            )
        return map(divmod, infos, repeat(1 << _type_bits(abi)))


def export_hashes(image: Image) -> "array[int]":
    """Hash the names of the strong symbols that a file defines. Most files hold these ready made."""
    if Tag.SYMTAB not in image.tags:
        return array("I")
    size, info_at = (24, 4) if image.abi.bits == 64 else (16, 12)
    if Tag.GNU_HASH in image.tags:
        table, count = _gnu_hash(image)
        words = _integers(table, "I", image.abi)
        first, defined = words[1], count - words[1]
        symbols = image.source.read(image.offset_of(Tag.SYMTAB) + first * size, defined * size)
        is_strong = symbols[info_at::size].translate(_IS_STRONG)
        hashes: Iterable[int] = compress(words[len(words) - defined :], is_strong)
    else:
        hashes = (_gnu_hash_of(os.fsencode(name)) for name in SymbolTable.read(image).strong_names)
    # The lowest bit of a stored hash only marks the end of a chain.
    ready = array("I", map((1).__or__, hashes))
    for name in (b"_init", b"_fini"):  # Old linkers export these from every file.
        with suppress(ValueError):
            ready.remove(_gnu_hash_of(name) | 1)
    return ready


@lru_cache(maxsize=1 << 14)
def _gnu_hash_of(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _type_bits(abi: Abi) -> int:
    return 32 if abi.bits == 64 else 8


def _integers(data: bytes, code: str, abi: Abi) -> "array[int]":
    values = array(code)
    values.frombytes(data[: len(data) - len(data) % values.itemsize])
    if abi.little_endian != (sys.byteorder == "little"):
        values.byteswap()
    return values


def _words(data: bytes, abi: Abi) -> "array[int]":
    return _integers(data, "Q" if abi.bits == 64 else "I", abi)


def _relocations(image: Image) -> tuple[bytes, bytes]:
    word = image.abi.bits // 8

    def infos(table: Tag, size: Tag, words: int, relative: int = 0) -> bytes:
        # Relative relocations come first, name no symbol, and are most of a large library's.
        skipped = relative * words * word
        length = image.tags.get(size, 0) - skipped
        if table not in image.tags or length <= 0:
            return b""
        data = image.source.read(image.offset_of(table) + skipped, length)
        whole = data[: len(data) - len(data) % word]
        return array("Q" if word == 8 else "I", whole)[1::words].tobytes()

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
