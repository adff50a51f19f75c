"""Cuts a script down to its first imports, so that they can be run without starting the program."""

import ast
import sys
from collections.abc import Sequence

from closurescan.pysource.outline import Statement
from closurescan.pysource.parse import Unparsed

_IMPORTS = (ast.Import, ast.ImportFrom)
_PREPARATIONS = (*_IMPORTS, ast.Assign, ast.AugAssign, ast.Expr, ast.If, ast.Try)


def preamble(body: Sequence[Statement]) -> str:
    """Keep the statements before the program's own work, up to the last import among them.

    That work begins with a definition, a test of __name__, or a use of anything that is not from
    the standard library. What comes before it may set sys.path, as nixpkgs' first line does.
    """
    kept: list[ast.stmt] = []
    foreign = {"__name__", "exec", "eval"}
    end = 0
    for statement in body:
        if not isinstance(statement, _PREPARATIONS):
            break
        nodes = list(ast.walk(statement))
        imports = [node for node in nodes if isinstance(node, _IMPORTS)]
        names = {name for node in imports for name in _foreign_names(node)}
        foreign |= names
        used = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
        is_past_star = "*" in foreign and not isinstance(statement, _IMPORTS)
        if used & foreign or is_past_star or any(isinstance(node, Unparsed) for node in nodes):
            break
        kept.append(statement)
        end = len(kept) if names else end
    return "\n".join(map(ast.unparse, kept[:end]))


def _foreign_names(node: ast.Import | ast.ImportFrom) -> list[str]:
    source = node.module or "" if isinstance(node, ast.ImportFrom) else None
    return [
        alias.asname or alias.name.partition(".")[0]
        for alias in node.names
        if (source or alias.name).partition(".")[0] not in sys.stdlib_module_names
    ]
