"""Works out the few expressions that are constant for one Python on Linux.

That is enough for tests of the platform, and for a path that is built from `__file__`.
"""

import ast
import operator
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

UNKNOWN = object()
_LONGEST_VALUE = 4096


@dataclass(slots=True)  # A frozen one is slower to make.
class Name:
    """Something that was imported, by its dotted name."""

    dotted: str


_FACTS: dict[str, object] = {
    "sys.platform": "linux",
    "sys.implementation.name": "cpython",
    "os.name": "posix",
    "os.sep": "/",
    "os.pardir": "..",
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
    "os.RTLD_NOW": os.RTLD_NOW,
    "os.RTLD_LAZY": os.RTLD_LAZY,
    **dict.fromkeys(("os.RTLD_GLOBAL", "ctypes.RTLD_GLOBAL"), os.RTLD_GLOBAL),
    **dict.fromkeys(("os.RTLD_LOCAL", "ctypes.RTLD_LOCAL", "ctypes.DEFAULT_MODE"), os.RTLD_LOCAL),
}
_PURE_FUNCTIONS: dict[str, Callable[..., object]] = {
    "os.path.join": os.path.join,
    "os.path.dirname": os.path.dirname,
    "os.path.abspath": os.path.normpath,
    "os.path.realpath": os.path.normpath,
    "os.path.normpath": os.path.normpath,
    "pathlib.Path": PurePosixPath,
    "platform.system": lambda: "Linux",
    "platform.python_implementation": lambda: "CPython",
    "str": str,
}
_PURE_METHODS = ("startswith", "endswith", "lower", "joinpath", "as_posix")
_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.BitOr: operator.or_,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def is_constant(value: object) -> bool:
    if type(value) is tuple:
        return all(map(is_constant, value))
    return value is None or isinstance(value, (str, int, PurePosixPath))


def truth_of(value: object) -> bool | None:
    return bool(value) if is_constant(value) else None


class Constants:
    """Evaluates expressions. Subclasses say what names and other calls stand for."""

    def __init__(self, version: tuple[int, ...], env: Mapping[str, str]) -> None:
        self._facts = dict(_FACTS)
        self._variables = tuple(env)
        if version:
            self._facts["sys.version_info"] = (*version, 0)
            self._facts["sys.version_info.major"] = version[0]
            self._facts["sys.version_info.minor"] = version[1]
        self._functions = _PURE_FUNCTIONS | dict.fromkeys(("os.getenv", "os.environ.get"), env.get)

    def variable(self, name: str) -> object:
        raise NotImplementedError

    def member(self, dotted: str) -> object:
        if dotted in self._facts:
            return self._facts[dotted]
        return Name(dotted)

    def call(self, node: ast.Call, callee: object, arguments: list[object]) -> object:
        raise NotImplementedError

    def pass_over(self, comprehension: ast.expr) -> None:
        raise NotImplementedError

    def value_of(self, node: ast.expr) -> object:
        # Most nodes are of these four kinds, and `match` takes far longer to tell them.
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return self.variable(node.id)
        if isinstance(node, ast.Attribute):
            return self._attribute(self.value_of(node.value), node.attr)
        if isinstance(node, ast.Call):
            return self._called(node)
        return self._value_of_compound(node)

    def _value_of_compound(self, node: ast.expr) -> object:
        match node:
            case ast.Tuple(items):
                return tuple(map(self.value_of, items))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                first, second = self.value_of(left), self.value_of(right)
                if second == Name("os.environ"):
                    second = self._variables
                return _applied(_OPERATORS.get(type(sign)), first, second)
            case ast.UnaryOp(ast.Not(), operand):
                return _applied(operator.not_, self.value_of(operand))
            case ast.BoolOp(sign, operands):
                return self._first_decisive(operands, decisive=isinstance(sign, ast.Or))
            case ast.IfExp(test, chosen, other):
                truth = truth_of(self.value_of(test))
                if truth is not None:
                    return self.value_of(chosen if truth else other)
            case ast.Subscript(owner, ast.Constant(index)):
                return _applied(operator.getitem, self.value_of(owner), index)
            case ast.Subscript(owner, ast.Slice(None, ast.Constant(end), None)):
                return _applied(lambda items: items[:end], self.value_of(owner))
            case ast.JoinedStr(parts):
                return _applied(lambda *all: "".join(map(str, all)), *map(self.value_of, parts))
            case ast.FormattedValue(value, -1, None):
                return self.value_of(value)
            case ast.ListComp() | ast.DictComp() | ast.SetComp() | ast.GeneratorExp():
                self.pass_over(node)
        return UNKNOWN

    def _attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, Name):
            return self.member(f"{owner.dotted}.{name}")
        if isinstance(owner, SimpleNamespace):
            return vars(owner).get(name, UNKNOWN)
        if isinstance(owner, PurePosixPath) and name == "parent":
            return owner.parent
        if isinstance(owner, PurePosixPath) and name in ("resolve", "absolute"):
            return lambda: owner
        if isinstance(owner, (str, PurePosixPath)) and name in _PURE_METHODS:
            return getattr(owner, name, UNKNOWN)
        return UNKNOWN

    def _called(self, node: ast.Call) -> object:
        callee = self.value_of(node.func)
        arguments = [self.value_of(argument) for argument in node.args]
        if isinstance(callee, Name):
            callee = self._functions.get(callee.dotted, callee)
        if not callable(callee):
            return self.call(node, callee, arguments)
        return UNKNOWN if node.keywords else _applied(callee, *arguments)

    def _first_decisive(self, operands: list[ast.expr], *, decisive: bool) -> object:
        """Evaluate an `or`, for which a true operand is decisive, or an `and`."""
        is_sure = True
        for operand in operands:
            # What follows an unknown operand may not be evaluated, so no call in that is made.
            is_plain = isinstance(operand, ast.Compare) and not isinstance(operand.left, ast.Call)
            if not (is_sure or is_plain):
                continue
            value = self.value_of(operand)
            if truth_of(value) is decisive:
                return value
            is_sure = is_sure and is_constant(value)
        return value if is_sure else UNKNOWN


def _applied(function: Callable[..., object] | None, *arguments: object) -> object:
    if function is None or not all(map(is_constant, arguments)):
        return UNKNOWN
    try:
        value = function(*arguments)
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return UNKNOWN
    if isinstance(value, (str, tuple)) and len(value) > _LONGEST_VALUE:
        return UNKNOWN
    return value
