"""Listens in the configured rooms, and answers."""

import hashlib
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NoReturn, TypeVar

from closurescan.errors import ClosurescanError
from closurescan.history.history import History
from closurescan.history.public import Publisher
from closurescan.report.addresses import Addresses
from closurescan.report.matrix.client import Client, RefusedError, UnreachableError
from closurescan.report.matrix.commands import Answer, Commands, NotUnderstoodError, Request
from closurescan.report.matrix.messages import bold, content_of, in_thread
from closurescan.report.matrix.outbox import Outbox
from closurescan.report.matrix.settings import MatrixSettings

T = TypeVar("T")
_OLDEST_ANSWERED_SECONDS = 300
_PAUSE_SECONDS = 2


class Answers:
    """Answers the bot's commands from the history."""

    def __init__(
        self,
        history: History,
        settings: MatrixSettings,
        addresses: Addresses,
        publisher: Publisher,
        configurations: Collection[str] = (),
    ) -> None:
        """`configurations` are those that the nightly file names. By default, all that have run."""
        self._history = history
        self._settings = settings
        self._addresses = addresses
        self._publisher = publisher
        self._named = configurations
        self._commands: dict[str | None, Commands] = {}

    def to(self, command: str, request: Request) -> Answer:
        answers: dict[str | None, Answer] = {}
        complaints = []
        for name in (names := self._history.configurations(self._named)):
            try:
                answers[name] = self._commands_of(name).answer(command, request)
            except NotUnderstoodError as complaint:
                complaints.append(complaint)
        if not answers:
            raise complaints[0]
        first = next(iter(answers.values()))
        if all(answers.get(name) == first for name in names):
            return first
        return [line for name, lines in answers.items() for line in ([bold(f"In {name}:")], *lines)]

    def _commands_of(self, name: str | None) -> Commands:
        if name not in self._commands:
            addresses = self._addresses.within(name)
            self._commands[name] = Commands(
                self._history, self._settings, addresses, self._publisher, name
            )
        return self._commands[name]


class Bot:
    """Listens in rooms, and replies to commands."""

    def __init__(
        self,
        client: Client,
        history: History,
        settings: MatrixSettings,
        answers: Answers,
        say: Callable[[str], None],
    ) -> None:
        self._client = client
        self._database = history.database
        self._settings = settings
        self._say = say
        self._answers = answers
        self._replied: dict[str, deque[float]] = defaultdict(deque)
        self._account = self._patiently(client.whoami)
        self.rooms = [self._patiently(partial(client.join, room)) for room in settings.all_rooms]
        names = map(re.escape, (self._account, self._account[1:].partition(":")[0], "closurescan"))
        self._addressed = re.compile(
            rf"(?:[@!]?(?:{'|'.join(names)})|!cs)[:,]?(?:\s+|\Z)|!(?=\w)", re.I
        )

    def run(self, on_ready: Callable[[], None]) -> NoReturn:
        stored = self._database.query(
            "SELECT token FROM sync_tokens WHERE account = ?", self._account
        )
        # The first sync holds messages from before our time, so only its token is kept.
        since = stored[0][0] if stored else self._sync(None)["next_batch"]
        on_ready()
        while True:
            self._database.query("REPLACE INTO sync_tokens VALUES (?, ?)", self._account, since)
            try:
                update = self._sync(since)
            except RefusedError:  # The server no longer knows the token.
                time.sleep(_PAUSE_SECONDS)
                update = {"next_batch": self._sync(None)["next_batch"]}
            for room_id, room in update.get("rooms", {}).get("join", {}).items():
                for event in (
                    room.get("timeline", {}).get("events", ()) if room_id in self.rooms else ()
                ):
                    try:
                        self._patiently(partial(self._consider, room_id, event))
                    except RefusedError as error:
                        self._say(f"cannot answer in {room_id}: {error}")
            since = update["next_batch"]

    def _sync(self, since: str | None) -> dict[str, Any]:
        return self._patiently(partial(self._client.sync, self.rooms, since))

    def _patiently(self, request: Callable[[], T]) -> T:
        complained = False
        while True:
            try:
                return request()
            except UnreachableError as error:
                if not complained:
                    self._say(f"{error}; trying again")
                complained = True
                time.sleep(_PAUSE_SECONDS)

    def _consider(self, room_id: str, event: dict[str, Any]) -> None:
        content, sender = event.get("content", {}), event["sender"]
        body, relation = content.get("body"), content.get("m.relates_to")
        relation = relation if isinstance(relation, dict) else {}
        is_old = time.time() - event["origin_server_ts"] / 1000 > _OLDEST_ANSWERED_SECONDS
        # Notices are from other bots, and an edit would be answered a second time.
        is_new_text = content.get("msgtype") == "m.text" and relation.get("rel_type") != "m.replace"
        if sender == self._account or is_old or not is_new_text or not isinstance(body, str):
            return
        if not self._may_reply_to(sender):
            return
        root = relation.get("event_id") if relation.get("rel_type") == "m.thread" else None
        root = root if isinstance(root, str) and root.isascii() else None
        answer = self._answer(room_id, sender, body, root)
        if answer is None:
            return
        if root:
            answer = in_thread(answer, root, event["event_id"])
        else:
            answer["m.relates_to"] = {"m.in_reply_to": {"event_id": event["event_id"]}}
        # Named after the question, so that a restart cannot answer it twice.
        self._client.send(room_id, hashlib.sha256(event["event_id"].encode()).hexdigest(), answer)
        self._replied[sender].append(time.monotonic())

    def _answer(
        self, room_id: str, sender: str, body: str, root: str | None
    ) -> dict[str, Any] | None:
        text = re.sub(r"\A(?:>[^\n]*\n)+\n", "", body).strip()  # A reply may quote what it is to.
        address = self._addressed.match(text)
        name, argument, *_ = [*text[address.end() if address else 0 :].split(None, 1), "", ""]
        cause = Outbox(self._database).cause_of_thread(root) if root else None
        request = Request(
            sender, argument, cause, partial(self._client.power_level, room_id, sender)
        )
        is_for_us = address is not None and address[0] != "!"
        try:
            return content_of(self._answers.to(name.lower() or "help", request)) if text else None
        except (UnreachableError, RefusedError):
            raise
        except NotUnderstoodError as error:
            return content_of([[str(error)]]) if is_for_us else None
        except ClosurescanError as error:
            self._say(str(error))  # It names files of this machine, so it is not for the room.
            return content_of([["I have no finished run to answer from."]]) if address else None

    def _may_reply_to(self, user: str) -> bool:
        times = self._replied[user]
        while times and time.monotonic() - times[0] > 60:
            times.popleft()
        return len(times) < self._settings.replies_per_minute
