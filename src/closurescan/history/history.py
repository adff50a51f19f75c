"""Recorded runs. A run counts only once its last transaction has marked it finished."""

import fcntl
import json
import os
import sqlite3
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self, TypeVar

from closurescan.errors import ClosurescanError, FormatError, UsageError
from closurescan.history.database import Database
from closurescan.history.upgrades import upgraded, upgraded_finding, upgraded_info
from closurescan.model.codec import decode, encode
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.results import PackageResult, ReasonKind
from closurescan.model.runs import NIGHTLY, Run, RunInfo, attribute_of
from closurescan.model.text import listed

T = TypeVar("T")
LATEST, PREVIOUS = "latest", "previous"


def now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def newest(oldest_first: Sequence[T]) -> T | None:
    return oldest_first[-1] if oldest_first else None


class History:
    """A history records, finds and prunes the runs in one database file."""

    def __init__(self, path: str | None, *, create: bool = False) -> None:
        self.database = Database(path, create=create)
        self._lock_file: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
        if self._lock_file is not None:
            os.close(self._lock_file)

    def runs(self) -> list[RunInfo]:
        """List the runs, oldest first, finished or not."""
        infos = []
        for number, text in self.database.query("SELECT id, info FROM runs"):
            infos.append(replace(upgraded_info(self._decoded(RunInfo, text)), id=number))
        return sorted(infos, key=lambda info: (info.time, info.id))

    def runs_in(self, series: tuple[str, ...]) -> list[RunInfo]:
        return [info for info in self.runs() if info.series == series]

    def finished_in(self, series: tuple[str, ...]) -> list[RunInfo]:
        return [info for info in self.runs_in(series) if info.finished]

    def series_of(self, run: RunInfo) -> list[RunInfo]:
        """List the finished runs of its series, up to and with this one."""
        finished = self.finished_in(run.series)
        return finished[: [info.id for info in finished].index(run.id) + 1]

    def find(self, reference: str | None, *, unfinished: bool = False) -> RunInfo:
        """Find a run by its label (the newest that finished), its id, `latest` or `previous`."""
        runs = self.runs()[::-1]
        named = [info for info in runs if info.label == reference and reference is not None]
        named = named or [info for info in runs if str(info.id) == reference]
        for info in named:
            if info.finished:
                return info
        if named and unfinished:
            return named[0]
        if named:
            raise UsageError(
                f"the run {reference} did not finish: run the same sweep again to resume it"
            )
        finished = [info for info in runs if info.finished]
        if not finished:
            raise UsageError(f"{self.database.path} has no finished run")
        if reference in (None, LATEST):
            return finished[0]
        if reference == PREVIOUS and (earlier := self.series_of(finished[0])[:-1]):
            return earlier[-1]
        known = listed(list(dict.fromkeys(info.label or str(info.id) for info in finished)), 6)
        raise UsageError(f"there is no run '{reference}'; there are {known}")

    def configurations(self, named: Collection[str] = ()) -> list[str | None]:
        """The configurations in use that have a finished run, or just None if runs have no name.

        `named` are those of the nightly file, where that is at hand.
        """
        finished = [info for info in self.runs() if info.finished]
        names = sorted({info.configuration_name or "" for info in finished} - {""})
        if named:
            names = [name for name in named if name in names]
        elif finished and not finished[-1].configuration_name:
            names = []
        return [*names] or [None]

    def latest_of(self, configuration: str | None) -> RunInfo:
        """The newest finished run of a named configuration. Failing that, the newest of all."""
        if configuration:
            for info in reversed(self.runs()):
                if info.finished and info.configuration_name == configuration:
                    return info
        return self.find(None)

    def load(
        self, info: RunInfo, verdicts: Iterable[Verdict] = Verdict, *, only_causes: bool = False
    ) -> Run:
        """`only_causes` leaves out each package that has evaluated and has no cause of any kind."""
        packages = self.database.query(
            "SELECT result FROM results WHERE run = ?"
            " AND verdict IN (SELECT value FROM json_each(?))"
            " AND (NOT ? OR verdict IN ('broken', 'at-risk')"
            " OR json_array_length(result, '$.forecast.causes')"
            " OR NOT json_array_length(result, '$.outputs')) ORDER BY place",
            *(info.id, json.dumps(list(verdicts)), only_causes),
        )
        conflicts = self.database.query(
            "SELECT finding FROM conflicts WHERE run = ? ORDER BY place", info.id
        )
        return Run(
            info,
            tuple(upgraded(self._decoded(PackageResult, row[0])) for row in packages),
            tuple(upgraded_finding(self._decoded(Finding, row[0])) for row in conflicts),
        )

    def targets(self, info: RunInfo, verdict: Verdict, basis: Basis | None = None) -> list[str]:
        query = (
            # Asked for two fields, SQLite leaves them as JSON, and so leaves odd names whole.
            "SELECT json_extract(result, '$.target', '$.verdict') FROM results"
            " WHERE run = ?1 AND verdict = ?2"
            " AND (?3 IS NULL OR ifnull(json_extract(result, '$.basis'), 'model') = ?3)"
        )
        rows = self.database.query(query, info.id, verdict, basis)
        return [json.loads(row[0])[0] for row in rows]

    def update(self, runs: Iterable[RunInfo]) -> None:
        with self.database.transaction() as connection:
            for info in runs:
                _update(connection, info)

    def what_has_worked(self, series: tuple[str, ...]) -> dict[str, str]:
        """Give `worked` of each attribute, as the last finished run of a series has it."""
        last = newest(self.finished_in(series))
        if last is None:
            return {}
        query = "SELECT json_extract(result, '$.target', '$.worked') FROM results WHERE run = ?"
        rows = (json.loads(row[0]) for row in self.database.query(query, last.id))
        return {attribute_of(target): worked for target, worked in rows if worked}

    def with_what_lasts(self, run: Run) -> Run:
        """A package that does not evaluate keeps its last maintainers, and what has worked of it."""
        absent = {p.target for p in run.packages if not p.outputs and not p.maintainers}
        earlier = [info for info in self.finished_in(run.info.series) if info.time <= run.info.time]
        if not absent or not earlier:
            return run
        before = {attribute_of(p.target): p for p in self.load(earlier[-1]).packages}
        packages = []
        for package in run.packages:
            last = before.get(attribute_of(package.target))
            if last and package.target in absent and package.reason_kind is not ReasonKind.REMOVED:
                packages.append(replace(package, maintainers=last.maintainers, worked=last.worked))
            else:
                packages.append(package)
        return replace(run, packages=tuple(packages))

    def failed_since(self, run: RunInfo | None) -> RunInfo | None:
        """Give the newest run of its series, or of all, if that has ended without finishing."""
        last = newest(self.runs_in(run.series) if run else self.runs())
        if last and self.has_failed(last):
            return last
        return None

    def has_failed(self, run: RunInfo) -> bool:
        return not run.finished and bool(run.failure or not self._is_running(run))

    def _is_running(self, run: RunInfo) -> bool:
        try:
            is_free = self._claim(run)
            if is_free and self._lock_file is not None:  # or nobody could resume it
                fcntl.lockf(self._lock_file, fcntl.LOCK_UN, 1, run.id)
            return not is_free
        except OSError:  # The history is read-only here, so nobody here is writing to it.
            return False

    def add(self, run: Run) -> RunInfo | None:
        """Add a finished run from elsewhere. Return None if it is here already."""
        run = self.with_what_lasts(replace(run, info=upgraded_info(run.info)))
        if not run.info.uid:
            # It is known only by its results, and those may return, as a failure can.
            last = newest(self.finished_in(run.info.series))
            is_same = last and self.load(last).packages == tuple(map(upgraded, run.packages))
            if last and is_same and run.info.label in (None, last.label):
                return None
            run = replace(run, info=replace(run.info, uid=str(uuid.uuid4())))
        with self.database.transaction() as connection:
            if connection.execute("SELECT 1 FROM runs WHERE uid = ?", (run.info.uid,)).fetchone():
                return None
            return _store(connection, replace(run, info=_insert(connection, run.info)))

    def prune(
        self,
        keep: int,
        series: tuple[str, ...] | None = None,
        spare: Sequence[RunInfo] = (),
        *,
        labelled_too: bool = False,
    ) -> list[RunInfo]:
        """Keep the newest finished runs of each series, and whatever is newer or running.

        A run that somebody has labelled is a baseline, and is kept besides.
        """
        newer: Counter[tuple[str, ...]] = Counter()
        removed: list[RunInfo] = []
        for info in reversed(self.runs()):
            is_baseline = info.finished and info.is_labelled_by_hand and not labelled_too
            is_spared = is_baseline or info in spare
            is_old = newer[info.series] >= (keep if info.finished else 1) and not is_spared
            if is_old and series in (None, info.series) and (info.finished or self._claim(info)):
                removed.insert(0, info)
            if info.finished and not is_baseline:
                newer[info.series] += 1
        with self.database.transaction() as connection:
            connection.executemany("DELETE FROM runs WHERE id = ?", [(i.id,) for i in removed])
        if removed:
            # This fails without room for a copy. The free pages are reused all the same.
            with suppress(ClosurescanError):
                self.database.query("VACUUM")
        return removed

    @contextmanager
    def recording(self, planned: RunInfo) -> Iterator["Recording"]:
        """Start a run, or resume an unfinished run of the same sweep that nobody is running."""
        wanted = replace(planned, uid=str(uuid.uuid4()), started=now())
        with self.database.transaction() as connection:
            if abandoned := self._claim_unfinished(wanted):
                info = replace(abandoned, started=wanted.started, failure=None)
                _update(connection, info)
            else:
                info = _insert(connection, wanted)
                self._claim(info)
        recording = Recording(self, info, is_resumed=abandoned is not None)
        try:
            yield recording
        except ClosurescanError as error:
            with suppress(ClosurescanError):
                self.update([replace(recording.info, failure=str(error))])
            raise

    def _claim_unfinished(self, wanted: RunInfo) -> RunInfo | None:
        sweep = (wanted.label, wanted.sets, wanted.configuration)
        for info in reversed(self.runs_in(wanted.series)):
            is_same = (info.label, info.sets, info.configuration) == sweep
            if is_same and info.finished is None and self._claim(info):
                return info
        return None

    def _claim(self, run: RunInfo) -> bool:
        """One byte of a side file stands for each run. The kernel frees it however we end."""
        try:
            if self._lock_file is None:
                path = f"{os.path.realpath(self.database.path)}.lock"
                self._lock_file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.lockf(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, run.id)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _decoded(self, shape: type[T], text: str) -> T:
        try:
            return decode(shape, json.loads(text))
        except (FormatError, ValueError) as error:
            raise UsageError(f"{self.database.path} is damaged: {error}") from None


