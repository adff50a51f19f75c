"""Python's built-in functions, as far as their arguments are known."""

import functools
from collections.abc import Callable
from pathlib import PurePosixPath

from closurescan.imports import natives
from closurescan.imports.state import Call
from closurescan.imports.values import (
    ABSENT,
    IMPORT_ERROR,
    MORE,
    UNKNOWN,
    Class,
    Descriptor,
    Function,
    Instance,
    Items,
    Known,
    Module,
    NotFound,
    Partial,
    RaisedError,
    Table,
)

Model = Callable[[Call], object]
_TYPE_NAMES: dict[type, tuple[str, ...]] = {
    str: ("str",),
    bytes: ("bytes",),
    int: ("int",),
    bool: ("bool", "int"),
    float: ("float",),
    tuple: ("tuple",),
    Table: ("dict",),
    Class: ("type",),
    **dict.fromkeys((type(None), NotFound, PurePosixPath, Module, Function), ()),
}
_OBJECT = Class("object", Table({}, None), (), is_foreign=False)
_LONG_MAP = 256
_NEVER_THERE = frozenset(
    {"os.add_dll_directory", "sys.frozen", "sys._MEIPASS", "sys.getwindowsversion", "ctypes.windll"}
    | {"sys.pypy_version_info", "sys.getandroidapilevel", "ctypes.WinDLL", "sys.gettotalrefcount"}
)
_ALWAYS_THERE = frozenset({"sys.setdlopenflags", "sys.getdlopenflags", "os.fork", "os.uname"})


def pure(function: Callable[..., object]) -> Model:
    return lambda call: (
        UNKNOWN
        if MORE in call.named
        else natives.apply(call.state, function, *call.arguments, **call.named)
    )


def first_argument(call: Call) -> object:
    return call.get(0)


def _elements(call: Call, place: int = 0) -> list[object]:
    return list(call.frame.elements(call.get(place, default=())))


def _str(call: Call) -> object:
    value = call.get(0, default="")
    if isinstance(value, RaisedError):
        return value.message or UNKNOWN
    return "None" if isinstance(value, NotFound) else pure(str)(call)


def _len(call: Call) -> object:
    items = natives.items_of(call.state, call.get(0))
    return UNKNOWN if not isinstance(items, str) and MORE in items else len(items)


def _any_or_all(call: Call, *, decisive: bool) -> object:
    truths = set(map(call.frame.truth, _elements(call)))
    return decisive if decisive in truths else UNKNOWN if None in truths else not decisive


def _sorted(call: Call) -> object:
    """With a key, or with items that are not known, the order stays as it was."""
    items = _elements(call)
    if "key" not in call.named and {type(item) for item in items} in (
        {str},
        {PurePosixPath},
        {int},
    ):
        items.sort(reverse=call.frame.truth(call.named.get("reverse")) is True)
    return call.state.heap.items(items)


def _zip(call: Call) -> object:
    columns = [call.frame.elements(each) for each in call.arguments]
    rows = list(zip(*columns, strict=False))
    known = next((place for place, row in enumerate(rows) if MORE in row), None)
    return tuple(rows) if known is None else (*rows[:known], MORE)


def _enumerate(call: Call) -> object:
    start, items = call.get(1, "start", 0), _elements(call)
    is_counted = isinstance(start, int) and MORE not in items
    return tuple(
        item if item is MORE else (start + place if is_counted else UNKNOWN, item)
        for place, item in enumerate(items)
    )


def _map(call: Call) -> object:
    if len(call.arguments) != 2:
        return UNKNOWN
    function, items = call.get(0), _elements(call, 1)
    # The real one is lazy, and a long one is seldom read to its end.
    if len(items) > _LONG_MAP and not call.frame.may_load(function):
        return (MORE,)
    return tuple(item if item is MORE else call.frame.call(function, [item]) for item in items)


def _filter(call: Call) -> object:
    test = call.get(0)
    kept: list[object] = []
    for item in _elements(call, 1):
        passes = call.frame.truth(
            item if test is None or item is MORE else call.frame.call(test, [item])
        )
        kept += [item] if passes else [] if passes is False else [MORE]
    return tuple(kept)


def _next(call: Call) -> object:
    """Give the first item. An iterator's position is not kept, so `iter` is not followed."""
    first = next(iter(_elements(call)), call.get(1))
    return UNKNOWN if first is MORE else first


def _member(call: Call) -> object:
    """Return an attribute, ABSENT if there surely is none, or UNKNOWN."""
    owner, name = call.get(0), call.get(1)
    if not isinstance(name, str):
        return UNKNOWN
    if isinstance(owner, Known) and f"{owner.name}.{name}" in _NEVER_THERE:
        return ABSENT
    if len(call.arguments) == 2:
        return call.frame.attribute(owner, name)
    call.state.handlers.append(frozenset({"AttributeError"}))
    try:
        return call.frame.attribute(owner, name)
    except RaisedError as error:
        if "AttributeError" not in error.caught_by:
            raise
        return ABSENT
    finally:
        call.state.handlers.pop()


def _getattr(call: Call) -> object:
    found = _member(call)
    is_unsure = isinstance(found, Known) and len(call.arguments) > 2
    return call.get(2) if found is ABSENT else UNKNOWN if is_unsure else found


