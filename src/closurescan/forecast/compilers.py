"""Which compilers a set still needs: who links each, who depends on those, who only builds with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from closurescan.forecast.graph import DerivationGraph
from closurescan.forecast.outlooks import Outlooks
from closurescan.forecast.toolchains import LIBSTDCXX, Runtime
from closurescan.model.forecasts import Toolchain
from closurescan.model.packages import Package


def toolchains_in(
    graph: DerivationGraph,
    packages: Sequence[Package],
    default: Collection[Runtime],
    attributes: Mapping[str, str],
) -> list[Toolchain]:
    """`attributes` names derivations by their paths. The set's own compiler comes last."""
    outlooks = Outlooks(graph)
    reached_by: dict[str, set[str]] = defaultdict(set)
    for package in packages:
        for runtime in outlooks.reach_of(package).runtimes:
            reached_by[runtime.provider].add(package.drv_path or "")
    at_run_time = _run_time_closure(graph, packages)
    runtimes: dict[str, Runtime | None] = {}
    linked_by: dict[str, set[str]] = defaultdict(set)
    built_with: dict[str, set[str]] = defaultdict(set)
    for path in _after_the_bootstrap(graph, packages):
        node = graph.nodes[path]
        for wrapper in node.builds_with:
            runtimes.setdefault(wrapper.compiler, wrapper.own_runtime)
            built_with[wrapper.compiler].add(path)
        for runtime in node.links:
            if runtime.library == LIBSTDCXX and path not in graph.toolchains:
                runtimes[runtime.provider] = runtime
                (linked_by if path in at_run_time else built_with)[runtime.provider].add(path)

    def name_of(path: str) -> str:
        return attributes.get(path) or graph.nodes[path].name

    def names(paths: Iterable[str], but: Iterable[str] = ()) -> tuple[str, ...]:
        return tuple(sorted(set(map(name_of, paths)).difference(map(name_of, but))))

    toolchains = (
        Toolchain(
            compiler=compiler,
            release=str(runtime) if runtime else None,
            # The set's gfortran is the same GCC, built for another language.
            is_default=any(str(own) == str(runtime) for own in default),
            linked_by=names(linked_by[compiler]),
            dependants=names(reached_by[compiler], but=linked_by[compiler]),
            builds_only=names(built_with[compiler], but=linked_by[compiler]),
        )
        for compiler, runtime in runtimes.items()
    )
    return sorted(toolchains, key=lambda t: (t.is_default, -len(t.dependants), t.compiler))


def _run_time_closure(graph: DerivationGraph, packages: Sequence[Package]) -> set[str]:
    found = {path for p in packages for path in (p.drv_path or "", *graph.inputs_of(p))}
    for path in reversed(graph.nodes):  # Each then comes before its inputs.
        if path in found:
            found.update(graph.run_time.successors(path))
    return found


def _after_the_bootstrap(graph: DerivationGraph, packages: Sequence[Package]) -> list[str]:
    """List what building the packages needs, less what only serves to make a stdenv."""
    needed = {package.drv_path or "" for package in packages}
    found = []
    for path, node in reversed(graph.nodes.items()):
        stdenv = graph.toolchains.stdenvs.get(node.stdenv or "")
        is_bootstrap = stdenv.is_bootstrap if stdenv else path in graph.toolchains
        if path in needed and not is_bootstrap:
            found.append(path)
            needed.update(node.inputs)
    return found
