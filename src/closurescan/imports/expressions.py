"""Evaluates expressions as far as they can be known."""

import ast
import builtins
from abc import ABC, abstractmethod

from closurescan.imports import operations, values
from closurescan.imports.functions import member_of_class
from closurescan.imports.tasks import Task
from closurescan.imports.values import (
    UNKNOWN,
    Facts,
    Function,
    Instance,
    Known,
    Module,
    Table,
)

_BUILTINS = frozenset(dir(builtins))
_CHANGES = frozenset({"append", "add", "extend", "insert", "update", "pop", "remove", "setdefault"})
_DEEPEST = 40
LONGEST_LOOP = 64


class Evaluator(ABC):
    """The names in scope, and what expressions over them come to."""

    def __init__(self, module: Module, facts: Facts, local: dict[str, object] | None) -> None:
        self._module = module
        self._facts = facts
        self._names = module.names if local is None else local
        self._globals: set[str] = set()

    @abstractmethod
    def _call(
        self, function: object, arguments: list[object], named: dict[str, object]
    ) -> Task: ...

    @abstractmethod
    def _member(self, module: Module, name: str) -> Task: ...

    @abstractmethod
    def _variable(self, name: str) -> object: ...

    @abstractmethod
    def _is_imported(self, name: object) -> bool | None: ...

    @abstractmethod
    def _spend(self, statements: int) -> None: ...

    def _bind(self, name: str, value: object) -> None:
        (self._module.names if name in self._globals else self._names)[name] = value

    def _rebind(self, name: str, value: object) -> None:
        """For a change in place, which needs no `global`."""
        (self._names if name in self._names else self._module.names)[name] = value

    def _assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            if isinstance(self._look_up(target.value.id), Table | tuple):
                self._rebind(target.value.id, UNKNOWN)
        elif isinstance(target, ast.Tuple | ast.List):
            fits = isinstance(value, tuple) and len(value) == len(target.elts)
            for place, element in enumerate(target.elts):
                self._assign(
                    element, value[place] if fits and isinstance(value, tuple) else UNKNOWN
                )

    def _is_defined(self, name: str) -> bool:
        return name in self._names or name in self._module.names or name in _BUILTINS

    def _look_up(self, name: str) -> object:
        for names in (self._names, self._module.names):
            if name in names:
                return names[name]
        if name == "TYPE_CHECKING":
            return False
        return Known(f"builtins.{name}") if name in _BUILTINS else UNKNOWN

    def _evaluate(self, node: ast.expr | None, depth: int = 0) -> Task:
        if node is None:
            return None
        if isinstance(node, ast.Constant):
            return node.value if values.is_plain(node.value) else UNKNOWN
        if isinstance(node, ast.Name):
            return self._look_up(node.id)
        if depth > _DEEPEST:
            return UNKNOWN
        return (yield from self._evaluate_compound(node, depth + 1))

    def _evaluate_all(self, nodes: list[ast.expr], depth: int) -> Task:
        results = []
        for node in nodes:
            results.append((yield from self._evaluate(node, depth)))
        return results

    def _evaluate_compound(self, node: ast.expr, depth: int) -> Task:
        match node:
            case ast.Attribute():
                owner = yield from self._evaluate(node.value, depth)
                if isinstance(owner, Module):
                    return (yield from self._member(owner, node.attr))
                if isinstance(owner, Function | Instance):
                    return member_of_class(owner, node.attr)
                return operations.attribute(owner, node.attr, self._facts)
            case ast.Call(func=ast.Attribute(ast.Name(id=name), method)) if (
                method in _CHANGES and isinstance(old := self._look_up(name), tuple | Table)
            ):
                arguments = yield from self._evaluate_all(node.args, depth)
                self._rebind(name, _changed(old, method, arguments))
            case ast.Call():
                function = yield from self._evaluate(node.func, depth)
                arguments = yield from self._evaluate_all(node.args, depth)
                named = yield from self._evaluate_all([k.value for k in node.keywords], depth)
                names = (keyword.arg or "**" for keyword in node.keywords)
                return (
                    yield from self._call(function, arguments, dict(zip(names, named, strict=True)))
                )
            case ast.Tuple() | ast.List() | ast.Set():
                items = yield from self._evaluate_all(node.elts, depth)
                return values.sequence(items) if items else UNKNOWN  # An empty list will be filled.
            case ast.Dict():
                keys = yield from self._evaluate_all([key for key in node.keys if key], depth)
                items = yield from self._evaluate_all(node.values, depth)
                if items and len(keys) == len(items) and all(isinstance(k, str) for k in keys):
                    return Table(dict(zip(keys, items, strict=True)))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return (yield from self._evaluate_comprehension(node, depth))
            case ast.NamedExpr():
                value = yield from self._evaluate(node.value, depth)
                self._assign(node.target, value)
                return value
            case ast.BoolOp():
                return (yield from self._evaluate_logic(node, depth))
            case ast.UnaryOp(op=ast.Not()):
                holds = values.truth((yield from self._evaluate(node.operand, depth)))
                return UNKNOWN if holds is None else not holds
            case ast.IfExp():
                holds = values.truth((yield from self._evaluate(node.test, depth)))
                if holds is not None:
                    return (yield from self._evaluate(node.body if holds else node.orelse, depth))
            case ast.BinOp():
                operands = yield from self._evaluate_all([node.left, node.right], depth)
                return operations.combine(node.op, *operands)
            case ast.Compare():
                return (yield from self._evaluate_comparison(node, depth))
            case ast.Subscript():
                operands = yield from self._evaluate_all([node.value, node.slice], depth)
                if operands[0] == Known("ctypes.cdll"):
                    return (yield from self._call(Known("ctypes.CDLL"), operands[1:], {}))
                if operands[0] == Known("os.environ") and isinstance(operands[1], str):
                    return self._variable(operands[1])
                return operations.combine(node, *operands)
            case ast.Slice(step=None):
                lower = yield from self._evaluate(node.lower, depth)
                return slice(lower, (yield from self._evaluate(node.upper, depth)))
            case ast.JoinedStr():
                text: object = ""
                for part in (yield from self._evaluate_all(node.values, depth)):
                    text = operations.combine(ast.Add(), text, part)
                return text
            case ast.FormattedValue(conversion=-1, format_spec=None):
                value = yield from self._evaluate(node.value, depth)
                return operations.call(Known("builtins.str"), [value], self._facts)
        return UNKNOWN

    def _evaluate_comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp, depth: int
    ) -> Task:
        loop, *inner = node.generators
        items = values.elements((yield from self._evaluate(loop.iter, depth)))
        if inner or items is None or len(items) > LONGEST_LOOP:
            return UNKNOWN
        self._spend(len(items))
        element = node.value if isinstance(node, ast.DictComp) else node.elt
        results = []
        outer, self._names = (
            self._names,
            {} if self._names is self._module.names else {**self._names},
        )
        try:
            for item in items:
                self._assign(loop.target, item)
                tests = list(map(values.truth, (yield from self._evaluate_all(loop.ifs, depth))))
                if all(tests):
                    results.append((yield from self._evaluate(element, depth)))
                elif False not in tests:
                    results.append(UNKNOWN)  # One that may be there does not hide the others.
        finally:
            self._names = outer
        is_known = any(item is not UNKNOWN for item in results) and not isinstance(
            node, ast.DictComp
        )
        return values.sequence(results) if is_known else UNKNOWN

    def _evaluate_logic(self, node: ast.BoolOp, depth: int) -> Task:
        decisive = isinstance(node.op, ast.Or)
        value, all_known = UNKNOWN, True
        for operand in node.values:
            # Past an unknown operand, a call may or may not be made: leave it unmade.
            skipped = not all_known and isinstance(operand, ast.Call)
            value = UNKNOWN if skipped else (yield from self._evaluate(operand, depth))
            if values.truth(value) is decisive:
                return value if all_known else decisive
            all_known &= values.truth(value) is not None
        return value if all_known else UNKNOWN

    def _evaluate_comparison(self, node: ast.Compare, depth: int) -> Task:
        operands = yield from self._evaluate_all([node.left, *node.comparators], depth)
        if operands[-1] == Known("os.environ"):
            operands[-1] = tuple(self._facts.env)
        if operands[-1] == Known("sys.modules"):
            is_there = self._is_imported(operands[0])
            return UNKNOWN if is_there is None else is_there == isinstance(node.ops[0], ast.In)
        results = list(map(operations.combine, node.ops, operands, operands[1:]))
        return False if False in results else UNKNOWN if UNKNOWN in results else True


def _changed(old: object, method: str, arguments: list[object]) -> object:
    if isinstance(old, tuple) and len(old) < LONGEST_LOOP:
        match method, arguments:
            case "append" | "add", [item]:
                return values.sequence([*old, item])
            case "extend", [tuple(items)]:
                return (*old, *items)
            case "insert", [int(place), item]:
                return values.sequence([*old[:place], item, *old[place:]])
    return UNKNOWN
