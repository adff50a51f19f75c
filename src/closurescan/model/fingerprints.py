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
    failure = finding.failure
    identity: list[str] = [failure.kind]
    if failure.kind in TOLD_BY_ERROR:
        # Only its file and its words tell one error of a package from another.
        identity.append(failure.library_file.partition(".")[0])
        identity.append(os.path.basename(failure.required_by or "").partition(".")[0])
        identity.append(_CHANGEABLE.sub("", failure.detail or ""))
    else:
        identity.append(failure.library_file)
    identity.append(failure.version or failure.symbol or "")
    identity += [name_of(failure.victim or ""), name_of(finding.blame.cause or "")]
    return hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()[:16]
