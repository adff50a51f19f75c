"""Reads TOML files as people save them."""

import codecs
import difflib
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

from closurescan import limits
from closurescan.errors import UsageError


def read_toml(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limits.TEXT_BYTES:
        raise UsageError(f"{path} is larger than {limits.TEXT_BYTES // limits.MIB} MiB")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def reject_unknown_keys(table: Mapping[str, object], known: Collection[str], where: str) -> None:
    for key in table.keys() - set(known):
        close = difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean '{close[0]}'?" if close else f"it takes {', '.join(sorted(known))}"
        raise UsageError(f"{where}: unknown key '{key}'; {advice}")
