"""The route by which each dependency is likeliest to come into a package's process."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import networkx as nx

from closurescan.closure.elf.facts import ElfFacts, read_facts
from closurescan.closure.elf.image import FileSource
from closurescan.forecast.graph import DerivationGraph, Node
from closurescan.model.forecasts import Meeting
from closurescan.model.packages import Package

_LONGEST_ROUTE = 1000


class Binaries:
    """Each answer is None where the binaries are not at hand."""

    def __init__(self) -> None:
        self._read = cache(_libraries_of)

    def needs(self, node: Node, soname: str) -> bool | None:
        found = self._read(node.outputs)
        return found and soname in found[0]

    def links_against(self, user: Node, used: Node) -> bool | None:
        """An output with no binaries, such as an environment, passes on whatever it holds."""
        needed, _ = self._read(user.outputs) or (None, None)
        _, offered = self._read(used.outputs) or (None, None)
        if needed is None or offered is None or not (needed or user.is_module):
            return None
        return not needed.isdisjoint(offered)


def _libraries_of(outputs: tuple[str, ...]) -> tuple[frozenset[str], frozenset[str]] | None:
    """Return the libraries that its files need, and those that they are."""
    if not outputs or not os.path.exists(min(outputs, key=len)):
        return None
    try:
        files = [pair for output in outputs for pair in _elf_files(output)]
    except OSError:
        return None
    needed = frozenset(os.path.basename(name) for _, facts in files for name in facts.needed)
    return needed, frozenset(facts.soname or name for name, facts in files)


def _elf_files(output: str) -> Iterator[tuple[str, ElfFacts]]:
    for folder, _, names in os.walk(output):
        for name in names:
            path = f"{folder}/{name}"
            if os.path.isfile(path) and (".so" in name or os.access(path, os.X_OK)):
                with open(path, "rb") as file:
                    facts = read_facts(FileSource(file.fileno(), os.path.getsize(path)))
                if isinstance(facts, ElfFacts):
                    yield name, facts


class Route(NamedTuple):
    """How a package comes to depend on a derivation."""

    meets: Meeting  # A route is as likely as its least likely step.
    steps: tuple[str, ...]  # derivations, from the package on


def routes_from(
    graph: DerivationGraph,
    package: Package,
    binaries: Binaries,
    is_wanted: Callable[[str], bool],
) -> dict[str, Route]:
    """By derivation: the likeliest first, and among equals the nearest."""
    root = package.drv_path or ""
    start = f"{root} with its tests"

    def rank(path: str, other: str) -> int:
        return _step(graph, binaries, root if path == start else path, other).rank

    def weight(path: str, other: str, _: object) -> int | None:
        """One unlikely step outweighs any number of likelier ones. None hides the edge."""
        return _LONGEST_ROUTE ** rank(path, other) if is_wanted(other) else None

    graph.run_time.add_node(start)
    graph.run_time.add_edges_from((start, other) for other in graph.inputs_of(package))
    try:
        distances, shortest = nx.single_source_dijkstra(graph.run_time, start, weight=weight)
    finally:
        graph.run_time.remove_node(start)
    assert isinstance(distances, dict)
    assert isinstance(shortest, dict)
    routes = []
    for path, distance in distances.items():
        steps = (root, *shortest[path][1:])
        meets = max(m for m in range(len(Meeting)) if m == 0 or _LONGEST_ROUTE**m <= distance)
        routes.append(Route(list(Meeting)[meets], steps))
    routes.sort(key=lambda route: (route.meets.rank, len(route.steps), route.steps))
    return {route.steps[-1]: route for route in routes}


def _step(graph: DerivationGraph, binaries: Binaries, path: str, other: str) -> Meeting:
    user, used = graph.nodes[path], graph.nodes[other]
    if other not in graph.run_time[path] and other in user.maybe_test_inputs:
        return Meeting.IN_TESTS
    if not used.is_native:
        return Meeting.IMPORTED
    is_linked = binaries.links_against(user, used)
    if is_linked is None:
        return Meeting.THROUGH_PROGRAM if used.has_program else Meeting.LINKED
    return Meeting.LINKED if is_linked else Meeting.NOT_LINKED