@dataclass
class Recording:
    """A recording is a run that is under way. It counts once `finish` has stored its results."""

    history: History
    info: RunInfo
    is_resumed: bool

    def finish(self, packages: Iterable[PackageResult], conflicts: Iterable[Finding]) -> Run:
        run = Run(replace(self.info, finished=now()), tuple(packages), tuple(conflicts))
        run = self.history.with_what_lasts(run)
        with self.history.database.transaction() as connection:
            if NIGHTLY in run.info.configuration:
                connection.execute("INSERT INTO unreported VALUES (?)", (run.info.id,))
            return replace(run, info=_store(connection, run))


def _text(value: object) -> str:
    return json.dumps(encode(value), separators=(",", ":"))


def _insert(connection: sqlite3.Connection, info: RunInfo) -> RunInfo:
    cursor = connection.execute(
        "INSERT INTO runs (uid, info) VALUES (?, ?)", (info.uid, _text(info))
    )
    return replace(info, id=cursor.lastrowid or 0)


def _update(connection: sqlite3.Connection, info: RunInfo) -> None:
    connection.execute("UPDATE runs SET info = ? WHERE id = ?", (_text(info), info.id))


def _store(connection: sqlite3.Connection, run: Run) -> RunInfo:
    info = replace(run.info, counts=dict(Counter(str(p.verdict) for p in run.packages)))
    results = ((info.id, n, p.verdict.value, _text(p)) for n, p in enumerate(run.packages))
    conflicts = ((info.id, n, _text(finding)) for n, finding in enumerate(run.conflicts))
    connection.executemany("INSERT INTO results VALUES (?, ?, ?, ?)", results)
    connection.executemany("INSERT INTO conflicts VALUES (?, ?, ?)", conflicts)
    _update(connection, info)
    return info
