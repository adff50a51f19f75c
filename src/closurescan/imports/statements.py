"""Reproducer through a module's outline as Python would, doing only what bears on loading."""

import ast
import builtins
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from closurescan.imports import effects, operations, values
from closurescan.imports.expressions import LONGEST_LOOP, Evaluator
from closurescan.imports.functions import (
    is_generator,
    may_swallow,
    member_of_class,
    offers,
    parameters,
)
from closurescan.imports.syntax import (
    absolute_name,
    as_test,
    imports_in,
    last_names,
    only_leaves,
)
from closurescan.imports.tasks import KEY_ERROR, NAME_ERROR, RaisedError, Task
from closurescan.imports.values import UNKNOWN, ErrorClass, Function, Instance, Known, Module
from closurescan.model.paths import short
from closurescan.model.text import clipped
from closurescan.pysource.parse import parse

if TYPE_CHECKING:
    from closurescan.imports.importer import Importer

# Modules whose members `operations` and `effects` know by name.
_MODELLED = frozenset(
    {"contextlib", "ctypes", "importlib", "os", "pathlib", "platform", "site", "sys", "typing"}
    | {"glob", "pkgutil", "typing_extensions", "warnings"}
)


class Leave(NamedTuple):
    """A block ended early."""

    how: type[ast.stmt]
    value: object = None


