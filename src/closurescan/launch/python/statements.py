"""Steps through a module's outline as Python would, doing only what bears on loading."""

import ast
from typing import TYPE_CHECKING, NamedTuple

from closurescan.launch.python import values
from closurescan.launch.python.expressions import Evaluator
from closurescan.launch.python.tasks import IMPORT_ERROR, NAME_ERROR, RaisedError, Task
from closurescan.launch.python.values import UNKNOWN, Function, Known, Module
from closurescan.model.paths import short
from closurescan.model.text import clipped
from closurescan.pysource.parse import parse

if TYPE_CHECKING:
    from closurescan.launch.python.importer import Importer

# Modules whose members `values` and `Importer.call` know by name.
_MODELLED = frozenset(
    {"contextlib", "ctypes", "importlib", "os", "pathlib", "platform", "site", "sys", "typing"}
    | {"typing_extensions"}
)
_LONGEST_LOOP = 64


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
        self._handling: RaisedError | None = None

    def run(self, block: list[ast.stmt]) -> Task:
        self._importer.spend(len(block))
        for node in block:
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
            case ast.Expr():
                yield from self._evaluate(node.value)
            case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                value = yield from self._evaluate(node.value)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, value)
            case ast.AugAssign():
                operands = yield from self._evaluate_all([node.target, node.value], 0)
                self._assign(node.target, values.combine(node.op, *operands))
            case ast.If():
                return (yield from self._if(node))
            case ast.Try() | ast.TryStar():
                return (yield from self._try(node))
            case ast.With():
                return (yield from self._with(node))
            case ast.For():
                return (yield from self._for(node))
            case ast.FunctionDef():
                self._bind(node.name, Function(self._module, node))
            case ast.ClassDef():
                self._bind(node.name, UNKNOWN)
                yield from Frame(self._importer, self._module, {}).run(node.body)
            case ast.Global():
                self._globals.update(node.names)
            case ast.Return():
                return Leave(ast.Return, (yield from self._evaluate(node.value)))
            case ast.Break() | ast.Continue():
                return Leave(type(node))
            case ast.Raise():
                self._raise(_last_names(node.exc))
                return Leave(ast.Raise) if self._names is not self._module.names else None
        return None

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
                    value = self._member(source, member)
                else:
                    value = values.attribute(source, member, self._facts)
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

    def _member(self, module: Module, name: str) -> object:
        if name in module.names:
            return module.names[name]
        return self._importer.modules.get(f"{module.name}.{name}", UNKNOWN)

    def _if(self, node: ast.If) -> Task:
        holds = values.truth((yield from self._evaluate(node.test)))
        if holds is not None:
            return (yield from self.run(node.body if holds else node.orelse))
        likely, other = node.body, node.orelse
        if _only_leaves(likely) or (_imports_in(other) and not _imports_in(likely)):
            likely, other = other, likely
        gives_up = bool(other) and isinstance(other[-1], ast.Raise)
        branch = other if self._importer.contrary and not gives_up else likely
        if not branch or isinstance(branch[-1], ast.Raise):
            return None
        with self._importer.guessing(lambda: self._describe(node.test)):
            return (yield from self.run(branch))

    def _describe(self, test: ast.expr) -> str:
        try:
            condition = clipped(ast.unparse(test), 60)
        except RecursionError:
            condition = "…"
        return f"`if {condition}` in {short(self._module.spec.file or self._module.name)}"

    def _try(self, node: ast.Try | ast.TryStar) -> Task:
        caught = [_last_names(h.type) if h.type else {"BaseException"} for h in node.handlers]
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
                leave = yield from self._handle(handler, error)
            else:
                leave = leave or (yield from self.run(node.orelse))
        except RaisedError:
            yield from self.run(node.finalbody)
            raise
        return (yield from self.run(node.finalbody)) or leave

    def _handle(self, handler: ast.ExceptHandler, error: RaisedError) -> Task:
        outer = self._handling
        # Where a fallback is missing too, the first failure is still the reason.
        failure = error.failure or (outer.failure if outer else None)
        self._handling = RaisedError(error.caught_by, failure)
        try:
            if handler.name:
                self._bind(handler.name, UNKNOWN)
            return (yield from self.run(handler.body))
        finally:
            self._handling = outer

    def _raise(self, names: set[str]) -> None:
        """A load failure stays the reason, whatever it is dressed up as."""
        handled = self._handling
        caught_by = frozenset({*names, "Exception", "BaseException"})
        if "ModuleNotFoundError" in names:
            caught_by |= IMPORT_ERROR
        if handled and not any(name[:1].isupper() for name in names):
            caught_by = handled.caught_by
        if handled and handled.failure:
            raise RaisedError(caught_by, handled.failure)
        if self._importer.is_caught(caught_by):
            raise RaisedError(caught_by)

    def _with(self, node: ast.With) -> Task:
        suppressed: set[str] = set()
        for item in node.items:
            call = item.context_expr
            if isinstance(call, ast.Call) and _last_names(call.func) == {"suppress"}:
                suppressed.update(*map(_last_names, call.args))
            if item.optional_vars:
                self._assign(item.optional_vars, UNKNOWN)
        try:
            with self._importer.catching(suppressed):
                return (yield from self.run(node.body))
        except RaisedError as error:
            if not suppressed & error.caught_by:
                raise
            return None

    def _for(self, node: ast.For) -> Task:
        items = yield from self._evaluate(node.iter)
        if not isinstance(items, tuple):
            self._assign(node.target, UNKNOWN)
            if not self._importer.contrary:
                with self._importer.guessing(lambda: f"a loop in {self._module.name}"):
                    yield from self.run(node.body)
            return None
        for item in items[:_LONGEST_LOOP]:
            self._assign(node.target, item)
            leave = yield from self.run(node.body)
            if leave and leave.how is not ast.Continue:
                return None if leave.how is ast.Break else leave
        return (yield from self.run(node.orelse))

    def _call(self, function: object, arguments: list[object], named: dict[str, object]) -> Task:
        if isinstance(function, Function):
            return (yield self._call_function(function, arguments, named))
        if function in (Known("sys.exit"), Known("builtins.exit")):
            return self._raise({"SystemExit"})
        if isinstance(function, Known) and self._importer.has_effects(function):
            return (yield from self._importer.call(function, arguments, named, self._module))
        return values.call(function, arguments, self._facts)

    def _call_function(
        self, function: Function, arguments: list[object], named: dict[str, object]
    ) -> Task:
        node: object = function.definition
        if isinstance(node, str):
            node = None if "yield" in node else next(iter(parse(node).statements), None)
        if not isinstance(node, ast.FunctionDef) or not self._importer.may_call(function):
            return UNKNOWN
        positional = [parameter.arg for parameter in node.args.posonlyargs + node.args.args]
        local: dict[str, object] = dict.fromkeys(positional, UNKNOWN)
        for name, default in zip(reversed(positional), reversed(node.args.defaults), strict=False):
            local[name] = default.value if isinstance(default, ast.Constant) else UNKNOWN
        local |= dict(zip(positional, arguments, strict=False)) | named
        leave = yield from Frame(self._importer, function.module, local).run(node.body)
        # What a function returns may rest on a guess, so only a path or a module is trusted.
        trusted = leave and (values.path_of(leave.value) or isinstance(leave.value, Module))
        is_one_line = len(node.body) <= 2 and isinstance(node.body[-1], ast.Return)
        return leave.value if leave and (trusted or is_one_line) else UNKNOWN


def absolute_name(name: str, package: str) -> str:
    """Empty for a relative name that climbs out of its top-level package."""
    rest = name.lstrip(".")
    level = len(name) - len(rest)
    if not level:
        return name
    parents = package.split(".") if package else []
    if level > len(parents):
        return ""
    return ".".join(filter(None, [*parents[: len(parents) - level + 1], rest]))


def _last_names(node: ast.expr | None) -> set[str]:
    """The exception classes that an expression names."""
    node = node.func if isinstance(node, ast.Call) else node
    items = node.elts if isinstance(node, ast.Tuple) else [node]
    return {item.id for item in items if isinstance(item, ast.Name)} | {
        item.attr for item in items if isinstance(item, ast.Attribute)
    }


def _only_leaves(block: list[ast.stmt]) -> bool:
    last = block[-1]
    if isinstance(last, ast.Raise):
        return True
    is_bare_return = isinstance(last, ast.Return) and not isinstance(last.value, ast.Call)
    return len(block) == 1 and (is_bare_return or isinstance(last, ast.Pass | ast.Continue))


def _imports_in(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom | ast.Try) for node in block)