def _hasattr(call: Call) -> object:
    found = _member(call._replace(arguments=[call.get(0), call.get(1), None]))
    if isinstance(found, Known):
        return found.name in _ALWAYS_THERE or UNKNOWN
    return UNKNOWN if found is UNKNOWN else found is not ABSENT


def _isinstance(call: Call) -> object:
    value, kinds = call.get(0), call.get(1)
    answers = {_is_a(value, kind) for kind in (kinds if isinstance(kinds, tuple) else (kinds,))}
    return True if True in answers else UNKNOWN if None in answers else False


def _is_a(value: object, kind: object) -> bool | None:
    name = kind.name.removeprefix("builtins.") if isinstance(kind, Known) else None
    if isinstance(value, RaisedError):
        return name in value.caught_by if name else None
    if isinstance(value, Module) and name == "types.ModuleType":
        return True
    if isinstance(value, Instance):
        if kind is value.of or kind in value.of.ancestors:
            return True
        return (
            False
            if isinstance(kind, Class) and not (kind.is_foreign or value.of.is_foreign)
            else None
        )
    if isinstance(value, PurePosixPath) and name in (
        "pathlib.Path",
        "pathlib.PurePath",
        "os.PathLike",
    ):
        return True
    if isinstance(value, Items) and name and "." not in name:
        return None if name in ("set", "frozenset", "object") else name == "list"
    if type(value) in _TYPE_NAMES and name and "." not in name:
        return name in (*_TYPE_NAMES[type(value)], "object")
    return (
        False
        if type(value) in natives.SCALARS and isinstance(kind, Class) and not kind.is_foreign
        else None
    )


def _namespace(call: Call, names: Table) -> Table:
    """Hand out a table of names, to which code that we do not follow may then add."""
    call.state.open_up(names)
    return names


def _vars(call: Call) -> object:
    owner = call.get(0, default=call.frame)
    has_names = owner is call.frame or isinstance(owner, Module | Instance | Class)
    return _namespace(call, owner.names) if has_names else UNKNOWN


def _exec(call: Call) -> object:
    if isinstance(code := call.get(0), str) and "import" in code.split():
        call.state.record_unfollowed(call.frame.module, "imports a module", IMPORT_ERROR)
    call.state.open_up(call.frame.module.names)
    if isinstance(names := call.get(1), Table):
        call.state.open_up(names)
    return UNKNOWN


def _new(call: Call) -> object:
    kind = call.get(0)
    return Instance(kind, call.state.heap.table({})) if isinstance(kind, Class) else UNKNOWN


def _reduce(call: Call) -> object:
    items = [*call.arguments[2:3], *_elements(call, 1)]
    known = [UNKNOWN if item is MORE else item for item in items] or [UNKNOWN]
    return functools.reduce(lambda *pair: call.frame.call(call.get(0), pair), known)


def exit_program(call: Call) -> object:
    status = call.get(0, default=None)
    is_failure = isinstance(status, str) or (isinstance(status, int) and status != 0)
    call.frame.fail(frozenset({"SystemExit", "BaseException"}), "exits" if is_failure else None)
    return UNKNOWN


def descriptor(kind: str) -> Model:
    return lambda call: Descriptor(kind, call.get(0, "fget"))


BUILTINS: dict[str, Model] = {
    **{f"builtins.{each.__name__}": pure(each) for each in (int, range, min, max, abs, ord, repr)},
    **{
        f"builtins.{kind}": descriptor(kind) for kind in ("property", "staticmethod", "classmethod")
    },
    **dict.fromkeys(("builtins.list", "builtins.set"), lambda c: c.state.heap.items(_elements(c))),
    **dict.fromkeys(("builtins.tuple", "builtins.frozenset"), lambda call: tuple(_elements(call))),
    "builtins.all": lambda call: _any_or_all(call, decisive=False),
    "builtins.any": lambda call: _any_or_all(call, decisive=True),
    "builtins.bool": lambda c: (
        UNKNOWN if (truth := c.frame.truth(c.get(0, "", False))) is None else truth
    ),
    "builtins.callable": lambda call: (
        isinstance(call.get(0), Function | Class | Partial) or UNKNOWN
    ),
    "builtins.dict": lambda call: call.state.heap.table(natives.entries_given(call)),
    "builtins.enumerate": _enumerate,
    "builtins.exec": _exec,
    "builtins.exit": exit_program,
    "builtins.filter": _filter,
    "builtins.getattr": _getattr,
    "builtins.globals": lambda call: _namespace(call, call.frame.module.names),
    "builtins.hasattr": _hasattr,
    "builtins.isinstance": _isinstance,
    "builtins.len": _len,
    "builtins.locals": _vars,
    "builtins.map": _map,
    "builtins.next": _next,
    "builtins.object": lambda call: Instance(_OBJECT, call.state.heap.table({})),
    "builtins.object.__new__": _new,
    "builtins.reversed": lambda call: tuple(_elements(call)[::-1]),
    "builtins.setattr": lambda call: call.frame.set_attribute(
        call.get(0), call.get(1), call.get(2)
    ),
    "builtins.sorted": _sorted,
    "builtins.str": _str,
    "builtins.vars": _vars,
    "builtins.zip": _zip,
    "functools.reduce": _reduce,
    "itertools.chain": lambda c: tuple(
        natives.bounded([i for a in c.arguments for i in c.frame.elements(a)])
    ),
}
