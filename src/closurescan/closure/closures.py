"""Finds the store paths that packages need: here, in a binary cache, or by having Nix get them."""

import os
import time
from collections.abc import Iterable
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from closurescan.closure.store.cache import FactsCache, default_location
from closurescan.closure.store.remote.settings import CacheSettings, RememberedInfos, is_readable
from closurescan.closure.store.store import StoreConfig
from closurescan.errors import TransientError
from closurescan.model.paths import PathInfo, StorePath
from closurescan.model.progress import Progress
from closurescan.model.text import without_credentials
from closurescan.nix.command import Nix, NixError
from closurescan.nix.paths import local_closure, real_store_dir, realise

if TYPE_CHECKING:
    from closurescan.closure.store.remote.substituters import Substituters


class Requisites(NamedTuple):
    """Lists all that some store paths need, sorted by whether it can be had."""

    infos: list[PathInfo]
    absent: list[str]  # nobody has them
    unreadable: dict[str, str]  # somebody has, but they cannot be trusted or reached


class Closures:
    """Remembers where each store path is, and asks the store and the caches about new ones."""

    def __init__(self, nix: Nix, progress: Progress) -> None:
        self.infos: dict[str, PathInfo] = {}
        self.tried_to_build: set[str] = set()
        self.started_builds: set[str] = set()  # of those derivations, and of their inputs
        self.caches_asked: tuple[str, ...] | None = None  # None while the store has had every path
        self._nix = nix
        self._progress = progress
        self._asked: set[str] = set()
        self._unreadable: dict[str, str] = {}
        self._troubled_caches: set[str] = set()
        self._unanswered: dict[str, float] = {}  # paths, and the seconds until it is worth asking

    def gather(self, paths: Iterable[str]) -> None:
        wanted = sorted(set(store_paths(paths)) - self._asked - self.infos.keys())
        self._asked.update(wanted)
        missing = self._add_local(wanted)
        if missing:
            self.caches_asked = tuple(map(without_credentials, self._caches.urls))
        if missing and self._caches.urls:
            self._add_remote(missing)
        missing = [path for path in missing if path not in self.infos]
        if missing and self._has_substituters_only_nix_can_reach() and self._nix.available:
            self._progress.stage("fetching")
            realise(self._nix, missing, self._progress)
            self._add_local(missing)

    def awaits_a_cache(self, paths: Iterable[str]) -> bool:
        """Whether a cache has failed to say what these need, and may yet come back."""
        if not self._unanswered:
            return False
        return not self._unanswered.keys().isdisjoint(self.closure(paths).unreadable)

    def ask_again(self, *, is_patient: bool) -> None:
        """Go on while each round brings something. To be patient is to wait for a cache too."""
        retries = max(self._caches.attempts - 1, 1) if is_patient else 1
        while retries and (lost := self._unanswered):
            if is_patient:
                self._progress.stage("waiting for a binary cache")
                time.sleep(max(lost.values()))
            self._unanswered = {}
            self._unreadable = {
                path: text for path, text in self._unreadable.items() if path not in lost
            }
            self._add_remote(sorted(lost))
            made_progress = not self._unanswered.keys() >= lost.keys()
            if not made_progress:
                retries -= 1

    def build(self, derivations: list[str], outputs: Iterable[str]) -> None:
        derivations = [path for path in derivations if path not in self.tried_to_build]
        if not derivations:
            return
        self.tried_to_build.update(derivations)
        self._progress.stage("building", is_slow=True)
        started, complaint = realise(self._nix, derivations, self._progress)
        self.started_builds |= started
        if complaint:
            self._progress.warn(complaint)
        self._add_local(sorted(set(store_paths(outputs))))

    def closure(self, paths: Iterable[str]) -> Requisites:
        """List what the paths need. Every warm scan asks this, so it does without networkx."""
        found = Requisites([], [], {})
        pending = list(dict.fromkeys(store_paths(paths)))
        seen = set(pending)
        for path in pending:
            if info := self.infos.get(path):
                found.infos.append(info)
                new = [reference for reference in info.references if reference not in seen]
                seen.update(new)
                pending += new
            elif path in self._unreadable:
                found.unreadable[path] = self._unreadable[path]
            else:
                found.absent.append(path)
        return found

    def has(self, path: str) -> bool:
        closure = self.closure([path])
        return not closure.absent and not closure.unreadable

    def lacks_any(self, paths: Iterable[str]) -> bool:
        """Whether one of the paths is neither in the store nor to be had from a cache."""
        return not all(path in self.infos for path in store_paths(paths))

    @property
    def working_substituters(self) -> list[str] | None:
        """Nix's substituters less those that failed to answer, or None if none has failed."""
        if not self._troubled_caches:
            return None
        configured = self._nix.settings["substituters"]
        return [url for url in configured if without_credentials(url) not in self._troubled_caches]

    def store_config(self, *, for_other_machines: bool) -> StoreConfig:
        relocated = relocations(self._store_uri(), self._asked)
        if for_other_machines:
            return StoreConfig(relocated, self._caches.for_other_machines())
        # Asking Nix for its settings takes time, which an all-local scan can do without.
        if any(info.source for info in self.infos.values()):
            return StoreConfig(relocated, self._caches, default_location())
        return StoreConfig(relocated, CacheSettings(), default_location())

    @cached_property
    def _caches(self) -> CacheSettings:
        return CacheSettings.from_nix(self._nix.settings, self._nix.options.cache_urls)

    def _has_substituters_only_nix_can_reach(self) -> bool:
        others = (url for url in self._nix.settings["substituters"] if not is_readable(url))
        return not self._nix.options.from_cache and any(others)

    @cached_property
    def _substituters(self) -> "Substituters":
        from closurescan.closure.store.remote.substituters import Substituters

        return Substituters(self._caches)

    def _add_remote(self, paths: list[str]) -> None:
        stage = self._progress.stage("asking binary caches")
        found: dict[str, PathInfo] = {}
        with closing(FactsCache(default_location(), self._progress.warn)) as facts:
            remembered = RememberedInfos(facts, self._caches)
            for path, answer in self._substituters.closure(paths, self.infos, remembered):
                self._progress.advance(stage)
                if isinstance(answer, PathInfo):
                    found[path] = answer
                elif answer is not None:
                    self._unreadable[path] = str(answer)
                if isinstance(answer, TransientError):
                    self._unanswered[path] = answer.wait or 0
        for cache in self._substituters.troubled():
            if cache.url not in self._troubled_caches:
                self._troubled_caches.add(cache.url)
                self._progress.warn(f"going on without the cache {cache.name}: {cache.trouble}")
        # What those paths refer to may well be here already, and then need not be downloaded.
        referenced = set[str]().union(*(info.references for info in found.values()))
        self._add_local(sorted(referenced - self.infos.keys() - set(paths)))
        for path, info in found.items():
            self.infos.setdefault(path, info)

    def _store_uri(self) -> str | None:
        options = self._nix.options
        given = options.store or dict(options.option).get("store")
        local = next((info.path for info in self.infos.values() if info.source is None), None)
        if given or local is None or os.path.lexists(local):
            return given
        configured = str(self._nix.settings.get("store", "auto"))
        return None if configured == "auto" else configured

    def _add_local(self, paths: list[str]) -> list[str]:
        """Ask the store about paths, and return those that are not there."""
        if not paths or not self._nix.available:
            return paths
        by_folder: dict[str, list[str]] = {}
        for path in paths:
            by_folder.setdefault(os.path.dirname(path), []).append(path)
        for batch in by_folder.values():
            try:
                self.infos |= local_closure(self._nix, batch)
            except NixError as error:
                if "not in the Nix store" not in str(error):
                    raise
        return [path for path in paths if path not in self.infos]


def store_paths(paths: Iterable[str]) -> list[str]:
    return [str(found) for path in paths if (found := StorePath.containing(path))]


def relocations(store_uri: str | None, paths: Iterable[str]) -> tuple[tuple[str, str], ...]:
    folders = sorted({os.path.dirname(path) for path in paths})
    places = ((folder, real_store_dir(store_uri, folder)) for folder in folders)
    return tuple(pair for pair in places if pair[0] != pair[1])
