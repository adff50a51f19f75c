"""Why an attribute gave no package. Nix says so only in prose, which is read here and nowhere else."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from closurescan.model.results import Reason, ReasonKind
from closurescan.model.text import without_colour

ABSENT = Reason(ReasonKind.REMOVED, "there is no such attribute")
NO_SUCH_ATTRIBUTE = re.compile(
    r"in selection path '.*' not found|does not provide attribute|selected by the selection path"
    r"|is not an attribute set"
)
_NOT_ALLOWED = re.compile(r"unfree|non-free|insecure|was not found in the Nix search path")
_REMOVED = re.compile(r"\b(?:has been|have been|was|were|is) (?:removed|dropped|renamed)\b")
# The other ways in which the `throw` of an alias is worded.
_RETIRED = re.compile(
    r"\b(?:removed|dropped|renamed|replaced|superseded|deprecated|promoted|abandoned|merged|moved"
    r"|unmaintained|no longer)\b"
)
_MARKED = re.compile(
    r"\b(?:marked(?: as)?|is) broken\b|has (?:the following )?problem"
    r"|\bnot (?:available|supported) (?:on|for)\b"
    r"|(?i:\bunsupported\b)"
)
_OUR_LIMITS = re.compile(
    r"is forbidden in (?:restricted|pure)|did not finish within|used more than|killed by signal"
    r"|gave no answer|'(?:getFlake|fetchTree)' missing|feature '[\w-]+' is disabled"
    r"|(?i:out of memory|unable to (?:start any build|download)|cannot build|required to build)"
)
_MISSING_FILE = re.compile(r"does not exist|No such file or directory|is not tracked by Git")
_ERROR_KINDS = {
    "a syntax error": r"syntax error",
    "an undefined variable": r"undefined variable",
    "a missing attribute": r"attribute '.*' missing",
    "a wrong argument": r"called with(?:out required| unexpected) argument",
    "an infinite recursion": r"infinite recursion|stack overflow",
    "a failed assertion": r"assertion .* failed",
    "an abort": r"evaluation aborted",
    "a type error": r"cannot coerce|cannot add|was expected|expected an? \w+ but|not a function",
    "a missing file": _MISSING_FILE.pattern,
}

_REFUSAL = re.compile(
    r"[Pp]ackage [\u2018'](?P<package>[^\u2019'\s]+)[\u2019'] in .*?"
    r"(?P<ground>is marked as \w+|has an? \w+ license|is not available on the \w+ \w+"
    r"|has (?:the following )?problems?)"
)


class Refusal(NamedTuple):
    """This names the package that nixpkgs refuses to evaluate, and says why."""

    package: str  # which may be a dependency of the one that was asked for
    ground: str


def refusal_in(message: str) -> Refusal | None:
    found = _REFUSAL.search(message)
    if found is None:
        return None
    if "problem" in found["ground"] and re.search(r"- broken\b", message):
        return Refusal(found["package"], "is marked as broken")
    return Refusal(found["package"], found["ground"])


def refused_name(message: str) -> str | None:
    """Name the derivation that nixpkgs refuses, or that is disabled for this Python."""
    if refusal := refusal_in(message):
        return refusal.package
    disabled = re.search(r"(\S+) not supported for interpreter", message)
    return disabled[1] if disabled else None


def kind_of_error(message: str) -> str:
    """Name an error of Nix in our own words, which hold nothing of the code or its values."""
    for words, pattern in _ERROR_KINDS.items():
        if re.search(pattern, message):
            return words
    return "an error"


def reason_thrown(message: str, *, is_own: bool = True) -> Reason:
    """Classify a `throw` or a failed assertion. Unless it `is_own`, what was removed is an input."""
    is_removed = _REMOVED.search(message)
    if _NOT_ALLOWED.search(message) and not is_removed:
        return Reason(ReasonKind.NOT_ALLOWED, message)
    is_gone = is_removed or (_RETIRED.search(message) and not _MARKED.search(message))
    return Reason(ReasonKind.REMOVED if is_gone and is_own else ReasonKind.REFUSED, message)


def is_thrown_by(name: str, message: str, trace: str = "") -> bool:
    """Whether an attribute is itself a `throw`, by the source that Nix quotes or by what is removed."""
    definition = rf'(?<![\w-])"?{re.escape(name)}"?\s*=[\s\d|^]*(?:builtins\.)?throw\b'
    subject = _REMOVED.split(message)[0].strip().lower()
    spelling = "[-_. ]".join(map(re.escape, re.split(r"[-_.]", name.lower().lstrip("_"))))
    return bool(
        re.search(definition, without_colour(trace))
        or re.search(rf"(?<![\w-]){spelling}(?![\w-])|\A(?:it|this \w+|)\Z", subject)
    )


def evaluation_failed(complaint: object) -> Reason:
    return Reason(ReasonKind.EVALUATION_FAILED, f"it could not be evaluated: {complaint}")


def not_a_package(kind: str) -> Reason:
    return Reason(ReasonKind.NOT_A_PACKAGE, f"{kind}, not a package")


def reason_for_all(holder: Sequence[str], complaint: str) -> Reason:
    """Tell what it means for its members that a set does not evaluate."""
    if NO_SUCH_ATTRIBUTE.search(complaint):
        return ABSENT
    if holder and _REMOVED.search(complaint) and is_thrown_by(holder[-1], complaint):
        return Reason(ReasonKind.REMOVED, complaint)
    return evaluation_failed(complaint)


def is_breakage(kind: ReasonKind | None, text: str) -> bool:
    """Whether the tree is at fault. A package that is marked as broken is so on purpose."""
    if kind is ReasonKind.REFUSED:
        return bool(_REMOVED.search(text) or not _MARKED.search(text))
    return kind is ReasonKind.EVALUATION_FAILED and not is_our_limit(text)


def is_our_limit(text: str) -> bool:
    """Whether Nix might evaluate it with more time or memory, or if it could read or build more."""
    return _OUR_LIMITS.search(text) is not None


def lacks_a_file(text: str) -> bool:
    return _MISSING_FILE.search(text) is not None
