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

SYNC_SECONDS = 30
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
        self._named = without_credentials(
            server if "://" in server else f"https://{server}"
        ).rstrip("/")
        self._credentials = Credentials(settings, f"closurescan-{role}", warn)
        self._warn = warn
        self._http = httpx.Client(
            headers={"User-Agent": f"closurescan/{__version__}"},
            timeout=httpx.Timeout(2 * SYNC_SECONDS, connect=15),
        )
        self._found: str | None = None
        self._is_known_as_matrix = False
        self._unconfirmed: set[str] = set()  # messages that the server may or may not have

    @property
    def _homeserver(self) -> str:
        """Find the API: at the address that was named, or where its .well-known points."""
        if self._found is None:
            status, answer = self._attempt("GET", f"{self._named}/_matrix/client/versions")
            if not 200 <= status < 500 or status == 429:
                return self._named  # It is asked again once it answers.
            self._is_known_as_matrix = "versions" in (answer or {})
            self._found = self._named if self._is_known_as_matrix else self._pointed_to()
        return self._found or self._named

    def _pointed_to(self) -> str | None:
        answer = self._attempt("GET", f"{self._named}/.well-known/matrix/client")[1] or {}
        pointer = answer.get("m.homeserver")
        url = pointer.get("base_url") if isinstance(pointer, dict) else None
        if isinstance(url, str) and url.startswith(("https://", self._named.partition("//")[0])):
            self._is_known_as_matrix = True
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

        event = already_sent() if may_be_sent or key in self._unconfirmed else None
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
        timeline = {"types": ["m.room.message"], "limit": 100 if since else 1}
        rooms = {"rooms": room_ids, "timeline": timeline, "state": nothing, "ephemeral": nothing}
        query = {
            "filter": json.dumps({"room": rooms, "presence": nothing, "account_data": nothing})
        }
        if since:
            query |= {"since": since, "timeout": str(SYNC_SECONDS * 1000)}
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
        failures, waited, is_renewed = 0, 0.0, False
        while True:
            token = self._credentials.token
            is_login = path[0] in ("login", "refresh")
            status, given = self._attempt(method, url, body, query, None if is_login else token)
            answer = given or {}
            if status == 200 and (given is None or (having and having not in given)):
                # A proxy has answered in its place, or it is no homeserver at all.
                status = 502 if self._is_known_as_matrix else 404
                answer = {"error": "its answer is not Matrix's"}
            said = clipped(
                self._credentials.hidden_in(str(answer.get("error", f"HTTP {status}"))), 200
            )
            if status == 200:
                return answer
            if status == 401 and not is_login:
                if is_renewed or not self._credentials.renew(self._log_in):
                    raise UsageError(
                        f"{self._homeserver} does not accept the access token or password ({said})"
                    )
                if failures and (done := already_done()):
                    return done
                is_renewed = True
                continue
            if status == 429 and waited < _LONGEST_RATE_LIMIT_SECONDS:
                asked = answer.get("retry_after_ms")
                pause = min(max(asked / 1000, 0.1), 600) if isinstance(asked, int) else 5
                if pause > 10:
                    self._warn(f"the homeserver asks for a pause of {pause:.0f} s")
                waited += pause
            elif 0 < status < 500:
                raise RefusedError(status, said)
            elif (failures := failures + 1) < _ATTEMPTS:
                pause = 0.25 * 2**failures
            else:
                raise UnreachableError(f"cannot reach {self._homeserver}: {said}")
            time.sleep(pause)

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
        """The answer is None if it is not JSON."""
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
