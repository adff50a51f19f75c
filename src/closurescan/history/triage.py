"""Who has claimed or muted a cause, and who wants no pings."""

from dataclasses import dataclass
from datetime import date

from closurescan.history.database import Database


@dataclass(frozen=True)
class Mute:
    """A mute stops the pings for a cause until a date."""

    user: str
    until: str  # the last day, as YYYY-MM-DD
    reason: str


class Triage:
    """Triage records who has claimed or muted each cause."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def claims(self) -> dict[str, str]:
        """Give the user who has claimed each cause."""
        return dict(self._database.query("SELECT cause, user FROM claims"))

    def mutes(self) -> dict[str, Mute]:
        """Give each cause's mute, if that has not ended."""
        query = "SELECT cause, user, until, reason FROM mutes WHERE until >= ?"
        rows = self._database.query(query, date.today().isoformat())
        return {cause: Mute(*fields) for cause, *fields in rows}

    def opted_out(self) -> set[str]:
        return {row[0] for row in self._database.query("SELECT user FROM opt_outs")}

    def set_claim(self, cause: str, user: str | None) -> None:
        if user is None:
            self._database.query("DELETE FROM claims WHERE cause = ?", cause)
        else:
            self._database.query("REPLACE INTO claims VALUES (?, ?)", cause, user)

    def set_mute(self, cause: str, mute: Mute | None) -> None:
        if mute is None:
            self._database.query("DELETE FROM mutes WHERE cause = ?", cause)
        else:
            self._database.query(
                "REPLACE INTO mutes VALUES (?, ?, ?, ?)", cause, mute.user, mute.until, mute.reason
            )

    def set_opt_out(self, user: str, *, opted_out: bool) -> None:
        if opted_out:
            self._database.query("REPLACE INTO opt_outs VALUES (?)", user)
        else:
            self._database.query("DELETE FROM opt_outs WHERE user = ?", user)
