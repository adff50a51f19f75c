"""Mounts store paths, wherever they are, and puts views together from them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from closurescan.model.packages import Rehearsal
from closurescan.model.paths import PathInfo
from closurescan.store.cache import FactsCache, default_location
from closurescan.store.local_files import LocalFiles
from closurescan.store.memo import Memo, Recent
from closurescan.store.mounts import INDEX, LISTED_INDEX, FolderMount, Mount
from closurescan.store.relinked import rehearsed
from closurescan.store.remote.settings import CacheSettings
from closurescan.store.view import View

if TYPE_CHECKING:
    from closurescan.store.remote.substituters import Substituters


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
    def __init__(self, config: StoreConfig, warn: Callable[[str], None]) -> None:
        self.config = config
        self.cache = FactsCache(config.cache_file or default_location(), warn)
        self._memo = Memo()
        self._mounts = Recent[Mount](60_000, lambda mount: 10 + len(mount.index.binaries))

    def is_indexed(self, info: PathInfo) -> bool:
        kinds = (INDEX, LISTED_INDEX) if info.source else (INDEX,)
        return any(self.cache.has(info.nar_hash, kind) for kind in kinds)

    def mount(self, info: PathInfo) -> Mount:
        return self._mounts.get((info.path, info.nar_hash, info.source), lambda: self._mount(info))

    def _mount(self, info: PathInfo) -> Mount:
        location = self.config.locate(info.path)
        # On another machine than the one that listed it, a local path may be in a cache alone.
        if info.source is None and (os.path.lexists(location) or not self.config.caches.urls):
            return FolderMount(location, self.cache, info.nar_hash)
        return self._substituters.mount(info, self.cache)

    @cached_property
    def _substituters(self) -> "Substituters":
        from closurescan.store.remote.substituters import Substituters

        return Substituters(self.config.caches)

    def view(
        self,
        closure: Iterable[PathInfo],
        loose: Iterable[str] = (),
        hidden: tuple[str, ...] = (),
        rehearsal: Rehearsal | None = None,
    ) -> View:
        """`loose` are files, folders and wheels of which Nix knows nothing."""
        mounts: dict[str, Callable[[], Mount]] = {
            info.path: partial(self.mount, info) for info in closure
        }
        mounts |= {path: cache(partial(self._mount_loose, path)) for path in loose}
        mounts = rehearsed(mounts, rehearsal) if rehearsal else mounts
        return View(mounts, LocalFiles(self.config.locate, hidden), self._memo)

    def _mount_loose(self, path: str) -> Mount:
        if is_wheel(path):
            from closurescan.store.wheels import mount_wheel

            return mount_wheel(path, self.cache)
        return FolderMount(self.config.locate(path), self.cache)


def is_wheel(path: str) -> bool:
    return path.endswith(".whl") and os.path.isfile(path)
