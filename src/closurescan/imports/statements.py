"""Steps through statements as Python would, guessing where a condition cannot be known."""

import ast
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from closurescan.imports import natives, syntax
from closurescan.imports.calls import Calls
from closurescan.imports.import_statements import run_import, run_import_from
from closurescan.imports.state import State
from closurescan.imports.values import (
    ABSENT,
    MORE,
    UNKNOWN,
    Blame,
    Function,
    Generator,
    Instance,
    Items,
    Known,
    Leave,
    Method,
    Module,
    Partial,
    RaisedError,
    Scope,
    Table,
    Unbound,
)
from closurescan.model.loading import Failure
from closurescan.model.paths import short
from closurescan.pysource.outline import ClassOutline, LazyFunction, PlainFunctions, Statement
from closurescan.pysource.parse import Unparsed

_EXCEPTION = frozenset({"Exception", "BaseException"})
# In a function these tell of the model more often than of the code: they answer `hasattr`, `in` or
# a loop, whose catching we do not follow, or they check a value that we know only in part.
_ANSWERS = frozenset(
    {"AttributeError", "KeyError", "IndexError", "StopIteration", "AssertionError"}
)
_RAISES_AGAIN = "raises an error that it has caught"
_MAY_LOAD = re.compile(r"import|CDLL|PyDLL|LoadLibrary|dlopen")


