"""A closure as a graph of store paths, marked with the runtime that each links against."""

from closurescan.closure.graph import Closure
from closurescan.closure.runtimes.releases import (
    CXX_RUNTIME,
    greatest_need,
    newest,
    release_of,
    release_of_copy,
)
from closurescan.closure.runtimes.systems import LIBC
from closurescan.closure.store.package_files import PackageFiles
from closurescan.forecast.graph import DerivationGraph
from closurescan.forecast.routes import Routes
from closurescan.forecast.toolchains import GLIBC, LIBSTDCXX, Runtime
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.model.answers import GraphPath, GraphRuntime, RuntimeGraph
from closurescan.model.forecasts import Basis
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import name_of, owner_of
from closurescan.model.progress import Progress
from closurescan.nix.options import NixOptions
from closurescan.scanner.queries.files import TargetFiles

# The forecast has its own names for these sonames.
_KNOWN_FROM_DERIVATIONS = {CXX_RUNTIME: LIBSTDCXX, LIBC: GLIBC}


def graph_of(target: str, soname: str, nix: NixOptions, progress: Progress) -> RuntimeGraph:
    """Draw a target from its binaries, or else from its derivations."""
    with TargetFiles(target, nix, ScanOptions(), progress) as files:
        if not files.has_binaries and soname in _KNOWN_FROM_DERIVATIONS:
            graph = DerivationGraph()
            graph.read(files.nix, [files.package.drv_path], progress)
            return _from_derivations(graph, files.package, soname)
        subject, infos = files.open()
    return _from_binaries(subject, Closure({info.path: info.references for info in infos}), soname)


def _from_binaries(subject: PackageFiles, closure: Closure, soname: str) -> RuntimeGraph:
    view, package = subject.view, subject.package
    copies = Linkage(Machine(view)).copies(soname)

    def node_of(file: str) -> str:
        inside = (root for root in view.roots if f"{file}/".startswith(f"{root}/"))
        return next(inside, owner_of(file))

    root = node_of(package.outputs[0])
    for path in (root, *view.roots):
        closure.add(path)
    links: dict[str, list[str]] = {}
    needs: dict[str, list[str]] = {}
    for copy in copies:
        for user, facts in copy.users.items():
            node = node_of(user)
            links.setdefault(node, []).append(copy.path)
            needs.setdefault(node, []).extend(facts.version_needs.get(soname, ()))
            closure.add(node, [node_of(copy.real_path)])
    # Other outputs, and dependencies behind a dev output, are not among its references.
    closure.add(root, sorted(closure.tops()))
    routes = closure.routes(root)

    paths = []
    for node in sorted(closure, key=lambda node: (len(routes.get(node, ())), name_of(node), node)):
        need = greatest_need(needs.get(node, ()))
        paths.append(
            GraphPath(
                path=node,
                references=tuple(sorted(closure.references(node), key=name_of)),
                links=tuple(dict.fromkeys(links.get(node, ()))),
                needs=need,
                needs_release=release_of(need),
            )
        )
    runtimes = []
    for copy in copies:
        holder = node_of(copy.real_path)
        users = sorted({node_of(user) for user in copy.users} - {holder}, key=name_of)
        chains = [(*routes[user], holder) for user in users if user in routes]
        if not chains and holder in routes:
            chains = [routes[holder]]
        runtime = GraphRuntime(
            path=copy.path,
            store_path=holder,
            provides=newest(copy.facts.versions),
            release=release_of_copy(copy.path, copy.facts.versions),
            is_older=any(copy.is_older_than(other) for other in copies),
            linked_by=tuple(users),
            chains=tuple(sorted(chains, key=len)),
        )
        runtimes.append(runtime)
    return RuntimeGraph(package.target, soname, root, tuple(paths), tuple(runtimes))


def _from_derivations(graph: DerivationGraph, package: Package, soname: str) -> RuntimeGraph:
    """Draw the closure that a package will have once it is built."""
    root, routes = package.drv_path or "", Routes(graph).of(package)
    inputs = {path: graph.run_time.references(path) for path in routes}
    inputs[root] = graph.inputs_of(package)

    def output_of(path: str) -> str:
        return min(graph.nodes[path].outputs, key=len, default=path)

    def file_of(runtime: Runtime) -> str:
        return f"{runtime.path}/lib/{soname}"

    paths: dict[str, GraphPath] = {}
    users: dict[Runtime, list[str]] = {}
    for path in routes:
        here, linked = output_of(path), graph.nodes[path].runtimes(_KNOWN_FROM_DERIVATIONS[soname])
        references = {*map(output_of, inputs[path]), *(runtime.path for runtime in linked)} - {here}
        in_order = tuple(sorted(references, key=name_of))
        paths[here] = GraphPath(here, in_order, tuple(map(file_of, linked)), None, None)
        for runtime in linked:
            users.setdefault(runtime, []).append(path)
    runtimes = []
    for runtime, linking in users.items():
        paths.setdefault(runtime.path, GraphPath(runtime.path, (), (), None, None))
        drawn = GraphRuntime(
            path=file_of(runtime),
            store_path=runtime.path,
            provides=None,
            release=str(runtime),
            is_older=any(runtime.release < other.release for other in users),
            linked_by=tuple(sorted(map(output_of, linking), key=name_of)),
            chains=tuple((*map(output_of, routes[path].steps), runtime.path) for path in linking),
        )
        runtimes.append(drawn)
    top, nodes = output_of(root), tuple(paths.values())
    return RuntimeGraph(package.target, soname, top, nodes, tuple(runtimes), Basis.DERIVATIONS)
