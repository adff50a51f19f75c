"""Gets files from a cache over HTTP, or from its folder. No message from here holds a credential."""

import logging
import netrc
import os
import random
import ssl
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

from closurescan import __version__
from closurescan.closure.store.remote.settings import CacheSettings
from closurescan.closure.store.remote.streams import Chunks, decompressed, pieces
from closurescan.errors import FormatError, TransientError, UnreadableError
from closurescan.model.text import without_credentials

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
_log = logging.getLogger(__name__)
_LONGEST_WAIT_SECONDS = 60
_SLOWEST_BYTES_PER_SECOND = 10_000


class MissingError(UnreadableError):
    """The cache does not have the file, or will not show it."""


def with_retries(attempt: Callable[[], T], attempts: int) -> T:
    for number in range(attempts - 1):
        try:
            return attempt()
        except TransientError as error:
            pause = error.wait or 0.25 * 2**number * random.uniform(1, 1.5)
            time.sleep(min(pause, _LONGEST_WAIT_SECONDS))
    return attempt()


@contextmanager
def fetch(base: str, name: str, settings: CacheSettings) -> Iterator[Chunks]:
    """One attempt. `name` comes from the cache, so it may not lead out of it."""
    began, outcome = time.monotonic(), "done"
    try:
        with _opened(base, name, settings) as chunks:
            yield chunks
    except UnreadableError as error:
        outcome = str(error)
        raise
    finally:
        # A query may be a signed address, which is as good as a password.
        cache, file = without_credentials(base), without_credentials(name.partition("?")[0])
        _log.debug("asked %s for %s in %.2f s: %s", cache, file, time.monotonic() - began, outcome)


def _opened(base: str, name: str, settings: CacheSettings) -> AbstractContextManager[Chunks]:
    is_elsewhere = name.startswith(("http://", "https://")) and not base.startswith("file:")
    parts = unquote(name.partition("?")[0]).split("/")
    if not is_elsewhere and ({"", ".."} & set(parts) or not name.isprintable()):
        raise FormatError("its narinfo has a URL outside the cache")
    if base.startswith("file://"):
        return _from_folder(os.path.join(unquote(base.removeprefix("file://")), *parts))
    if is_elsewhere:
        return _over_http(name, settings)
    return _over_http(f"{base}/{name}", settings)


@contextmanager
def _from_folder(path: str) -> Iterator[Chunks]:
    if not os.path.isfile(path):
        raise MissingError("no such file")
    try:
        with open(path, "rb") as file:
            yield pieces(file)
    except PermissionError as error:
        raise UnreadableError(str(error.strerror)) from None


@contextmanager
def _over_http(url: str, settings: CacheSettings) -> Iterator[Chunks]:
    with _explained(), ExitStack() as responses:

        def get(offset: int) -> "httpx.Response":
            responses.close()
            return responses.enter_context(closing(_request(url, settings, offset)))

        response = get(0)
        if response.status_code != 200:
            if int(response.headers.get("Content-Length", 1 << 20)) < 1 << 16:
                # Once a short body is read, the connection can be used again.
                for _ in _steadily(response.iter_raw(), settings.timeout):
                    pass
            raise _refusal(response)
        body = _steadily(_resuming(response, get), settings.timeout)
        yield decompressed(body, response.headers.get("Content-Encoding", "").lower())


def _request(url: str, settings: CacheSettings, offset: int) -> "httpx.Response":
    import httpx

    address = urlsplit(url)
    auth = (
        httpx.USE_CLIENT_DEFAULT if address.username else _login(address.hostname or "", settings)
    )
    client = _client(settings, os.getpid())
    headers = {"Range": f"bytes={offset}-"} if offset else {}
    request = client.build_request("GET", url, headers=headers)
    return _in_time(lambda: client.send(request, auth=auth, stream=True), 2 * settings.timeout)