class Frame(Calls):
    def __init__(self, state: State, module: Module, scope: Scope | None = None) -> None:
        super().__init__(state, module, scope)
        self._guess_count_at_entry = state.guess_count
        self._misses_at_entry = state.misses
        self._handled_at_entry = state.handled

    def run_module(self, block: Sequence[Statement]) -> None:
        state = self.state
        state.spend(len(block))
        # What one module leaves in doubt says nothing about the code that imports it.
        outer, state.miss = (state.miss, state.guess_count, state.guess_count_at_miss), None
        try:
            for node in block:
                if runner := self._RUNNERS.get(type(node)):
                    misses = state.misses
                    runner(self, node)
                    if state.misses != misses:
                        self._blame(node)
                    state.miss = None  # From here on, only the names that it has set tell of it.
        finally:
            state.miss, state.guess_count, state.guess_count_at_miss = outer

    def run(self, block: Sequence[Statement]) -> Leave | None:
        state = self.state
        state.spend(len(block))
        for node in block:
            if runner := self._RUNNERS.get(type(node)):
                misses = state.misses
                leave: Leave | None = runner(self, node)
                if state.misses != misses:
                    self._blame(node)
                if leave:
                    return leave
        return None

    # Failures, and what the code makes of them

    def fail(self, exceptions: frozenset[str], action: str | None = None) -> None:
        """Raise an exception. A failure to load stays the reason, whatever it is dressed up as.

        `action` words an exception that is a failure by itself.
        """
        state, handled = self.state, self.state.handled
        module = None
        if handled and not exceptions:
            exceptions, module = handled.caught_by, handled.module
        # A helper that may have returned already is not known to raise.
        is_reached = (
            handled is not self._handled_at_entry or state.guess_count == self._guess_count_at_entry
        )
        failure = handled.failure if handled and is_reached else None
        if state.misses != self._misses_at_entry and state.guess_count == state.guess_count_at_miss:
            failure = state.miss or failure
        if failure or state.is_caught(exceptions):
            raise RaisedError(exceptions, failure, module)
        if action and self._is_surely_reached:
            state.record_error(self.module, action)

    @property
    def _is_surely_reached(self) -> bool:
        return self.scope is None or self.state.guess_count == self._guess_count_at_entry

    def _use_unbound(self, name: str) -> object:
        self.state.raise_if_caught("NameError")
        error = self.look_up(Unbound(name))
        if isinstance(error, RaisedError) and self._is_surely_reached:
            if error.failure and not self.state.is_guessing:
                raise RaisedError(_EXCEPTION | {"NameError"}, error.failure)
            self.state.record_error(self.module, f"uses {name}, whose import has failed")
        return UNKNOWN

    def _blame(self, node: Statement) -> None:
        """Code often notes a failure in a flag, and gives up only when it tests that."""
        state = self.state
        if state.miss and isinstance(node, ast.stmt):
            state.guess_count_at_miss = state.guess_count
            for name in syntax.names_changed_by(node):
                state.heap.write(self._declared.get(name, self.names))[Blame(name)] = state.miss

    def _failure_behind(self, node: ast.expr) -> Failure | None:
        for name in syntax.names_in(node):
            if isinstance(failure := self.look_up(Blame(name)), Failure):
                return failure
        return None

    def _reacting_to(self, error: RaisedError | None, block: Sequence[Statement]) -> Leave | None:
        outer, self.state.handled = self.state.handled, error or self.state.handled
        try:
            return self.run(block)
        finally:
            self.state.handled = outer

    def _raise(self, node: ast.Raise) -> Leave | None:
        named = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        value = self.evaluate(named) if named else None
        if isinstance(value, RaisedError):
            if value.failure or self.state.is_caught(value.caught_by):
                raise value
            self.fail(value.caught_by, _RAISES_AGAIN)
        elif named:
            names = self.exception_names(value, ancestors=True) | syntax.last_names(named)
            is_answer = "SystemExit" in names or (self.scope and names & _ANSWERS)
            action = None if is_answer else f"raises {syntax.source_of(named)}"
            self.fail(names | _EXCEPTION, action)
        else:
            self.fail(frozenset(), _RAISES_AGAIN)
        return Leave(ast.Raise, UNKNOWN) if self.scope else None

    def _assert(self, node: ast.Assert) -> None:
        if self.truth(self.evaluate(node.test)) is False:
            failure = self._failure_behind(node.test)
            refusal = ast.Raise(ast.Name("AssertionError"))
            self._reacting_to(failure and RaisedError(_EXCEPTION, failure), [refusal])

    def _try(self, node: ast.Try | ast.TryStar) -> Leave | None:
        caught = [self._caught_by(clause.type) for clause in node.handlers]
        try:
            leave, error = self._catching(frozenset().union(*caught), lambda: self.run(node.body))
            if error:
                handler = next(
                    h for h, c in zip(node.handlers, caught, strict=True) if c & error.caught_by
                )
                for name in syntax.names_imported_by(node):
                    self.state.heap.write(self.names)[Unbound(name)] = error
                if handler.name:
                    self.bind(handler.name, error)
                leave = self._reacting_to(error, handler.body)
            else:
                leave = leave or self.run(node.orelse)
        except RaisedError:
            self.run(node.finalbody)
            raise
        return self.run(node.finalbody) or leave

    def _caught_by(self, kinds: ast.expr | None) -> frozenset[str]:
        if kinds is None:
            return _EXCEPTION
        return self.exception_names(self.evaluate(kinds), ancestors=False) | syntax.last_names(
            kinds
        )

    def _catching(
        self, exceptions: frozenset[str], action: Callable[[], Leave | None]
    ) -> tuple[Leave | None, RaisedError | None]:
        self.state.handlers.append(exceptions)
        self.in_try += 1
        try:
            return action(), None
        except RaisedError as error:
            if not exceptions & error.caught_by:
                raise
            if error.failure:
                self.state.record_miss(error.failure)
            return None, error.with_traceback(None)
        finally:
            self.in_try -= 1
            self.state.handlers.pop()

    def _with(self, node: ast.With, place: int = 0) -> Leave | None:
        if place == len(node.items):
            return self.run(node.body)
        item = node.items[place]
        leaves: list[Leave | None] = []

        def body(entered: object) -> Leave | None:
            if not leaves:
                leaves.append(None)
                if item.optional_vars:
                    self.assign(item.optional_vars, entered)
                leaves[0] = self._with(node, place + 1)
            return leaves[0]

        match manager := self.evaluate(item.context_expr):
            case Generator():  # contextlib.contextmanager: the body runs where it yields.
                self.resume(manager, body)
                return body(UNKNOWN)
            case Partial(Known("contextlib.suppress"), kinds):
                return self._catching(
                    self.exception_names(kinds, ancestors=False), lambda: body(None)
                )[0]
            case Instance():
                return self._within(manager, body)
        # A manager that we cannot see into may swallow it.
        may_swallow = manager is UNKNOWN and self.state.contrary and not self._is_standard(item)
        if may_swallow:
            return self._catching(frozenset({"ImportError"}), lambda: body(manager))[0]
        return body(manager)

    def _is_standard(self, item: ast.withitem) -> bool:
        call = item.context_expr
        return not isinstance(call, ast.Call) or isinstance(
            self.evaluate(call.func), Known | Method
        )

    def _within(self, manager: Instance, body: Callable[[object], Leave | None]) -> Leave | None:
        entered = self.call(self.attribute(manager, "__enter__"), [])
        leaving = self.attribute(manager, "__exit__")
        try:
            leave = body(entered)
        except RaisedError as error:
            swallows = self.truth(self.call(leaving, [UNKNOWN, error, UNKNOWN]))
            if swallows is False or (swallows is None and not self.state.contrary):
                raise
            if error.failure:
                self.state.record_miss(error.failure)
            return None
        self.call(leaving, [None, None, None])
        return leave

    # Conditions and loops

    def _if(self, node: ast.If) -> Leave | None:
        holds = self.truth(self.evaluate(node.test))
        if holds is not None:
            block = node.body if holds else node.orelse
            if block and (failure := self._failure_behind(node.test)):
                return self._reacting_to(RaisedError(_EXCEPTION, failure), block)
            return self.run(block)
        self._doubt()
        branch = syntax.guessed_branch(node, contrary=self.state.contrary)
        return self._guess(partial(self._describe, node.test), branch) if branch else None

    def _doubt(self) -> None:
        self.state.guess_count += 1
        if self.scope is None:
            self.state.open_up(self.names)

    def _guess(self, describe: Callable[[], str], block: Sequence[Statement]) -> Leave | None:
        with self.state.guessing(describe):
            return self.run(block)

    def _describe(self, test: ast.expr) -> str:
        return (
            f"`if {syntax.source_of(test)}` in {short(self.module.spec.file or self.module.name)}"
        )

    def _match(self, node: ast.Match) -> Leave | None:
        return self.run(syntax.as_conditions(node))

    def _for(self, node: ast.For) -> Leave | None:
        state, misses = self.state, self.state.misses
        for item in self.elements(self.evaluate(node.iter)):
            self.assign(node.target, UNKNOWN if item is MORE else item)
            if item is MORE:
                self._doubt()
                if not state.contrary:
                    self._guess(lambda: f"a loop in {self.module.name}", node.body)
                self._forget_growth(node)
            elif (leave := self.run(node.body)) and leave.how is not ast.Continue:
                return None if leave.how is ast.Break else leave
        none_worked = state.miss if state.misses != misses else None
        return self._reacting_to(none_worked and RaisedError(_EXCEPTION, none_worked), node.orelse)

    def _while(self, node: ast.While) -> Leave | None:
        state = self.state
        while (holds := self.truth(self.evaluate(node.test))) is not False:
            guess_count, unknown_calls, tested = (
                state.guess_count,
                state.unknown_calls,
                self._values_in(node.test),
            )
            leave = self.run(node.body) if holds else self._if(ast.If(node.test, node.body, []))
            if leave and leave.how is not ast.Continue:
                return None if leave.how is ast.Break else leave
            # Further rounds tell nothing once the loop's end is up to what we cannot see.
            is_unseen = (
                state.unknown_calls != unknown_calls
                or state.guess_count != guess_count
                or self.at_yield
            )
            if (
                not holds
                or (is_unseen and not _has_advanced(tested, self._values_in(node.test)))
                or state.is_guessing_here
            ):
                self._doubt()
                self._forget_growth(node)
                return None
        return self.run(node.orelse)

    def _values_in(self, test: ast.expr) -> list[object]:
        values = map(self.look_up, syntax.names_in(test))
        return [
            range(len(self.state.heap.read(v))) if isinstance(v, Items | Table) else v
            for v in values
        ]

    def _forget_growth(self, loop: ast.stmt) -> None:
        """After an unknown number of rounds, counters are unknown and containers may hold more."""
        for name in syntax.names_changed_by(loop):
            value = self.look_up(name)
            if isinstance(value, Table):
                self.state.open_up(value)
            elif isinstance(value, Items) and MORE not in self.state.heap.read(value)[-1:]:
                self.state.heap.write(value).append(MORE)
            elif type(value) in (int, bool, type(None)):
                self.bind(name, UNKNOWN)

    # Definitions and assignments

    def _define(self, node: LazyFunction | ast.FunctionDef) -> None:
        if not self.module.is_followed:
            return self.bind(node.name, UNKNOWN)
        function: object = Function(node, self.module, self.closure, self.owner)
        if node.decorator_list:
            function = self._decorated(function, node.decorator_list)
        return self.bind(node.name, function)

    def _define_all(self, functions: PlainFunctions) -> None:
        if self._declared or not self.module.is_followed:
            self.run(functions)
        else:
            context = self.module, self.closure, self.owner
            defined = {each.name: Function(each, *context) for each in functions}
            self.state.heap.write(self.names).update(defined)

    def _class(self, node: ClassOutline | ast.ClassDef) -> None:
        if self.module.is_standard:
            return self.bind(node.name, UNKNOWN)
        bases, names = self._all(node.bases), self.state.heap.table({})
        body = type(self)(self.state, self.module, Scope(names, self.closure))
        body.closure, body.owner = self.closure, names
        body.run(node.body)
        kind = self.new_class(
            node.name, bases, names, is_foreign=bool(node.keywords or node.decorator_list)
        )
        return self.bind(node.name, self._decorated(kind, node.decorator_list))

    def _decorated(self, value: object, decorators: Sequence[ast.expr]) -> object:
        """A decorator that cannot be followed is taken to call what it wraps."""
        for decorator in reversed(decorators):
            wrapped = self.call(self.evaluate(decorator), [value])
            if wrapped is not UNKNOWN:
                value = wrapped
            elif isinstance(value, Function):
                self.state.wrapped_unseen.add(value.code)
        return value

    def _expression(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _assignment(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _annotated(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _augmented(self, node: ast.AugAssign) -> None:
        old, value = self.evaluate(node.target), self.evaluate(node.value)
        if isinstance(old, Items | Table) and isinstance(node.op, ast.Add | ast.BitOr):
            self.call(Method(old, "update"), [value])
        else:
            self.assign(node.target, natives.combine(self.state, node.op, old, value))

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                natives.store(self.state, self.names, target.id, ABSENT)
            elif not isinstance(target, ast.Tuple | ast.List):
                self.assign(target, ABSENT)

    def _declare(self, node: ast.Global | ast.Nonlocal) -> None:
        for name in node.names:
            scope = self.scope.outer if self.scope and isinstance(node, ast.Nonlocal) else None
            while scope and scope.outer and name not in self.state.heap.read(scope.names):
                scope = scope.outer
            self._declared[name] = scope.names if scope else self.module.names

    def _return(self, node: ast.Return) -> Leave:
        return Leave(ast.Return, self.evaluate(node.value) if node.value else None)

    def _unparsed(self, node: Unparsed) -> None:
        self.state.open_up(self.names)
        if (file := self.module.spec.file) and not self.module.is_standard:
            unparsed = self.state.blind.unparsed
            unparsed[file] = unparsed.get(file) or _MAY_LOAD.search(node.text) is not None

    _RUNNERS: ClassVar[dict[type, Callable[[Any, Any], Any]]] = {
        LazyFunction: _define,
        PlainFunctions: _define_all,
        ast.FunctionDef: _define,
        ClassOutline: _class,
        ast.ClassDef: _class,
        ast.Import: run_import,
        ast.ImportFrom: run_import_from,
        ast.Expr: _expression,
        ast.Assign: _assignment,
        ast.AnnAssign: _annotated,
        ast.AugAssign: _augmented,
        ast.Delete: _delete,
        ast.Global: _declare,
        ast.Nonlocal: _declare,
        ast.If: _if,
        ast.Match: _match,
        ast.For: _for,
        ast.While: _while,
        ast.Try: _try,
        ast.TryStar: _try,
        ast.With: _with,
        ast.Raise: _raise,
        ast.Assert: _assert,
        ast.Return: _return,
        ast.Break: lambda frame, node: Leave(ast.Break),
        ast.Continue: lambda frame, node: Leave(ast.Continue),
        ast.AsyncFunctionDef: lambda frame, node: frame.bind(node.name, UNKNOWN),
        Unparsed: _unparsed,
    }


def _has_advanced(before: list[object], after: list[object]) -> bool:
    """Whether a loop has moved a counter, or taken an item off a container."""
    return any(
        len(new) < len(old)
        if isinstance(old, range) and isinstance(new, range)
        else type(old) is int and old != new
        for old, new in zip(before, after, strict=True)
    )
