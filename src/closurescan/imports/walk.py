"""Walks the statements of one module or function, and hands each import and load to the graph."""

import ast
import builtins
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from closurescan.closure.store.outline import FunctionSource, Outline, outline, parsed
from closurescan.imports.constants import UNKNOWN, Constants, Name, truth_of
from closurescan.imports.finder import Spec
from closurescan.model.loading import Failure, Kind

if TYPE_CHECKING:
    from closurescan.imports.graph import ImportGraph

OPENS_UNSEEN = "opens a library whose name only running it gives"
_OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen")
_IMPORTERS = ("importlib.import_module", "__import__")
_OPENING_WORDS = (*_OPENERS, "find_library", "load_library")
_CHANGES_IMPORTS = ("sys.path.", "sys.meta_path.", "sys.modules.", "site.addsitedir", "__path__.")
_CATCH_NO_LOAD = {"AttributeError", "KeyError", "NameError", "TypeError", "ValueError"}
_METHOD = re.compile(r"((?:^[ \t]+@.*\n)*)^(?: {1,4}|\t)def (\w+)", re.MULTILINE)
_UNCALLED = "<class>"  # It stands for the code of a class that runs without a call by name.
_NO_SOURCE = outline(b"")
_DEEPEST_CALL = 6
_MOST_ROUNDS = 20


class RaisedError(Exception):
    """The scanned code would raise here. Without a failure, its reason is not known."""

    def __init__(self, failure: Failure | None) -> None:
        self.failure = failure


_NO_MODULE = RaisedError(Failure(Kind.MISSING_MODULE, ""))


@dataclass(eq=False)
class Module:
    """A module that has been imported, or is being imported."""

    name: str
    spec: Spec
    is_standard: bool = False
    names: dict[str, object] = field(default_factory=dict)
    functions: dict[str, FunctionSource] = field(default_factory=dict)
    classes: dict[str, str] = field(default_factory=dict)  # their source, by name
    outline: Outline = _NO_SOURCE
    sources: list["Module"] = field(default_factory=list)  # from which it imports names
    is_trying: bool = False  # It is inside a `try` that catches a missing module.
    swallowed: Failure | None = None  # the last failure that its code has caught

    @property
    def file(self) -> str:
        return self.spec.file or ""

    @property
    def package(self) -> str:
        if self.spec.locations is None:
            return self.name.rpartition(".")[0]
        return self.name

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]

    def swallow(self, failure: Failure | None) -> None:
        """Of the names that a search tries in vain, the first for Linux says the most."""
        earlier = self.swallowed
        if earlier and failure and earlier.kind is failure.kind is Kind.MISSING_LIBRARY:
            failure = max(earlier, failure, key=lambda each: each.weight)
        self.swallowed = failure

    def value_from(self, stored: object) -> object:
        """A function's source is shared between packages, and gets its module only when it is used."""
        if isinstance(stored, FunctionSource):
            return Function(self, stored)
        return stored

    def absolute(self, name: str, level: int) -> str:
        """Resolve a name that has `level` dots before it."""
        if level == 0:
            return name
        return ".".join(filter(None, (self.package.rsplit(".", level - 1)[0], name)))


class Function(NamedTuple):
    """A function at the top level of a module, with the module whose names it sees."""

    module: Module
    definition: FunctionSource

    @property
    def is_worth_following(self) -> bool:
        """Whether it ends by raising, or may load something itself or through a neighbour."""
        definition, neighbours = self.definition, self.module.functions
        if definition.is_generator:
            return False
        if definition.ends_by_raising:
            return True
        called = definition.called_names & neighbours.keys()
        return any(_may_load(neighbours[name].text) for name in called)


class Unbound(NamedTuple):
    """A name that a failed import would have bound."""

    failure: Failure


class _UnboundError(RaisedError):
    """The code uses such a name. That is a NameError, but the import is what has to be mended."""


class _ReturnError(Exception):
    """The function has returned."""

    def __init__(self, value: object) -> None:
        self.value = value


