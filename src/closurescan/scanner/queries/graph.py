"""A closure as a graph of store paths, marked with the runtime that each links against."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import networkx as nx

from closurescan.closure.runtimes.releases import greatest_need, newest, release_of, release_of_copy
from closurescan.closure.store.package_files import PackageFiles
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.model.answers import GraphPath, GraphRuntime, RuntimeGraph
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import name_of, owner_of
from closurescan.model.progress import Progress
from closurescan.nix.definitions import Definitions
from closurescan.nix.options import NixOptions
from closurescan.scanner.forecasting import Forecaster
from closurescan.scanner.queries.files import TargetFiles


def graph_of(target: str, soname: str, nix: NixOptions, progress: Progress) -> RuntimeGraph:
    """Draw a target from its binaries, or else from its derivations."""
    with TargetFiles(target, nix, ScanOptions(), progress) as files:
        if not files.has_binaries:
            forecaster = Forecaster(files.nix, Definitions(files.nix, progress), progress, None)
            if foreseen := forecaster.graph_of(files.package, soname):
                return foreseen
        subject, closure = files.open()
    return runtime_graph(subject, {info.path: info.references for info in closure}, soname)


def runtime_graph(
    subject: PackageFiles, references: Mapping[str, Iterable[str]], soname: str
) -> RuntimeGraph:
    view, package = subject.view, subject.package
    copies = Linkage(Machine(view)).copies(soname)

    def node_of(file: str) -> str:
        inside = (root for root in view.roots if f"{file}/".startswith(f"{root}/"))
        return next(inside, owner_of(file))

    root = node_of(package.outputs[0])
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from([root, *view.roots])
    graph.add_edges_from((path, r) for path, rs in references.items() for r in rs if r != path)
    links: dict[str, list[str]] = {}
    needs: dict[str, list[str]] = {}
    for copy in copies:
        for user, facts in copy.users.items():
            links.setdefault(node_of(user), []).append(copy.path)
            needs.setdefault(node_of(user), []).extend(facts.version_needs.get(soname, ()))
            if node_of(user) != node_of(copy.real_path):
                graph.add_edge(node_of(user), node_of(copy.real_path))
    # Other outputs, and dependencies behind a dev output, are not among its references.
    reachable = nx.descendants(graph, root) | {root}
    unreached = graph.subgraph(set(graph) - reachable)
    tops = [node for node, degree in unreached.in_degree() if not degree]
    graph.add_edges_from((root, node) for node in sorted(tops))
    chains = nx.single_source_shortest_path(graph, root)

    paths = []
    for node in sorted(graph, key=lambda node: (len(chains.get(node, ())), name_of(node), node)):
        need = greatest_need(needs.get(node, ()))
        paths.append(
            GraphPath(
                path=node,
                references=tuple(sorted(graph.successors(node), key=name_of)),
                links=tuple(dict.fromkeys(links.get(node, ()))),
                needs=need,
                needs_release=release_of(need),
            )
        )
    runtimes = []
    for copy in copies:
        holder = node_of(copy.real_path)
        users = sorted({node_of(user) for user in copy.users} - {holder}, key=name_of)
        runtime = GraphRuntime(
            path=copy.path,
            store_path=holder,
            provides=newest(copy.facts.versions),
            release=release_of_copy(copy.path, copy.facts.versions),
            is_older=any(copy.is_older_than(other) for other in copies),
            linked_by=tuple(users),
            chains=tuple((*chains[user], holder) for user in users if user in chains),
        )
        if not runtime.chains and holder in chains:
            runtime = replace(runtime, chains=(tuple(chains[holder]),))
        runtimes.append(replace(runtime, chains=tuple(sorted(runtime.chains, key=len))))
    return RuntimeGraph(package.target, soname, root, tuple(paths), tuple(runtimes))
