"""Calls: of scanned functions and classes, and of the library functions that are modelled."""

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any, Self

from closurescan.errors import FormatError
from closurescan.imports import file_system, libraries, natives
from closurescan.imports.expressions import Evaluator
from closurescan.imports.standard_library import MODELS
from closurescan.imports.state import Call
from closurescan.imports.syntax import Routine, routine_of
from closurescan.imports.values import (
    ABSENT,
    MORE,
    UNKNOWN,
    Class,
    Function,
    Generator,
    Instance,
    Known,
    Leave,
    Marker,
    Method,
    Partial,
    Scope,
    Super,
    new_serial,
)
from closurescan.pysource.outline import Statement

_DEEPEST_RECURSION = 1000  # as Python's own limit
_NO_NEWS = (Marker, Function, bool, type(None))
_FLAGS = frozenset({bool, int, type(None)})


class Calls(Evaluator):
    at_yield: Callable[[object], object] | None = None
    in_try = 0

    @abstractmethod
    def run(self, block: Sequence[Statement]) -> Leave | None: ...

    def call(
        self, function: object, arguments: Sequence[object], named: dict[Any, object] | None = None
    ) -> object:
        result = (
            UNKNOWN if function is UNKNOWN else self._dispatch(function, arguments, named or {})
        )
        if result is UNKNOWN:
            self.state.unknown_calls += 1
            self.state.guess_count += bool(self.in_try)  # It may be a probe that raises.
        return result

    def yielded_by(self, generator: Generator) -> Sequence[object]:
        """Run a generator to its end at once. Its effects come earlier than they really would."""
        items: list[object] = []
        guess_count = self.state.guess_count
        self.resume(generator, items.append)
        return natives.bounded(items if self.state.guess_count == guess_count else [*items, MORE])

    def resume(self, generator: Generator, at_yield: Callable[[object], object]) -> None:
        self._run_function(generator.function, generator.names.copy(), at_yield)

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> object:
        value = self.evaluate(node.value) if node.value else None
        for item in self.elements(value) if isinstance(node, ast.YieldFrom) else [value]:
            if self.at_yield:
                self.at_yield(item)
        return UNKNOWN

    def _dispatch(
        self, function: object, arguments: Sequence[object], named: dict[Any, object]
    ) -> object:
        match function:
            case Function():
                return self._call_function(function, arguments, named)
            case Known():
                if model := MODELS.get(function.name):
                    return model(Call(self, arguments, named))
                return self._super(arguments) if function.name == "builtins.super" else UNKNOWN
            case Method():
                call, owner, name = Call(self, arguments, named), function.owner, function.name
                result = natives.call_method(call, owner, name)
                is_about_files = result is UNKNOWN and isinstance(owner, PurePosixPath)
                return file_system.ask(call, name, owner) if is_about_files else result
            case Partial():
                given = [*function.arguments, *arguments]
                return self.call(function.function, given, (function.named or {}) | named)
            case Class():
                return self._instantiate(function, arguments, named)
            case Instance() if isinstance(
                method := self.inherited(function.of, "__call__"), Function
            ):
                return self._call_function(method, [function, *arguments], named)
        return UNKNOWN

    def _super(self, arguments: Sequence[object]) -> object:
        kind, receiver = arguments if len(arguments) == 2 else (None, self.receiver)
        after = kind.names if isinstance(kind, Class) else self.owner
        return (
            Super(receiver, after) if after and isinstance(receiver, Instance | Class) else UNKNOWN
        )

    def _instantiate(
        self, kind: Class, arguments: Sequence[object], named: dict[Any, object]
    ) -> object:
        if any(isinstance(base, Known) and base.name == "ctypes.CDLL" for base in kind.ancestors):
            return self.call(Known("ctypes.CDLL"), arguments, named)
        maker = self.inherited(kind, "__new__")
        instance: object = Instance(kind, self.state.heap.table({}))
        if maker is not ABSENT:
            instance = self.call(maker, [kind, *arguments], named)
        if isinstance(instance, Instance):
            set_up = self.inherited(instance.of, "__init__")
            result = self.call(set_up, [instance, *arguments], named)
            is_skipped = set_up is not ABSENT and result is UNKNOWN
            if is_skipped and not self.state.heap.read(instance.names):
                self.state.open_up(
                    instance.names
                )  # Else __getattr__ would be asked for its own fields.
        return instance

    def _call_function(
        self, function: Function, arguments: Sequence[object], named: dict[Any, object]
    ) -> object:
        if function.code in self.state.idle and not any(map(self._is_loader, arguments)):
            return UNKNOWN
        routine = routine_of(function.code)
        if function.module.is_standard:
            helper = libraries.PROGRAM_HELPERS.get(getattr(function.code, "name", ""))
            # nixpkgs patches these to return at once.
            if helper and not isinstance(routine.body[0], ast.Return):
                given = arguments[0] if arguments else None
                return helper(self.state, given) if isinstance(given, str) else given
        names = self._parameters(function, routine, arguments, named)
        return (
            Generator(function, names)
            if routine.is_generator
            else self._run_function(function, names)
        )

    def _parameters(
        self,
        function: Function,
        routine: Routine,
        arguments: Sequence[object],
        named: dict[Any, object],
    ) -> dict[Any, object]:
        signature, positional, defaults = routine.signature, routine.positional, routine.defaults
        known = arguments[: arguments.index(MORE)] if MORE in arguments else arguments
        names: dict[Any, object] = dict(zip(positional, known, strict=False))
        is_open = MORE in named or len(known) < len(arguments)
        for name in (*positional[len(names) :], *routine.keywords):
            if name in named or is_open or name not in defaults:
                names[name] = named.get(name, UNKNOWN)
            else:
                names[name] = self._frame(function, function.outer).evaluate(defaults[name])
        if signature.vararg:
            rest = arguments[len(positional) :]
            names[signature.vararg.arg] = (
                tuple(rest) if len(known) >= len(positional) or not is_open else (MORE,)
            )
        if signature.kwarg:
            others = {name: value for name, value in named.items() if name not in names}
            names[signature.kwarg.arg] = self.state.heap.table(others)
        return names

    def _frame(self, function: Function, scope: Scope | None) -> Self:
        return type(self)(self.state, function.module, scope)

    def _run_function(
        self,
        function: Function,
        names: dict[Any, object],
        at_yield: Callable[[object], object] | None = None,
    ) -> object:
        state, code = self.state, function.code
        outer_call, guess_count = state.calls.get(code), state.guess_count
        if self._would_repeat(function, names, outer_call) and at_yield is None:
            return UNKNOWN
        if outer_call is not None and state.depth > _DEEPEST_RECURSION:
            if getattr(code, "name", None) == "__getattr__":
                return UNKNOWN  # It asks for a field that was set in a way which we do not follow.
            state.raise_if_caught("RecursionError", "RuntimeError", "Exception")
            raise FormatError(f"a function of {function.module.name} calls itself without end")
        frame = self._frame(function, Scope(state.heap.table(names), function.outer))
        frame.at_yield, frame.owner = at_yield, function.owner
        frame.receiver = next(iter(names.values()), None)
        state.calls[code] = guess_count
        heap, loading_calls = state.heap, state.loading_calls
        state.loading_calls += self._may_load(function)
        changed_before, first_own = heap.oldest_changed, new_serial()
        heap.oldest_changed = first_own
        state.descend()
        try:
            leave = frame.run(routine_of(code).body)
        finally:
            state.depth -= 1
            changed_others = heap.oldest_changed < first_own
            heap.oldest_changed = min(heap.oldest_changed, changed_before)
            if outer_call is None:
                del state.calls[code]
            else:
                state.calls[code] = outer_call
        result = leave.value if leave else None
        # Most calls of an import are of this kind: they format docstrings and inspect signatures.
        is_idle = state.loading_calls == loading_calls and not (changed_others or at_yield)
        if is_idle and state.guess_count != guess_count and isinstance(result, _NO_NEWS):
            state.idle.add(code)
        # Where what it returns rests on a guess, a path or an object is still worth having.
        return UNKNOWN if state.guess_count != guess_count and type(result) in _FLAGS else result

    def may_load(self, function: object) -> bool:
        if isinstance(function, Function):
            return self._may_load(function)
        return self._is_loader(function) or isinstance(function, Partial | Class | Instance)

    def _is_loader(self, value: object) -> bool:
        return type(value) is Known and value.name.startswith(("ctypes.", "importlib."))

    def _may_load(self, function: Function) -> bool:
        """Whether its code, or that of a function which it names, may import or load something."""
        start, known = routine_of(function.code), self.state.may_load
        if start in known:
            return known[start]
        callers: dict[Routine, Routine | None] = {start: None}
        waiting = [function]
        while waiting:
            current = waiting.pop()
            routine = routine_of(current.code)
            loads = routine.loads_itself or known.get(routine)
            named = self._named_by(current) if loads is None else []
            if loads or any(map(self._is_loader, named)):
                on_the_way: Routine | None = routine
                while on_the_way:
                    known[on_the_way], on_the_way = True, callers[on_the_way]
                return True
            for each in named:
                if isinstance(each, Function) and routine_of(each.code) not in callers:
                    callers[routine_of(each.code)] = routine
                    waiting.append(each)
        known |= dict.fromkeys(callers, False)
        return False

    def _named_by(self, function: Function) -> list[object]:
        tables = filter(None, (function.module.names, function.owner))
        scopes = list(map(self.state.heap.read, tables))
        return [scope.get(word) for word in routine_of(function.code).called for scope in scopes]

    def _would_repeat(
        self, function: Function, names: dict[Any, object], outer_call: int | None
    ) -> bool:
        """Whether a call could only make the guesses of an earlier one again, perhaps for ever."""
        state = self.state
        if outer_call is not None and outer_call != state.guess_count:
            return True
        if not state.is_guessing_here:
            return False
        told = (each for each in names.values() if isinstance(each, str | PurePosixPath | Function))
        key = (function.code, *told)
        is_repeat = key in state.guessed_calls
        state.guessed_calls.add(key)
        return is_repeat
