"""Dataclasses to JSON values and back, checking types on the way in."""

import dataclasses
import json
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from closurescan.errors import FormatError

T = TypeVar("T")
SCHEMA_VERSION = 1


def json_text(**fields: object) -> str:
    """A document as the commands print it."""
    return json.dumps({"schema": SCHEMA_VERSION, **encode(fields)}, indent=1) + "\n"


def encode(value: object) -> Any:
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    raise TypeError(f"no JSON form for {type(value).__name__}")


def decode(shape: type[T], value: object) -> T:
    """Fields that `shape` lacks are ignored, and absent ones take their defaults."""
    return cast(T, _decode(shape, value, shape.__name__))


def _decode(shape: Any, value: object, where: str) -> object:
    if type(value) is shape:
        return value
    origin, arguments = get_origin(shape), get_args(shape)
    if origin is UnionType and NoneType in arguments:
        return None if value is None else _decode(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, where) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _decode(arguments[1], item, where) for key, item in value.items()}
    if origin is None:
        try:
            if issubclass(shape, Enum):
                return shape(value)
            if hasattr(shape, "__dataclass_fields__") and isinstance(value, dict):
                known = _field_types(shape).items()
                return shape(**{k: _decode(t, value[k], k) for k, t in known if k in value})
        except (TypeError, ValueError):
            pass
    raise FormatError(f"unexpected value for {where}")


@cache
def _field_types(shape: type) -> dict[str, Any]:
    return get_type_hints(shape)
