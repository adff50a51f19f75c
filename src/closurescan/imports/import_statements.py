"""`import` and `from … import`: what they load, and the names that they bind."""

import ast

from closurescan.imports import standard_library
from closurescan.imports.calls import Calls
from closurescan.imports.syntax import absolute_name
from closurescan.imports.values import MORE, UNKNOWN, Blame, Known, Module


def run_import(frame: Calls, node: ast.Import) -> None:
    if getattr(node, "is_lazy", False):
        return  # `lazy import` loads nothing yet.
    for alias in node.names:
        module = frame.state.require(alias.name, frame.module)
        top, is_dotted, _ = alias.name.partition(".")
        if is_dotted and not alias.asname:
            module = frame.state.require(top, frame.module)
        frame.bind(alias.asname or top, module)


def run_import_from(frame: Calls, node: ast.ImportFrom) -> None:
    if getattr(node, "is_lazy", False):
        return
    state = frame.state
    name = absolute_name("." * node.level + (node.module or ""), frame.module.package)
    source = state.require(name, frame.module) if name else UNKNOWN
    package = source if isinstance(source, Module) else name
    for alias in node.names:
        for member in _exported(frame, source) if alias.name == "*" else [alias.name]:
            state.require_member(package, member, frame.module)
            frame.bind(alias.asname or member, frame.attribute(source, member))
            given = state.heap.read(source.names) if isinstance(source, Module) else {}
            if failure := given.get(Blame(member)):
                state.heap.write(frame.names)[Blame(alias.asname or member)] = failure


def _exported(frame: Calls, source: object) -> list[str]:
    names = frame.state.heap.read(source.names) if isinstance(source, Module) else {MORE: UNKNOWN}
    listed = frame.elements(names.get("__all__"))
    exported = [name for name in listed if isinstance(name, str)]
    if MORE in listed or UNKNOWN in listed:
        exported += [name for name in names if isinstance(name, str) and name[:1] != "_"]
        if MORE in names:
            frame.state.open_up(frame.names)
    return standard_library.modelled_members(source.name) if isinstance(source, Known) else exported
