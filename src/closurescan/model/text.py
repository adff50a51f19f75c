"""Text from packages, logs, chat and users' files: decoding it, and making it safe to show."""

import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
# Latin-1 reads any bytes, so there is always an answer.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "latin_1"),
]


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
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = list(names[:most])
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def without_credentials(text: str) -> str:
    """Drops `user:password@` from each URL, and any query value that looks secret."""
    text = re.sub(r"(?<=://)[^/\s]+@", "", text)
    return re.sub(
        r"(?i)([?&][\w-]*(?:token|secret|password|signature|key)[\w-]*=)[^&\s'\"]+", r"\1…", text
    )


def encoding_of(sample: bytes) -> str:
    from charset_normalizer import from_bytes  # Most runs read no such file.

    # Terminal codes look like noise to it, and would make a short log pass for UTF-16.
    readings = from_bytes(
        sample.replace(b"\x1b", b" "),
        cp_isolation=_ENCODINGS,
        threshold=100,
        preemptive_behaviour=False,
    )
    # Box-drawing characters look like noise to it too, though nothing is valid UTF-8 by chance.
    if b"\0" not in sample and any("utf_8" in each.could_be_from_charset for each in readings):
        return "utf_8"
    return readings[0].encoding


def text_of(data: bytes) -> str:
    return data.decode(encoding_of(data)).removeprefix("\ufeff")
