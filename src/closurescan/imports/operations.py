"""What Python's operators and its functions without effects make of known values."""

import ast
import fnmatch
import operator
import os
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from closurescan import limits
from closurescan.imports.tasks import RaisedError
from closurescan.imports.values import (
    RTLD_GLOBAL,
    RTLD_LAZY,
    RTLD_NOW,
    UNKNOWN,
    Facts,
    Known,
    Method,
    Table,
    is_plain,
    path_of,
    sequence,
    truth,
)
from closurescan.store.view import View

_CONSTANTS: dict[str, object] = {
    "sys.platform": "linux",
    "sys.implementation.name": "cpython",
    "os.name": "posix",
    "os.pardir": "..",
    "os.path.pardir": "..",
    "os.sep": "/",
    "os.path.sep": "/",
    "os.pathsep": ":",
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
    **{f"{module}.RTLD_LAZY": RTLD_LAZY for module in ("os", "ctypes")},
    **{f"{module}.RTLD_NOW": RTLD_NOW for module in ("os", "ctypes")},
    **{f"{module}.RTLD_LOCAL": 0 for module in ("os", "ctypes")},
    **{f"{module}.RTLD_GLOBAL": RTLD_GLOBAL for module in ("os", "ctypes")},
    "ctypes.DEFAULT_MODE": 0,
}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "platform.system": lambda: "Linux",
    "platform.python_implementation": lambda: "CPython",
    "os.path.join": posixpath.join,
    "os.path.dirname": posixpath.dirname,
    "os.path.basename": posixpath.basename,
    "os.path.split": posixpath.split,
    "os.path.splitext": posixpath.splitext,
    "os.path.abspath": posixpath.normpath,
    "os.path.expanduser": lambda path: UNKNOWN if str(path)[:1] == "~" else os.fspath(path),
    "os.path.normpath": posixpath.normpath,
    "os.fspath": os.fspath,
    "pathlib.Path": PurePosixPath,
    "pathlib.PurePath": PurePosixPath,
    **{f"builtins.{function.__name__}": function for function in (str, bool, int, len, tuple)},
    "builtins.any": any,
    "builtins.all": all,
    "builtins.reversed": lambda items: items[::-1],
    "builtins.list": tuple,
    "builtins.sorted": lambda items: tuple(sorted(items)),
}
_ON_FILES: dict[str, Callable[[View, str], object]] = {
    "exists": lambda view, path: view.find(path) is not None,
    "isfile": View.is_file,
    "is_file": View.is_file,
    "isdir": View.is_folder,
    "is_dir": View.is_folder,
    "realpath": View.real_path,
    "resolve": lambda view, path: PurePosixPath(view.real_path(path)),
    "absolute": lambda view, path: PurePosixPath(path),
    "listdir": lambda view, path: _bounded(tuple(view.listdir(path))),
    "iterdir": lambda view, path: _matching(view, f"{path}/*", PurePosixPath),
}
_PURE_METHODS = frozenset(
    {"startswith", "endswith", "lower", "upper", "strip", "joinpath", "with_name", "as_posix"}
    | {"split", "rsplit", "partition", "rpartition", "removeprefix", "removesuffix"}
)
_NEVER_THERE = frozenset(
    {"os.add_dll_directory", "sys.frozen", "sys._MEIPASS", "sys.getwindowsversion", "ctypes.windll"}
    | {"sys.pypy_version_info"}
)
_BUILT_IN = {"posix": True, "nt": False, "__pypy__": False}
_LONGEST_TEMPLATE = 200
_OPERATORS: dict[type, Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Subscript: operator.getitem,
}


def attribute(owner: object, name: str, facts: Facts) -> object:
    if isinstance(owner, Known):
        dotted = f"{owner.name}.{name}"[:200]
        if dotted == "sys.maxsize" and facts.machine in ("x86_64", "aarch64"):
            return (1 << 63) - 1
        if dotted == "sys.byteorder" and facts.machine is not UNKNOWN:
            return "little"  # as is every machine that we can name
        if dotted in ("sys.version_info", "sys.hexversion") and facts.version:
            major, minor = facts.version  # Tests of the patch level ask for at least some fix.
            return (major, minor, 99) if name == "version_info" else major << 24 | minor << 16
        return _CONSTANTS.get(dotted, Known(dotted))
    if isinstance(owner, tuple) and name in ("major", "minor") and len(owner) > 1:
        return owner[name == "minor"]
    if isinstance(owner, PurePosixPath) and name in ("parent", "parents", "name", "stem", "suffix"):
        return tuple(owner.parents) if name == "parents" else getattr(owner, name)
    if isinstance(owner, RaisedError):
        text = owner.message or UNKNOWN
        return {"name": owner.module or UNKNOWN, "msg": text, "args": (text,)}.get(name, UNKNOWN)
    return Method(owner, name) if isinstance(owner, str | PurePosixPath | Table) else UNKNOWN


