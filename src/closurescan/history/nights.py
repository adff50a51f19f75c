"""What the history knows of a nightly job: its series, what it has reported, and its patches."""

import os
from collections.abc import Mapping

from closurescan.history.history import History
from closurescan.model.runs import CONTINUED_AS, NIGHTLY, RunInfo


class Nights:
    def __init__(self, history: History) -> None:
        self._history = history
        self._database = history.database

    def carry_on(self, planned: RunInfo) -> bool:
        """Bring a nightly file's earlier nights into tonight's series. Tell if its arguments are new."""
        runs = [info for info in self._history.runs() if info.subject == planned.subject]
        own = [info for info in runs if info.series == planned.series]
        unnamed = [info for info in runs if not info.configuration_name]
        if name := planned.configuration_name:
            if not own:  # It has just got its name.
                same = (info for info in unnamed if info.series == _unnamed_series(planned))
                self._history.reconfigure(same, {"name": name})
            return any(info.arguments != planned.arguments for info in own[-1:])
        file = planned.configuration[NIGHTLY]
        nights = [info for info in unnamed if info.configuration.get(NIGHTLY) == file]
        # Nights from before they were marked may be of any file.
        unmarked = [i for i in unnamed if NIGHTLY not in i.configuration and _is_a_night(i)]
        last = next(reversed(nights or ([] if own else unmarked)), None)
        if last is None or last.series == planned.series:
            return False
        earlier = (info for info in (*unmarked, *nights) if info.series == last.series)
        self._history.reconfigure(earlier, {CONTINUED_AS: planned.arguments, NIGHTLY: file})
        return True

    def baseline_of(self, run: RunInfo) -> RunInfo | None:
        """The run before it. A night that was killed before its end is passed over."""
        unreported = {row[0] for row in self._database.query("SELECT run FROM unreported")}
        earlier = self._history.series_of(run)[:-1]
        return next((info for info in reversed(earlier) if info.id not in unreported), None)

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


def _unnamed_series(run: RunInfo) -> tuple[str, ...]:
    return (*run.subject, *filter(None, [run.arguments]))


def _is_a_night(run: RunInfo) -> bool:
    return run.label is not None and not run.is_labelled_by_hand
