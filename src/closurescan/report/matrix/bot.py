"""Listens in the configured rooms, and answers."""

import hashlib
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NoReturn, TypeVar

from closurescan.errors import ClosurescanError
from closurescan.report.matrix.client import Client, RefusedError, UnreachableError
from closurescan.report.matrix.commands import Answer, Commands, NotUnderstoodError, Request
from closurescan.report.matrix.messages import content_of, in_reply, in_thread
from closurescan.report.matrix.outbox import Outbox
from closurescan.report.matrix.settings import MatrixContext

T = TypeVar("T")
_OLDEST_ANSWERED_SECONDS = 300
_PAUSE_SECONDS = 2


class Bot:
    """Listens in rooms, and replies to commands."""

    def __init__(
        self, client: Client, context: MatrixContext, commands: Commands, say: Callable[[str], None]
    ) -> None:
        self._client = client
        self._context = context
        self._commands = commands
        self._say = say
        self._replied: dict[str, deque[float]] = defaultdict(deque)
        self._account = self._patiently(client.whoami)
        self.rooms = [
            self._patiently(partial(client.join, room)) for room in context.settings.all_rooms
        ]
        names = map(re.escape, (self._account, self._account[1:].partition(":")[0], "closurescan"))
        self._addressed = re.compile(
            rf"(?:[@!]?(?:{'|'.join(names)})|!cs)[:,]?(?:\s+|\Z)|!(?=\w)", re.I
        )

    def run(self, on_ready: Callable[[], None]) -> NoReturn:
        query = self._context.history.database.query
        stored = query("SELECT token FROM sync_tokens WHERE account = ?", self._account)
        if stored:
            ((since,),) = stored
        else:  # The first sync holds messages from before our time, so only its token is kept.
            since = self._sync(None)["next_batch"]
        on_ready()
        while True:
            query("REPLACE INTO sync_tokens VALUES (?, ?)", self._account, since)
            try:
                update = self._sync(since)
            except RefusedError:  # The server no longer knows the token.
                time.sleep(_PAUSE_SECONDS)
                since = self._sync(None)["next_batch"]
                continue
            for room_id, room in update.get("rooms", {}).get("join", {}).items():
                if room_id in self.rooms:
                    self._read(room_id, room.get("timeline", {}).get("events", ()))
            since = update["next_batch"]

    def _read(self, room_id: str, events: Iterable[dict[str, Any]]) -> None:
        for event in events:
            try:
                self._patiently(partial(self._consider, room_id, event))
            except RefusedError as error:
                self._say(f"cannot answer in {room_id}: {error}")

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
        sender, content = event["sender"], event.get("content", {})
        is_old = time.time() - event["origin_server_ts"] / 1000 > _OLDEST_ANSWERED_SECONDS
        text = _new_text(content)
        if sender == self._account or is_old or not text or not self._may_reply_to(sender):
            return
        root = _thread_root(content)
        answer = self._answer(room_id, sender, text, root)
        if answer is None:
            return
        question = event["event_id"]
        if root:
            reply = in_thread(content_of(answer), root, question)
        else:
            reply = in_reply(content_of(answer), question)
        # It is named after the question, so that a restart cannot answer that twice.
        self._client.send(room_id, hashlib.sha256(question.encode()).hexdigest(), reply)
        self._replied[sender].append(time.monotonic())

    def _answer(self, room_id: str, sender: str, text: str, root: str | None) -> Answer | None:
        address = self._addressed.match(text)
        if address:
            text = text[address.end() :]
        command, argument, *_ = [*text.split(None, 1), "", ""]
        cause = Outbox(self._context.history.database).cause_of_thread(root) if root else None
        power_level = partial(self._client.power_level, room_id, sender)
        request = Request(sender, argument, cause, power_level)
        try:
            return self._commands.answer(command.lower() or "help", request)
        except (UnreachableError, RefusedError):
            raise
        except NotUnderstoodError as error:
            if address and address[0] != "!":  # A bare `!word` may be meant for another bot.
                return [[str(error)]]
        except ClosurescanError as error:
            self._say(str(error))  # It names files of this machine, so it is not for the room.
            if address:
                return [["I have no finished run to answer from."]]
        return None

    def _may_reply_to(self, user: str) -> bool:
        times = self._replied[user]
        while times and time.monotonic() - times[0] > 60:
            times.popleft()
        return len(times) < self._context.settings.replies_per_minute


def _new_text(content: dict[str, Any]) -> str | None:
    """Notices are from other bots, and an edit would be answered a second time."""
    match content:
        case {"m.relates_to": {"rel_type": "m.replace"}}:
            return None
        case {"msgtype": "m.text", "body": str(body)}:
            # A reply may begin with a quote.
            return re.sub(r"\A(?:>[^\n]*\n)+\n", "", body).strip()
    return None


def _thread_root(content: dict[str, Any]) -> str | None:
    match content.get("m.relates_to"):
        case {"rel_type": "m.thread", "event_id": str(root)} if root.isascii():
            return root
    return None
