"""Sends each message exactly once: it is stored first, and marked only when the server has it."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from closurescan.errors import UsageError
from closurescan.history.database import Database
from closurescan.model.codec import decode, encode
from closurescan.report.matrix.client import Client, RefusedError
from closurescan.report.matrix.messages import in_thread


@dataclass(frozen=True)
class Message:
    """One message, under a key that keeps it from being sent twice."""

    key: str  # also its transaction id
    room: str
    content: dict[str, Any]
    root: str | None = None  # the key of the message whose thread it goes in


@dataclass(frozen=True)
class Thread:
    """What a room has been told about a cause."""

    root: str
    title: str
    series: tuple[str, ...]
    told: dict[str, str] = field(default_factory=dict)  # the state of each attribute
    is_open: bool = True
    bringers: tuple[str, ...] = ()  # the other side of each conflict
    is_shared: bool = False  # Its root is the digest of many causes.


Threads = dict[tuple[str, str], Thread]  # by room and cause, or as stored by room and `thread_key`


def thread_key(series: tuple[str, ...], cause: str) -> str:
    return f"{hashlib.sha256(ascii(series).encode()).hexdigest()[:12]}/{cause}"


def cause_in(thread_key: str) -> str:
    return thread_key.rpartition("/")[2]


class Outbox:
    """Stores each message until it has been sent."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def threads(self) -> Threads:
        rows = self.database.query("SELECT room, cause, thread FROM threads")
        return {(room, cause): decode(Thread, json.loads(text)) for room, cause, text in rows}

    def announced(self, room: str) -> set[str]:
        """The uids of the runs that the room has been told of."""
        rows = self.database.query("SELECT run FROM announced WHERE room = ?", room)
        return {run for (run,) in rows}

    def cause_of_thread(self, event: str) -> str | None:
        rows = self.database.query("SELECT key FROM outbox WHERE event = ?", event)
        roots = {key for (key,) in rows}
        threads = self.threads().items()
        causes = {cause_in(key): thread for (_, key), thread in threads if thread.root in roots}
        if any(thread.is_shared for thread in causes.values()):
            return None  # A thread that small causes share stands for none of them.
        return next(iter(causes), None)

    def add(self, room: str, run: str, messages: Sequence[Message], threads: Threads) -> None:
        with self.database.transaction() as connection:
            added = connection.execute("INSERT OR IGNORE INTO announced VALUES (?, ?)", (room, run))
            if not added.rowcount:  # Another process has just done the same.
                return
            connection.executemany(
                "INSERT OR IGNORE INTO outbox (key, room, root, content) VALUES (?, ?, ?, ?)",
                [(m.key, m.room, m.root, json.dumps(m.content)) for m in messages],
            )
            rows = [(*key, json.dumps(encode(thread))) for key, thread in threads.items()]
            connection.executemany("REPLACE INTO threads VALUES (?, ?, ?)", rows)

    def pending(self, rooms: Sequence[str]) -> list[Message]:
        query = "SELECT key, room, content, root FROM outbox WHERE event IS NULL ORDER BY id"
        rows = (row for row in self.database.query(query) if row[1] in rooms)
        return [Message(key, room, json.loads(content), root) for key, room, content, root in rows]

    def deliver(self, client: Client, rooms: Sequence[str]) -> list[Message]:
        """A room that refuses does not hold up the others, and keeps its messages for next time."""
        client.whoami()  # A fault of the server or the token is then not taken for a room's.
        sent: list[Message] = []
        refusals: list[UsageError] = []
        for room in rooms:
            try:
                room_id = client.join(room)
                for message in self.pending([room]):
                    self._send(client, room_id, message)
                    sent.append(message)
            except RefusedError as error:
                refusals.append(UsageError(f"cannot post in {room}: {error}"))
            except UsageError as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
        return sent

    def _send(self, client: Client, room_id: str, message: Message) -> None:
        query, key, content = self.database.query, message.key, message.content
        ((attempted,),) = query("SELECT attempted FROM outbox WHERE key = ?", key)
        query("UPDATE outbox SET attempted = 1 WHERE key = ?", key)
        if roots := query("SELECT event FROM outbox WHERE key = ? AND event NOTNULL", message.root):
            content = in_thread(content, roots[0][0])
        event = client.send(room_id, key, content, may_be_sent=bool(attempted))
        query("UPDATE outbox SET event = ?, content = '{}' WHERE key = ?", event, key)
