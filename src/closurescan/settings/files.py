"""Reads TOML files as people save them."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

from closurescan import limits
from closurescan.errors import UsageError
from closurescan.model.charsets import text_of


def read_toml(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limits.TEXT_BYTES:
        raise UsageError(f"{path} is larger than {limits.TEXT_BYTES // limits.MIB} MiB")
    try:
        return tomllib.loads(text_of(data).replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def reject_unknown_keys(table: Mapping[str, object], known: Collection[str], where: str) -> None:
    for key in table.keys() - set(known):
        close = difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean '{close[0]}'?" if close else f"it takes {', '.join(sorted(known))}"
        raise UsageError(f"{where}: unknown key '{key}'; {advice}")