class _BreakError(Exception):
    """The loop has been left."""


class _ContinueError(Exception):
    """The loop goes on with its next round."""


class Walk(Constants):
    """Takes each statement once. Past a condition that it cannot decide, it takes both ways."""

    def __init__(
        self, graph: "ImportGraph", module: Module, names: dict[str, object], depth: int = 0
    ) -> None:
        super().__init__(graph.python.installation.version, graph.python.launch.env.values)
        self._graph = graph
        self._module = module
        self._names = names
        self._depth = depth
        self._is_sure = True
        self._maybe_set: list[str] = []  # names that are known only until the doubtful block ends
        self._may_have_returned = False
        self._may_have_left = False  # the loop that it is in
        self._is_handling = False  # a library's failure to load

    def run(self, statements: Sequence[ast.stmt]) -> object:
        try:
            self._block(statements)
        except _ReturnError as returned:
            return returned.value
        except (_BreakError, _ContinueError):  # Python would refuse to compile it.
            pass
        return UNKNOWN

    def variable(self, name: str) -> object:
        for names in (self._names, self._module.names):
            if name in names:
                value = names[name]
                if isinstance(value, Unbound):
                    raise _UnboundError(value.failure)
                return self._module.value_from(value)
        return Name(name)

    def pass_over(self, comprehension: ast.expr) -> None:
        for node in ast.walk(comprehension):
            if isinstance(node, ast.Call) and _may_load(_text_of(node.func)):
                self._graph.cannot_follow(self._module, "loads what only running it names")

    def member(self, dotted: str) -> object:
        owner, _, name = dotted.rpartition(".")
        module = self._graph.modules.get(owner)
        if module and not module.is_standard and name in module.names:
            value = module.names[name]
            return UNKNOWN if isinstance(value, Unbound) else module.value_from(value)
        return super().member(dotted)

    def call(self, node: ast.Call, callee: object, arguments: list[object]) -> object:
        graph, module = self._graph, self._module
        if module.is_standard:
            return UNKNOWN
        if isinstance(callee, Function):
            return self._enter(callee, arguments, has_keywords=bool(node.keywords))
        dotted = callee.dotted if isinstance(callee, Name) else ""
        name = dotted.rpartition(".")[2] or getattr(node.func, "attr", "")
        first = arguments[0] if arguments else UNKNOWN
        if name in _OPENERS:
            modes = [*arguments[1:], *(self.value_of(each.value) for each in node.keywords), 0]
            graph.open_by_hand(
                module, first, is_global=_may_be_global(modes[0]), is_cffi=name == "dlopen"
            )
        elif name == "load_library" and _is_one_library_path(arguments):
            graph.open_by_hand(module, first, is_global=True, is_cffi=False)
        elif dotted == "importlib.machinery.FileFinder" and isinstance(first, str):
            return SimpleNamespace(find_spec=partial(graph.find_spec, first))
        elif dotted == "ctypes.util.find_library" and isinstance(first, str):
            return graph.find_library(module, first)
        elif dotted in _IMPORTERS and isinstance(first, str):
            level = len(first) - len(first.lstrip("."))
            graph.require(module.absolute(first[level:], level), module)
        elif dotted in _IMPORTERS:
            graph.cannot_follow(module, "imports a module whose name only running it gives")
        elif dotted == "sys.setdlopenflags":
            graph.are_extensions_global = _may_be_global(first)
        elif dotted == "sys.exit" and module.names["__name__"] != "__main__":
            self._raise()
        elif dotted == "exec" and isinstance(first, str):
            self._block(parsed(first) or ())
        elif dotted.startswith(_CHANGES_IMPORTS):
            graph.change_path(module, arguments[-1:], is_first=name == "insert")
        elif self._may_open_in_a_class(dotted, name):
            graph.cannot_follow(module, OPENS_UNSEEN)
        return UNKNOWN

    def _may_open_in_a_class(self, dotted: str, name: str) -> bool:
        """Methods are not followed. Once a class is used, a call of any that opens is a blind spot."""
        opening = _methods_that_may_open(self._class_text(dotted))
        self._graph.opening_methods |= opening
        return _UNCALLED in opening or name in self._graph.opening_methods

    def _class_text(self, dotted: str) -> str:
        owner, _, name = dotted.rpartition(".")
        module = self._graph.modules.get(owner, self._module)
        if module.is_standard:
            return ""
        return module.classes.get(name) or module.classes.get(owner) or ""

    def _enter(self, function: Function, arguments: list[object], *, has_keywords: bool) -> object:
        """Follow a call, unless one with the same strings has been followed already."""
        if self._depth >= _DEEPEST_CALL or not self._graph.is_new_call(function, arguments):
            return UNKNOWN
        if not function.is_worth_following or (syntax := function.definition.syntax) is None:
            return UNKNOWN
        parameters = syntax.args
        positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        others = filter(None, (parameters.vararg, *parameters.kwonlyargs, parameters.kwarg))
        names = dict.fromkeys([*positional, *(each.arg for each in others)], UNKNOWN)
        walk = Walk(self._graph, function.module, names, self._depth + 1)
        if not has_keywords:
            defaults = map(walk.value_of, reversed(parameters.defaults))
            names.update(zip(reversed(positional), defaults, strict=False))
        names.update(zip(positional, arguments, strict=False))
        return walk.run(syntax.body)

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for place, statement in enumerate(statements):
            self._statement(statement)
            if self._is_sure and (self._may_have_returned or self._may_have_left):
                self._maybe(statements[place + 1 :])
                return

    def _maybe(self, statements: Sequence[ast.stmt]) -> None:
        """Take statements that may not be reached. What fails there need not fail the import."""
        was_sure, self._is_sure = self._is_sure, False
        outer, self._maybe_set = self._maybe_set, []
        try:
            with self._graph.guessing(self._module):
                self._block(statements)
        except _ReturnError:
            self._may_have_returned = True
        except (_BreakError, _ContinueError):
            self._may_have_left = True
        finally:
            self._names.update(dict.fromkeys(self._maybe_set, UNKNOWN))
            self._is_sure, self._maybe_set = was_sure, outer

    def _statement(self, statement: ast.stmt) -> None:
        # These are most of a module, and `match` takes far longer to tell them.
        if isinstance(statement, (ast.ImportFrom, ast.Import)):
            self._import(statement)
        elif isinstance(statement, ast.Assign):
            self._assign(statement.targets, self.value_of(statement.value))
        elif isinstance(statement, ast.Expr):
            self.value_of(statement.value)
        else:
            self._rarer_statement(statement)

    def _rarer_statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign([target], self.value_of(value))
            case ast.AugAssign(target):
                self._assign([target], UNKNOWN)
            case ast.If(test, body, otherwise):
                truth = truth_of(self.value_of(test))
                if truth is None:
                    self._maybe(body)
                    self._maybe(otherwise)
                elif truth:
                    self._block(body)
                else:
                    self._block(otherwise)
            case ast.Try():
                self._try(statement)
            case ast.With():
                self._with(statement)
            case ast.While(_, body):
                self._maybe(body)
            case ast.For():
                self._loop(statement)
            case ast.Break():
                raise _BreakError
            case ast.Continue():
                raise _ContinueError
            case ast.Match(_, cases):
                for case in cases:
                    self._maybe(case.body)
            case ast.FunctionDef(name) if self._is_sure and not self._depth:
                function = self._module.outline.definition_at(statement)
                if not isinstance(function, FunctionSource):
                    function = FunctionSource(statement)
                self._names[name] = self._module.functions[name] = function
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self._names[name] = UNKNOWN
            case ast.ClassDef(name):
                self._names[name] = Name(name)
                # Past a doubt, either of two classes may be the one that has this name.
                if isinstance(text := self._module.outline.definition_at(statement), str):
                    self._module.classes[name] = self._module.classes.get(name, "") + text
            case ast.Global(names):
                self._module.names.update(dict.fromkeys(names, UNKNOWN))
            case ast.Return(value):
                raise _ReturnError(self.value_of(value) if value else None)
            case ast.Raise():
                self._raise()

    def _with(self, statement: ast.With) -> None:
        """Most managers let an error through, but only running one shows that."""
        manager = ast.dump(statement.items[0])
        try:
            self._block(statement.body)
        except RaisedError as error:
            failure = error.failure
            if "catch_warnings" in manager:
                raise
            with self._graph.guessing(self._module):  # That remembers a clash as a risk.
                raise
            if failure and "suppress" not in manager:
                self._graph.cannot_follow(self._module, f"may give up without {failure.soname}")

    def _raise(self) -> None:
        """Code that gives up after a failed load most likely gives up for that."""
        swallowed = self._graph.swallowed_near(self._module)
        if swallowed and self._is_handling and not self._is_sure:
            self._graph.cannot_follow(self._module, f"may give up without {swallowed.soname}")
        raise RaisedError(swallowed)

    def _loop(self, loop: ast.For) -> None:
        listed = loop.iter
        if isinstance(listed, ast.List):
            listed = ast.Tuple(listed.elts)
        items = self.value_of(listed)
        if type(items) is not tuple or len(items) > _MOST_ROUNDS:
            self._assign([loop.target], UNKNOWN)
            self._maybe(loop.body)
            self._may_have_left = False
            return
        self._may_have_left = False
        for item in items:
            self._assign([loop.target], item)
            try:
                self._block(loop.body)
            except _BreakError:
                break
            except _ContinueError:
                pass
        else:
            if self._may_have_left:
                self._maybe(loop.orelse)
            else:
                self._block(loop.orelse)
        self._may_have_left = False

    def _assign(self, targets: Sequence[ast.expr], value: object) -> None:
        for target in targets:
            if isinstance(target, ast.Name) and target.id != "__path__":
                self._names[target.id] = value
                if not self._is_sure:
                    self._maybe_set.append(target.id)
            elif isinstance(target, (ast.Tuple, ast.List)):
                if type(value) is tuple and len(value) == len(target.elts):
                    for element, item in zip(target.elts, value, strict=True):
                        self._assign([element], item)
                else:
                    self._assign(target.elts, UNKNOWN)
            elif re.search(r"__path__|sys\.(?:path|modules)", _text_of(target)):
                self._graph.change_path(self._module, [], is_first=False)

    def _import(self, statement: ast.Import | ast.ImportFrom) -> None:
        graph, module = self._graph, self._module
        source = ""
        if isinstance(statement, ast.ImportFrom):
            source = module.absolute(statement.module or "", statement.level)
        for alias in statement.names:
            bound = alias.asname or alias.name.partition(".")[0]
            try:
                if isinstance(statement, ast.Import):
                    graph.require(alias.name, module)
                    self._names[bound] = Name(alias.name if alias.asname else bound)
                else:
                    graph.require_member(source, alias.name, module)
                    self._names[bound] = self.member(f"{source}.{alias.name}")
                    if bound == "*":
                        self._forget_what_is_unbound()
            except RaisedError as error:
                if self._is_sure and error.failure and not self._is_bound(bound):
                    self._names[bound] = Unbound(error.failure)
                raise

    def _forget_what_is_unbound(self) -> None:
        for name, value in self._names.items():
            if isinstance(value, Unbound):
                self._names[name] = UNKNOWN

    def _is_bound(self, name: str) -> bool:
        return name in self._names or name in self._module.classes or hasattr(builtins, name)

    def _try(self, statement: ast.Try) -> None:
        guesses = self._graph.guess_count
        try:
            self._attempt(statement)
        except RaisedError as error:
            handlers = [each for each in statement.handlers if _may_catch(each, error)]
            if not handlers:
                raise
            self._handle(handlers[0], error.failure)
        else:
            # Only imports are sure to have gone as we have seen them go.
            has_call = any(isinstance(each, ast.Call) for each in _nodes_in(statement.body))
            if has_call or self._graph.guess_count > guesses:
                for handler in statement.handlers:
                    self._forget_what_is_set_in(handler.body)
            self._block(statement.orelse)
        self._block(statement.finalbody)

    def _attempt(self, statement: ast.Try) -> None:
        module, was_trying = self._module, self._module.is_trying
        module.is_trying |= any(_may_catch(each, _NO_MODULE) for each in statement.handlers)
        try:
            self._block(statement.body)
        finally:
            module.is_trying = was_trying

    def _handle(self, handler: ast.ExceptHandler, failure: Failure | None) -> None:
        is_load = failure is not None and failure.kind is not Kind.MISSING_MODULE
        self._module.swallow(failure)
        if handler.name:
            self._names[handler.name] = True
        was_handling, self._is_handling = self._is_handling, is_load
        guesses = self._graph.guess_count
        try:
            self._block(handler.body)
        except RaisedError as error:
            # The fallback is absent, so the first failure is the one to mend.
            is_absent = error.failure is None or error.failure.kind is Kind.MISSING_MODULE
            if is_absent and (is_load or error.failure is None):
                raise RaisedError(failure) from None
            raise
        finally:
            self._is_handling = was_handling
        # Only a fallback that was followed to its end makes up for a library that did not load.
        if failure and is_load and self._graph.guess_count > guesses:
            self._graph.cannot_follow(self._module, f"may give up without {failure.soname}")

    def _forget_what_is_set_in(self, statements: Sequence[ast.stmt]) -> None:
        for node in _nodes_in(statements):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._names[node.id] = UNKNOWN


