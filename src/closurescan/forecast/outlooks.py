"""Decides a package's outlook: do its run-time edges reach two releases of one runtime?"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import networkx as nx

from closurescan.forecast.graph import DerivationGraph
from closurescan.forecast.toolchains import LIBSTDCXX, Runtime
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.packages import Package
from closurescan.model.results import Forecast


class _Reach(NamedTuple):
    """What a derivation and all that it depends on at run time will link."""

    runtimes: frozenset[Runtime] = frozenset()
    unseen: str | None = None


class Outlooks:
    def __init__(self, graph: DerivationGraph) -> None:
        self._graph = graph
        self._reach: dict[str, _Reach] = {}
        self._distinct: dict[_Reach, _Reach] = {}  # A whole set has only a handful.

    def forecast(self, package: Package, default: Callable[[], Iterable[Runtime]]) -> Forecast:
        """`default` gives what the set's stdenv links. It is called only for an exposed package."""
        root = package.drv_path or ""
        reach = self.reach_of(package)
        libraries = Counter(library for library, _ in {r.release for r in reach.runtimes})
        if mixed := [library for library, releases in libraries.items() if releases > 1]:
            of_set = {runtime.library: runtime for runtime in default()}
            own = {name: of_set.get(name) or self._commonest(package, name) for name in mixed}
            return Forecast(Outlook.EXPOSED, causes=self._causes(package, own), reason=reach.unseen)
        is_understood = root in self._graph.toolchains or self._graph.nodes[root].has_stdenv
        if LIBSTDCXX not in libraries and not is_understood:
            return Forecast(Outlook.UNKNOWN, reason="its derivations name no compiler")
        return Forecast(Outlook.UNKNOWN if reach.unseen else Outlook.CLEAR, reason=reach.unseen)

    def reach_of(self, package: Package) -> _Reach:
        if len(self._reach) < len(self._graph.nodes):
            for path in self._graph.nodes:  # Each comes after its inputs.
                self._reach[path] = self._joined(path, self._graph.run_time.successors(path))
        return self._joined(package.drv_path or "", self._graph.inputs_of(package))

    def chains_from(
        self, package: Package, leads_on: Callable[[frozenset[Runtime]], bool] = lambda _: True
    ) -> dict[str, list[str]]:
        """The shortest way to each derivation whose reach is of interest, the nearest first."""
        root = package.drv_path or ""
        self.reach_of(package)

        def inputs(path: str) -> Iterator[str]:
            found = self._graph.inputs_of(package) if path == root else self._graph.run_time[path]
            return (other for other in found if leads_on(self._reach[other].runtimes))

        chains = {root: [root]}
        for parent, child in nx.generic_bfs_edges(self._graph.run_time, root, inputs):
            chains[child] = [*chains[parent], child]
        return chains

    def _joined(self, path: str, inputs: Iterable[str]) -> _Reach:
        node, below = self._graph.nodes[path], [self._reach[other] for other in inputs]
        reach = _Reach(
            frozenset(node.links).union(*(other.runtimes for other in below)),
            next(filter(None, (node.unseen, *(other.unseen for other in below))), None),
        )
        return self._distinct.setdefault(reach, reach)

    def _causes(self, package: Package, own: dict[str, Runtime]) -> tuple[ForecastCause, ...]:
        nodes = self._graph.nodes
        departing = {
            runtime
            for runtime in self.reach_of(package).runtimes
            if runtime.release != own.get(runtime.library, runtime).release
        }
        chains = self.chains_from(package, lambda runtimes: not departing.isdisjoint(runtimes))
        causes: dict[object, ForecastCause] = {}
        for path, chain in chains.items():
            for runtime, how in nodes[path].links.items():
                if runtime in departing and (path, runtime.release) not in causes:
                    causes[path, runtime.release] = ForecastCause(
                        name=nodes[path].name,
                        library=runtime.library,
                        links=str(runtime),
                        set_links=str(own[runtime.library]),
                        how=how,
                        chain=tuple(nodes[step].name for step in chain),
                        derivation=path,
                    )
        return tuple(causes.values())

    def _commonest(self, package: Package, library: str) -> Runtime:
        """Stands in for the set's own where the source has no stdenv, as a bare derivation has not.

        The Python interpreter is the best sign, then a majority, and then the newer release.
        """
        nodes = [self._graph.nodes[path] for path in self.chains_from(package)]
        linked = [(node, r) for node in nodes for r in node.links if r.library == library]
        votes = Counter(runtime.release for _, runtime in linked)
        of_python = [runtime for node, runtime in linked if package.interpreter in node.outputs]
        candidates = of_python or [runtime for _, runtime in linked]
        return max(candidates, key=lambda runtime: (votes[runtime.release], runtime.release))
