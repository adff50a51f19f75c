"""Reads TOML files as people save them."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any

from closurescan import limits
from closurescan.errors import UsageError
from closurescan.model.charsets import text_of

_PASTED = {
    r"^\s*```": "a Markdown fence",
    r"\u00a0": "a no-break space",
    r"=\s*\[?[\u201c\u2018]": "curly quotes",
}


def read_toml(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limits.TEXT_BYTES:
        raise UsageError(f"{path} is larger than {limits.TEXT_BYTES // limits.MIB} MiB")
    text = text_of(data).replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_paste_damage(text)}") from None


def _paste_damage(text: str) -> str:
    """Name what copying from a page or a chat leaves behind, since it is hard to see."""
    found = (cause for mark, cause in _PASTED.items() if re.search(mark, text, re.MULTILINE))
    return "".join(f"; it has {cause}" for cause in found)


def reject_unknown_keys(keys: Iterable[str], known: Collection[str], where: str) -> None:
    for key in set(keys) - set(known):
        close = difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean '{close[0]}'?" if close else f"it takes {', '.join(sorted(known))}"
        raise UsageError(f"{where}: unknown key '{key}'; {advice}")
