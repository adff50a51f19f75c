"""One binary cache: its narinfos and archives, each checked as Nix would."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import parse_qs

from closurescan import limits
from closurescan.closure.store.archives import Member
from closurescan.closure.store.remote import nar
from closurescan.closure.store.remote.narinfo import NarInfo, fields_of, parse_narinfo
from closurescan.closure.store.remote.settings import CacheSettings
from closurescan.closure.store.remote.streams import Chunks, as_file, at_most, decompressed
from closurescan.closure.store.remote.transport import MissingError, fetch, with_retries
from closurescan.errors import FormatError, TransientError, UnreadableError
from closurescan.model.paths import NarSource, PathInfo
from closurescan.model.text import without_credentials

T = TypeVar("T")
_PAUSE_SECONDS = 15
_TOO_LARGE = "the archive is larger than its narinfo says"


class Breaker:
    """Pauses the requests to a cache that is down, so that a sweep does not wait out every retry."""

    def __init__(self, failures_that_mean_down: int) -> None:
        self._patience = failures_that_mean_down
        self._failures_in_a_row = 0
        self._last_failure = ""
        self._next_try = 0.0

    def guarded(self, attempt: Callable[[], T], attempts: int) -> T:
        if self._failures_in_a_row >= self._patience:
            if (wait := self._next_try - time.monotonic()) > 0:
                raise TransientError(f"it is down ({self._last_failure})", wait)
            attempts, self._next_try = 1, time.monotonic() + _PAUSE_SECONDS
        try:
            result = with_retries(attempt, attempts)
        except TransientError as error:
            self._failures_in_a_row += 1
            self._last_failure, self._next_try = str(error), time.monotonic() + _PAUSE_SECONDS
            raise
        self._failures_in_a_row = 0
        return result


class BinaryCache:
    """Fetches from one binary cache."""

    def __init__(self, url: str, settings: CacheSettings) -> None:
        self.url = without_credentials(url)  # It goes wherever a store path's description does.
        base, _, query = url.partition("?")
        self.name = without_credentials(base)
        self._base = base.rstrip("/")
        self._parameters = {name: values[-1] for name, values in parse_qs(query).items()}
        self._settings = settings
        self._lock = threading.Lock()
        self._description: dict[str, str] | None = None
        self._down: str | None = None
        self._first_failure: str | None = None
        self._first_contact = Breaker(1)
        self._narinfos = Breaker(32)  # Many are asked for at once.
        self.archives = Breaker(3)

    @property
    def trouble(self) -> str | None:
        """Why the cache has left a question unanswered, if it has."""
        return self._down or self._first_failure

    @property
    def priority(self) -> int:
        text = self._parameters.get("priority", "")
        with suppress(TransientError):
            text = text or self._described().get("Priority", "")
        return int(text) if text.isdecimal() and len(text) < 10 else 50

    def query(self, path: str) -> PathInfo | None:
        """None if it is not there. Raises UnreadableError if that, or its trust, is in doubt."""
        store_dir, _, name = path.rpartition("/")
        if self._described().get("StoreDir", store_dir) != store_dir:
            return None
        try:
            data = self._small_file(f"{name[:32]}.narinfo", limits.NARINFO_BYTES, self._narinfos)
        except MissingError:
            return None
        narinfo = parse_narinfo(data, self.url)
        if narinfo.info.path != path:
            raise FormatError("its narinfo is for another store path")
        if not self._is_trusted(narinfo):
            raise UnreadableError("it is not signed by a key in trusted-public-keys")
        return narinfo.info

    def _is_trusted(self, narinfo: NarInfo) -> bool:
        settings = self._settings
        if not settings.require_signatures or self._parameters.get("trusted") in ("1", "true"):
            return True
        return narinfo.is_named_by_its_content or narinfo.is_signed_by(settings.trusted_keys)

    @contextmanager
    def archive(self, info: PathInfo, source: NarSource) -> Iterator[Iterable[Member]]:
        """One attempt. The hash is checked as the context is left."""
        digest = hashlib.sha256()
        size = 0

        def measured(chunks: Chunks) -> Chunks:
            nonlocal size
            for chunk in at_most(chunks, info.nar_size, _TOO_LARGE):
                digest.update(chunk)
                size += len(chunk)
                yield chunk

        with fetch(self._base, source.url, self._settings) as received:
            bounded = at_most(received, 2 * info.nar_size + limits.MIB, _TOO_LARGE)
            stream = as_file(measured(decompressed(bounded, source.compression)))
            yield nar.members(stream, info.nar_size)
            if stream.read(1) or (size, digest.hexdigest()) != (info.nar_size, info.nar_hash):
                raise FormatError("the archive does not match the size and hash in its narinfo")

    def _described(self) -> dict[str, str]:
        """A cache that refuses is left out. One that only fails to answer is asked again later."""
        with self._lock:
            if self._description is None:
                try:
                    data = self._small_file("nix-cache-info", limits.MIB, self._first_contact)
                    self._description = dict(fields_of(data))
                except TransientError:
                    raise
                except MissingError as error:
                    self._description = {}
                    self._down = f"it is not a binary cache, or wants credentials ({error})"
                except UnreadableError as error:
                    self._description, self._down = {}, str(error)
            return self._description

    def _small_file(self, name: str, limit: int, breaker: Breaker) -> bytes:
        def attempt() -> bytes:
            with fetch(self._base, name, self._settings) as chunks:
                return b"".join(at_most(chunks, limit, f"{name} is larger than {limit:,} bytes"))

        if self._down:
            raise UnreadableError(self._down)
        try:
            return breaker.guarded(attempt, self._settings.attempts)
        except TransientError as error:
            self._first_failure = self._first_failure or str(error)
            raise
