"""Reads an archive as it streams by, keeping its facts. No name in it reaches the disk."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol, TypeVar

from closurescan import limits
from closurescan.closure.elf import facts as elf_facts
from closurescan.closure.elf.image import BytesSource, FileSource, Source
from closurescan.closure.store.cache import FactsCache, Row
from closurescan.closure.store.details import Detail, extract, likely_wanted
from closurescan.closure.store.mounts import (
    EXECUTABLE,
    INDEX,
    PLAIN,
    Index,
    Mount,
    Node,
    check_size,
    is_worth_opening,
)
from closurescan.errors import FormatError, UnreadableError

T = TypeVar("T")
_HEAD_BYTES = 256
_LARGEST_IN_MEMORY = 32 * limits.MIB
_GOOD, _BAD = b"+", b"!"


class Readable(Protocol):
    """Gives bytes in order, as a file does."""

    def read(self, size: int, /) -> bytes: ...


class Member(NamedTuple):
    """A folder, unless it has a target or content. Content is valid until the next member."""

    path: str
    target: str | None = None
    content: Readable | None = None
    size: int = 0
    executable: bool = False


# Leaving the context without an error means that the members were whole and genuine.
Archive = Callable[[], AbstractContextManager[Iterable[Member]]]
# Hands the reader an archive, and another if that one fails.
Supplier = Callable[[Callable[[Archive], T]], T]


class ArchiveMount(Mount):
    """A store path that is read from an archive, and not from disk."""

    def __init__(self, supplier: Supplier[Index], cache: FactsCache, key: str) -> None:
        self._supplier = supplier
        self._cache = cache
        self.key: str = key
        cached = cache.get(key, INDEX)
        self.index = Index.from_bytes(cached) if cached else self._read()

    def detail(self, detail: Detail, relative: str) -> bytes:
        # Under a kind of its own, because a fault in a file is stored as well as a fact.
        data = self._cache.get(self.key, _kind(detail), relative)
        if data is None and (known := self._cache.get(self.key, detail, relative)) is not None:
            return known  # from when the same files were in the local store
        if data is None:
            self._read(also=(detail, relative))
            data = self._cache.get(self.key, _kind(detail), relative)
        if data is None:
            raise UnreadableError(f"cannot keep the facts of {relative}: is the disk full?")
        if data[:1] == _BAD:
            raise FormatError(data[1:].decode())
        return data[1:]

    def _read(self, also: tuple[Detail, str] | None = None) -> Index:
        try:
            return self._supplier(lambda archive: self._read_once(archive, also))
        except OSError as error:
            raise UnreadableError(f"cannot unpack an archive: {error.strerror or error}") from None

    def _read_once(self, archive: Archive, also: tuple[Detail, str] | None) -> Index:
        # Nothing may enter the cache before the archive has proved genuine, and memory is bounded.
        with tempfile.SpooledTemporaryFile(_LARGEST_IN_MEMORY) as held:

            def hold(kind: str, name: str, data: bytes) -> None:
                pickle.dump(self._cache.row(self.key, kind, name, data), held)

            def rows() -> Iterator[Row]:
                held.seek(0)
                while held.tell() < end:
                    yield pickle.load(held)

            reader = _Reader(hold, also)
            with archive() as members:
                for member in members:
                    reader.add(member)
            index = reader.index.in_order()
            hold(INDEX, "", index.to_bytes())
            end = held.tell()
            self._cache.write(rows)
        return index


def _kind(detail: Detail) -> str:
    return f"archived-{detail}"


class _Reader:
    """Indexes the members of an archive, and hands the details of their files to `hold`."""

    def __init__(
        self, hold: Callable[[str, str, bytes], None], also: tuple[Detail, str] | None
    ) -> None:
        self.index = Index({})
        self._hold = hold
        self._also = also
        self._count = 0

    def add(self, member: Member) -> None:
        self._count += 1
        check_size("the archive", member.path.count("/"), self._count)
        node: Node = {}
        if member.target is not None:
            node = member.target
            self.index.symlinks.append(member.path)
        elif member.content is not None:
            node = EXECUTABLE if member.executable and is_worth_opening(member.path) else PLAIN
            self._read_file(member, member.content)
        self._place(member.path, node)

    def _place(self, path: str, node: Node) -> None:
        if not path:
            self.index.tree = node
            return
        *parents, name = path.split("/")
        folder = self.index.tree
        for parent in parents:
            if isinstance(folder, dict):
                folder = folder.setdefault(parent, {})
        if not isinstance(folder, dict):
            raise FormatError(f"the archive has {path} inside something that is not a folder")
        folder.setdefault(name, node)

    def _read_file(self, member: Member, content: Readable) -> None:
        path = member.path
        asked = []
        if self._also and self._also[1] == path:
            asked = [self._also[0]]
        opened = is_worth_opening(path)
        if not (opened or asked or path.endswith(".py")):
            return
        head = content.read(_HEAD_BYTES)
        is_binary = opened and elf_facts.looks_binary(head)
        if not (is_binary or asked or likely_wanted(path, head, None)):
            return
        with _seekable(head, content, member.size) as source:
            binary = None
            if is_binary:
                binary = self.index.binaries[path] = elf_facts.read_facts(source)
            if self._also and isinstance(binary, elf_facts.ElfFacts) and self._also[0].of_elf:
                asked = [self._also[0]]  # Its neighbours will be asked the same.
            for detail in {*likely_wanted(path, head, binary), *asked}:
                try:
                    data = _GOOD + extract(detail, source)
                except FormatError as error:
                    data = _BAD + str(error).encode(errors="replace")
                self._hold(_kind(detail), path, data)


@contextmanager
def _seekable(head: bytes, rest: Readable, size: int) -> Iterator[Source]:
    if size <= _LARGEST_IN_MEMORY:
        yield BytesSource(head + rest.read(size))
        return
    with tempfile.TemporaryFile() as file:
        file.write(head)
        while chunk := rest.read(limits.MIB):
            file.write(chunk)
        file.flush()
        yield FileSource(file.fileno(), file.tell())
