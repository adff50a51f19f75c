"""The history's file: its format, its migrations, and safe ways in."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from closurescan.errors import ClosurescanError, UsageError

_APPLICATION_ID = 0x636C7363  # "clsc"

# The format is the number of migrations applied. Once released, none may change: add another.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL UNIQUE, info TEXT NOT NULL
        )""",
        """CREATE TABLE results (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            place INTEGER NOT NULL, verdict TEXT NOT NULL, result TEXT NOT NULL,
            PRIMARY KEY (run, place)
        )""",
        "CREATE INDEX results_by_verdict ON results (run, verdict)",
        """CREATE TABLE conflicts (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            place INTEGER NOT NULL, finding TEXT NOT NULL,
            PRIMARY KEY (run, place)
        )""",
        # What an unfinished run has done so far.
        """CREATE TABLE checkpoints (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            key TEXT NOT NULL, analysis TEXT NOT NULL,
            PRIMARY KEY (run, key)
        )""",
    ),
    (
        "CREATE TABLE claims (cause TEXT PRIMARY KEY, user TEXT NOT NULL)",
        """CREATE TABLE mutes (
            cause TEXT PRIMARY KEY, user TEXT NOT NULL, until TEXT NOT NULL, reason TEXT NOT NULL
        )""",
        "CREATE TABLE opt_outs (user TEXT PRIMARY KEY)",
        # Each message for Matrix is written here before it is sent.
        """CREATE TABLE outbox (
            id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, room TEXT NOT NULL,
            root TEXT, content TEXT NOT NULL, attempted INTEGER NOT NULL DEFAULT 0, event TEXT
        )""",
        """CREATE TABLE threads (
            room TEXT NOT NULL, cause TEXT NOT NULL, thread TEXT NOT NULL, PRIMARY KEY (room, cause)
        )""",
        "CREATE TABLE announced (room TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (room, run))",
        "CREATE TABLE sync_tokens (account TEXT PRIMARY KEY, token TEXT NOT NULL)",
    ),
    # Results gain fields and kinds. `upgrades` fills them in as older rows are read. An older
    # closurescan would drop them silently, so the new number makes it refuse the file.
    (),
    # Results gain their basis, and findings the real error, two kinds and two clues. An
    # unfinished run is resumed from the cache of results.
    ("DROP TABLE checkpoints",),
    # A run's configuration may say which nightly file it is from, and a thread may be of a forecast.
    (
        # Nights whose sweep has finished, and whose exit status nobody has had yet.
        "CREATE TABLE unreported (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE)",
        """CREATE TABLE patches (
            run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
            cause TEXT NOT NULL, patch BLOB NOT NULL,
            PRIMARY KEY (run, cause)
        )""",
    ),
    # A run records its arguments as pairs, its caches and its former names. A patch is stored
    # for a culprit, and a thread may be of a failed evaluation.
    (),
)


def default_location() -> str:
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(home, "closurescan", "history.sqlite")


class _UnwritableError(ClosurescanError):
    """SQLite could not open the history or its journal for writing."""


class Database:
    """A database is the SQLite file of a history, which it migrates as it opens it."""

    def __init__(self, path: str | None, *, create: bool = False) -> None:
        self.path = path or default_location()
        if not create and not os.path.exists(self.path):
            raise UsageError(f"there is no history at {self.path}: run closurescan sweep first")
        with self._explained():
            os.makedirs(os.path.dirname(os.path.abspath(self.path)), exist_ok=True)
            self._connection = sqlite3.connect(self.path, timeout=120, isolation_level=None)
            self._connection.execute("PRAGMA foreign_keys = ON")
        try:
            self._migrate()
        except ClosurescanError:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def query(self, statement: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._connection.execute(statement, parameters).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained():
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield self._connection

    def _migrate(self) -> None:
        if self._format() == len(MIGRATIONS):
            return
        try:
            self._apply_migrations()
        except _UnwritableError:
            # An older history that cannot be written is still good to read, from a copy.
            original, self._connection = self._connection, sqlite3.connect("", isolation_level=None)
            original.backup(self._connection)
            original.close()
            self._apply_migrations()
            self._connection.execute("PRAGMA query_only = ON")

    def _apply_migrations(self) -> None:
        with self.transaction() as connection:
            for migration in MIGRATIONS[self._format() :]:  # Another process may have been first.
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _format(self) -> int:
        ((application, version, tables),) = self.query(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if application != _APPLICATION_ID and (application or version or tables):
            raise UsageError(f"{self.path} is a database, but not a closurescan history")
        if version > len(MIGRATIONS):
            raise UsageError(
                f"{self.path} is from a newer closurescan (format {version}; this one reads up to"
                f" {len(MIGRATIONS)}): upgrade closurescan. The file is unchanged"
            )
        return int(version)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise UsageError(f"{self.path} is not a history, or is damaged: {error}") from None
            reason = getattr(error, "strerror", None) or error
            message = f"cannot use the history {self.path}: {reason}"
            if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise _UnwritableError(message) from None
            raise ClosurescanError(message) from None
