"""A closure's graph as a table, a tree, DOT or Mermaid."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from closurescan.model.answers import GraphPath, GraphRuntime, RuntimeGraph
from closurescan.model.paths import name_of
from closurescan.model.text import counted, printable
from closurescan.report.lines import Line, plain, table
from closurescan.report.wording import with_aside

_CHAINS_SHOWN = 5


def table_lines(graph: RuntimeGraph) -> Iterator[Line]:
    linking = [path for path in graph.paths if path.links]
    if linking:
        rows = []
        for path in linking:
            needs = with_aside(path.needs or "", path.needs_release)
            rows.append([name_of(path.path), _links(graph, path), needs])
        styles = ["yellow" if _links_older(graph, path) else "" for path in linking]
        yield from table(["store path", f"links {graph.soname} of", "needs"], rows, styles)
    others = counted(len(graph.paths) - len(linking), "store path")
    yield plain(f"{others} of {len(graph.paths):,} link no {graph.soname}", "dim")
    for runtime in graph.runtimes:
        yield plain()
        heading = _runtime_words(runtime)
        if runtime.provides:
            heading += f" provides {runtime.provides}"
        yield plain(heading, "bold yellow" if runtime.is_older else "bold")
        for chain in runtime.chains[:_CHAINS_SHOWN]:
            yield plain("  " + " → ".join(map(name_of, chain)))
        if len(runtime.chains) > _CHAINS_SHOWN:
            yield plain(f"  and {len(runtime.chains) - _CHAINS_SHOWN} more, in --json", "dim")


def tree_lines(graph: RuntimeGraph) -> Iterator[Line]:
    shown = _foreseen_part(graph) if graph.basis else graph.paths
    paths = {path.path: path for path in shown}
    drawn = set()
    pending = [(graph.root, "", "")]  # Each path has its own lead, and the indent of its children.
    while pending:
        node, lead, indent = pending.pop()
        path = paths[node]
        line = [(lead, "dim"), (name_of(node), "")]
        if node not in drawn:
            drawn.add(node)
            branch, below = "└─ ", "   "
            for child in reversed(path.references):
                pending.append((child, indent + branch, indent + below))
                branch, below = "├─ ", "│  "
        elif path.references:
            line += plain(" …")
        if path.links:
            style = "yellow" if _links_older(graph, path) else "cyan"
            line += plain(f"  {_remark(graph, path)}", style)
        yield line
    if left_out := len(graph.paths) - len(paths):
        others = counted(left_out, "other store path")
        yield plain(f"{others} can bring no other release of {graph.soname}", "dim")


def _foreseen_part(graph: RuntimeGraph) -> list[GraphPath]:
    """Keep only the routes to the runtimes that few derivations name.

    Every derivation with a compiler names one, though most will hold no C++ at all.
    """
    usual = max(graph.runtimes, key=lambda runtime: len(runtime.linked_by), default=None)
    chains: list[tuple[str, ...]] = []
    for runtime in graph.runtimes:
        if usual and runtime.release != usual.release:
            chains += runtime.chains
    steps = {step for chain in chains for step in pairwise(chain)}
    kept = {graph.root, *(path for chain in chains for path in chain)}
    ends = {graph.root, *(chain[-2] for chain in chains)}
    shown = []
    for path in graph.paths:
        if path.path in kept:
            references = tuple(each for each in path.references if (path.path, each) in steps)
            links = path.links if path.path in ends else ()
            shown.append(replace(path, references=references, links=links))
    return shown


def dot_lines(graph: RuntimeGraph) -> Iterator[Line]:
    yield plain("digraph closure {")
    yield plain("  rankdir=LR; node [shape=box];")
    for path in graph.paths:
        node = _dot_string(path.path)
        attributes = f"label={_dot_string(*_label(graph, path))}"
        if _is_old(graph, path):
            attributes += ', style=filled, fillcolor="#ffd8a8"'
        yield plain(f"  {node} [{attributes}];")
        for child in path.references:
            yield plain(f"  {node} -> {_dot_string(child)};")
    yield plain("}")


def _dot_string(*lines: str) -> str:
    escaped = (printable(line).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def mermaid_lines(graph: RuntimeGraph) -> Iterator[Line]:
    ids = {path.path: f"n{number}" for number, path in enumerate(graph.paths)}
    yield plain("flowchart LR")
    yield plain("  classDef old fill:#ffd8a8,color:#000")
    for path in graph.paths:
        label = "<br>".join(map(_mermaid_text, _label(graph, path)))
        style = ":::old" if _is_old(graph, path) else ""
        yield plain(f'  {ids[path.path]}["{label}"]{style}')
        for child in path.references:
            yield plain(f"  {ids[path.path]} --> {ids[child]}")


def _mermaid_text(text: str) -> str:
    return re.sub(r"[^\w .,+()-]", lambda found: f"#{ord(found[0])};", printable(text))


def _label(graph: RuntimeGraph, path: GraphPath) -> list[str]:
    lines = [name_of(path.path)]
    if path.links:
        lines.append(_remark(graph, path))
    return lines


def _runtime_words(runtime: GraphRuntime) -> str:
    return with_aside(name_of(runtime.store_path), runtime.release)


def _links(graph: RuntimeGraph, path: GraphPath) -> str:
    return ", ".join(_runtime_words(r) for r in graph.runtimes if r.path in path.links)


def _remark(graph: RuntimeGraph, path: GraphPath) -> str:
    verb = "may link" if graph.basis else "links"
    remark = f"{verb} {_links(graph, path)}"
    if path.needs:
        remark += f", needs {path.needs}"
    return remark


def _links_older(graph: RuntimeGraph, path: GraphPath) -> bool:
    return any(runtime.is_older and runtime.path in path.links for runtime in graph.runtimes)


def _is_old(graph: RuntimeGraph, path: GraphPath) -> bool:
    holds = any(runtime.is_older and runtime.store_path == path.path for runtime in graph.runtimes)
    return holds or _links_older(graph, path)