def _may_open(text: str) -> bool:
    return any(word in text and re.search(rf"\b{word}\b", text) for word in _OPENING_WORDS)


@lru_cache(maxsize=1024)
def _methods_that_may_open(class_text: str) -> set[str]:
    """Name those that open a library, themselves or through others of the class."""
    if not _may_open(class_text):
        return set()
    body, *methods = _METHOD.split(class_text)
    opening = {_UNCALLED} if _may_open(body) else set()
    triples = list(zip(methods[::3], methods[1::3], methods[2::3], strict=True))
    for _ in triples:
        for decorators, name, text in triples:
            if _may_open(text) or opening.intersection(re.findall(r"\.(\w+)", text)):
                opening.add(name)
                if name.startswith("__") or "property" in decorators:
                    opening.add(_UNCALLED)
    return opening


@lru_cache(maxsize=4096)
def _may_load(text: str) -> bool:
    may_import = "import" in text and re.search(r"\bimport\b|import_module|__import__", text)
    return bool(may_import) or "FileFinder" in text or _may_open(text)


def _is_one_library_path(arguments: list[object]) -> bool:
    return len(arguments) == 1 and bool(re.fullmatch(r"/.*\.so[.\d]*", str(arguments[0])))


def _may_be_global(mode: object) -> bool:
    return not isinstance(mode, int) or bool(mode & os.RTLD_GLOBAL)


def _text_of(node: ast.expr) -> str:
    """Most are dotted names or items of them, for which `ast.unparse` is needlessly slow."""
    if isinstance(node, ast.Subscript):
        return f"{_text_of(node.value)}[{_text_of(node.slice)}]"
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.Attribute):
        return f"{_text_of(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return node.id
    return ast.unparse(node)


def _nodes_in(statements: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    """Leave out the commonest statements that neither call nor assign."""
    for statement in statements:
        if not isinstance(statement, (ast.Import, ast.ImportFrom, ast.Pass)):
            yield from ast.walk(statement)


def _may_catch(handler: ast.ExceptHandler, error: RaisedError) -> bool:
    if handler.type is None or error.failure is None:
        return True
    caught = set(re.findall(r"\w+", _text_of(handler.type)))
    if isinstance(error, _UnboundError) and "NameError" in caught:
        return True
    if caught == {"ModuleNotFoundError"}:
        return error.failure.kind is Kind.MISSING_MODULE
    return not caught <= _CATCH_NO_LOAD
