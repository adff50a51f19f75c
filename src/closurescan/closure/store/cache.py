"""The facts cache. Losing it costs time and nothing else, so no fault of it ends a scan."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import zstandard

from closurescan import limits
from closurescan.errors import UsageError

# Raise this when a change to any stored fact makes the old ones wrong.
FORMAT = 5
_SCHEMA = """
CREATE TABLE IF NOT EXISTS facts (
    key TEXT NOT NULL, kind TEXT NOT NULL, name BLOB NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (key, kind, name)
);
CREATE TABLE IF NOT EXISTS uses (key TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;
"""
_DEFAULT_MIB = 4096
_DEFAULT_SCRATCH_MIB = 20_480
# Each row is weighed with what its index takes.
_PRUNE = """
DELETE FROM facts WHERE key IN (
    SELECT key FROM (
        SELECT key, sum(sum(length(data) + 2 * (length(key) + length(name)) + 64))
            OVER (ORDER BY max(time) DESC, key) AS size
        FROM facts LEFT JOIN uses USING (key) GROUP BY key
    ) WHERE size > ?
)"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

Row = tuple[str, str, bytes, bytes]


def cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "closurescan")


def default_location() -> str:
    return os.path.join(cache_folder(), f"facts-{FORMAT}.sqlite")


def size_limit() -> int:
    return _size_from("CLOSURESCAN_CACHE_MIB", _DEFAULT_MIB)


def scratch_limit() -> int:
    return _size_from("CLOSURESCAN_SCRATCH_MIB", _DEFAULT_SCRATCH_MIB)


def _size_from(variable: str, default_mib: int) -> int:
    text = os.environ.get(variable, str(default_mib))
    if not text.isdecimal():
        raise UsageError(f"{variable} must be a whole number, not '{text}'")
    return int(text) * limits.MIB


class FactsCache:
    """Facts by key (a NAR hash, mostly), kind and file name. For use by one thread."""

    def __init__(self, path: str, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._pending: dict[tuple[str, str, bytes], bytes] = {}
        self._used: dict[str, bool] = {}  # keys, and whether their use has been recorded
        self._connection: sqlite3.Connection | None = None
        self._replaced = False
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor()

    def get(self, key: str, kind: str, name: str = "") -> bytes | None:
        address = (key, kind, os.fsencode(name))
        self._used.setdefault(key, False)
        if address in self._pending:
            return self._pending[address]
        try:
            query = "SELECT data FROM facts WHERE key = ? AND kind = ? AND name = ?"
            row = self._database().execute(query, address).fetchone()
            return self._decompressor.decompress(row[0]) if row else None
        except sqlite3.Error as error:
            self._recover(error)
        except (zstandard.ZstdError, TypeError, MemoryError):
            pass  # A damaged row is worked out and written again.
        return None

    def has(self, key: str, kind: str) -> bool:
        try:
            query = "SELECT 1 FROM facts WHERE key = ? AND kind = ? AND name = ?"
            return self._database().execute(query, (key, kind, b"")).fetchone() is not None
        except sqlite3.Error as error:
            self._recover(error)
            return False

    def put(self, key: str, kind: str, name: str, data: bytes) -> None:
        """Kept in memory until `flush`."""
        self._used.setdefault(key, False)
        self._pending[key, kind, os.fsencode(name)] = data

    def row(self, key: str, kind: str, name: str, data: bytes) -> Row:
        return key, kind, os.fsencode(name), self._compressor.compress(data)

    def flush(self) -> None:
        pending, self._pending = self._pending, {}
        rows = [(*at, self._compressor.compress(data)) for at, data in pending.items()]
        if rows or not all(self._used.values()):
            self.write(lambda: rows)

    def write(self, rows: Callable[[], Iterable[Row]]) -> None:
        """All of the rows or none. They are asked for again after a fault."""
        for _ in range(3):
            try:
                with self._database() as database:
                    database.executemany("REPLACE INTO facts VALUES (?, ?, ?, ?)", rows())
                    now = int(time.time())
                    uses = [
                        (key, now) for key, is_recorded in self._used.items() if not is_recorded
                    ]
                    database.executemany("REPLACE INTO uses VALUES (?, ?)", uses)
                self._used = dict.fromkeys(self._used, True) if len(self._used) < 10_000 else {}
                return
            except sqlite3.Error as error:
                self._recover(error)

    def prune(self) -> None:
        """If it has outgrown its limit, drop what was used longest ago, and leave a quarter free."""
        self.flush()
        limit = size_limit()
        try:
            database = self._database()
            (size,) = database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if size <= limit:
                return
            with database:
                database.execute(_PRUNE, (limit * 3 // 4,))
                database.execute("DELETE FROM uses WHERE key NOT IN (SELECT key FROM facts)")
            database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            self._recover(error)

    def close(self) -> None:
        """It opens again when next used. No connection may be carried across a fork."""
        self.flush()
        if self._connection is not None and self._path:
            self._connection.close()
            self._connection = None

    def _database(self) -> sqlite3.Connection:
        while self._connection is None:
            try:
                self._connection = _connect(self._path)
            except (sqlite3.Error, OSError) as error:
                if not self._path:
                    raise
                self._recover(error)
        return self._connection

    def _recover(self, error: Exception) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
        if not self._path:
            return
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED and not self._replaced:
            self._warn(f"the facts cache {self._path} was damaged, and is being made anew")
            self._replaced = True
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    os.unlink(self._path + suffix)
        else:
            reason = getattr(error, "strerror", None) or error
            self._warn(f"cannot use the facts cache {self._path} ({reason}); going on without it")
            self._path = ""  # to SQLite, a private temporary database


def _connect(path: str) -> sqlite3.Connection:
    if path:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    connection = sqlite3.connect(path, timeout=120, isolation_level="IMMEDIATE")
    try:
        connection.execute("PRAGMA synchronous = OFF")
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        with suppress(sqlite3.OperationalError):  # Another process is making the same switch.
            connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(_SCHEMA)
    except sqlite3.Error:
        connection.close()
        raise
    return connection