def combine(operation: ast.AST, left: object, right: object) -> object:
    if isinstance(operation, ast.Is | ast.IsNot) and right is None and truth(left):
        return isinstance(operation, ast.IsNot)
    if isinstance(operation, ast.In | ast.NotIn) and right == Known("sys.builtin_module_names"):
        is_there = _BUILT_IN.get(left) if isinstance(left, str) else None
        return UNKNOWN if is_there is None else is_there == isinstance(operation, ast.In)
    if isinstance(operation, ast.Pow) and left == 2 and isinstance(right, int):
        return 1 << right if 0 <= right <= 64 else UNKNOWN
    if isinstance(operation, ast.Mod) and isinstance(left, str):
        return _filled(left, "%s", right if isinstance(right, tuple) else (right,))
    if isinstance(operation, ast.Subscript) and isinstance(left, Table):
        return left.entries.get(right, UNKNOWN) if isinstance(right, str) else UNKNOWN
    if isinstance(operation, ast.In | ast.NotIn) and isinstance(right, Table):
        right = tuple(right.entries)
    function = _OPERATORS.get(type(operation))
    if function is None or not is_plain(left) or not (is_plain(right) or isinstance(right, slice)):
        return UNKNOWN
    return _attempt(function, left, right)


def call(function: object, arguments: list[object], facts: Facts) -> object:
    """The result of a call that has no effects."""
    if isinstance(function, Known) and function.name == "builtins.hasattr":
        return _has_attribute(*arguments) if len(arguments) == 2 else UNKNOWN
    match arguments:
        case [RaisedError() as error] if function == Known("builtins.str"):
            return error.message or UNKNOWN
        case [Known() as owner, str(name), default] if function == Known("builtins.getattr"):
            has = _has_attribute(owner, name)
            return UNKNOWN if has is UNKNOWN else attribute(owner, name, facts) if has else default
    if not all(map(is_plain, arguments)):
        return UNKNOWN
    if isinstance(function, Method):
        if (result := _call_method(function, arguments, facts)) is not UNKNOWN:
            return result
        if function.name in _PURE_METHODS and hasattr(function.owner, function.name):
            return _attempt(getattr(function.owner, function.name), *arguments)
        return _ask_files(function.name, function.owner, facts)
    if not isinstance(function, Known):
        return UNKNOWN
    if function.name in _FUNCTIONS:
        return _attempt(_FUNCTIONS[function.name], *arguments)
    if function.name in ("os.getenv", "os.environ.get") and arguments:
        return facts.env.get(str(arguments[0]), arguments[1] if len(arguments) > 1 else None)
    if function.name == "platform.machine":
        return facts.machine
    if function.name in ("glob.glob", "glob.iglob") and len(arguments) == 1:
        return _matching(facts.view, str(arguments[0]), str)
    if function.name.startswith("os.") and arguments:
        return _ask_files(function.name.rpartition(".")[2], arguments[0], facts)
    return UNKNOWN


def _call_method(method: Method, arguments: list[object], facts: Facts) -> object:
    match method.owner, method.name, arguments:
        case Table(entries), "get", [str(key), *default]:
            return entries.get(key, next(iter(default), None))
        case Table(entries), "keys" | "values" | "items", []:
            return sequence(list(getattr(entries, method.name)()))
        case str(template), "format", _:
            return _filled(template, "{}", tuple(arguments))
        case str(separator), "join", [tuple(items)] if len(separator) < _LONGEST_TEMPLATE:
            return _attempt(separator.join, items)
        case str(text), "replace", [str(old), str(new)] if len(new) < _LONGEST_TEMPLATE:
            return _bounded(text.replace(old, new))
        case PurePosixPath() as folder, "glob", [str(pattern)]:
            return _matching(facts.view, f"{folder}/{pattern}", PurePosixPath)
    return UNKNOWN


def _filled(template: str, gap: str, items: tuple[object, ...]) -> object:
    """Only plain gaps: a width could make the result any size."""
    first, *pieces = template.split(gap)
    fits = len(pieces) == len(items) == template.count(gap[0]) < _LONGEST_TEMPLATE
    if not fits or not is_plain(items):
        return UNKNOWN
    return _bounded(
        first + "".join(f"{item}{piece}" for item, piece in zip(items, pieces, strict=True))
    )


def _matching(view: View, pattern: str, kind: Callable[[str], object]) -> object:
    """Sorted, though the real order is the file system's."""
    folder, _, name = pattern.rpartition("/")
    if re.search(r"[*?\[]", folder) or "**" in name or not _is_inside(view, folder):
        return UNKNOWN
    names = fnmatch.filter(view.listdir(folder), name)
    return _bounded(tuple(kind(f"{folder}/{name}") for name in names))


def _is_inside(view: View, path: str) -> bool:
    """What the machine outside the closure holds is for the real process to find out."""
    return any(path.startswith(root) for root in view.roots)


def _has_attribute(owner: object, name: object) -> object:
    if not isinstance(owner, Known):
        return UNKNOWN
    dotted = f"{owner.name}.{name}"
    if dotted in _CONSTANTS or dotted in ("sys.setdlopenflags", "sys.getdlopenflags"):
        return True
    return False if dotted in _NEVER_THERE else UNKNOWN


def _ask_files(question: str, subject: object, facts: Facts) -> object:
    path = path_of(subject)
    if question not in _ON_FILES or path is None or not path.startswith("/"):
        return UNKNOWN
    return _ON_FILES[question](facts.view, path) if _is_inside(facts.view, path) else UNKNOWN


def _attempt(function: Callable[..., object], *arguments: object) -> object:
    try:
        return _bounded(function(*arguments))
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return UNKNOWN


def _bounded(value: object) -> object:
    parts = value if isinstance(value, tuple) else (value,)
    size = sum(len(str(p)) if isinstance(p, str | PurePosixPath | tuple) else 8 for p in parts)
    return value if size <= limits.VALUE_CHARACTERS // 16 else UNKNOWN
