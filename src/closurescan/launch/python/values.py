"""The values that can be known without running anything, and what Python does with them."""

import ast
import operator
import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from closurescan import limits
from closurescan.launch.python.finder import Spec
from closurescan.store.view import View

RTLD_LAZY, RTLD_NOW, RTLD_GLOBAL = 1, 2, 0x100
UNKNOWN: Any = Ellipsis


@dataclass(frozen=True)
class Known:
    """Something of the standard library, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Method:
    owner: object
    name: str


@dataclass(eq=False)
class Module:
    name: str
    spec: Spec
    names: dict[str, object] = field(default_factory=dict)
    hooks_imports: bool = False

    @property
    def package(self) -> str:
        return self.name if self.spec.locations is not None else self.name.rpartition(".")[0]


@dataclass(frozen=True)
class Function:
    module: Module
    definition: str | ast.FunctionDef


class Facts(NamedTuple):
    """About the process in which the code would run."""

    view: View
    version: tuple[int, ...]
    machine: str
    env: Mapping[str, str]


_PLAIN = (str, int, bool, type(None), tuple, PurePosixPath)
_CONSTANTS: dict[str, object] = {
    "sys.platform": "linux",
    "sys.implementation.name": "cpython",
    "os.name": "posix",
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
    "os.path.abspath": posixpath.normpath,
    "os.path.normpath": posixpath.normpath,
    "os.fspath": os.fspath,
    "pathlib.Path": PurePosixPath,
    "pathlib.PurePath": PurePosixPath,
    **{f"builtins.{function.__name__}": function for function in (str, bool, len, tuple)},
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
}
_PURE_METHODS = frozenset(
    {"startswith", "endswith", "lower", "upper", "strip", "joinpath", "with_name", "as_posix"}
)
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


def is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, _PLAIN) for item in value)
    return isinstance(value, _PLAIN)


def truth(value: object) -> bool | None:
    if isinstance(value, Module | Function):
        return True
    return bool(value) if isinstance(value, _PLAIN) else None


def sequence(items: list[object]) -> object:
    """Never nested, so that no chain of assignments can make a value explode."""
    return tuple(UNKNOWN if isinstance(item, tuple) else item for item in items)


def attribute(owner: object, name: str, facts: Facts) -> object:
    if isinstance(owner, Known):
        dotted = f"{owner.name}.{name}"[:200]
        if dotted in ("sys.version_info", "sys.hexversion") and facts.version:
            major, minor = facts.version  # Tests of the patch level ask for at least some fix.
            return (major, minor, 99) if name == "version_info" else major << 24 | minor << 16
        return _CONSTANTS.get(dotted, Known(dotted))
    if isinstance(owner, tuple) and name in ("major", "minor") and len(owner) > 1:
        return owner[name == "minor"]
    if isinstance(owner, PurePosixPath) and name in ("parent", "parents", "name"):
        return tuple(owner.parents) if name == "parents" else getattr(owner, name)
    return Method(owner, name) if isinstance(owner, str | PurePosixPath) else UNKNOWN


def combine(operation: ast.AST, left: object, right: object) -> object:
    if isinstance(operation, ast.Is | ast.IsNot) and isinstance(left, Module) and right is None:
        return isinstance(operation, ast.IsNot)
    if isinstance(operation, ast.In | ast.NotIn) and right == Known("sys.builtin_module_names"):
        is_there = {"posix": True, "nt": False}.get(left) if isinstance(left, str) else None
        return UNKNOWN if is_there is None else is_there == isinstance(operation, ast.In)
    if isinstance(operation, ast.Mod) and isinstance(left, str) and isinstance(right, str):
        return _bounded(left.replace("%s", right, 1))
    function = _OPERATORS.get(type(operation))
    if function is None or not is_plain(left) or not (is_plain(right) or isinstance(right, slice)):
        return UNKNOWN
    return _attempt(function, left, right)


def call(function: object, arguments: list[object], facts: Facts) -> object:
    """The result of a call that has no effects."""
    if isinstance(function, Known) and function.name == "builtins.hasattr":
        return _has_attribute(*arguments) if len(arguments) == 2 else UNKNOWN
    if not all(map(is_plain, arguments)):
        return UNKNOWN
    if isinstance(function, Method):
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
    if function.name.startswith("os.path.") and arguments:
        return _ask_files(function.name.removeprefix("os.path."), arguments[0], facts)
    return UNKNOWN


def path_of(value: object) -> str | None:
    return str(value) if isinstance(value, str | PurePosixPath) else None


def _has_attribute(owner: object, name: object) -> object:
    if not isinstance(owner, Known):
        return UNKNOWN
    dotted = f"{owner.name}.{name}"
    if dotted in _CONSTANTS or dotted in ("sys.setdlopenflags", "sys.getdlopenflags"):
        return True
    absent = ("os.add_dll_directory", "sys.frozen", "sys.getwindowsversion", "ctypes.windll")
    return False if dotted in absent else UNKNOWN


def _ask_files(question: str, subject: object, facts: Facts) -> object:
    path = path_of(subject)
    if question not in _ON_FILES or path is None or not path.startswith("/"):
        return UNKNOWN
    # What the machine outside the closure holds is for the real process to find out.
    inside = any(path.startswith(root) for root in facts.view.roots)
    return _ON_FILES[question](facts.view, path) if inside else UNKNOWN


def _attempt(function: Callable[..., object], *arguments: object) -> object:
    try:
        return _bounded(function(*arguments))
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return UNKNOWN


def _bounded(value: object) -> object:
    parts = value if isinstance(value, tuple) else (value,)
    size = sum(len(str(p)) if isinstance(p, str | PurePosixPath) else 8 for p in parts)
    return value if size <= limits.VALUE_CHARACTERS // 16 else UNKNOWN
