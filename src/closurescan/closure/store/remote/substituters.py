"""All the caches together, in order of priority."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

from closurescan.closure.store.archives import Archive
from closurescan.closure.store.remote.binary_cache import BinaryCache
from closurescan.closure.store.remote.settings import CacheSettings, RememberedInfos
from closurescan.errors import TransientError, UnreadableError
from closurescan.model.paths import PathInfo, name_of

T = TypeVar("T")
Answer = PathInfo | UnreadableError | None


class Substituters:
    """Asks several binary caches in the order that Nix would."""

    def __init__(self, settings: CacheSettings) -> None:
        self._settings = settings
        caches = (BinaryCache(url, settings) for url in settings.urls)
        self._caches = {cache.url: cache for cache in caches}

    def troubled(self) -> list[BinaryCache]:
        return [cache for cache in self._caches.values() if cache.trouble]

    def query(self, path: str, other_than: Collection[str] = ()) -> Answer:
        """A fault counts only if no other cache has the path."""
        fault = None
        caches = (cache for url, cache in self._caches.items() if url not in other_than)
        for cache in sorted(caches, key=lambda cache: cache.priority):
            try:
                if info := cache.query(path):
                    return info
            except UnreadableError as error:
                fault = fault or _fault(path, cache, error)
        return fault

    def closure(
        self, roots: Iterable[str], known: Collection[str], remembered: RememberedInfos
    ) -> Iterator[tuple[str, Answer]]:
        """Follows references as they arrive, a bounded number of requests at a time."""
        work: SimpleQueue[str | None] = SimpleQueue()
        answered: SimpleQueue[tuple[str, Answer | Exception]] = SimpleQueue()
        asked: set[str] = set()
        stopped = False

        def serve() -> None:
            while (path := work.get()) and not stopped:
                try:
                    answered.put((path, self.query(path)))
                except Exception as error:
                    answered.put((path, error))

        def ask(paths: Iterable[str]) -> int:
            new = [path for path in paths if path not in asked and path not in known]
            asked.update(new)
            for path in new:
                if info := remembered.get(path):
                    answered.put((path, info))
                else:
                    work.put(path)
            return len(new)

        # Daemons, unlike a ThreadPoolExecutor's threads, do not make Ctrl-C wait for a time-out.
        threads = [Thread(target=serve, daemon=True) for _ in range(self._settings.connections)]
        for thread in threads:
            thread.start()
        try:
            waiting = ask(dict.fromkeys(roots))
            while waiting:
                path, answer = answered.get()
                waiting -= 1
                if isinstance(answer, Exception) and not isinstance(answer, UnreadableError):
                    raise answer
                if isinstance(answer, PathInfo):
                    remembered.put(answer)
                    waiting += ask(answer.references)
                yield path, answer
        finally:
            stopped = True
            for _ in threads:
                work.put(None)

    def read(self, info: PathInfo, reader: Callable[[Archive], T]) -> T:
        """Hand over the archive from the cache that described it, or from any other that has it."""
        tried: list[str] = []
        fault = None
        offer: Answer = info if info.source else self.query(info.path)
        while isinstance(offer, PathInfo) and offer.source:
            url = offer.source.cache
            cache = self._caches.get(url) or BinaryCache(url, self._settings)
            tried.append(cache.url)
            try:
                if offer.nar_hash == info.nar_hash:
                    archive = partial(cache.archive, offer, offer.source)
                    return cache.archives.guarded(partial(reader, archive), self._settings.attempts)
            except UnreadableError as error:
                fault = fault or _fault(info.path, cache, error)
            offer = self.query(info.path, tried)
        raise fault or UnreadableError(
            f"{name_of(info.path)} is gone from the store, and no cache has it"
        )


def _fault(path: str, cache: BinaryCache, error: UnreadableError) -> UnreadableError:
    text = f"cannot read {name_of(path)} from {cache.name}: {error}"
    if isinstance(error, TransientError):
        return TransientError(text, error.wait)
    return UnreadableError(text)
