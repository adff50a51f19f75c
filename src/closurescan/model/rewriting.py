"""Changes every piece of text in a result."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")


def rewritten(found: T, change: Callable[[str], str]) -> T:
    """Copy frozen dataclasses, tuples, lists and dictionaries, with each string in them changed."""
    value: Any = found
    if type(value) is str:
        value = change(value)
    elif type(value) in (tuple, list):
        value = type(value)(rewritten(each, change) for each in value)
    elif type(value) is dict:
        value = {key: rewritten(each, change) for key, each in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        value = replace(value, **rewritten(vars(value), change))
    copy: T = value
    return copy
