"""Mounts store paths, wherever they are, and puts views together from them."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING

from closurescan.closure.store.archives import ArchiveMount
from closurescan.closure.store.cache import (
    FactsCache,
    cache_folder,
    default_location,
    scratch_limit,
)
from closurescan.closure.store.local_files import LocalFiles
from closurescan.closure.store.mounts import INDEX, FolderMount, Mount
from closurescan.closure.store.relinked import rehearsed
from closurescan.closure.store.remote.settings import CacheSettings
from closurescan.closure.store.scratch import Parcel, Scratch
from closurescan.closure.store.view import Memo, Recent, View
from closurescan.model.packages import Rehearsal
from closurescan.model.paths import PathInfo

if TYPE_CHECKING:
    from closurescan.closure.store.remote.substituters import Substituters
    from closurescan.closure.store.wheels import Wheel


@dataclass(frozen=True)
class StoreConfig:
    """All that another process needs in order to see the same files."""

    relocated: tuple[tuple[str, str], ...] = ()  # a store folder, and where its files are
    caches: CacheSettings = field(default_factory=CacheSettings)
    cache_file: str | None = None  # by default, that of whichever machine it is used on

    def locate(self, path: str) -> str:
        for store_dir, real in self.relocated:
            if path == store_dir or path.startswith(f"{store_dir}/"):
                return real + path.removeprefix(store_dir)
        return path


class Store:
    """Indexes store paths, and makes views of them."""

    def __init__(self, config: StoreConfig) -> None:
        self.config = config
        self._warnings: list[str] = []
        self.cache = FactsCache(config.cache_file or default_location(), self._warnings.append)
        self.scratch = Scratch(os.path.join(cache_folder(), "unpacked"), scratch_limit())
        self._memo = Memo()
        self._mounts = Recent[Mount](60_000, lambda mount: 10 + len(mount.index.binaries))

    def take_warnings(self) -> tuple[str, ...]:
        """Return the warnings since the last call. A worker has no terminal to show them on."""
        warnings = tuple(self._warnings)
        self._warnings.clear()
        return warnings

    def is_indexed(self, info: PathInfo) -> bool:
        return self.cache.has(info.nar_hash, INDEX)

    def is_elsewhere(self, info: PathInfo) -> bool:
        """On another machine than the one that listed it, a local path may be in a cache alone."""
        if info.source:
            return True
        return bool(self.config.caches.urls) and not os.path.lexists(self.config.locate(info.path))

    def mount(self, info: PathInfo, unpacked_at: str | None = None) -> Mount:
        key = (info.path, info.nar_hash, info.source, unpacked_at)
        return self._mounts.get(key, lambda: self._mount(info, unpacked_at))

    def _mount(self, info: PathInfo, unpacked_at: str | None) -> Mount:
        if unpacked_at:
            return FolderMount(unpacked_at, self.cache, info.nar_hash, is_ours=True)
        if self.is_elsewhere(info):
            return ArchiveMount(partial(self._substituters.read, info), self.cache, info.nar_hash)
        return FolderMount(self.config.locate(info.path), self.cache, info.nar_hash)

    @contextmanager
    def unpacked(
        self, closure: Iterable[PathInfo], loose: Iterable[str] = ()
    ) -> Iterator[dict[str, str]]:
        """Give the place of each archive among these. Raises NoRoomError if they cannot have one."""
        parcels = self.parcels(closure, loose)
        with self.scratch.reserved(parcels.values()):
            yield {path: self.scratch.unpacked(parcel) for path, parcel in parcels.items()}

    def is_unpacked(self, info: PathInfo) -> bool:
        return any(map(self.scratch.touch, self.parcels([info]).values()))

    def parcels(self, closure: Iterable[PathInfo], loose: Iterable[str] = ()) -> dict[str, Parcel]:
        """List the archives among these, whose code can run only once they are unpacked."""
        found = {
            info.path: Parcel(info.nar_hash, info.nar_size, partial(self._substituters.read, info))
            for info in filter(self.is_elsewhere, closure)
        }
        for path in filter(is_wheel, loose):
            wheel = _wheel_at(path)
            found[path] = Parcel(wheel.key, wheel.size, wheel.read)
        return found

    @cached_property
    def _substituters(self) -> "Substituters":
        from closurescan.closure.store.remote.substituters import Substituters

        return Substituters(self.config.caches)

    def view(
        self,
        closure: Iterable[PathInfo],
        loose: Collection[str] = (),
        hidden: tuple[str, ...] = (),
        rehearsal: Rehearsal | None = None,
        unpacked: Mapping[str, str] = MappingProxyType({}),
    ) -> View:
        """`loose` are files, folders and wheels of which Nix knows nothing."""
        mounts: dict[str, Callable[[], Mount]] = {
            info.path: partial(self.mount, info, unpacked.get(info.path)) for info in closure
        }
        mounts |= {
            path: cache(partial(self._mount_loose, path, unpacked.get(path))) for path in loose
        }
        if rehearsal:
            mounts = rehearsed(mounts, rehearsal)
        return View(mounts, LocalFiles(self.config.locate, hidden), self._memo, loose=loose)

    def unindexed_view(self, closure: Iterable[PathInfo], hidden: tuple[str, ...]) -> View:
        """See local store paths at once, for a few questions that need no index."""
        host = LocalFiles(self.config.locate, hidden)
        return View(host=host, unindexed=[info.path for info in closure])

    def _mount_loose(self, path: str, unpacked_at: str | None) -> Mount:
        if is_wheel(path) and not unpacked_at:
            wheel = _wheel_at(path)
            return ArchiveMount(wheel.read, self.cache, wheel.key)
        return FolderMount(unpacked_at or self.config.locate(path), self.cache)


def _wheel_at(path: str) -> "Wheel":
    from closurescan.closure.store.wheels import Wheel

    return Wheel(path)


def is_wheel(path: str) -> bool:
    return path.endswith(".whl") and os.path.isfile(path)
