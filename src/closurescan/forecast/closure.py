"""The closure that a package will have, as `graph` draws it before anything is built."""

from closurescan.closure.runtimes.releases import CXX_RUNTIME
from closurescan.closure.runtimes.systems import LIBC
from closurescan.forecast.graph import DerivationGraph
from closurescan.forecast.outlooks import Outlooks
from closurescan.forecast.toolchains import GLIBC, LIBSTDCXX, Runtime
from closurescan.model.answers import GraphPath, GraphRuntime, RuntimeGraph
from closurescan.model.forecasts import Basis
from closurescan.model.packages import Package
from closurescan.model.paths import name_of

# The libraries whose origin derivations show.
FORESEEN_SONAMES = {CXX_RUNTIME: LIBSTDCXX, LIBC: GLIBC}


def foreseen_graph(graph: DerivationGraph, package: Package, soname: str) -> RuntimeGraph:
    chains = {path: route.steps for path, route in Outlooks(graph).routes_from(package).items()}

    def output_of(path: str) -> str:
        return min(graph.nodes[path].outputs, key=len, default=path)

    def file_of(runtime: Runtime) -> str:
        return f"{runtime.path}/lib/{soname}"

    paths: dict[str, GraphPath] = {}
    users: dict[Runtime, list[str]] = {}
    for path in chains:
        linked = graph.nodes[path].runtimes(FORESEEN_SONAMES[soname])
        inputs = graph.inputs_of(package) if path == package.drv_path else graph.run_time[path]
        here = output_of(path)
        references = {*map(output_of, inputs), *(runtime.path for runtime in linked)} - {here}
        in_order = tuple(sorted(references, key=name_of))
        paths[here] = GraphPath(here, in_order, tuple(map(file_of, linked)), None, None)
        for runtime in linked:
            users.setdefault(runtime, []).append(path)
    for runtime in users:
        paths.setdefault(runtime.path, GraphPath(runtime.path, (), (), None, None))
    runtimes = tuple(
        GraphRuntime(
            path=file_of(runtime),
            store_path=runtime.path,
            provides=None,
            release=str(runtime),
            is_older=any(runtime.release < other.release for other in users),
            linked_by=tuple(sorted(map(output_of, linking), key=name_of)),
            chains=tuple((*map(output_of, chains[path]), runtime.path) for path in linking),
        )
        for runtime, linking in users.items()
    )
    root = output_of(package.drv_path or "")
    drawn = tuple(paths.values())
    return RuntimeGraph(package.target, soname, root, drawn, runtimes, Basis.DERIVATIONS)
