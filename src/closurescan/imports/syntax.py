"""Questions about pieces of Python that need nothing evaluated."""

import ast


def as_test(subject: ast.expr, pattern: ast.pattern) -> ast.expr:
    match pattern:
        case ast.MatchValue():
            return ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchOr():
            return ast.BoolOp(ast.Or(), [as_test(subject, each) for each in pattern.patterns])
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


def last_names(node: ast.expr | None) -> set[str]:
    """The exception classes that an expression names."""
    node = node.func if isinstance(node, ast.Call) else node
    items = node.elts if isinstance(node, ast.Tuple) else [node]
    return {item.id for item in items if isinstance(item, ast.Name)} | {
        item.attr for item in items if isinstance(item, ast.Attribute)
    }


def only_leaves(block: list[ast.stmt]) -> bool:
    last = block[-1]
    if isinstance(last, ast.Raise):
        return True
    is_bare_return = isinstance(last, ast.Return) and not isinstance(last.value, ast.Call)
    return len(block) == 1 and (is_bare_return or isinstance(last, ast.Pass | ast.Continue))


def imports_in(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom | ast.Try) for node in block)
