"""An indexed tree of files with the facts of its ELF files, which a view can place at a path."""

import json
import os
import stat
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from closurescan import limits
from closurescan.closure.elf import facts as elf_facts
from closurescan.closure.elf.facts import Binary
from closurescan.closure.elf.image import FileSource
from closurescan.closure.elf.symbols import SymbolTable
from closurescan.closure.store.cache import FactsCache
from closurescan.closure.store.details import Detail, extract_from_file, read_symbols, reading
from closurescan.errors import FormatError, UnreadableError

# A folder is a dict, a symlink is its target, and a file is one of two numbers.
Node: TypeAlias = "dict[str, Node] | str | int"
PLAIN, EXECUTABLE = 0, 1

PROGRAM_FOLDERS = ("bin/", "sbin/", "libexec/")
_INERT_SUFFIXES = frozenset(
    """a c cc cmake cpp css csv cuh debug gz h hpp html ipp jpg js json la md mo o pc png pxd py pyc
    pyi pyx rst svg tcl ttf txt xml yaml""".split()  # noqa: SIM905
)
_INERT_FOLDERS = (
    "share/i18n/",
    "share/locale/",
    "share/man/",
    "share/terminfo/",
    "share/zoneinfo/",
)
INDEX = "index"


@dataclass
class Index:
    """Lists the files of one tree by their relative paths. A tree that is one file has the path ""."""

    tree: Node
    binaries: dict[str, Binary] = field(default_factory=dict)
    symlinks: list[str] = field(default_factory=list)

    @cached_property
    def link_names(self) -> dict[str, set[str]]:
        """Give the names of the symlinks, by the name of their target."""
        names: dict[str, set[str]] = {}
        for relative in self.symlinks:
            target = str(self.node_at(relative))
            names.setdefault(target.rpartition("/")[2], set()).add(relative.rpartition("/")[2])
        return names

    def node_at(self, relative: str) -> "Node | None":
        """Look a path up without following any symlink."""
        node: Node | None = self.tree
        for name in filter(None, relative.split("/")):
            if not isinstance(node, dict):
                return None
            node = node.get(name)
        return node

    def to_bytes(self) -> bytes:
        rows = {name: elf_facts.to_row(binary) for name, binary in self.binaries.items()}
        return json.dumps([self.tree, rows, self.symlinks], separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Index":
        tree, rows, symlinks = json.loads(data)
        return cls(tree, {name: elf_facts.from_row(row) for name, row in rows.items()}, symlinks)

    def in_order(self) -> "Index":
        """Results must not depend on the order in which a file system lists a folder."""
        return Index(self.tree, dict(sorted(self.binaries.items())), sorted(self.symlinks))


def is_worth_opening(relative: str) -> bool:
    """Most files are told from ELF files and programs by their names alone."""
    if relative.startswith(_INERT_FOLDERS) and ".so" not in relative:
        return False
    _, dot, suffix = relative.rpartition(".")
    return not dot or suffix not in _INERT_SUFFIXES or relative.startswith(PROGRAM_FOLDERS)


def index_files(location: str) -> Index:
    """Index a folder, a file or a symlink on this machine."""
    index = Index({})
    try:
        if os.path.islink(location):
            index.tree = os.readlink(location)
            index.symlinks.append("")
        elif os.path.isdir(location):
            index.tree = _index_folder(location, index)
        else:
            index.tree = _index_file(location, "", index)
    except OSError as error:
        raise UnreadableError(
            f"cannot read {error.filename or location}: {error.strerror}"
        ) from None
    return index.in_order()


def _index_folder(location: str, index: Index) -> Node:
    root: dict[str, Node] = {}
    pending, count = [("", root)], 0
    while pending:
        prefix, folder = pending.pop()
        with os.scandir(f"{location}/{prefix}") as entries:
            for entry in entries:
                name = entry.name
                relative = prefix + name
                if entry.is_file(follow_symlinks=False):
                    opened = is_worth_opening(relative)
                    folder[name] = _index_file(entry.path, relative, index) if opened else PLAIN
                elif entry.is_symlink():
                    folder[name] = os.readlink(entry.path)
                    index.symlinks.append(relative)
                elif entry.is_dir():
                    child: dict[str, Node] = {}
                    folder[name] = child
                    if name != "__pycache__":  # It has most of a package's files, and none matters.
                        pending.append((relative + "/", child))
        count += len(folder)
        check_size(location, prefix.count("/"), count)
    return root


def _index_file(path: str, relative: str, index: Index) -> Node:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        binary = elf_facts.read_facts(FileSource(descriptor, status.st_size))
    finally:
        os.close(descriptor)
    if binary is not elf_facts.NOT_ELF:
        index.binaries[relative] = binary
    return EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN


def check_size(what: str, depth: int, entries: int) -> None:
    if depth > limits.TREE_DEPTH:
        raise FormatError(f"{what} is nested more than {limits.TREE_DEPTH} folders deep")
    if entries > limits.TREE_ENTRIES:
        raise FormatError(f"{what} holds more than {limits.TREE_ENTRIES:,} files")


class Mount(ABC):
    """One tree of a view: its index, and a way to the details of its files."""

    index: Index
    key: str | None  # a hash of the content, where that cannot change

    @abstractmethod
    def detail(self, detail: Detail, relative: str) -> bytes: ...

    def symbols(self, relative: str) -> SymbolTable:
        return SymbolTable.from_bytes(self.detail(Detail.SYMBOLS, relative))


class FolderMount(Mount):
    """Files on this machine. Details are read when they are asked for."""

    def __init__(
        self, location: str, cache: FactsCache, key: str | None = None, *, is_ours: bool = False
    ) -> None:
        """A folder that `is_ours` was unpacked from a verified archive, and is known to be whole."""
        self._location = location
        self._cache = cache
        self.key = key
        if key is None:
            self.index = index_files(location)
        elif cached := cache.get(key, INDEX):
            self.index = Index.from_bytes(cached)
        else:
            self.index = self._index_store_path(key, is_ours=is_ours)

    def _index_store_path(self, key: str, *, is_ours: bool) -> Index:
        # The garbage collector makes a folder writable before it empties it, and part of a
        # tree must never be remembered as the whole.
        before = _state_of(self._location)
        index = index_files(self._location)
        if _state_of(self._location) != before:
            raise UnreadableError(f"{self._location} changed while it was being read")
        is_writable_folder = before[0] & stat.S_IWUSR and isinstance(index.tree, dict)
        if is_ours or not is_writable_folder:
            self._cache.put(key, INDEX, "", index.to_bytes())
        return index

    def symbols(self, relative: str) -> SymbolTable:
        """They are large, and quicker to read from the file than from the cache."""
        return read_symbols(self._path_of(relative))

    def detail(self, detail: Detail, relative: str) -> bytes:
        path = self._path_of(relative)
        if self.key is None or not detail.of_elf:  # Text is no quicker to read from the cache.
            return extract_from_file(detail, path)
        data = self._cache.get(self.key, detail, relative)
        if data is None:
            data = extract_from_file(detail, path)
            self._cache.put(self.key, detail, relative, data)
        return data

    def _path_of(self, relative: str) -> str:
        return f"{self._location}/{relative}" if relative else self._location


def _state_of(location: str) -> tuple[int, int]:
    with reading(location):
        status = os.lstat(location)
    return status.st_mode, status.st_ctime_ns
