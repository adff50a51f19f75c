"""One read-only file system: mounted trees at their paths, and this machine's around them."""

import os
import stat
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import cache, partial
from typing import Generic, TypeVar

from closurescan import limits
from closurescan.closure.elf.anatomy import Anatomy
from closurescan.closure.elf.facts import NOT_ELF, Binary, ElfFacts, Unloadable
from closurescan.closure.elf.symbols import Reference, SymbolTable
from closurescan.closure.store.details import Detail, read_symbols
from closurescan.closure.store.local_files import LocalFiles
from closurescan.closure.store.mounts import EXECUTABLE, PLAIN, Index, Mount, Node
from closurescan.closure.store.outline import Outline, outline
from closurescan.errors import FormatError
from closurescan.model.paths import lies_in

T = TypeVar("T")


class Recent(Generic[T]):
    """The values last used, up to a total weight."""

    def __init__(self, capacity: int, weigh: Callable[[T], int]) -> None:
        self._room = capacity
        self._weigh = weigh
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        value = self._values[key] = make()
        self._room -= self._weigh(value)
        while self._room < 0 and len(self._values) > 1:
            self._room += self._weigh(self._values.popitem(last=False)[1])
        return value


class Memo:
    """Keeps what has been read of files from one package to the next."""

    def __init__(self) -> None:
        self.details = Recent[bytes](16 * limits.MIB, lambda data: len(data) + 1024)
        self.symbols = Recent[SymbolTable](96 * limits.MIB, lambda table: table.size + 8192)
        self.unbound = Recent[list[Reference]](100_000, lambda references: len(references) + 50)
        self.outlines = Recent[Outline](256 * limits.MIB, lambda outline: outline.size + 1024)


class Absent(Enum):
    """Why a path leads to no file."""

    MISSING = auto()
    LOOP = auto()


class Entry:
    """A file or folder, at its real path."""

    __slots__ = ("children", "identity", "mount", "node", "parent", "path", "relative")

    def __init__(
        self,
        path: str,
        node: Node,
        parent: "Entry | None",
        mount: Mount | None = None,
        relative: str = "",
    ) -> None:
        self.path = path
        self.node = node
        self.parent = parent or self
        self.mount = mount
        self.relative = relative
        self.identity: Hashable = path
        self.children: dict[str, Entry | None] = {}

    @property
    def is_folder(self) -> bool:
        return isinstance(self.node, dict)

    @property
    def is_executable(self) -> bool:
        return self.node == EXECUTABLE

    def relative_of(self, name: str) -> str:
        """Return the path, within the mount, of a name in this folder."""
        return f"{self.relative}/{name}" if self.relative else name


