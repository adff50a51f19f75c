"""A closure's graph as a table, a tree, DOT or Mermaid."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from closurescan.model.answers import GraphPath, GraphRuntime, RuntimeGraph
from closurescan.model.paths import name_of
from closurescan.model.text import counted, printable
from closurescan.report.lines import Line, plain, table

_CHAINS_SHOWN = 5


def table_lines(graph: RuntimeGraph) -> Iterator[Line]:
    linking = [path for path in graph.paths if path.links]
    if linking:
        rows = [[name_of(path.path), _links(graph, path), _needs(path)] for path in linking]
        styles = ["yellow" if _links_older(graph, path) else "" for path in linking]
        yield from table(["store path", f"links {graph.soname} of", "needs"], rows, styles)
    others = counted(len(graph.paths) - len(linking), "store path")
    yield plain(f"{others} of {len(graph.paths):,} link no {graph.soname}", "dim")
    for runtime in graph.runtimes:
        yield plain()
        provides = f" provides {runtime.provides}" if runtime.provides else ""
        yield plain(
            _runtime_words(runtime) + provides, "bold yellow" if runtime.is_older else "bold"
        )
        for chain in runtime.chains[:_CHAINS_SHOWN]:
            yield plain("  " + " → ".join(map(name_of, chain)))
        if len(runtime.chains) > _CHAINS_SHOWN:
            yield plain(f"  and {len(runtime.chains) - _CHAINS_SHOWN} more, in --json", "dim")


def tree_lines(graph: RuntimeGraph) -> Iterator[Line]:
    paths = {path.path: path for path in (_foreseen_part(graph) if graph.basis else graph.paths)}
    drawn = set()
    pending = [(graph.root, "", "")]
    while pending:
        node, lead, indent = pending.pop()
        path = paths[node]
        repeated = node in drawn and bool(path.references)
        style = "yellow" if _links_older(graph, path) else "cyan"
        yield [
            (lead, "dim"),
            (name_of(node) + " …" * repeated, ""),
            (_remark(graph, path, "  "), style),
        ]
        if not repeated:
            drawn.add(node)
            for place, child in enumerate(reversed(path.references)):
                branch, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
                pending.append((child, indent + branch, indent + below))
    if left_out := len(graph.paths) - len(paths):
        others = counted(left_out, "other store path")
        yield plain(f"{others} can bring no other release of {graph.soname}", "dim")


def _foreseen_part(graph: RuntimeGraph) -> list[GraphPath]:
    """Keep only the routes to the runtimes that few derivations name.

    Every derivation with a compiler names one, though most will hold no C++ at all.
    """
    usual = max(graph.runtimes, key=lambda runtime: len(runtime.linked_by), default=None)
    chains = [c for r in graph.runtimes if usual and r.release != usual.release for c in r.chains]
    steps = {step for chain in chains for step in pairwise(chain)}
    kept = {graph.root, *(path for chain in chains for path in chain)}
    ends = {graph.root, *(chain[-2] for chain in chains)}
    return [
        replace(
            path,
            references=tuple(each for each in path.references if (path.path, each) in steps),
            links=path.links if path.path in ends else (),
        )
        for path in graph.paths
        if path.path in kept
    ]


def dot_lines(graph: RuntimeGraph) -> Iterator[Line]:
    def quoted(*lines: str) -> str:
        escaped = (
            printable(line).replace("\\", "\\\\").replace('"', '\\"') for line in lines if line
        )
        return '"' + "\\n".join(escaped) + '"'

    yield plain("digraph closure {")
    yield plain("  rankdir=LR; node [shape=box];")
    for path in graph.paths:
        fill = ', style=filled, fillcolor="#ffd8a8"' if _is_old(graph, path) else ""
        label = quoted(name_of(path.path), _remark(graph, path))
        yield plain(f"  {quoted(path.path)} [label={label}{fill}];")
        yield from (
            plain(f"  {quoted(path.path)} -> {quoted(child)};") for child in path.references
        )
    yield plain("}")


def mermaid_lines(graph: RuntimeGraph) -> Iterator[Line]:
    def escaped(text: str) -> str:
        return "".join(
            c if c.isalnum() or c in " .,_+-()" else f"#{ord(c)};" for c in printable(text)
        )

    ids = {path.path: f"n{number}" for number, path in enumerate(graph.paths)}
    yield plain("flowchart LR")
    yield plain("  classDef old fill:#ffd8a8,color:#000")
    for path in graph.paths:
        label = "<br>".join(map(escaped, filter(None, (name_of(path.path), _remark(graph, path)))))
        yield plain(f'  {ids[path.path]}["{label}"]' + ":::old" * _is_old(graph, path))
        yield from (plain(f"  {ids[path.path]} --> {ids[child]}") for child in path.references)


def _runtime_words(runtime: GraphRuntime) -> str:
    return name_of(runtime.store_path) + (f" ({runtime.release})" if runtime.release else "")


def _links(graph: RuntimeGraph, path: GraphPath) -> str:
    return ", ".join(_runtime_words(r) for r in graph.runtimes if r.path in path.links)


def _needs(path: GraphPath) -> str:
    return (path.needs or "") + (f" ({path.needs_release})" if path.needs_release else "")


def _remark(graph: RuntimeGraph, path: GraphPath, lead: str = "") -> str:
    needs = f", needs {path.needs}" if path.needs else ""
    verb = "may link" if graph.basis else "links"
    return f"{lead}{verb} {_links(graph, path)}{needs}" if path.links else ""


def _links_older(graph: RuntimeGraph, path: GraphPath) -> bool:
    return any(runtime.is_older and runtime.path in path.links for runtime in graph.runtimes)


def _is_old(graph: RuntimeGraph, path: GraphPath) -> bool:
    holds = any(runtime.is_older and runtime.store_path == path.path for runtime in graph.runtimes)
    return holds or _links_older(graph, path)
