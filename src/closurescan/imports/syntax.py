"""Questions about pieces of Python that need nothing evaluated."""

import ast
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from closurescan.model.text import clipped
from closurescan.pysource.outline import LazyFunction
from closurescan.pysource.parse import Unparsed

T = TypeVar("T")


_LOADERS = frozenset(
    {"__import__", "import_module", "CDLL", "PyDLL", "LoadLibrary", "dlopen", "find_library"}
)
_LEAVES = frozenset({ast.Name, ast.Constant, ast.Load, str, type(None)})
_FUNCTIONS = frozenset({ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda})


class Routine:
    """A function's code, parsed."""

    def __init__(self, signature: ast.arguments, body: Sequence[ast.stmt]) -> None:
        self.signature = signature
        self.body = body
        self.positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        self.keywords = [each.arg for each in signature.kwonlyargs]
        self.defaults = {
            **dict(zip(reversed(self.positional), reversed(signature.defaults), strict=False)),
            **{k: d for k, d in zip(self.keywords, signature.kw_defaults, strict=True) if d},
        }
        self.is_generator = False
        self.called: set[str] = set()  # the last name of each thing that it calls
        self.loads_itself = False  # Its own code imports, or calls a loader by name.
        self._survey(list(body), is_its_own=True)
        self.loads_itself |= not self.called.isdisjoint(_LOADERS)

    def _survey(self, nodes: list[Any], *, is_its_own: bool) -> None:
        nested: list[Any] = []
        for node in nodes:  # It grows as it goes. `ast.walk` takes three times as long.
            kind = type(node)
            if kind is list:
                nodes += node
            elif kind not in _LEAVES and hasattr(node, "_fields"):
                if kind is ast.Call:
                    self.called |= last_names(node)
                elif kind in (ast.Import, ast.ImportFrom, Unparsed):
                    self.loads_itself = True
                elif kind in (ast.Yield, ast.YieldFrom):
                    self.is_generator |= is_its_own
                inside = nested if is_its_own and kind in _FUNCTIONS else nodes
                inside += [getattr(node, field, None) for field in node._fields]
        if nested:
            self._survey(nested, is_its_own=False)


_NO_PARAMETERS = ast.arguments([], [], None, [], [], None, [])


def remembered(question: Callable[[Any], T]) -> Callable[[Any], T]:
    """Keep the answer on the node itself, so that it goes when the node does."""
    key = f"_{question.__name__}"

    def ask(node: Any) -> T:
        answers: dict[str, T] = node.__dict__
        if key not in answers:
            answers[key] = question(node)
        return answers[key]

    return ask


@remembered
def routine_of(code: LazyFunction | ast.FunctionDef | ast.Lambda) -> Routine:
    if isinstance(code, ast.Lambda):
        return Routine(code.args, [ast.Return(code.body)])
    node, *lost = (code.body or [ast.Pass()]) if isinstance(code, LazyFunction) else [code]
    if not isinstance(node, ast.FunctionDef):  # A coroutine runs only when it is awaited.
        return Routine(_NO_PARAMETERS, [*lost, ast.Return(ast.Constant(...))])
    return Routine(node.args, [*lost, *node.body])


@remembered
def names_in(node: ast.expr) -> list[str]:
    """List the variables and attributes that an expression reads."""
    found = (n for n in ast.walk(node) if isinstance(n, ast.Name | ast.Attribute))
    return [each.id if isinstance(each, ast.Name) else each.attr for each in found]


@remembered
def names_changed_by(statement: ast.stmt) -> list[str]:
    """List the variables and attributes that it assigns, and the containers that it adds to."""
    names = []
    for node in ast.walk(statement):
        match node:
            case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
                names.append(name)
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                names.append(name)
            case ast.Attribute(ast.Name(name), "append" | "add" | "extend" | "update" | "insert"):
                names.append(name)
    return list(dict.fromkeys(names))


def names_imported_by(node: ast.Try | ast.TryStar) -> list[str]:
    imports = (each for each in node.body if isinstance(each, ast.Import | ast.ImportFrom))
    return [alias.asname or top_level(alias.name) for each in imports for alias in each.names]


def guessed_branch(node: ast.If, *, contrary: bool) -> list[ast.stmt]:
    """Choose the branch to follow where the test is unknown. One that raises is never taken."""
    likely, other = node.body, node.orelse
    if _only_leaves(likely) or (_imports(other) and not _imports(likely)):
        likely, other = other, likely
    gives_up = bool(other) and isinstance(other[-1], ast.Raise)
    branch = other if contrary and not gives_up else likely
    return [] if branch and isinstance(branch[-1], ast.Raise) else branch


def source_of(node: ast.expr) -> str:
    try:
        return clipped(ast.unparse(node), 60)
    except RecursionError:
        return "…"


def as_conditions(node: ast.Match) -> list[ast.stmt]:
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        tests = [_as_test(node.subject, case.pattern), case.guard or ast.Constant(True)]
        chain = [ast.If(ast.BoolOp(ast.And(), tests), case.body, chain)]
    return chain


def _as_test(subject: ast.expr, pattern: ast.pattern) -> ast.expr:
    match pattern:
        case ast.MatchValue():
            return ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchOr():
            return ast.BoolOp(ast.Or(), [_as_test(subject, each) for each in pattern.patterns])
        case ast.MatchAs(pattern=None):
            return ast.Constant(True)
    return ast.Constant(...)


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


def top_level(module: str) -> str:
    return module.partition(".")[0]


def last_names(node: ast.expr | None) -> set[str]:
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


def _imports(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom | ast.Try) for node in block)