class View:
    """Answers questions about files, wherever each is really kept."""

    def __init__(
        self,
        mounts: Mapping[str, Callable[[], Mount]] | None = None,
        host: LocalFiles | None = None,
        memo: Memo | None = None,
        links: Mapping[str, str] | None = None,
        unindexed: Sequence[str] = (),
        loose: Collection[str] = (),
    ) -> None:
        """`unindexed` trees count as mounted, but each file is looked up on this machine.

        `loose` mounts are those of which Nix knows nothing.
        """
        self.loose = loose
        self._roots = dict.fromkeys((*(mounts or ()), *unindexed))
        self._links = links or {}
        self._mounts = mounts or {}
        self.host = host or LocalFiles()
        self._memo = memo or Memo()
        self._token = object()  # It stands for this view in the memo, and does not keep it alive.
        self._root = Entry("", {}, None)
        self._found: dict[str, Entry | Absent] = {"": self._root}
        self._host_binary = cache(self.host.binary)
        self._host_names = cache(self.host.names_in)
        self._above_mounts: set[str] = set()
        for folder in {root.rpartition("/")[0] for root in (*self._roots, *self._links)}:
            parts = folder.split("/")
            self._above_mounts.update("/".join(parts[: end + 1]) for end in range(len(parts)))

    @property
    def roots(self) -> list[str]:
        return list(self._roots)

    def with_links(self, links: Mapping[str, str]) -> "View":
        """The same files, with these symlinks in place of whatever the machine has there."""
        return View(self._mounts, self.host, self._memo, links, loose=self.loose)

    def index(self, root: str) -> Index:
        return self._mounts[root]().index

    def is_mounted(self, path: str) -> bool:
        """Whether a path lies in one of the mounted trees, be there a file or not."""
        return lies_in(path, self._roots)

    def lookup(self, path: str) -> Entry | Absent:
        """Follow an absolute path as the kernel would."""
        found = self._found.get(path)
        if found is None:
            folder, _, name = path.rpartition("/")
            start = self._found.get(folder)
            if start is None:
                start = self._found[folder] = self._follow(self._root, folder)
            found = self._found[path] = self._follow(start, name)
        return found

    def find(self, path: str) -> Entry | None:
        found = self.lookup(path)
        return None if isinstance(found, Absent) else found

    def real_path(self, path: str) -> str:
        """With symlinks resolved; unchanged if there is no such file."""
        entry = self.find(path)
        return entry.path if entry else path

    def exists(self, path: str) -> bool:
        return self.find(path) is not None

    def is_folder(self, path: str) -> bool:
        entry = self.find(path)
        return entry is not None and entry.is_folder

    def is_file(self, path: str) -> bool:
        entry = self.find(path)
        return entry is not None and not entry.is_folder

    def names_in(self, path: str) -> Collection[str]:
        entry = self.find(path)
        if entry is None or not isinstance(entry.node, dict):
            return ()
        if entry.mount:
            return entry.node
        return self._host_names(entry.path)

    def listdir(self, path: str) -> list[str]:
        return sorted(self.names_in(path))

    def binary(self, path: str) -> Binary | None:
        entry = self.find(path)
        return self.binary_of(entry) if entry else None

    def binary_of(self, entry: Entry) -> Binary:
        if entry.is_folder:
            return Unloadable("a folder, not a file")
        if entry.mount:
            return entry.mount.index.binaries.get(entry.relative, NOT_ELF)
        return self._host_binary(entry.path)

    def facts(self, path: str) -> ElfFacts | None:
        binary = self.binary(path)
        return binary if isinstance(binary, ElfFacts) else None

    def binaries_under(self, root: str) -> Iterator[tuple[str, Binary]]:
        """Each ELF file once, by the most direct path to it, following symlinks."""
        seen: set[str] = set()
        pending = [root]
        for path in pending:
            entry = self.find(path)
            if entry is None or entry.path in seen:
                continue
            seen.add(entry.path)
            if not entry.is_folder:
                if (binary := self.binary_of(entry)) is not NOT_ELF:
                    yield path, binary
            elif entry.mount:
                index, prefix = entry.mount.index, entry.relative_of("")
                inside = (n for n in (*index.binaries, *index.symlinks) if n.startswith(prefix))
                pending += [f"{path}/{name[len(prefix) :]}" for name in inside]
            elif not self._leads_out_of_bounds(root, path, entry):
                pending += [f"{path}/{name}" for name in self.listdir(path)]

    def _leads_out_of_bounds(self, root: str, path: str, entry: Entry) -> bool:
        """A mounted tree may link to /etc or to /, which are not its own."""
        start = self.find(root)
        return path != root and bool(start and (start.mount or start.path.startswith(entry.path)))

    def detail(self, path: str, detail: Detail) -> bytes:
        key = (self._content_key(path), detail)
        return self._memo.details.get(key, lambda: self._read_detail(path, detail))

    def _read_detail(self, path: str, detail: Detail) -> bytes:
        entry = self.find(path)
        if entry is None or entry.is_folder:
            return b""
        with _naming(path):
            if entry.mount:
                return entry.mount.detail(detail, entry.relative)
            return self.host.detail(detail, entry.path)

    def text(self, path: str) -> str:
        """The start of a script or settings file; empty if there is none."""
        return os.fsdecode(self.detail(path, Detail.TEXT))

    def symbols(self, path: str) -> SymbolTable:
        return self._memo.symbols.get(self._content_key(path), lambda: self._read_symbols(path))

    def _read_symbols(self, path: str) -> SymbolTable:
        entry = self.find(path)
        with _naming(path):
            if entry and entry.mount:
                return entry.mount.symbols(entry.relative)
            return read_symbols(self.host.locate(self.real_path(path)))

    def unbound(self, files: Iterable[str], bind: Callable[[], list[Reference]]) -> list[Reference]:
        """Bind a file's symbols only once for the same files, in whichever package they meet."""
        return self._memo.unbound.get(tuple(map(self._content_key, files)), bind)

    def anatomy(self, path: str) -> Anatomy:
        return Anatomy.from_bytes(self.detail(path, Detail.ANATOMY))

    def outline(self, path: str) -> Outline:
        source = partial(self._read_detail, path, Detail.SOURCE)
        return self._memo.outlines.get(self._content_key(path), lambda: outline(source()))

    def _content_key(self, path: str) -> Hashable:
        """Files with equal keys have the same content, even in different views."""
        entry = self.find(path)
        if entry and entry.mount and entry.mount.key:
            return entry.mount.key, entry.relative
        return self._token, entry and entry.path

    def _follow(self, current: Entry | Absent, path: str) -> Entry | Absent:
        pending, hops = path.split("/")[::-1], 0
        while pending and isinstance(current, Entry):
            name = pending.pop()
            if not current.is_folder:
                return Absent.MISSING
            if name in ("", ".", ".."):
                if name == "..":
                    current = current.parent
                continue
            if name not in current.children:
                current.children[name] = self._child(current, name)
            child = current.children[name]
            if child is None:
                return Absent.MISSING
            if not isinstance(child.node, str):
                current = child
            elif (hops := hops + 1) > limits.SYMLINK_HOPS:
                return Absent.LOOP
            else:
                pending += child.node.split("/")[::-1]
                if child.node.startswith("/"):
                    current = self._root
        return current

    def _child(self, folder: Entry, name: str) -> Entry | None:
        path = f"{folder.path}/{name}"
        if folder.mount and isinstance(folder.node, dict):
            node = folder.node.get(name)
            if node is None:
                return None
            return Entry(path, node, folder, folder.mount, folder.relative_of(name))
        if path in self._mounts:
            mount = self._mounts[path]()
            return Entry(path, mount.index.tree, folder, mount)
        if path in self._links:
            return Entry(path, self._links[path], folder)
        if path in self._above_mounts:
            return Entry(path, {}, folder)
        return self._host_child(folder, path)

    def _host_child(self, folder: Entry, path: str) -> Entry | None:
        status = self.host.status(path)
        if status is None:
            return None
        if stat.S_ISLNK(status.st_mode):
            return Entry(path, self.host.readlink(path), folder)
        if stat.S_ISDIR(status.st_mode):
            return Entry(path, {}, folder)
        if not stat.S_ISREG(status.st_mode):
            return None  # Opening a pipe or a device could block for ever.
        entry = Entry(path, EXECUTABLE if status.st_mode & 0o111 else PLAIN, folder)
        entry.identity = (status.st_dev, status.st_ino)
        return entry


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"cannot read {path}: {error}") from None
