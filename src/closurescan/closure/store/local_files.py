"""Files outside every mount: a distribution's libraries, drivers, the preload file."""

import os
import stat
from collections.abc import Callable

from closurescan.closure.elf.facts import Binary, read_facts
from closurescan.closure.elf.image import open_source
from closurescan.closure.store.details import Detail, extract_from_file, reading


class LocalFiles:
    """Reads this machine's files, and stamps each, since it can change and results depend on it."""

    def __init__(self, locate: Callable[[str], str] = str, hidden: tuple[str, ...] = ()) -> None:
        self.locate = locate
        self._hidden = tuple(f"{folder}/" for folder in hidden)
        self.seen: dict[str, str] = {}

    @property
    def hides_libraries(self) -> bool:
        return bool(self._hidden)

    def hides(self, path: str) -> bool:
        return f"{path}/".startswith(self._hidden)

    def status(self, path: str) -> os.stat_result | None:
        if self.hides(path):
            return None
        location = self.locate(path)
        status = _lstat(location)
        self.seen.setdefault(location, _stamp(status))
        return status

    def readlink(self, path: str) -> str:
        with reading(path):
            return os.readlink(self.locate(path))

    def names_in(self, path: str) -> frozenset[str]:
        location = self.locate(path) or "/"
        self.seen[location + "/"] = stamp_of(location + "/")
        with reading(path):
            return frozenset(os.listdir(location))

    def binary(self, path: str) -> Binary:
        with reading(path), open_source(self.locate(path)) as source:
            return read_facts(source)

    def detail(self, detail: Detail, path: str) -> bytes:
        return extract_from_file(detail, self.locate(path))


def stamp_of(location: str) -> str:
    """Changes when the file does. With a final slash, also when a folder's entries do."""
    return _stamp(_lstat(location), entries=location.endswith("/"))


def _lstat(location: str) -> os.stat_result | None:
    try:
        return os.lstat(location)
    except (OSError, ValueError):
        return None


def _stamp(status: os.stat_result | None, *, entries: bool = False) -> str:
    if status is None:
        return "absent"
    if stat.S_ISDIR(status.st_mode) and not entries:
        return "folder"
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
