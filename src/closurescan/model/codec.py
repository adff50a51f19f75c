"""Walks through results: to JSON values and back with their types checked, or to change their text."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

import msgspec

from closurescan.errors import FormatError
from closurescan.model.findings import Finding, FlatFinding

T = TypeVar("T")
SCHEMA_VERSION = 1


def json_text(**fields: object) -> str:
    """Write a document as the commands print it."""
    # msgspec's own JSON encoder refuses the paths that are not valid UTF-8.
    return json.dumps({"schema": SCHEMA_VERSION, **encode(fields)}, indent=1) + "\n"


def encode(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=Finding.flattened)


def decode(shape: type[T], value: object) -> T:
    """Build a `shape` from JSON. Unknown fields are ignored, and absent ones take their defaults."""
    try:
        return msgspec.convert(value, shape, dec_hook=_finding_from)
    except msgspec.ValidationError as error:
        raise FormatError(str(error)) from None


def _finding_from(_: type, value: object) -> Finding:
    return Finding.from_flat(msgspec.convert(value, FlatFinding))


def rewritten(found: T, change: Callable[[str], str]) -> T:
    """Copy findings, dataclasses, tuples, lists and dictionaries, with each string changed."""
    value: Any = found
    if type(value) is str:
        value = change(value)
    elif type(value) in (tuple, list):
        value = type(value)(rewritten(each, change) for each in value)
    elif type(value) is dict:
        value = {key: rewritten(each, change) for key, each in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        value = replace(value, **rewritten(vars(value), change))
    elif isinstance(value, Finding):
        value = Finding(**rewritten(vars(value), change))
    copy: T = value
    return copy
