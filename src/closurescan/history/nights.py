"""What the history knows of a nightly job: its series, what it has reported, and its patches."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from closurescan.history.diff import Diff
from closurescan.history.history import History, newest
from closurescan.history.last_known import diff_since
from closurescan.model.runs import NIGHTLY, RunInfo, attribute_of

_MARKS = ("name", NIGHTLY)  # These keys of a configuration say which series a night is of.


class Nights:
    """Reads and writes the parts of a history that only `nightly` writes."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._database = history.database

    def carry_on(
        self,
        planned: RunInfo,
        names: Collection[str | None],
        last_published: Callable[[], str | None],
    ) -> RunInfo | None:
        """Return the last run of the planned one's series, if there is any.

        A series that has no night yet takes over the runs that lead up to it: from before it had
        its name or its folder, or was swept by hand. `names` are those of the file's
        configurations, and `last_published` gives the uid of its site's run.
        """
        if not self._history.runs_in(planned.series):
            runs = [info for info in self._history.runs() if info.subject == planned.subject]
            uid = last_published() if runs else None
            known = {info.arguments_digest for info in runs if info.uid == uid}
            known.add(planned.arguments_digest)
            leading = [info for info in runs if _leads_up_to(planned, info, known)]
            if not leading:
                leading = _renamed_to(planned, runs, names)
            self._history.update(_taken_over(info, planned) for info in leading)
        return newest(self._history.runs_in(planned.series))

    def reported_before(self, run: RunInfo) -> list[RunInfo]:
        """The earlier runs of its series, less the nights whose exit status nobody has had."""
        unreported = {row[0] for row in self._database.query("SELECT run FROM unreported")}
        return [info for info in self._history.series_of(run)[:-1] if info.id not in unreported]

    def diff_to_report(self, run: RunInfo, against: RunInfo | None = None) -> Diff:
        return diff_since(self._history, run, self.reported_before(run), against)

    def mark_reported(self, run: RunInfo) -> None:
        """The killed nights before it stay passed over, so its comparison is the same later."""
        self._database.query("DELETE FROM unreported WHERE run = ?", run.id)

    def patches_of(self, run: RunInfo) -> dict[str, str]:
        """By cause, or by `patch_key` where the culprit is known."""
        rows = self._database.query("SELECT cause, patch FROM patches WHERE run = ?", run.id)
        return {cause: os.fsdecode(patch) for cause, patch in rows}

    def add_patches(self, run: RunInfo, patches: Mapping[str, str]) -> None:
        rows = [(run.id, cause, os.fsencode(patch)) for cause, patch in patches.items()]
        with self._database.transaction() as connection:
            connection.executemany("REPLACE INTO patches VALUES (?, ?, ?)", rows)


def _leads_up_to(planned: RunInfo, run: RunInfo, arguments: Collection[str]) -> bool:
    tonight, then = planned.configuration, run.configuration
    is_of_this_file = then.get(NIGHTLY) in (None, tonight[NIGHTLY])
    has_moved = (
        then.get("file") == tonight.get("file") and run.arguments_digest == planned.arguments_digest
    )
    if not is_of_this_file and not has_moved:
        return False
    if run.configuration_name:
        return run.configuration_name == planned.configuration_name
    return run.arguments_digest in arguments


def _renamed_to(
    planned: RunInfo, runs: list[RunInfo], names: Collection[str | None]
) -> list[RunInfo]:
    """Find the nights of a configuration that the file no longer names, and that last had these arguments."""
    by_name: dict[str, list[RunInfo]] = {}
    for info in runs:
        is_of_this_file = info.configuration.get(NIGHTLY) == planned.configuration[NIGHTLY]
        if is_of_this_file and info.configuration_name and info.configuration_name not in names:
            by_name.setdefault(info.configuration_name, []).append(info)
    for nights in by_name.values():
        if nights[-1].arguments_digest == planned.arguments_digest:
            return nights
    return []


def _taken_over(run: RunInfo, planned: RunInfo) -> RunInfo:
    """A night that was published under another name leaves that name's addresses behind."""
    configuration = {key: value for key, value in run.configuration.items() if key not in _MARKS}
    configuration |= {key: value for key, value in planned.configuration.items() if key in _MARKS}
    names = list(run.former_names)
    if NIGHTLY in run.configuration and run.configuration_name != planned.configuration_name:
        names.append(run.configuration_name or "")
    former = (name for name in dict.fromkeys(names) if name != (planned.configuration_name or ""))
    return replace(run, configuration=configuration, former_names=tuple(former))


def patch_key(cause: str, culprit: str) -> str:
    return f"{cause} {attribute_of(culprit)}"
