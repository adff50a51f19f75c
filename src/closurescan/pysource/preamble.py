"""Cuts a script down to its imports, so that they can be run without starting the program."""

import ast
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from closurescan.pysource.outline import PlainFunctions, Statement
from closurescan.pysource.parse import Unparsed

_IMPORTS = (ast.Import, ast.ImportFrom)
_BEARS_ON_IMPORTS = frozenset({"addsitedir", "environ", "putenv", "setdlopenflags"})
_PROGRAMS_OWN = frozenset({"argv", "exec", "eval", "input", "parse_args", "stdin"})


class Preamble(NamedTuple):
    code: str
    is_whole: bool  # It has every import at the script's top level.


def preamble(body: Sequence[Statement]) -> Preamble:
    """Keep the imports, and what prepares for them, such as nixpkgs' line that sets sys.path.

    It ends where the script first uses anything that is not from the standard library, since that
    may be the program's own work. Checks and messages before that are left out.
    """
    statements = list(_top_level(body))
    kept: list[ast.stmt] = []
    foreign: set[str] = set()
    for place, statement in enumerate(statements):
        if isinstance(statement, str):
            foreign.add(statement)
            continue
        nodes = list(ast.walk(statement))
        imports = [node for node in nodes if isinstance(node, _IMPORTS)]
        foreign.update(name for node in imports for name in _foreign_names(node))
        words = _words_in(nodes)
        is_wanted = bool(imports) or _prepares(nodes, words)
        is_past_star = "*" in foreign and not isinstance(statement, _IMPORTS)
        is_unsafe = is_wanted and words & _PROGRAMS_OWN
        if words & foreign or is_past_star or is_unsafe or isinstance(statement, Unparsed):
            return _written(kept, is_whole=not any(map(_imports, statements[place:])))
        if is_wanted or (isinstance(statement, ast.Assign) and not words & _PROGRAMS_OWN):
            kept.append(statement)
        else:
            foreign.update(n.id for n in nodes if isinstance(n, ast.Name) and _is_stored(n))
    return _written(kept, is_whole=True)


def _top_level(body: Sequence[Statement]) -> Iterator[ast.stmt | str]:
    """Yield each statement that a start runs. A definition gives only its name."""
    for statement in body:
        match statement:
            case ast.If(test=ast.Compare(ast.Name("__name__"), [ast.Eq()])):
                yield from _top_level(statement.body)
            case PlainFunctions():
                yield from (function.name for function in statement)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield statement.name
            case ast.stmt():
                yield statement
            case _:
                yield statement.name


def _written(kept: list[ast.stmt], *, is_whole: bool) -> Preamble:
    while kept and not _imports(kept[-1]):
        kept.pop()
    try:
        return Preamble("\n".join(map(ast.unparse, kept)), is_whole)
    except RecursionError:
        return Preamble("", is_whole=False)


def _imports(statement: ast.stmt | str) -> bool:
    nodes = () if isinstance(statement, str) else ast.walk(statement)
    return any(isinstance(node, (*_IMPORTS, Unparsed)) for node in nodes)


def _prepares(nodes: list[ast.AST], words: set[str]) -> bool:
    """Whether it changes where modules are found or how they load, and is no check that ends it."""
    may_end = "exit" in words or any(isinstance(node, ast.Raise) for node in nodes)
    return not may_end and bool({"sys", "path"} <= words or words & _BEARS_ON_IMPORTS)


def _words_in(nodes: list[ast.AST]) -> set[str]:
    """List the names that are read, and the attributes that matter here."""
    names = {node.id for node in nodes if isinstance(node, ast.Name) and not _is_stored(node)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return names | (attributes & {"exit", "path", *_BEARS_ON_IMPORTS, *_PROGRAMS_OWN})


def _is_stored(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Store)


def _foreign_names(node: ast.Import | ast.ImportFrom) -> list[str]:
    source = node.module if isinstance(node, ast.ImportFrom) else None
    return [
        alias.asname or alias.name.partition(".")[0]
        for alias in node.names
        if (source or alias.name).partition(".")[0] not in sys.stdlib_module_names
    ]
