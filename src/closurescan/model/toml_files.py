"""Reads TOML files as people save them, and words each mistake in them for the user."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from closurescan import limits
from closurescan.errors import UsageError
from closurescan.model.text import text_of

_PASTED = {
    r"^\s*```": "a Markdown fence",
    r"\u00a0": "a no-break space",
    r"=\s*\[?[\u201c\u2018]": "curly quotes",
}
T = TypeVar("T")
_TYPE_NAMES = {
    "str": "text in quotes",
    "int": "a whole number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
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


class Table(msgspec.Struct, forbid_unknown_fields=True):
    """A table of a TOML file, which refuses keys that it does not know."""


def form(pattern: str, description: str) -> msgspec.Meta:
    """Constrain text. The description completes the words "it must be"."""
    return msgspec.Meta(pattern=rf"\A(?:{pattern})\Z", description=description)


Text = Annotated[str, form(r"[^\x00]+", "text in quotes, and not empty text")]


def checked(shape: type[T], table: object, file: str, *within: str) -> T:
    """`within` are the keys that lead to the table in its file."""
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
    keys = re.findall(r"\.(\w+)", place)
    expected, path = _type_at(inspect.type_info(shape), keys), [*within, *keys]
    if unknown := re.fullmatch(r"(?s)Object contains unknown field `(.*)`", problem):
        where = f"{file}, in [{'.'.join(path)}]" if path else file
        reject_unknown_keys([unknown[1]], [field.name for field in expected.fields], where)
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        raise wrong(file, ".".join([*path, missing[1]]), "is missing")
    if bound := re.search(r">= (\d+)", problem):
        wanted = f"at least {bound[1]}"
    elif "matching regex" in problem:
        wanted = expected.extra_json_schema["description"]
    else:
        names = re.findall(r"\w+", problem.partition(", got")[0])
        wanted = " or ".join(_TYPE_NAMES[name] for name in names if name in _TYPE_NAMES)
    verb = "must hold, in each entry," if place.endswith("]`") else "must be"
    raise wrong(file, ".".join(path), f"{verb} {wanted}")


def wrong(file: str, key: str, complaint: str) -> UsageError:
    return UsageError(f"{file}: '{key}' {complaint}")


def _type_at(kind: Any, keys: list[str]) -> Any:
    """Follow keys down from a type, looking through lists and optional values."""
    if isinstance(kind, inspect.UnionType):
        return _type_at(kind.types[0], keys)
    if isinstance(kind, inspect.CollectionType):
        return _type_at(kind.item_type, keys)
    if not keys:
        return kind
    return _type_at(next(field.type for field in kind.fields if field.name == keys[0]), keys[1:])
