"""Why an attribute gave no package. Nix says so only in prose, which is read here and nowhere else."""

import re

from closurescan.model.results import Reason, ReasonKind

_NOT_ALLOWED = re.compile(r"unfree|non-free|insecure|was not found in the Nix search path")
_REMOVED = re.compile(r"\b(?:has been|have been|was|were|is) (?:removed|dropped|renamed)\b")


def reason_thrown(message: str, *, is_defined: bool = False) -> Reason:
    """Classify a `throw` or a failed assertion. If it `is_defined`, what was removed is an input."""
    if _NOT_ALLOWED.search(message):
        return Reason(ReasonKind.NOT_ALLOWED, message)
    is_removed = _REMOVED.search(message) and not is_defined
    return Reason(ReasonKind.REMOVED if is_removed else ReasonKind.REFUSED, message)


def evaluation_failed(complaint: object) -> Reason:
    return Reason(ReasonKind.EVALUATION_FAILED, f"it could not be evaluated: {complaint}")
