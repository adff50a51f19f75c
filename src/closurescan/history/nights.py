"""What the history knows of a nightly job: its series, what it has reported, and its patches."""

import os
from collections.abc import Callable, Collection, Mapping

from closurescan.history.history import History
from closurescan.model.runs import NIGHTLY, RunInfo

_MARKS = ("name", NIGHTLY)


class Nights:
    def __init__(self, history: History) -> None:
        self._history = history
        self._database = history.database

    def carry_on(self, planned: RunInfo, last_published: Callable[[], str | None]) -> bool:
        """Tell whether the arguments have changed since the last night.

        A series that has no night yet takes over the runs that lead up to it: from before it had
        its name or its folder, or was swept by hand. `last_published` gives the uid of its site's run.
        """
        if not self._history.runs_in(planned.series):
            runs = [info for info in self._history.runs() if info.subject == planned.subject]
            uid = runs and last_published()
            known = {planned.arguments, *(info.arguments for info in runs if info.uid == uid)}
            marks = {
                key: planned.configuration[key] for key in _MARKS if key in planned.configuration
            }
            self._history.reconfigure((i for i in runs if _leads_up_to(planned, i, known)), marks)
        earlier = self._history.runs_in(planned.series)
        return any(info.arguments != planned.arguments for info in earlier[-1:])

    def reported_before(self, run: RunInfo) -> list[RunInfo]:
        """The earlier runs of its series, less the nights whose exit status nobody has had."""
        unreported = {row[0] for row in self._database.query("SELECT run FROM unreported")}
        return [info for info in self._history.series_of(run)[:-1] if info.id not in unreported]

    def mark_reported(self, run: RunInfo) -> None:
        """The killed nights before it stay passed over, so its comparison is the same later."""
        self._database.query("DELETE FROM unreported WHERE run = ?", run.id)

    def patches_of(self, run: RunInfo) -> dict[str, str]:
        """By cause."""
        rows = self._database.query("SELECT cause, patch FROM patches WHERE run = ?", run.id)
        return {cause: os.fsdecode(patch) for cause, patch in rows}

    def add_patches(self, run: RunInfo, patches: Mapping[str, str]) -> None:
        rows = [(run.id, cause, os.fsencode(patch)) for cause, patch in patches.items()]
        with self._database.transaction() as connection:
            connection.executemany("REPLACE INTO patches VALUES (?, ?, ?)", rows)


def _leads_up_to(planned: RunInfo, run: RunInfo, arguments: Collection[str]) -> bool:
    tonight, then = planned.configuration, run.configuration
    is_of_this_file = then.get(NIGHTLY) in (None, tonight[NIGHTLY])
    has_moved = then.get("file") == tonight.get("file") and run.arguments == planned.arguments
    if run.configuration_name:
        return run.configuration_name == planned.configuration_name and (
            is_of_this_file or has_moved
        )
    return run.arguments in arguments and (is_of_this_file or has_moved)