def _in_time(send: Callable[[], "httpx.Response"], seconds: float) -> "httpx.Response":
    """httpx has no deadline for headers that drip, so another thread waits for them."""
    sent: Future[httpx.Response] = Future()

    def wait_for_headers() -> None:
        try:
            sent.set_result(send())
        except Exception as error:
            sent.set_exception(error)

    thread = Thread(target=wait_for_headers, daemon=True)
    thread.start()
    thread.join(seconds)
    if not sent.done():
        sent.add_done_callback(_discard)
        raise TransientError("it is too slow")
    return sent.result()


def _discard(late: "Future[httpx.Response]") -> None:
    if late.exception() is None:
        late.result().close()


def _resuming(response: "httpx.Response", get: Callable[[int], "httpx.Response"]) -> Chunks:
    """Where a download is cut, ask for the rest, for as long as each request brings something."""
    import httpx

    received, takes_ranges = 0, response.headers.get("Accept-Ranges") == "bytes"
    while True:
        start = received
        try:
            for chunk in response.iter_raw():
                received += len(chunk)
                yield chunk
            return
        except (httpx.NetworkError, httpx.RemoteProtocolError):
            if received == start or not takes_ranges:
                raise
            response = get(received)
            if not response.headers.get("Content-Range", "").startswith(f"bytes {received}-"):
                raise


@contextmanager
def _explained() -> Iterator[None]:
    import httpx

    try:
        yield
    except (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise UnreadableError("its TLS certificate is not trusted") from None
        if isinstance(error, httpx.TimeoutException):
            raise TransientError("it timed out") from None
        raise TransientError("the connection failed") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
        raise UnreadableError(f"the request failed ({type(error).__name__})") from None


def _refusal(response: "httpx.Response") -> UnreadableError:
    status = response.status_code
    if status in (403, 404, 410):  # as Nix takes them: S3 answers 403 for what it lacks
        return MissingError(f"HTTP {status}")
    if status == 401:
        return UnreadableError("it wants credentials (HTTP 401)")
    if status in (408, 429) or status >= 500:
        wait = response.headers.get("Retry-After", "")
        pause = min(int(wait), _LONGEST_WAIT_SECONDS) if wait.isdecimal() else None
        return TransientError(f"HTTP {status}", pause)
    return UnreadableError(f"HTTP {status}")


def _steadily(chunks: Chunks, grace: float) -> Chunks:
    """A server that sends a byte now and then would never trip the time-out."""
    allowance = 2 * grace
    while True:
        asked = time.monotonic()
        if (chunk := next(chunks, None)) is None:
            return
        allowance += len(chunk) / _SLOWEST_BYTES_PER_SECOND - (time.monotonic() - asked)
        if allowance < 0:
            raise TransientError("it is too slow")
        allowance = min(allowance, 2 * grace)  # A fast start buys no time for a slow end.
        yield chunk


@cache
def _client(settings: CacheSettings, process_id: int) -> "httpx.Client":
    """One for each process: a fork must not share its parent's connections."""
    import httpx

    has_bundle = settings.certificates and os.path.isfile(settings.certificates)
    return httpx.Client(
        headers={"User-Agent": f"closurescan/{__version__}", "Accept-Encoding": "identity"},
        follow_redirects=True,
        timeout=httpx.Timeout(settings.timeout, pool=None),
        limits=httpx.Limits(
            max_connections=settings.connections, max_keepalive_connections=settings.connections
        ),
        verify=ssl.create_default_context(cafile=settings.certificates) if has_bundle else True,
    )


@cache
def _login(host: str, settings: CacheSettings) -> tuple[str, str] | None:
    for path in settings.netrc_files:
        try:
            entry = netrc.netrc(path).authenticators(host)
        except OSError:
            continue
        except (netrc.NetrcParseError, ValueError):  # Its message would quote the file.
            raise UnreadableError(f"{path} is not a valid netrc file") from None
        if entry:
            user, _, password = entry
            return user, password
    return None
