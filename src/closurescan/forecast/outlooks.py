"""Decides a package's outlook: do its run-time edges reach two releases of one runtime?"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import networkx as nx

from closurescan.closure.runtimes.releases import CXX_RUNTIME
from closurescan.forecast.graph import DerivationGraph
from closurescan.forecast.routes import Binaries, Route, routes_from
from closurescan.forecast.toolchains import CUDA, GLIBC, LIBCXX, LIBSTDCXX, PYTHON, Runtime
from closurescan.model.forecasts import ForecastCause, Meeting, Outlook
from closurescan.model.packages import Package
from closurescan.model.results import Forecast

_NATIVE = (LIBSTDCXX, LIBCXX, GLIBC, CUDA)


class _Reach(NamedTuple):
    """What a derivation and all that it depends on at run time will link."""

    runtimes: frozenset[Runtime] = frozenset()
    unseen: str | None = None
    # Derivations on libc++ that link against one on libstdc++, or that one links against.
    on_libcxx: frozenset[str] = frozenset()


class Outlooks:
    """Gives each package its outlook, from the graph of derivations."""

    def __init__(self, graph: DerivationGraph) -> None:
        self._graph = graph
        self._binaries = Binaries()
        self._reach: dict[str, _Reach] = {}
        self._distinct: dict[_Reach, _Reach] = {}  # A whole set has only a handful.

    def forecast(self, package: Package, default: Callable[[], Iterable[Runtime]]) -> Forecast:
        """`default` gives what the set's stdenv links. It is called only for a package with a mix."""
        root = package.drv_path or ""
        reach = self.reach_of(package)
        libraries = Counter(library for library, _ in {r.release for r in reach.runtimes})
        mixed = {library for library, count in libraries.items() if count > 1 and library != LIBCXX}
        mixed = {library for library in mixed if self._can_meet(package, library)}
        if mixed or reach.on_libcxx:
            of_set = {runtime.library: runtime for runtime in default()}
            compared = mixed | {LIBSTDCXX} if reach.on_libcxx else mixed
            own = {name: of_set.get(name) or self._commonest(package, name) for name in compared}
            if LIBSTDCXX in own and self._loads_the_newest_first(package, own[LIBSTDCXX]):
                mixed.discard(LIBSTDCXX)
            if causes := self._causes(package, own, mixed):
                return Forecast(Outlook.EXPOSED, causes=causes, reason=reach.unseen)
        is_understood = root in self._graph.toolchains or self._graph.nodes[root].stdenv
        if LIBSTDCXX not in libraries and not is_understood and not reach.unseen:
            return Forecast(Outlook.UNKNOWN, reason="its derivations name no compiler")
        return Forecast(Outlook.UNKNOWN if reach.unseen else Outlook.CLEAR, reason=reach.unseen)

    def _can_meet(self, package: Package, library: str) -> bool:
        """Two Pythons or two releases of a module meet only if the package brings both along."""
        if library in _NATIVE:
            return True
        nodes = (self._graph.nodes[path] for path in self._brought_by(package))
        return len({runtime.release for node in nodes for runtime in node.runtimes(library)}) > 1

    def _brought_by(self, package: Package) -> set[str]:
        root = package.drv_path or ""
        modules = nx.subgraph_view(self._graph.run_time, filter_edge=self._graph.brings)
        return {root, *nx.descendants(modules, root)}

    def reach_of(self, package: Package) -> _Reach:
        if self._graph.link_modules():
            self._reach.clear()
        if len(self._reach) < len(self._graph.nodes):
            for path in self._graph.nodes:  # Each comes after its inputs.
                if path not in self._reach:
                    self._reach[path] = self._joined(path, list(self._graph.run_time[path]))
        return self._joined(package.drv_path or "", self._graph.inputs_of(package))

    def routes_from(
        self, package: Package, leads_on: Callable[[_Reach], bool] = lambda _: True
    ) -> dict[str, Route]:
        """The route to each derivation whose reach is of interest, the likeliest first."""
        self.reach_of(package)
        return routes_from(
            self._graph, package, self._binaries, lambda path: leads_on(self._reach[path])
        )

    def _joined(self, path: str, inputs: list[str]) -> _Reach:
        node, below = self._graph.nodes[path], [self._reach[other] for other in inputs]
        runtimes = frozenset(node.links).union(*(other.runtimes for other in below))
        has_libcxx = any(runtime.library == LIBCXX for runtime in runtimes)
        crossing = frozenset(self._on_libcxx(path, inputs) if has_libcxx else ())
        reach = _Reach(
            runtimes,
            next(filter(None, (node.unseen, *(other.unseen for other in below))), None),
            crossing.union(*(other.on_libcxx for other in below)),
        )
        return self._distinct.setdefault(reach, reach)

    def _on_libcxx(self, path: str, inputs: list[str]) -> Iterator[str]:
        """The two have their own sonames, so they clash only where C++ calls cross between them."""
        nodes = self._graph.nodes
        for other in (other for other in inputs if nodes[other].is_native):
            for one, two in ((path, other), (other, path)):
                is_unlike = nodes[two].runtimes(LIBSTDCXX) and not nodes[two].runtimes(LIBCXX)
                if is_unlike and nodes[one].runtimes(LIBCXX):
                    yield one

    def _loads_the_newest_first(self, package: Package, of_set: Runtime) -> bool:
        """A program's own libstdc++ is loaded before that of any of its libraries."""
        node = self._graph.nodes[package.drv_path or ""]
        reached = (r for r in self.reach_of(package).runtimes if r.library == LIBSTDCXX)
        newest = max((runtime.release for runtime in reached), default=of_set.release)
        is_program = (package.main_program is not None or node.has_program) and node.is_native
        own = {runtime.release for runtime in node.runtimes(LIBSTDCXX)}
        is_scripted = package.interpreter or package.dependencies
        return is_program and not is_scripted and own == {newest} and newest > of_set.release

    def _causes(
        self, package: Package, own: dict[str, Runtime], mixed: set[str]
    ) -> tuple[ForecastCause, ...]:
        nodes, reach = self._graph.nodes, self.reach_of(package)
        departing = {
            r for r in reach.runtimes if r.library in mixed and r.release != own[r.library].release
        }
        on_libcxx = {r for path in reach.on_libcxx for r in nodes[path].runtimes(LIBCXX)}
        routes = self.routes_from(package, lambda it: bool(it.runtimes & (departing | on_libcxx)))
        brought = set() if mixed.issubset(_NATIVE) else self._brought_by(package)
        causes: dict[object, ForecastCause] = {}
        for path, route in routes.items():
            for runtime, link in nodes[path].links.items():
                if runtime.library not in _NATIVE and path not in brought:
                    continue
                if runtime in departing or (runtime in on_libcxx and path in reach.on_libcxx):
                    cause = ForecastCause(
                        name=nodes[path].name,
                        library=runtime.library,
                        links=str(runtime),
                        set_links=str(own.get(runtime.library) or own[LIBSTDCXX]),
                        how=link.how,
                        chain=tuple(nodes[step].name for step in route.steps),
                        derivation=path,
                        meets=route.meets,
                    )
                    causes.setdefault((path, runtime.release), self._by_its_binaries(cause))
        return tuple(sorted(causes.values(), key=lambda cause: cause.rank))

    def _by_its_binaries(self, cause: ForecastCause) -> ForecastCause:
        """A library in plain C brings no libstdc++, whichever compiler has built it."""
        node = self._graph.nodes[cause.derivation]
        is_plain = cause.library == LIBSTDCXX and self._binaries.needs(node, CXX_RUNTIME) is False
        return replace(cause, meets=Meeting.NOT_LINKED) if is_plain else cause

    def _commonest(self, package: Package, library: str) -> Runtime:
        """Stands in for the set's own where the source has no stdenv, as a bare derivation has not.

        The Python interpreter is the best sign, then a majority, and then the newer release.
        """
        root = self._graph.nodes[package.drv_path or ""]
        if library == PYTHON:
            return Runtime(PYTHON, root.python, "", "", "")
        paths = list(self.routes_from(package))
        if library not in _NATIVE:
            paths = list(filter(self._brought_by(package).__contains__, paths))
        nodes = [self._graph.nodes[path] for path in paths]
        linked = [(node, r) for node in nodes for r in node.links if r.library == library]
        votes = Counter(runtime.release for _, runtime in linked)
        if library == CUDA:  # What the package builds on has chosen first.
            return max(reversed(linked), key=lambda pair: votes[pair[1].release])[1]
        of_python = [runtime for node, runtime in linked if package.interpreter in node.outputs]
        candidates = of_python or [runtime for _, runtime in linked]
        return max(candidates, key=lambda runtime: (votes[runtime.release], runtime.release))
