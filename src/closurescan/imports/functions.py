"""What can be told about a scanned function or class from its definition."""

import ast
import re
from collections.abc import Sequence

from closurescan.imports import values
from closurescan.imports.values import UNKNOWN, Function, Instance
from closurescan.pysource.parse import parse

_YIELDS = re.compile(r"(?m)^[^#\n\"']*\byield\b")


def member_of_class(owner: Function | Instance, name: str) -> object:
    """Of its own body: a base class is not looked into."""
    if isinstance(owner, Instance) and name in owner.names:
        return owner.names[name]
    kind = owner.of if isinstance(owner, Instance) else owner
    is_class = isinstance(kind.definition, str) and kind.definition.startswith("class")
    node = next(iter(parse(kind.definition).statements), None) if is_class else None
    for method in node.body if isinstance(node, ast.ClassDef) else ():
        if isinstance(method, ast.FunctionDef) and method.name == name:
            match method.decorator_list:
                case []:
                    return Function(kind.module, method, owner if owner is not kind else None)
                case [ast.Name(id="staticmethod")]:
                    return Function(kind.module, method)
                case [ast.Name(id="classmethod")]:
                    return Function(kind.module, method, kind)
    return UNKNOWN


def parameters(signature: ast.arguments, arguments: list[object]) -> dict[str, object]:
    positional = [parameter.arg for parameter in signature.posonlyargs + signature.args]
    keywords = [parameter.arg for parameter in signature.kwonlyargs]
    local: dict[str, object] = dict.fromkeys(positional, UNKNOWN)
    defaults: Sequence[tuple[str, ast.expr | None]] = [
        *zip(reversed(positional), reversed(signature.defaults), strict=False),
        *zip(keywords, signature.kw_defaults, strict=True),
    ]
    for name, default in defaults:
        local[name] = default.value if isinstance(default, ast.Constant) else UNKNOWN
    if signature.vararg:
        rest = arguments[len(positional) :]
        local[signature.vararg.arg] = UNKNOWN if UNKNOWN in rest else values.sequence(rest)
    return local | dict(zip(positional, arguments, strict=False))


def is_generator(function: Function) -> bool:
    code = function.definition
    if isinstance(code, str):
        return code.startswith("def") and "yield" in code and _YIELDS.search(code) is not None
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(code))


def may_swallow(manager: Instance) -> bool:
    """Whether its __exit__ returns anything but a plain no."""
    method = member_of_class(manager, "__exit__")
    if not isinstance(method, Function) or isinstance(method.definition, str):
        return False
    results = (node.value for node in ast.walk(method.definition) if isinstance(node, ast.Return))
    return any(r and not (isinstance(r, ast.Constant) and not r.value) for r in results)


def offers(getter: Function, name: str) -> bool:
    """Whether a module's __getattr__ spells a name out, itself or in a table that it reads."""
    code = getter.definition
    if not isinstance(code, str):
        return False
    tables = (
        v for k, v in getter.module.names.items() if isinstance(v, values.Table) and k in code
    )
    return f'"{name}"' in code or f"'{name}'" in code or any(name in t.entries for t in tables)
