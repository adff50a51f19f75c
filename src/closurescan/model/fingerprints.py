"""The id of a finding, which no rebuild or update changes."""

import hashlib
import os
import re
from collections.abc import Callable

from closurescan.model.findings import Finding
from closurescan.model.loading import TOLD_BY_ERROR
from closurescan.model.paths import former_name_of, package_name_of

# Folders, suggestions, addresses, versions and other numbers
_CHANGEABLE = re.compile(r"[^\s'\"(]*/|\. Did you mean.*|\b0x[\da-f]+|\b\d[\w.+]*|\btmp\w+")


def with_fingerprint(finding: Finding) -> Finding:
    return finding.replace(fingerprint=_digest(finding, package_name_of))


def fingerprints_of(finding: Finding) -> tuple[str, str]:
    """Its fingerprint, and the one under which a history or a suppression file may hold it."""
    return finding.fingerprint or "", _digest(finding, former_name_of)


def _digest(finding: Finding, name_of: Callable[[str], str]) -> str:
    names = (name_of(path or "") for path in (finding.failure.victim, finding.blame.cause))
    library = (finding.failure.soname or "").rpartition("/")[2]
    identity = [
        finding.failure.kind,
        library,
        finding.failure.version or finding.failure.symbol or "",
        *names,
    ]
    if finding.failure.kind in TOLD_BY_ERROR:
        # Only its file and its words tell one error of a package from another.
        file = os.path.basename(finding.failure.required_by or "").partition(".")[0]
        identity[1:2] = (
            library.partition(".")[0],
            file,
            _CHANGEABLE.sub("", finding.failure.detail or ""),
        )
    return hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:16]
