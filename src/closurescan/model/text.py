"""Making text from packages, logs and chat safe to show."""

import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def printable(text: str) -> str:
    """One line, with control characters and undecodable bytes spelled out as escapes."""
    return _UNPRINTABLE.sub(_escape, text)


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    if 0xDC80 <= code <= 0xDCFF:
        code -= 0xDC00
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def without_colour(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def one_line(text: str, length: int = 1000) -> str:
    return clipped(" ".join(text.split()), length)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def without_credentials(text: str) -> str:
    """Drops `user:password@` from each URL, and any query value that looks secret."""
    text = re.sub(r"(?<=://)[^/\s]+@", "", text)
    return re.sub(
        r"(?i)([?&][\w-]*(?:token|secret|password|signature|key)[\w-]*=)[^&\s'\"]+", r"\1…", text
    )