class Frame(Evaluator):
    def __init__(
        self, importer: "Importer", module: Module, local: dict[str, object] | None = None
    ) -> None:
        super().__init__(module, importer.facts, local)
        self._importer = importer
        self._is_sure = True  # nothing that it has done rests on what cannot be known
        self._at_yield: Callable[[], Task] | None = None  # the body of the `with` that it serves
        self._last_caught: RaisedError | None = None

    def _spend(self, statements: int) -> None:
        self._importer.spend(statements)

    def _variable(self, name: str) -> object:
        if name not in self._facts.env and self._importer.is_caught(KEY_ERROR):
            raise RaisedError(KEY_ERROR)
        return self._facts.env.get(name, UNKNOWN)

    def _is_imported(self, name: object) -> bool | None:
        """Only what the code asks for is followed, so the standard library's part is unknown."""
        if not isinstance(name, str) or name.partition(".")[0] in sys.stdlib_module_names:
            return None
        return name in self._importer.modules

    def _doubt(self) -> None:
        self._is_sure = False
        if self._names is self._module.names:
            self._module.unseen_names = None

    def run(self, block: list[ast.stmt]) -> Task:
        self._importer.spend(len(block))
        for node in block:
            if getattr(node, "is_lazy", False):
                continue  # `lazy import` loads nothing yet.
            if isinstance(node, ast.ImportFrom):
                yield from self._import_from(node)
            elif isinstance(node, ast.Import):
                yield from self._import(node)
            elif leave := (yield self._statement(node)):
                return leave
        return None

    def _statement(self, node: ast.stmt) -> Task:
        match node:
            case ast.Expr(value=ast.Name(id=name)):  # the way to ask whether a name is defined
                if not self._is_defined(name) and self._importer.is_caught(NAME_ERROR):
                    raise RaisedError(NAME_ERROR)
            case ast.Expr(value=ast.Yield()) if self._at_yield:
                yield self._at_yield()
            case ast.Expr():
                yield from self._evaluate(node.value)
            case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                value = yield from self._evaluate(node.value)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    yield from self._store(target, value)
            case ast.AugAssign():
                operands = yield from self._evaluate_all([node.target, node.value], 0)
                if operands[0] == Known("sys.path"):
                    yield from self._call(Known("sys.path.extend"), operands[1:], {})
                yield from self._store(node.target, operations.combine(node.op, *operands))
            case ast.If():
                return (yield from self._if(node))
            case ast.Try() | ast.TryStar():
                return (yield from self._try(node))
            case ast.With():
                return (yield from self._with(node))
            case ast.For():
                return (yield from self._for(node))
            case ast.While():
                return (yield from self._while(node))
            case ast.Match():
                return (yield from self._match(node))
            case ast.FunctionDef():
                self._bind(node.name, Function(self._module, node))
            case ast.ClassDef():
                bases = yield from self._ancestors(ast.Tuple(node.bases, ast.Load()))
                self._bind(node.name, ErrorClass(bases) if "Exception" in bases else UNKNOWN)
                yield from Frame(self._importer, self._module, {}).run(node.body)
            case ast.Assert():
                if values.truth((yield from self._evaluate(node.test))) is False:
                    with self._importer.handling(self._failure_tested_by(node.test)):
                        self._raise(frozenset({"AssertionError"}))
            case ast.Global():
                self._globals.update(node.names)
            case ast.Return():
                return Leave(ast.Return, (yield from self._evaluate(node.value)))
            case ast.Break() | ast.Continue():
                return Leave(type(node))
            case ast.Raise():
                yield from self._raise_statement(node.exc)
                return Leave(ast.Raise) if self._names is not self._module.names else None
        return None

    def _store(self, target: ast.expr, value: object) -> Task:
        self._assign(target, value)
        if isinstance(target, ast.Subscript):
            owner, key = yield from self._evaluate_all([target.value, target.slice], 0)
            if owner == Known("os.environ") and isinstance(key, str) and isinstance(value, str):
                self._importer.set_variable(key, value)
        elif isinstance(target, ast.Attribute):
            owner = yield from self._evaluate(target.value)
            if isinstance(owner, Module):
                owner.unseen_names = None
            elif isinstance(owner, Instance):
                owner.names[target.attr] = value

    def _import(self, node: ast.Import) -> Task:
        for alias in node.names:
            yield from self._importer.require(alias.name, self._module)
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            self._bind(alias.asname or bound, self._module_value(bound))

    def _import_from(self, node: ast.ImportFrom) -> Task:
        name = absolute_name("." * node.level + (node.module or ""), self._module.package)
        if name:
            yield from self._importer.require(name, self._module)
        source = self._module_value(name)
        for alias in node.names:
            wanted = [alias.name]
            if alias.name == "*":
                wanted = self._exported(source)
            for member in wanted:
                if isinstance(source, Module):
                    yield from self._importer.require_member(source, member, self._module)
                    value = yield from self._member(source, member)
                    if error := source.after_failure.get(member):
                        self._module.after_failure[alias.asname or member] = error
                else:
                    value = operations.attribute(source, member, self._facts)
                self._bind(alias.asname or member, value)

    def _exported(self, source: object) -> list[str]:
        if source == Known("ctypes"):
            return ["CDLL", "PyDLL", "cdll", "RTLD_GLOBAL", "RTLD_LOCAL"]
        if not isinstance(source, Module):
            return []
        listed = source.names.get("__all__")
        if isinstance(listed, tuple):
            return [name for name in listed if isinstance(name, str)]
        return [name for name in source.names if not name.startswith("_")]

    def _module_value(self, name: str) -> object:
        if name.partition(".")[0] in _MODELLED:
            return Known(name)
        return self._importer.modules.get(name, UNKNOWN)

    def _member(self, module: Module, name: str) -> Task:
        if name in module.names:
            return module.names[name]
        dotted, lazily = f"{module.name}.{name}", module.names.get("__getattr__")
        # An outline lacks most names, so only one that is plainly on offer is asked for.
        if (
            isinstance(lazily, Function)
            and dotted not in self._importer.modules
            and (self._importer.has_submodule(module, name) or offers(lazily, name))
        ):
            with self._importer.guessing(lambda: f"{module.name} importing {name} on first use"):
                yield self._call_function(lazily, [name], {})
        return self._importer.modules.get(dotted, UNKNOWN)

    def _if(self, node: ast.If) -> Task:
        holds = values.truth((yield from self._evaluate(node.test)))
        if holds is not None:
            with self._importer.handling(self._failure_tested_by(node.test)):
                return (yield from self.run(node.body if holds else node.orelse))
        self._doubt()
        likely, other = node.body, node.orelse
        if only_leaves(likely) or (imports_in(other) and not imports_in(likely)):
            likely, other = other, likely
        gives_up = bool(other) and isinstance(other[-1], ast.Raise)
        branch = other if self._importer.contrary and not gives_up else likely
        if not branch or isinstance(branch[-1], ast.Raise):
            return None
        with self._importer.guessing(lambda: self._describe(node.test)):
            return (yield from self.run(branch))

    def _failure_tested_by(self, test: ast.expr) -> RaisedError | None:
        recorded = self._module.after_failure
        names = (n.id for n in ast.walk(test) if isinstance(n, ast.Name)) if recorded else ()
        return next((recorded[name] for name in names if name in recorded), None)

    def _while(self, node: ast.While) -> Task:
        """Once round is enough to see what it loads."""
        self._doubt()
        leave = yield from self._if(ast.If(node.test, node.body, node.orelse))
        return None if leave and leave.how in (ast.Break, ast.Continue) else leave

    def _match(self, node: ast.Match) -> Task:
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            tests = [as_test(node.subject, case.pattern), case.guard or ast.Constant(True)]
            chain = [ast.If(ast.BoolOp(ast.And(), tests), case.body, chain)]
        return (yield from self.run(chain))

    def _describe(self, test: ast.expr) -> str:
        try:
            condition = clipped(ast.unparse(test), 60)
        except RecursionError:
            condition = "…"
        return f"`if {condition}` in {short(self._module.spec.file or self._module.name)}"

    def _try(self, node: ast.Try | ast.TryStar) -> Task:
        caught = []
        for clause in node.handlers:
            caught.append(
                (yield from self._classes(clause.type)) if clause.type else {"BaseException"}
            )
        try:
            try:
                with self._importer.catching(set().union(*caught)):
                    leave = yield from self.run(node.body)
            except RaisedError as error:
                matching = (
                    h for h, c in zip(node.handlers, caught, strict=True) if c & error.caught_by
                )
                if (handler := next(matching, None)) is None:
                    raise
                self._record(node, error)
                leave = yield from self._handle(handler, error)
            else:
                leave = leave or (yield from self.run(node.orelse))
        except RaisedError:
            yield from self.run(node.finalbody)
            raise
        return (yield from self.run(node.finalbody)) or leave

    def _record(self, node: ast.stmt, error: RaisedError) -> None:
        """Code often notes a failure in a flag, and gives up only when it tests that."""
        if error.failure:
            self._last_caught = error
            for name in ast.walk(node):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    self._module.after_failure[name.id] = error

    def _handle(self, handler: ast.ExceptHandler, error: RaisedError) -> Task:
        if handler.name:
            self._bind(handler.name, error)
        with self._importer.handling(error):
            return (yield from self.run(handler.body))

    def _classes(self, node: ast.expr) -> Task:
        """The names of the exception classes in an expression, through any variables."""
        value = yield from self._evaluate(node)
        items = value if isinstance(value, tuple) else (value,)
        return last_names(node) | {i.name.rpartition(".")[2] for i in items if isinstance(i, Known)}

    def _ancestors(self, node: ast.expr) -> Task:
        names = yield from self._classes(node)
        for name in list(names):
            if isinstance(own := self._look_up(name), ErrorClass):
                names |= own.ancestors
            elif isinstance(standard := getattr(builtins, name, None), type):
                names |= {ancestor.__name__ for ancestor in standard.__mro__}
        return frozenset(names)

    def _raise_statement(self, exception: ast.expr | None) -> Task:
        if isinstance(exception, ast.Name):
            stored = self._look_up(exception.id)
            if isinstance(stored, RaisedError) and stored.failure:
                raise stored
        named = exception.func if isinstance(exception, ast.Call) else exception
        self._raise((yield from self._ancestors(named)) if named else frozenset())

    def _raise(self, names: frozenset[str]) -> None:
        """A load failure stays the reason, whatever it is dressed up as."""
        handled = self._importer.handled
        caught_by = names | {"Exception", "BaseException"}
        module = None
        if handled and not any(name[:1].isupper() for name in names):
            caught_by, module = handled.caught_by, handled.module
        # A helper that may have returned already is not known to raise.
        is_reached = self._is_sure or self._last_caught or self._names is self._module.names
        if handled and handled.failure and is_reached:
            raise RaisedError(caught_by, handled.failure, module)
        if self._importer.is_caught(caught_by):
            raise RaisedError(caught_by, module=module)

    def _with(self, node: ast.With, place: int = 0) -> Task:
        if place == len(node.items):
            return (yield from self.run(node.body))
        call, target = node.items[place].context_expr, node.items[place].optional_vars
        if target:
            self._assign(target, UNKNOWN)
        if not isinstance(call, ast.Call):
            return (yield self._with(node, place + 1))
        manager = yield from self._evaluate(call.func)
        if isinstance(manager, Function) and is_generator(manager):
            return (yield from self._within(manager, call, node, place))
        suppressed: set[str] = set()
        if manager == Known("contextlib.suppress") or last_names(call.func) == {"suppress"}:
            for argument in call.args:
                suppressed |= yield from self._classes(argument)
        elif isinstance(manager, Function):
            entered = yield from self._evaluate(call)
            if isinstance(entered, Instance) and may_swallow(entered):
                suppressed = {"ImportError"}
        elif self._importer.contrary and not isinstance(manager, Known):
            suppressed = {"ImportError"}  # A manager that we cannot see into may swallow it.
        try:
            with self._importer.catching(suppressed):
                return (yield self._with(node, place + 1))
        except RaisedError as error:
            if not suppressed & error.caught_by:
                raise
            self._record(node, error)
            return None

    def _within(self, manager: Function, call: ast.Call, node: ast.With, place: int) -> Task:
        """contextlib.contextmanager: the body runs where the generator yields."""
        leaves: list[Leave | None] = []

        def body() -> Task:
            if not leaves:
                leaves.append(None)
                leaves[0] = yield self._with(node, place + 1)

        arguments = yield from self._evaluate_all(call.args, 0)
        named = yield from self._evaluate_all([keyword.value for keyword in call.keywords], 0)
        names = (keyword.arg or "**" for keyword in call.keywords)
        yield self._call_function(manager, arguments, dict(zip(names, named, strict=True)), body)
        yield from body()
        return leaves[0]

    def _for(self, node: ast.For) -> Task:
        items = values.elements((yield from self._evaluate(node.iter)))
        if items is None:
            self._doubt()
            self._assign(node.target, UNKNOWN)
            if not self._importer.contrary:
                with self._importer.guessing(lambda: f"a loop in {self._module.name}"):
                    yield from self.run(node.body)
            return None
        before = self._last_caught
        for item in items[:LONGEST_LOOP]:
            self._assign(node.target, item)
            leave = yield from self.run(node.body)
            if leave and leave.how is not ast.Continue:
                return None if leave.how is ast.Break else leave
        if len(items) > LONGEST_LOOP:
            self._doubt()
        none_worked = self._last_caught if self._last_caught is not before else None
        with self._importer.handling(none_worked):
            return (yield from self.run(node.orelse))

    def _call(self, function: object, arguments: list[object], named: dict[str, object]) -> Task:
        if isinstance(function, Function):
            result = yield self._call_function(function, arguments, named)
        elif function in (Known("sys.exit"), Known("builtins.exit")):
            return self._raise(frozenset({"SystemExit"}))
        elif isinstance(function, Known) and effects.has_effects(function):
            result = yield from effects.call(
                self._importer, function, arguments, named, self._module
            )
        else:
            default = [named["default"]] if "default" in named else []
            result = operations.call(function, arguments + default, self._facts)
        # An unknown call inside `try` may be a probe that raises.
        self._is_sure &= result is not UNKNOWN or not self._importer.is_in_try
        return result

    def _call_function(
        self,
        function: Function,
        arguments: list[object],
        named: dict[str, object],
        at_yield: Callable[[], Task] | None = None,
    ) -> Task:
        node: object = function.definition
        if isinstance(node, str) and node.startswith("class"):
            instance = Instance(function)
            if isinstance(initialiser := member_of_class(instance, "__init__"), Function):
                yield self._call_function(initialiser, arguments, named)
            return instance
        if function.receiver:
            arguments = [function.receiver, *arguments]
        if is_generator(function) and not at_yield:
            return UNKNOWN
        if isinstance(node, str):
            node = next(iter(parse(node).statements), None)
        if not isinstance(node, ast.FunctionDef) or not self._importer.may_call(function):
            return UNKNOWN
        frame = Frame(self._importer, function.module, parameters(node.args, arguments) | named)
        frame._at_yield = at_yield
        leave = yield from frame.run(node.body)
        # Where what it returns may rest on a guess, only a path or a module is trusted.
        trusted = leave and (
            values.path_of(leave.value) or isinstance(leave.value, Module | Instance)
        )
        is_one_line = len(node.body) <= 2 and isinstance(node.body[-1], ast.Return)
        is_sure = frame._is_sure and leave and leave.how is ast.Return
        return leave.value if leave and (trusted or is_one_line or is_sure) else UNKNOWN
