"""An indexed tree of files, which a view can place at a path."""

import os
from abc import ABC, abstractmethod

from closurescan.closure.store.cache import FactsCache
from closurescan.closure.store.details import Detail, extract_from_file
from closurescan.closure.store.index import Index, index_files
from closurescan.errors import UnreadableError

INDEX = "index"


class Mount(ABC):
    """One tree of a view: its index, and a way to the details of its files."""

    index: Index
    key: str | None  # a hash of the content, where that cannot change

    @abstractmethod
    def detail(self, detail: Detail, relative: str) -> bytes: ...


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
        if is_ours or not (before[0] & 0o200 and isinstance(index.tree, dict)):
            self._cache.put(key, INDEX, "", index.to_bytes())
        return index

    def detail(self, detail: Detail, relative: str) -> bytes:
        path = f"{self._location}/{relative}" if relative else self._location
        # These are large, and as quick to read from the file as from the cache.
        if self.key is None or detail in (Detail.SYMBOLS, Detail.SOURCE):
            return extract_from_file(detail, path)
        data = self._cache.get(self.key, detail, relative)
        if data is None:
            data = extract_from_file(detail, path)
            self._cache.put(self.key, detail, relative, data)
        return data


def _state_of(location: str) -> tuple[int, int]:
    try:
        status = os.lstat(location)
    except OSError as error:
        raise UnreadableError(f"cannot read {location}: {error.strerror}") from None
    return status.st_mode, status.st_ctime_ns
