"""Where messages go, who may be pinged, and what the messages are made from."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

from closurescan.errors import UsageError
from closurescan.history.history import History
from closurescan.history.public import Publisher
from closurescan.history.triage import Triage
from closurescan.model.runs import attribute_of
from closurescan.model.text import text_of
from closurescan.model.toml_files import Table, Text, form
from closurescan.report.addresses import Addresses

TOKEN_VARIABLE = "CLOSURESCAN_MATRIX_TOKEN"
SERVER = re.compile(r"https?://\S+|[\w-]+(?:\.[\w-]+)+(?::\d+)?")
TOKEN = re.compile(r"[!-~]+")
ROOM = re.compile(r"![!-~]+|#[^\s:]+:[!-~]+")
USER = re.compile(r"@[!-9;-~]{1,200}:[\w.:\[\]-]{1,200}", re.ASCII)
Room = Annotated[str, form(ROOM.pattern, "a room's #alias:server or !id")]


class Route(Table):
    """A route sends the causes of some packages to a room of their own."""

    pattern: Text
    room: Room

    def matches(self, target: str) -> bool:
        attribute = attribute_of(target)
        return any(
            fnmatchcase(name, self.pattern) for name in (attribute, *attribute.split(".")[1:])
        )


@dataclass(frozen=True)
class MatrixSettings:
    """Where and how to post."""

    homeserver: str | None = None
    rooms: tuple[str, ...] = ()  # the first gets summaries, and causes that no route takes
    routes: tuple[Route, ...] = ()
    user: str | None = None  # With one, the secret is its password.
    token_file: str | None = None
    max_pings: int = 5
    opt_out: tuple[str, ...] = ()  # Matrix ids or GitHub handles
    mute_power_level: int = 50
    replies_per_minute: int = 10

    @property
    def all_rooms(self) -> list[str]:
        return list(dict.fromkeys([*self.rooms, *(route.room for route in self.routes)]))

    def room_for(self, culprits: Sequence[str], hurt: Sequence[str]) -> str:
        """By the packages that have to be fixed, and failing that by those that suffer."""
        for targets in (culprits, hurt):
            for route in self.routes:
                if any(map(route.matches, targets)):
                    return route.room
        return self.rooms[0]

    def secret(self) -> str:
        """Read the access token, the JSON of a login, or the user's password."""
        secret = os.environ.get(TOKEN_VARIABLE, "")
        if self.token_file:
            try:
                with open(self.token_file, "rb") as file:
                    secret = text_of(file.read(4096))
            except OSError as error:
                # Not named, in case it is the token that was given for the file.
                raise UsageError(f"cannot read the token file: {error.strerror}") from None
        secret = secret.strip()
        is_password = self.user and secret
        if not (TOKEN.fullmatch(secret) or secret.startswith("{") or is_password):
            raise UsageError(
                f"give an access token, and nothing else, in {TOKEN_VARIABLE} or --token-file"
            )
        return secret


@dataclass(frozen=True)
class MatrixContext:
    """The history that the notifier and the bot report on, and how they show it to the rooms."""

    history: History
    settings: MatrixSettings
    addresses: Addresses
    publisher: Publisher

    @property
    def triage(self) -> Triage:
        return Triage(self.history.database)
