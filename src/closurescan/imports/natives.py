"""Operators and methods on known values, worked out by our own Python within bounds."""

import ast
import operator
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from closurescan import limits
from closurescan.imports.state import Call, State
from closurescan.imports.values import (
    ABSENT,
    MORE,
    SYS_MODULES,
    SYS_PATH,
    UNKNOWN,
    Class,
    Generator,
    Instance,
    Items,
    Known,
    Marker,
    Method,
    Module,
    NotFound,
    Partial,
    Table,
)

SCALARS = frozenset({str, bytes, int, bool, float, type(None), PurePosixPath, slice})
_WIDE_FIELD = re.compile(r"[%{][^%{}]{0,20}?(?:\d{4}|[*{])|\{[^{}]*[.\[]_")
_NAMED_FIELD = re.compile(r"\{([^\W\d]\w*)")
_STRING_METHODS = frozenset(
    """capitalize casefold count decode encode endswith find format index isalnum isalpha isdigit
    isidentifier islower isupper join lower lstrip partition removeprefix removesuffix replace rfind
    rindex rpartition rsplit rstrip split splitlines startswith strip title upper""".split()  # noqa: SIM905
)
_PATH_METHODS = frozenset(
    {"as_posix", "is_absolute", "joinpath", "relative_to", "with_name", "with_suffix", "__fspath__"}
)
_OPERATORS: dict[type, Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPAQUE = (Known, Instance, Class, Method, Partial, Marker, Generator)


class _NotKnownError(Exception):
    pass


def text_of(value: object) -> str | None:
    """Return a string or a path as text."""
    return str(value) if isinstance(value, str | PurePosixPath) else None


def apply(
    state: State, function: Callable[..., object], *arguments: object, **named: object
) -> object:
    """Call a function that has no effects, if all its arguments are known."""
    try:
        given = [each if type(each) in SCALARS else _native(state, each, 2) for each in arguments]
        result = function(*given, **{name: _native(state, each, 2) for name, each in named.items()})
        if type(result) is str:
            return result if len(result) <= limits.VALUE_CHARACTERS else UNKNOWN
        return _simulated(state, result)
    except _NotKnownError:
        return UNKNOWN
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        return state.raise_if_caught(type(error).__name__)


def _native(state: State, value: object, depth: int) -> Any:
    if type(value) in SCALARS:
        return value
    if depth and isinstance(value, tuple | Items):
        items = value if isinstance(value, tuple) else state.heap.read(value)
        if len(items) <= limits.VALUE_ITEMS >> (12 - 6 * depth):
            natives = [_native(state, item, depth - 1) for item in items]
            return tuple(natives) if isinstance(value, tuple) else natives
    raise _NotKnownError


def _simulated(state: State, value: object) -> object:
    if isinstance(value, int):
        return value if value.bit_length() <= 256 else UNKNOWN
    if isinstance(value, list | tuple | range | bytes) and len(value) > limits.VALUE_ITEMS:
        return UNKNOWN
    if isinstance(value, list):
        return state.heap.items([_simulated(state, item) for item in value])
    if isinstance(value, range):
        return tuple(value)
    if isinstance(value, tuple):
        return tuple(_simulated(state, item) for item in value)
    if isinstance(value, PurePosixPath) and len(str(value)) > limits.NAME_BYTES:
        return UNKNOWN
    return value if type(value) in SCALARS else UNKNOWN


def combine(state: State, operation: ast.AST, left: object, right: object) -> object:
    if left is UNKNOWN and not isinstance(right, Items | tuple):
        return UNKNOWN
    kind = type(operation)
    if kind is ast.Add and (isinstance(left, Items | tuple) or isinstance(right, Items | tuple)):
        joined = bounded([*items_of(state, left), *items_of(state, right)])
        return tuple(joined) if tuple in (type(left), type(right)) else state.heap.items(joined)
    if kind is ast.BitOr and isinstance(left, Table) and isinstance(right, Table):
        return state.heap.table({**state.heap.read(left), **state.heap.read(right)})
    if kind not in _OPERATORS or _may_explode(kind, left, right):
        return UNKNOWN
    return apply(state, _OPERATORS[kind], left, right)


def _may_explode(kind: type, left: object, right: object) -> bool:
    if kind is ast.Mod:
        return not isinstance(left, int | str) or bool(_WIDE_FIELD.search(str(left)))
    if kind is ast.Mult and not (isinstance(left, int | float) and isinstance(right, int | float)):
        return any(isinstance(count, int) and count > 256 for count in (left, right))
    return kind in (ast.Pow, ast.LShift) and not (isinstance(right, int) and right <= 256)


def bounded(items: list[object]) -> list[object]:
    return items if len(items) <= limits.VALUE_ITEMS else [*items[: limits.VALUE_ITEMS], MORE]


def items_of(state: State, value: object) -> Sequence[object]:
    """List what iterating over a value gives, with MORE for what is not known."""
    if isinstance(value, tuple | str):
        return value
    return tuple(state.heap.read(value)) if isinstance(value, Items | Table) else (MORE,)


def is_same(left: object, right: object) -> bool | None:
    left, right = (None if type(each) is NotFound else each for each in (left, right))
    if left is UNKNOWN or right is UNKNOWN:
        return None
    if type(left) is Known or type(right) is Known:
        return True if left == right else None if _may_be_same(left, right) else False
    return left is right or (type(left) is type(right) and type(left) in SCALARS and left == right)


def _may_be_same(left: object, right: object) -> bool:
    """A name of the standard library may stand for anything, but a builtin is only itself."""
    known = (each for each in (left, right) if type(each) is Known)
    return not all(each.name.startswith("builtins.") for each in known)


def is_equal(state: State, left: object, right: object) -> bool | None:
    if type(left) in SCALARS and type(right) in SCALARS:
        return left == right
    if isinstance(left, Items | tuple) and type(left) is type(right):
        answer = apply(state, operator.eq, left, right)
        return answer if isinstance(answer, bool) else None
    same = is_same(left, right)
    is_opaque = isinstance(left, (*_OPAQUE, Table)) or isinstance(right, (*_OPAQUE, Table))
    return None if not same and is_opaque else same


def contains(state: State, container: object, item: object) -> bool | None:
    if isinstance(container, Table):
        found = look_up(state, container, item)
        is_there = type(item) is str and item in state.heap.read(container)
        return False if found is ABSENT else True if is_there or found is not UNKNOWN else None
    if isinstance(container, str):
        return item in container if isinstance(item, str) else None
    if item is UNKNOWN:
        return None
    answers = {is_equal(state, item, each) for each in items_of(state, container)}
    return True if True in answers else None if None in answers else False


def is_key(value: object) -> bool:
    if isinstance(value, tuple):
        return all(type(item) in SCALARS and type(item) is not slice for item in value)
    return type(value) is not slice and (type(value) in SCALARS or type(value) is Class)


def look_up(state: State, table: Table, key: object) -> object:
    entries = state.heap.read(table)
    if not is_key(key):
        return UNKNOWN if entries else ABSENT
    found = entries.get(key, UNKNOWN if MORE in entries else ABSENT)
    if table is SYS_MODULES and isinstance(key, str):
        # Only what the code asks for is followed, so the standard library's part is not known.
        if key.partition(".")[0] in sys.stdlib_module_names:
            return Known(key) if key in entries else UNKNOWN
        if isinstance(found, Module):
            state.open_up(found.names)
        if found is ABSENT and state.aliasing:
            return UNKNOWN
    return found


def subscript(state: State, owner: object, key: object) -> object:
    if isinstance(owner, Table):
        found = look_up(state, owner, key)
        return state.raise_if_caught("KeyError", "LookupError") if found is ABSENT else found
    if isinstance(owner, str | bytes | tuple | Items) and isinstance(key, int | slice):
        items = state.heap.read(owner) if isinstance(owner, Items) else owner
        reached = items[: key + 1] if isinstance(key, int) and key >= 0 else items
        if isinstance(reached, str | bytes) or MORE not in reached:
            try:
                found = items[key]
            except (IndexError, ValueError):
                return state.raise_if_caught("IndexError", "LookupError")
            return state.heap.items(found) if isinstance(found, list) else found
    return UNKNOWN


def store(state: State, owner: object, key: object, value: object) -> None:
    """Do `owner[key] = value`, or with ABSENT `del owner[key]`."""
    if isinstance(owner, Table):
        entries = state.heap.write(owner)
        if not is_key(key):
            entries[MORE] = UNKNOWN
        elif value is ABSENT:
            entries.pop(key, None)
        else:
            entries[key] = value
    elif isinstance(owner, Items):
        items = state.heap.write(owner)
        if isinstance(key, slice) and key.step is None and value is not UNKNOWN:
            items[key] = () if value is ABSENT else items_of(state, value)
        elif isinstance(key, int) and -len(items) <= key < len(items):
            items[key : key + 1 or None] = () if value is ABSENT else [value]
        else:
            _lose_track(state, owner)


def _lose_track(state: State, box: Items) -> None:
    # Code that rearranges sys.path nearly always keeps what was on it.
    state.heap.write(box)[:] = [*state.heap.read(box), MORE] if box is SYS_PATH else [MORE]


def call_method(call: Call, owner: object, name: str) -> object:
    state = call.state
    if isinstance(owner, Items):
        return _call_on_items(call, owner, name)
    if isinstance(owner, Table):
        return _call_on_table(call, owner, name)
    if name == "format" and isinstance(owner, str):
        call = call._replace(named=_used_in(owner, call.named))
    if MORE in call.named:
        return UNKNOWN
    if isinstance(owner, PurePosixPath) and name in _PATH_METHODS:
        return apply(state, getattr(owner, name), *call.arguments)
    if not isinstance(owner, str | bytes) or name not in _STRING_METHODS:
        return UNKNOWN
    arguments = [tuple(call.frame.elements(call.get(0)))] if name == "join" else call.arguments
    if name in ("format", "replace", "join") and _may_grow_too_far(owner, name, arguments):
        return UNKNOWN
    return apply(state, getattr(owner, name, operator.neg), *arguments, **call.named)


def _used_in(template: str, named: dict[Any, object]) -> dict[Any, object]:
    """`format(**locals())` passes unknown values that the template has no field for."""
    fields = set(_NAMED_FIELD.findall(template))
    return {field: named[field] for field in fields} if fields <= named.keys() else named


def _may_grow_too_far(text: str | bytes, method: str, arguments: Sequence[object]) -> bool:
    parts = arguments[0] if method == "join" and isinstance(arguments[0], tuple) else arguments
    longest = max((len(part) for part in parts if isinstance(part, str | bytes)), default=1)
    size = (len(text) + longest) * len(parts) if method == "join" else len(text) * longest
    return size > 16 * limits.VALUE_CHARACTERS or (
        method == "format" and _WIDE_FIELD.search(str(text)) is not None
    )


def _call_on_items(call: Call, box: Items, name: str) -> object:
    state, first = call.state, call.get(0)
    if name == "copy":
        return state.heap.items(state.heap.read(box).copy())
    if name in ("index", "count", "union", "intersection", "difference", "issubset", "isdisjoint"):
        return UNKNOWN
    items = state.heap.write(box)
    match name:
        case "append" | "add" if len(items) < limits.VALUE_ITEMS:
            items.append(first)
        case "extend" | "update":
            added = call.frame.elements(first)
            state.heap.write(box)[:] = bounded([*state.heap.read(box), *added])
        case "insert" if isinstance(first, int):
            items.insert(first, call.get(1))
        case "remove" | "discard" if is_key(first):
            items[:] = [item for item in items if not is_equal(state, item, first)]
        case "reverse":
            items.reverse()
        case "sort":
            if not call.named and all(type(item) is str for item in items):
                items.sort()
        case "pop" if isinstance(place := call.get(0, default=-1), int) and MORE not in items:
            found = subscript(state, box, place)
            store(state, box, place, ABSENT)
            return found
        case _:
            _lose_track(state, box)
            return UNKNOWN
    return None


def _call_on_table(call: Call, box: Table, name: str) -> object:
    state, key = call.state, call.get(0)
    entries = state.heap.read(box)
    match name:
        case "get" | "pop" | "setdefault":
            found, default = look_up(state, box, key), call.get(1, "default", None)
            if name == "pop":
                store(state, box, key, ABSENT)
            elif name == "setdefault" and (found is ABSENT or not is_key(key)):
                store(state, box, key, default)
            return default if found is ABSENT else found
        case "keys":
            return tuple(entries)
        case "values" | "items":
            pairs = entries.items()
            return tuple(MORE if p[0] is MORE else p if name == "items" else p[1] for p in pairs)
        case "copy":
            return state.heap.table(entries.copy())
        case "update":
            given = entries_given(call)
            state.heap.write(box).update(given)
            return None
    state.open_up(box)
    return UNKNOWN


def entries_given(call: Call) -> dict[Any, object]:
    """Read the arguments of `dict` or of its `update`."""
    given = call.get(0, default=())
    if isinstance(given, Table):
        return {**call.state.heap.read(given), **call.named}
    return dict(_pairs(call.frame.elements(given))) | call.named


def _pairs(items: Sequence[object]) -> Iterator[tuple[object, object]]:
    for item in items:
        is_pair = isinstance(item, tuple) and len(item) == 2 and is_key(item[0])
        yield (item[0], item[1]) if is_pair and isinstance(item, tuple) else (MORE, UNKNOWN)
