"""Why an attribute gave no package. Nix says so only in prose, which is read here and nowhere else."""

import re

from closurescan.model.results import Reason, ReasonKind

_NOT_ALLOWED = re.compile(r"unfree|non-free|insecure|was not found in the Nix search path")
_REMOVED = re.compile(r"\b(?:has been|have been|was|were|is) (?:removed|dropped|renamed)\b")


def reason_thrown(message: str) -> Reason:
    """Classify the message of a `throw` or a failed assertion."""
    if _NOT_ALLOWED.search(message):
        return Reason(ReasonKind.NOT_ALLOWED, message)
    return Reason(ReasonKind.REMOVED if _REMOVED.search(message) else ReasonKind.REFUSED, message)


def evaluation_failed(complaint: object) -> Reason:
    return Reason(ReasonKind.EVALUATION_FAILED, f"it could not be evaluated: {complaint}")
