"""The dependency graph. networkx is slow to load, so a warm scan must not import this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

import networkx as nx

# What the step from a path to one of its references costs. None forbids the step.
Cost = Callable[[str, str], int | None]


class Closure:
    """Tells who needs what, and by which route, among store paths or among derivations."""

    def __init__(self, references: Mapping[str, Iterable[str]] | None = None) -> None:
        self._graph: nx.DiGraph[str] = nx.DiGraph()
        for path, needed in (references or {}).items():
            self.add(path, needed)

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph)

    def add(self, path: str, references: Iterable[str] = ()) -> None:
        """Add a path, or more references to it. A reference to itself is left out."""
        self._graph.add_node(path)
        if edges := [(path, other) for other in references if other != path]:
            self._graph.add_edges_from(edges)

    def references(self, path: str) -> list[str]:
        """List what a path needs directly, in the order in which that was added."""
        return list(self._graph.successors(path))

    def requisites(self, roots: Iterable[str]) -> set[str]:
        """Return the roots and all that they need, directly or not."""
        found = set(roots)
        known = [root for root in found if root in self._graph]
        return found.union(chain.from_iterable(nx.bfs_layers(self._graph, known)))

    def dependants(self, path: str) -> set[str]:
        """Return all that needs a path, directly or not."""
        return nx.ancestors(self._graph, path)

    def tops(self) -> list[str]:
        """List the paths that no other needs."""
        return [path for path, referrers in self._graph.in_degree() if not referrers]

    def routes(
        self, root: str, cost: Cost = lambda _path, _other: 1, also: Iterable[str] = ()
    ) -> dict[str, tuple[str, ...]]:
        """Find the cheapest route from `root` to each path that it needs, both ends included.

        For this question alone, `root` refers to the paths in `also` too.
        """
        extra = [(root, other) for other in also if not self._graph.has_edge(root, other)]
        self._graph.add_edges_from(extra)
        try:
            cheapest = nx.single_source_dijkstra_path(
                self._graph, root, weight=lambda path, other, _: cost(path, other)
            )
        finally:
            self._graph.remove_edges_from(extra)
        return {path: tuple(steps) for path, steps in cheapest.items()}
