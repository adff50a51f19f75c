"""Dataclasses to JSON values and back, checking types on the way in."""

import json
from typing import Any, TypeVar

import msgspec

from closurescan.errors import FormatError

T = TypeVar("T")
SCHEMA_VERSION = 1


def json_text(**fields: object) -> str:
    """Write a document as the commands print it."""
    # msgspec's own JSON encoder refuses the paths that are not valid UTF-8.
    return json.dumps({"schema": SCHEMA_VERSION, **encode(fields)}, indent=1) + "\n"


def encode(value: object) -> Any:
    return msgspec.to_builtins(value)


def decode(shape: type[T], value: object) -> T:
    """Build a `shape` from JSON. Unknown fields are ignored, and absent ones take their defaults."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise FormatError(str(error)) from None
