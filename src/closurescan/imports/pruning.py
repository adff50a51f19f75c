"""Cuts a module of the standard library down to what bears on loading.

Nothing reads such a module's names, and its functions and classes are not followed. So it matters
only by what it imports, and by what it does with that.
"""

import ast
from collections.abc import Sequence

from closurescan.imports.syntax import remembered
from closurescan.pysource.outline import (
    ClassOutline,
    LazyFunction,
    Outline,
    PlainFunctions,
    Statement,
)
from closurescan.pysource.parse import Unparsed

_REACH_OUTSIDE = ("__import__", "__path__", "exec", "exit", "globals", "locals", "vars")
_ACTIONS = (ast.Import, ast.ImportFrom, ast.Raise, ast.Assert, Unparsed)


@remembered
def bearing_on_loads(module: Outline) -> Sequence[Statement]:
    """Keep the statements that import or raise, and those linked to them by a chain of names."""
    body = [
        s for each in module.body for s in (each if isinstance(each, PlainFunctions) else [each])
    ]
    names = [_names_in(statement) for statement in body]
    linked: set[str | None] = {None, *_REACH_OUTSIDE}
    count = 0
    while count != len(linked):
        count = len(linked)
        linked.update(*(each for each in names if not linked.isdisjoint(each)))
    kept = zip(body, names, strict=True)
    return [statement for statement, each in kept if not linked.isdisjoint(each)]


def _names_in(statement: ast.stmt | LazyFunction | ClassOutline) -> set[str | None]:
    """List the names that it reads or binds, with None if it imports or raises."""
    if not isinstance(statement, ast.stmt):
        return {statement.name}
    names: set[str | None] = set()
    for node in ast.walk(statement):
        if isinstance(node, _ACTIONS):
            names.add(None)
        elif isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names
