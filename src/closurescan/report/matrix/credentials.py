"""An access token, and the ways to a new one when it expires."""

import errno
import json
import os
import tempfile
from collections.abc import Callable
from typing import Any

from closurescan.errors import UsageError
from closurescan.report.matrix.settings import TOKEN, MatrixSettings

# It posts a body to an endpoint, and returns the answer, or None if that is a refusal.
Post = Callable[[str, dict[str, Any]], dict[str, Any] | None]


class Credentials:
    """Holds the token, or the password that gets one."""

    def __init__(self, settings: MatrixSettings, device: str, warn: Callable[[str], None]) -> None:
        """Each login is as the same `device`, or each night would add another."""
        self._device = device
        self._settings = settings
        self._warn = warn
        self._secret = settings.secret()
        self._login: dict[str, Any] = {} if settings.user else _as_login(self._secret)

    @property
    def token(self) -> str | None:
        return self._login.get("access_token")

    def hidden_in(self, text: str) -> str:
        for secret in filter(None, (self._secret, self.token, self._login.get("refresh_token"))):
            text = text.replace(secret, "…")
        return text

    def renew(self, post: Post) -> bool:
        """Get a new token, if there is a way to."""
        user = self._settings.user
        if not user:
            stored = _as_login(self._settings.secret())
            if stored != _as_login(self._secret):  # Another process has got one already.
                self._secret, self._login = json.dumps(stored), stored
                return True
        answer = None
        if refresh_token := self._login.get("refresh_token"):
            answer = post("refresh", {"refresh_token": refresh_token})
        if answer is None and user:
            login = {
                "type": "m.login.password",
                "device_id": self._device,
                "refresh_token": True,
                "identifier": {"type": "m.id.user", "user": user},
                "password": self._secret,
            }
            answer = post("login", login)
        if answer is None or not isinstance(answer.get("access_token"), str):
            return False
        self._login |= answer
        if not user:
            self._keep()
        return True

    def _keep(self) -> None:
        """A refresh token serves once, so the next run needs the new one."""
        file = self._settings.token_file
        try:
            if file is None:
                raise OSError(errno.EINVAL, "it came from a variable")
            file = os.path.realpath(file)
            with tempfile.NamedTemporaryFile("w", dir=os.path.dirname(file), delete=False) as new:
                json.dump(self._login, new)
            os.replace(new.name, file)
            self._secret = json.dumps(self._login)
        except OSError as error:
            self._warn(
                f"cannot keep the refreshed token ({error.strerror}); the next run needs a new one"
            )


def _as_login(secret: str) -> dict[str, Any]:
    if not secret.startswith("{"):
        return {"access_token": secret}
    try:
        login = dict(json.loads(secret))
    except ValueError:
        login = {}
    if not TOKEN.fullmatch(str(login.get("access_token", ""))):
        raise UsageError("the token file is not the JSON of a login: it has no access_token")
    return login
