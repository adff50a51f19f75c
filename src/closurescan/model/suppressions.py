"""Accepted findings: they stay visible, and do not fail the run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from closurescan.errors import UsageError
from closurescan.model.findings import Acceptance, Finding
from closurescan.model.fingerprints import fingerprints_of
from closurescan.model.results import PackageResult
from closurescan.model.toml_files import read_toml, reject_unknown_keys


@dataclass(frozen=True)
class Suppressions:
    """The findings that a user has accepted."""

    by_fingerprint: dict[str, Acceptance] = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | None, warn: Callable[[str], None]) -> "Suppressions":
        if path is None:
            return cls()
        document = read_toml(path)
        reject_unknown_keys(document, ["accept"], path)
        entries = document.get("accept", [])
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise UsageError(f"{path}: start each entry with [[accept]]")
        accepted = {}
        for number, entry in enumerate(entries, 1):
            where = f"{path}, [[accept]] number {number}"
            fingerprint, reason, until = _parse(entry, where)
            if until and until < date.today():
                warn(f"{where} ended on {until}, so {fingerprint} counts again")
            else:
                accepted[fingerprint] = Acceptance(reason, until.isoformat() if until else None)
        return cls(accepted)

    def apply(self, result: PackageResult) -> PackageResult:
        return replace(result, findings=tuple(map(self.mark, result.findings)))

    def mark(self, finding: Finding) -> Finding:
        current, former = fingerprints_of(finding)
        acceptance = self.by_fingerprint.get(current) or self.by_fingerprint.get(former)
        return finding.replace(accepted=acceptance)


def _parse(entry: dict[str, object], where: str) -> tuple[str, str, date | None]:
    reject_unknown_keys(entry, ["fingerprint", "reason", "until"], where)
    fingerprint, reason, until = entry.get("fingerprint"), entry.get("reason"), entry.get("until")
    if not isinstance(fingerprint, str) or not re.fullmatch(r"(?i)\s*[0-9a-f]{16}\s*", fingerprint):
        raise UsageError(
            f"{where}: 'fingerprint' must be the 16 digits that a scan prints, in quotes"
        )
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError(f"{where}: 'reason' must say why the finding is accepted")
    if isinstance(until, datetime):
        until = until.date()
    if until is not None and not isinstance(until, date):
        try:
            until = date.fromisoformat(str(until).strip())
        except ValueError:
            raise UsageError(f"{where}: 'until' is {until}; write it as YYYY-MM-DD") from None
    return fingerprint.strip().lower(), reason.strip(), until
