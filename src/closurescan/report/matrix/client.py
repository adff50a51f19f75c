"""The little of Matrix's client API that we use."""

import json
import time
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import quote

import httpx

from closurescan import __version__
from closurescan.errors import ClosurescanError, UsageError
from closurescan.model.text import clipped, without_credentials
from closurescan.report.matrix.credentials import Credentials
from closurescan.report.matrix.settings import SERVER, MatrixSettings

_SYNC_SECONDS = 30
_ATTEMPTS = 5
_KEY_FIELD = "org.nixos.closurescan.key"
_LONGEST_RATE_LIMIT_SECONDS = 3600


class UnreachableError(ClosurescanError):
    """The homeserver has not answered."""


class RefusedError(ClosurescanError):
    """The homeserver has answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Talks to one homeserver as one user."""

    def __init__(self, settings: MatrixSettings, role: str, warn: Callable[[str], None]) -> None:
        """A login may end the earlier ones of its device, so each `role` has a device of its own."""
        server = settings.homeserver or ""
        if not SERVER.fullmatch(server):
            raise UsageError(
                "--homeserver must be a URL or a server's name, such as https://matrix.org"
            )
        if "://" not in server:
            server = f"https://{server}"
        self._named = without_credentials(server).rstrip("/")
        self._credentials = Credentials(settings, f"closurescan-{role}", warn)
        self._warn = warn
        self._http = httpx.Client(
            headers={"User-Agent": f"closurescan/{__version__}"},
            timeout=httpx.Timeout(2 * _SYNC_SECONDS, connect=15),
        )
        self._found: str | None = None  # the API's address, once it is known to be Matrix's
        self._unconfirmed: set[str] = set()  # messages that the server may or may not have

    @property
    def _homeserver(self) -> str:
        """Find the API: at the address that was named, or where its .well-known points."""
        if self._found is None:
            self._found = self._discover()
        return self._found or self._named

    def _discover(self) -> str | None:
        status, answer = self._attempt("GET", f"{self._named}/_matrix/client/versions")
        if not 200 <= status < 500 or status == 429:
            return None  # It is asked again once it answers.
        if answer and "versions" in answer:
            return self._named
        answer = self._attempt("GET", f"{self._named}/.well-known/matrix/client")[1]
        match answer:
            case {"m.homeserver": {"base_url": str(url)}}:
                if url.startswith(("https://", self._named.partition("//")[0])):
                    return url.rstrip("/")
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def whoami(self) -> str:
        try:
            return str(self._request("GET", "account", "whoami", having="user_id")["user_id"])
        except RefusedError:
            raise UsageError(f"{self._homeserver} does not answer as a Matrix homeserver") from None

    def join(self, room: str) -> str:
        """Returns the room's id."""
        try:
            room_id = str(self._request("POST", "join", room, body={}, having="room_id")["room_id"])
        except RefusedError as error:
            raise UsageError(
                f"cannot join {room} ({error}): check its name, and invite this account"
            ) from None
        if self.state(room_id, "m.room.encryption"):
            raise UsageError(f"{room} is encrypted, and closurescan sends only plain messages")
        return room_id

    def state(self, room_id: str, kind: str) -> dict[str, Any]:
        try:
            return self._request("GET", "rooms", room_id, "state", kind, "")
        except RefusedError as error:
            if error.status != 404:
                raise
            return {}

    def power_level(self, room_id: str, user: str) -> float:
        # A room of version 12 is named after its first event, whose senders outrank all.
        if ":" not in room_id and user in self._creators_of(room_id):
            return float("inf")
        levels = self.state(room_id, "m.room.power_levels")
        return float(levels.get("users", {}).get(user, levels.get("users_default", 0)))

    def _creators_of(self, room_id: str) -> list[str]:
        """A server that has joined over federation gives that event only as part of the state."""
        for event in self._request("GET", "rooms", room_id, "state", having="events")["events"]:
            if event["type"] == "m.room.create":
                return [event["sender"], *event["content"].get("additional_creators", ())]
        return []

    def send(
        self, room_id: str, key: str, content: dict[str, Any], *, may_be_sent: bool = False
    ) -> str:
        """Send a message once, however often it is tried. Returns its event's id.

        The server remembers a transaction id for only a day, and only for one login.
        """

        def already_sent() -> dict[str, Any] | None:
            events = self._recent_messages(room_id)
            return next((e for e in events if e["content"].get(_KEY_FIELD) == key), None)

        event = None
        if may_be_sent or key in self._unconfirmed:
            event = already_sent()
        self._unconfirmed.add(key)
        event = event or self._request(
            *("PUT", "rooms", room_id, "send", "m.room.message", key),
            body=content | {_KEY_FIELD: key},
            having="event_id",
            already_done=already_sent,
        )
        self._unconfirmed.discard(key)
        return str(event["event_id"])

    def _recent_messages(self, room_id: str) -> list[dict[str, Any]]:
        only_ours = json.dumps({"senders": [self.whoami()], "types": ["m.room.message"]})
        query = {"dir": "b", "limit": "200", "filter": only_ours}
        path = ("rooms", room_id, "messages")
        return list(self._request("GET", *path, query=query, having="chunk")["chunk"])

    def sync(self, room_ids: list[str], since: str | None) -> dict[str, Any]:
        nothing: dict[str, list[str]] = {"types": []}
        query, limit = {}, 1
        if since:
            query, limit = {"since": since, "timeout": str(_SYNC_SECONDS * 1000)}, 100
        timeline = {"types": ["m.room.message"], "limit": limit}
        rooms = {"rooms": room_ids, "timeline": timeline, "state": nothing, "ephemeral": nothing}
        query["filter"] = json.dumps({"room": rooms, "presence": nothing, "account_data": nothing})
        return self._request("GET", "sync", query=query, having="next_batch")

    def _request(
        self,
        method: str,
        *path: str,
        body: object = None,
        query: dict[str, str] | None = None,
        having: str | None = None,
        already_done: Callable[[], dict[str, Any] | None] = lambda: None,
    ) -> dict[str, Any]:
        """Repeat it until the answer is one `having` that field.

        That is safe under one login. After a new one, `already_done` must tell what came of it.
        """
        url = f"{self._homeserver}/_matrix/client/v3/{'/'.join(quote(part, safe='') for part in path)}"
        is_login = path[0] in ("login", "refresh")
        failures, waited, is_renewed = 0, 0.0, False
        while True:
            token = None if is_login else self._credentials.token
            status, answer = self._attempt(method, url, body, query, token)
            if status == 200:
                if answer is not None and (having is None or having in answer):
                    return answer
                # A proxy has answered in its place, or it is no homeserver at all.
                status = 502 if self._found else 404
                answer = {"error": "its answer is not Matrix's"}
            answer = answer or {}
            error = str(answer.get("error", f"HTTP {status}"))
            said = clipped(self._credentials.hidden_in(error), 200)
            if status == 401 and not is_login:
                if is_renewed or not self._credentials.renew(self._log_in):
                    raise UsageError(
                        f"{self._homeserver} does not accept the access token or password ({said})"
                    )
                if failures and (done := already_done()):
                    return done
                is_renewed = True
            elif status == 429 and waited < _LONGEST_RATE_LIMIT_SECONDS:
                waited += self._pause(answer.get("retry_after_ms"))
            elif 0 < status < 500:
                raise RefusedError(status, said)
            else:
                failures += 1
                if failures == _ATTEMPTS:
                    raise UnreachableError(f"cannot reach {self._homeserver}: {said}")
                time.sleep(0.25 * 2**failures)

    def _pause(self, milliseconds: object) -> float:
        """Wait for as long as the server asks, within reason, and return the seconds."""
        seconds = 5.0
        if isinstance(milliseconds, int):
            seconds = min(max(milliseconds / 1000, 0.1), 600)
        if seconds > 10:
            self._warn(f"the homeserver asks for a pause of {seconds:.0f} s")
        time.sleep(seconds)
        return seconds

    def _log_in(self, endpoint: str, body: dict[str, Any]) -> dict[str, Any] | None:
        try:
            return self._request("POST", endpoint, body=body)
        except RefusedError:
            return None

    def _attempt(
        self,
        method: str,
        url: str,
        body: object = None,
        query: dict[str, str] | None = None,
        token: str | None = None,
    ) -> tuple[int, dict[str, Any] | None]:
        """Return the status, which is 0 without an answer, and the answer if it is JSON."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        is_discovery = "/.well-known/" in url
        try:
            response = self._http.request(
                method, url, json=body, params=query, headers=headers, follow_redirects=is_discovery
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return 0, {"error": str(error) or type(error).__name__}
        try:
            given = response.json()
            answer = {"events": given} if isinstance(given, list) else dict(given)
        except (ValueError, TypeError):
            answer = None
        if (wait := response.headers.get("Retry-After", "")).isdecimal():
            answer = {"retry_after_ms": 1000 * int(wait)} | (answer or {})
        return response.status_code, answer
