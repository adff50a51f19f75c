"""Evaluates expressions as far as they can be known."""

import ast
import builtins
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from closurescan.imports import libraries, natives
from closurescan.imports.objects import Objects
from closurescan.imports.state import State
from closurescan.imports.values import (
    ABSENT,
    ATTRIBUTE_ERROR,
    MORE,
    UNKNOWN,
    Class,
    DefaultTable,
    Function,
    Instance,
    Known,
    Library,
    Method,
    Module,
    RaisedError,
    Scope,
    Table,
)
from closurescan.model.loading import Failure

_BUILTINS: dict[str, object] = {name: Known(f"builtins.{name}") for name in dir(builtins)}
_CTYPES_LOADERS = (Known("ctypes.cdll"), Known("ctypes.pydll"))
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Evaluator(Objects):
    """The names in scope, and what expressions over them come to."""

    def __init__(self, state: State, module: Module, scope: Scope | None = None) -> None:
        self.state = state
        self.module = module
        self.scope = scope
        self.names = scope.names if scope else module.names
        self.closure = scope  # what a function that is defined here sees
        self.owner: Table | None = None  # the names of the class that this code belongs to
        self.receiver: object = None  # its first argument
        self._declared: dict[str, Table] = {}  # by `global` and `nonlocal`

    @abstractmethod
    def fail(self, exceptions: frozenset[str], action: str | None = None) -> None: ...

    @abstractmethod
    def _use_unbound(self, name: str) -> object: ...

    @abstractmethod
    def _yield(self, node: ast.Yield | ast.YieldFrom) -> object: ...

    @abstractmethod
    def _failure_behind(self, node: ast.expr) -> Failure | None: ...

    def evaluate(self, node: ast.expr) -> Any:
        if type(node) is ast.Constant:
            return node.value if type(node.value) in natives.SCALARS else UNKNOWN
        if type(node) is ast.Name:
            found = self.look_up(node.id)
            if found is not ABSENT:
                return found
            return _BUILTINS.get(node.id) or self._use_unbound(node.id)
        evaluator = self._EVALUATORS.get(type(node))
        return evaluator(self, node) if evaluator else UNKNOWN

    def bind(self, name: str, value: object) -> None:
        self.state.heap.write(self._declared.get(name, self.names))[name] = value

    def assign(self, target: ast.expr, value: object) -> None:
        match target:
            case ast.Name():
                self.bind(target.id, value)
            case ast.Attribute():
                self.set_attribute(self.evaluate(target.value), target.attr, value)
            case ast.Subscript():
                owner = self.evaluate(target.value)
                natives.store(self.state, owner, self.evaluate(target.slice), value)
            case ast.Tuple() | ast.List():
                self._unpack(target.elts, self.elements(value))

    def look_up(self, name: object) -> object:
        read, scope = self.state.heap.read, self.scope
        while scope:
            if name in (names := read(scope.names)):
                return names[name]
            scope = scope.outer
        return read(self.module.names).get(name, ABSENT)

    def _unpack(self, targets: list[ast.expr], items: Sequence[object]) -> None:
        star = next((n for n, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        is_known = MORE not in items
        if star is not None and is_known and (end := len(items) - len(targets) + star + 1) >= star:
            items = [*items[:star], self.state.heap.items(list(items[star:end])), *items[end:]]
        if not is_known or len(items) != len(targets):
            items = [UNKNOWN] * len(targets)
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _attribute(self, node: ast.Attribute) -> object:
        owner = self.evaluate(node.value)
        if (
            owner is None
            and not self.state.is_guessing
            and (failure := self._failure_behind(node.value))
        ):
            raise RaisedError(ATTRIBUTE_ERROR, failure)
        found = self.attribute(owner, node.attr)
        # cffi's objects come from compiled code, so its dlopen is known by its name alone.
        is_ffi = node.attr == "dlopen" and (
            found is UNKNOWN or (isinstance(owner, Instance) and owner.of.name == "FFI")
        )
        return Known("cffi.FFI.dlopen") if is_ffi else found

    def _all(self, nodes: Sequence[ast.expr]) -> list[object]:
        values: list[object] = []
        for node in nodes:
            if type(node) is ast.Starred:
                values = natives.bounded([*values, *self.elements(self.evaluate(node.value))])
            else:
                values.append(self.evaluate(node))
        return values

    def _call(self, node: ast.Call) -> object:
        function, arguments = self.evaluate(node.func), self._all(node.args)
        named: dict[Any, object] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            named |= {keyword.arg: value} if keyword.arg else self._entries(value)
        return self.call(function, arguments, named)

    def _entries(self, value: object) -> dict[Any, object]:
        return self.state.heap.read(value) if isinstance(value, Table) else {MORE: UNKNOWN}

    def _tuple(self, node: ast.Tuple) -> object:
        return tuple(self._all(node.elts))

    def _list(self, node: ast.List | ast.Set) -> object:
        return self.state.heap.items(self._all(node.elts))

    def _dict(self, node: ast.Dict) -> object:
        entries: dict[Any, object] = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            if key_node is None:
                entries |= self._entries(self.evaluate(value_node))
            else:
                key = self.evaluate(key_node)
                entries[key if natives.is_key(key) else MORE] = self.evaluate(value_node)
        return self.state.heap.table(entries)

    def _comprehension(self, node: Comprehension) -> object:
        element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
        first = self.elements(self.evaluate(node.generators[0].iter))
        results: list[object] = []
        outer = self.scope, self.names, self.closure
        self.names = self.state.heap.table({})
        self.scope = self.closure = Scope(self.names, self.scope)
        try:
            self._generate(node.generators, first, element, results)
        finally:
            self.scope, self.names, self.closure = outer
        if isinstance(node, ast.DictComp):
            return self.call(Known("builtins.dict"), [tuple(results)])
        return self.state.heap.items(natives.bounded(results))

    def _generate(
        self,
        loops: Sequence[ast.comprehension],
        items: Sequence[object],
        element: ast.expr,
        results: list[object],
    ) -> None:
        loop, *inner = loops
        self.state.spend(len(items))
        for item in items:
            holds: bool | None = None
            if item is not MORE:
                self.assign(loop.target, item)
                holds = (
                    self.truth(self._logic(ast.BoolOp(ast.And(), loop.ifs))) if loop.ifs else True
                )
            if holds and inner:
                self._generate(inner, self.elements(self.evaluate(inner[0].iter)), element, results)
            elif holds:
                results.append(self.evaluate(element))
            elif holds is None and results[-1:] != [MORE]:
                results.append(MORE)  # One that may be there does not hide the others.

    def _walrus(self, node: ast.NamedExpr) -> object:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _logic(self, node: ast.BoolOp) -> object:
        decisive = isinstance(node.op, ast.Or)
        value, all_known = UNKNOWN, True
        for operand in node.values:
            # Past an unknown operand, a call may or may not be made: leave it unmade.
            is_skipped = not all_known and isinstance(operand, ast.Call)
            value = UNKNOWN if is_skipped else self.evaluate(operand)
            holds = self.truth(value)
            if holds is decisive:
                return value if all_known else decisive if isinstance(value, bool) else UNKNOWN
            all_known &= holds is not None or operand is node.values[-1]
        return value if all_known else UNKNOWN

    def _unary(self, node: ast.UnaryOp) -> object:
        value = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return UNKNOWN if (holds := self.truth(value)) is None else not holds
        return -value if isinstance(node.op, ast.USub) and isinstance(value, int) else UNKNOWN

    def _conditional(self, node: ast.IfExp) -> object:
        holds = self.truth(self.evaluate(node.test))
        return UNKNOWN if holds is None else self.evaluate(node.body if holds else node.orelse)

    def _binary(self, node: ast.BinOp) -> object:
        # A long sum nests to the left, deeper than our stack would go.
        chain: list[ast.BinOp] = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.evaluate(chain[-1].left)
        for step in reversed(chain):
            value = natives.combine(self.state, step.op, value, self.evaluate(step.right))
        return value

    def _comparison(self, node: ast.Compare) -> object:
        left, result = self.evaluate(node.left), True
        for operation, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand)
            holds = self._compare(operation, left, right)
            if holds is False:
                return False
            left, result = right, result and holds is True
        return result or UNKNOWN

    def _compare(self, operation: ast.cmpop, left: object, right: object) -> bool | None:
        match operation:
            case ast.Is() | ast.IsNot():
                holds = natives.is_same(left, right)
            case ast.Eq() | ast.NotEq():
                holds = natives.is_equal(self.state, left, right)
            case ast.In() | ast.NotIn():
                holds = natives.contains(self.state, right, left)
            case _:
                return self.truth(natives.combine(self.state, operation, left, right))
        return (
            None
            if holds is None
            else holds != isinstance(operation, ast.IsNot | ast.NotEq | ast.NotIn)
        )

    def _subscript(self, node: ast.Subscript) -> object:
        owner, key = self.evaluate(node.value), self.evaluate(node.slice)
        if type(owner) is Known:
            is_loader = owner in _CTYPES_LOADERS
            return self.call(Known("ctypes.CDLL"), [key]) if is_loader else UNKNOWN
        if type(owner) is Instance:
            return self.call(self.attribute(owner, "__getitem__"), [key])
        if type(owner) is DefaultTable and natives.look_up(self.state, owner, key) is ABSENT:
            natives.store(self.state, owner, key, self.call(owner.factory, []))
        if type(owner) is Library and isinstance(key, str):
            return libraries.symbol_of(self.state, owner, key)
        return owner if type(owner) is Class else natives.subscript(self.state, owner, key)

    def _slice(self, node: ast.Slice) -> object:
        bounds = [part and self.evaluate(part) for part in (node.lower, node.upper, node.step)]
        return slice(*bounds) if all(isinstance(each, int | None) for each in bounds) else UNKNOWN

    def _formatted(self, node: ast.JoinedStr) -> object:
        return self.call(Method("", "join"), [tuple(self._all(node.values))])

    def _field(self, node: ast.FormattedValue) -> object:
        value = self.evaluate(node.value)
        if node.format_spec:
            template = natives.combine(self.state, ast.Add(), "{:", self.evaluate(node.format_spec))
            return (
                self.call(Method(f"{template}}}", "format"), [value])
                if isinstance(template, str)
                else UNKNOWN
            )
        return self.call(_BUILTINS["repr" if node.conversion == ord("r") else "str"], [value])

    def _lambda(self, node: ast.Lambda) -> object:
        return Function(node, self.module, self.closure)

    _EVALUATORS: ClassVar[dict[type, Callable[[Any, Any], object]]] = {
        ast.Attribute: _attribute,
        ast.Call: _call,
        ast.Tuple: _tuple,
        ast.List: _list,
        ast.Set: _list,
        ast.Dict: _dict,
        **dict.fromkeys(
            (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension
        ),
        ast.NamedExpr: _walrus,
        ast.BoolOp: _logic,
        ast.UnaryOp: _unary,
        ast.IfExp: _conditional,
        ast.BinOp: _binary,
        ast.Compare: _comparison,
        ast.Subscript: _subscript,
        ast.Slice: _slice,
        ast.JoinedStr: _formatted,
        ast.FormattedValue: _field,
        ast.Lambda: _lambda,
        **dict.fromkeys((ast.Yield, ast.YieldFrom), lambda frame, node: frame._yield(node)),
    }
