"""Decides a package's outlook: do its run-time edges reach two releases of one runtime?"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from closurescan.closure.runtimes.releases import CXX_RUNTIME
from closurescan.forecast.graph import DerivationGraph, Node
from closurescan.forecast.routes import Route, Routes
from closurescan.forecast.toolchains import CUDA, GLIBC, LIBCXX, LIBSTDCXX, PYTHON, Runtime
from closurescan.model.forecasts import ForecastCause, Meeting, Outlook
from closurescan.model.packages import Package
from closurescan.model.results import Forecast

# Linking brings these into a process. Pythons and modules come only by propagation.
_NATIVE = frozenset({LIBSTDCXX, LIBCXX, GLIBC, CUDA})


class Reach(NamedTuple):
    """What a derivation and all that it depends on at run time will link."""

    runtimes: frozenset[Runtime]
    doubt: str | None  # why there may be more
    # Derivations on libc++ that link against one on libstdc++, or that one links against.
    on_libcxx: frozenset[str]


# Gives what the stdenv of a package's set links, and the set's releases of these modules.
Defaults = Callable[[Collection[str]], Iterable[Runtime]]


class Outlooks:
    """Gives each package its outlook, from the graph of derivations."""

    def __init__(self, graph: DerivationGraph) -> None:
        self.graph = graph
        self.routes = Routes(graph)
        self._reach: dict[str, Reach] = {}
        self._distinct: dict[Reach, Reach] = {}  # A whole set has only a handful.

    def forecast(self, package: Package, default: Defaults) -> Forecast:
        """Forecast a package. `default` is called only if it reaches two releases of a runtime."""
        reach = self.reach_of(package)
        if causes := self._causes(package, reach, default):
            return Forecast(Outlook.EXPOSED, causes=causes, reason=reach.doubt)
        if reach.doubt:
            return Forecast(Outlook.UNKNOWN, reason=reach.doubt)
        root = package.drv_path or ""
        is_understood = root in self.graph.toolchains or self.graph.nodes[root].stdenv
        if is_understood or LIBSTDCXX in _count_releases(reach.runtimes):
            return Forecast(Outlook.CLEAR)
        return Forecast(Outlook.UNKNOWN, reason="its derivations name no compiler")

    def reach_of(self, package: Package) -> Reach:
        self._catch_up()
        return self._joined(package.drv_path or "", self.graph.inputs_of(package))

    def _catch_up(self) -> None:
        """Work out every reach anew if the graph has grown, since more modules may now differ."""
        if len(self._reach) == len(self.graph.nodes):
            return
        self.graph.link_modules()
        for path in self.graph.nodes:  # Each comes after its inputs.
            self._reach[path] = self._joined(path, self.graph.run_time.references(path))

    def _joined(self, path: str, inputs: list[str]) -> Reach:
        node = self.graph.nodes[path]
        runtimes, doubt, on_libcxx = frozenset(node.links), node.doubt, frozenset[str]()
        for below in dict.fromkeys(map(self._reach.__getitem__, inputs)):
            runtimes |= below.runtimes
            on_libcxx |= below.on_libcxx
            doubt = doubt or below.doubt
        if LIBCXX in _count_releases(runtimes):
            on_libcxx = on_libcxx.union(self._on_libcxx(path, inputs))
        reach = Reach(runtimes, doubt, on_libcxx)
        return self._distinct.setdefault(reach, reach)

    def _on_libcxx(self, path: str, inputs: list[str]) -> Iterator[str]:
        """Yield those on libc++ that call or are called by one on libstdc++. Only then do the two clash."""
        user = self.graph.nodes[path]
        for other in inputs:
            used = self.graph.nodes[other]
            if not used.is_native:
                continue
            if user.runtimes(LIBCXX) and _is_on_libstdcxx(used):
                yield path
            if used.runtimes(LIBCXX) and _is_on_libstdcxx(user):
                yield other

    def _causes(
        self, package: Package, reach: Reach, default: Defaults
    ) -> tuple[ForecastCause, ...]:
        """List the derivations that link another runtime than the set does, the likeliest first."""
        mixed, brought = self._mixed(package, reach)
        if not mixed and not reach.on_libcxx:
            return ()
        modules = mixed - _NATIVE - {PYTHON}
        of_set = {runtime.library: runtime for runtime in default(modules)}
        self._catch_up()  # That may have read more derivations.
        compared = mixed | {LIBSTDCXX} if reach.on_libcxx else mixed
        for library in compared - of_set.keys():
            of_set[library] = self._commonest(package, library, brought)
        if LIBSTDCXX in mixed and self._loads_the_newest_first(package, reach, of_set[LIBSTDCXX]):
            mixed.discard(LIBSTDCXX)

        nodes = self.graph.nodes
        departing = {
            runtime
            for runtime in reach.runtimes
            if runtime.library in mixed and runtime.release != of_set[runtime.library].release
        }
        wanted = departing.union(*(nodes[path].runtimes(LIBCXX) for path in reach.on_libcxx))
        routes = self.routes.of(package, lambda to: not wanted.isdisjoint(self._reach[to].runtimes))
        causes: dict[object, ForecastCause] = {}
        for path, route in routes.items():
            for runtime in nodes[path].links:
                if runtime.library == LIBCXX and path in reach.on_libcxx:
                    cause = self._cause(route, runtime, of_set[LIBSTDCXX])
                elif runtime in departing and (runtime.library in _NATIVE or path in brought):
                    cause = self._cause(route, runtime, of_set[runtime.library])
                else:
                    continue
                causes.setdefault((path, runtime.release), cause)
        return tuple(sorted(causes.values(), key=lambda cause: cause.rank))

    def _mixed(self, package: Package, reach: Reach) -> tuple[set[str], set[str]]:
        """Return the libraries of which two releases can meet, and the modules that matter to that.

        Two Pythons or two releases of a module meet only if the package brings both along.
        """
        counts = _count_releases(reach.runtimes)
        mixed = {library for library in counts if counts[library] > 1 and library != LIBCXX}
        if mixed <= _NATIVE:
            return mixed, set()
        brought = self.graph.propagated.requisites([package.drv_path or ""])
        linked = frozenset[Runtime]().union(*(self.graph.nodes[path].links for path in brought))
        counts = _count_releases(linked)
        return {library for library in mixed if library in _NATIVE or counts[library] > 1}, brought

    def _cause(self, route: Route, runtime: Runtime, of_set: Runtime) -> ForecastCause:
        path, meets = route.steps[-1], route.meets
        node = self.graph.nodes[path]
        # A library in plain C brings no libstdc++, whichever compiler has built it.
        if runtime.library == LIBSTDCXX and self.routes.does_without(node, CXX_RUNTIME):
            meets = Meeting.NOT_LINKED
        return ForecastCause(
            name=node.name,
            library=runtime.library,
            links=str(runtime),
            set_links=str(of_set),
            how=node.links[runtime].how,
            chain=tuple(self.graph.nodes[step].name for step in route.steps),
            derivation=path,
            meets=meets,
            carrier=node.links[runtime].carrier,
        )

    def _loads_the_newest_first(self, package: Package, reach: Reach, of_set: Runtime) -> bool:
        """Whether it is a program with the newest libstdc++, which loads before any library's."""
        node = self.graph.nodes[package.drv_path or ""]
        is_program = (package.main_program is not None or node.has_program) and node.is_native
        if not is_program or package.interpreter or package.dependencies:
            return False
        newest = max(each.release for each in reach.runtimes if each.library == LIBSTDCXX)
        own = {runtime.release for runtime in node.runtimes(LIBSTDCXX)}
        return own == {newest} and newest > of_set.release

    def _commonest(self, package: Package, library: str, brought: set[str]) -> Runtime:
        """Choose what stands in for the set's own runtime, where no stdenv tells that.

        The Python interpreter is the best sign, then a majority, and then the newer release.
        """
        nodes = self.graph.nodes
        if library == PYTHON:
            return Runtime(PYTHON, nodes[package.drv_path or ""].python)
        linked: list[Runtime] = []
        of_python: list[Runtime] = []

        def leads_to_it(path: str) -> bool:
            return library in _count_releases(self._reach[path].runtimes)

        for path in self.routes.of(package, leads_to_it):
            if library in _NATIVE or path in brought:
                linked += nodes[path].runtimes(library)
                if package.interpreter in nodes[path].outputs:
                    of_python += nodes[path].runtimes(library)
        votes = Counter(runtime.release for runtime in linked)
        if library == CUDA:  # What the package builds on has chosen first.
            return max(reversed(linked), key=lambda runtime: votes[runtime.release])
        return max(of_python or linked, key=lambda each: (votes[each.release], each.release))


@cache
def _count_releases(runtimes: frozenset[Runtime]) -> Counter[str]:
    """Count them for each library. Thousands of packages share each set of runtimes."""
    return Counter(library for library, _ in {runtime.release for runtime in runtimes})


def _is_on_libstdcxx(node: Node) -> bool:
    return bool(node.runtimes(LIBSTDCXX)) and not node.runtimes(LIBCXX)
