"""Which compilers a set still needs: who links each, who depends on those, who only builds with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from closurescan.closure.graph import Closure
from closurescan.forecast.graph import DerivationGraph
from closurescan.forecast.outlooks import Outlooks
from closurescan.forecast.toolchains import LIBSTDCXX, Runtime
from closurescan.model.forecasts import Toolchain
from closurescan.model.packages import Package


def toolchains_in(
    outlooks: Outlooks,
    packages: Sequence[Package],
    default: Collection[Runtime],
    attributes: Mapping[str, str],
) -> list[Toolchain]:
    """List the compilers, the set's own last. `attributes` maps derivations' paths to their names."""
    graph = outlooks.graph
    reached_by: dict[str, set[str]] = defaultdict(set)
    roots: list[str] = []
    for package in packages:
        roots += [package.drv_path or "", *graph.inputs_of(package)]
        for runtime in outlooks.reach_of(package).runtimes:
            reached_by[runtime.provider].add(package.drv_path or "")
    at_run_time = graph.run_time.requisites(roots)
    releases: dict[str, str | None] = {}  # of the libstdc++ of each compiler
    linked_by: dict[str, set[str]] = defaultdict(set)
    built_with: dict[str, set[str]] = defaultdict(set)
    for path in _after_the_bootstrap(graph, packages):
        node = graph.nodes[path]
        for wrapper in node.builds_with:
            own = wrapper.own_runtime
            releases.setdefault(wrapper.compiler, str(own) if own else None)
            built_with[wrapper.compiler].add(path)
        for runtime in node.links:
            if runtime.library == LIBSTDCXX and path not in graph.toolchains:
                releases[runtime.provider] = str(runtime)
                if path in at_run_time:
                    linked_by[runtime.provider].add(path)
                else:
                    built_with[runtime.provider].add(path)

    def name_of(path: str) -> str:
        return attributes.get(path) or graph.nodes[path].name

    def names(paths: Iterable[str], but: Iterable[str] = ()) -> tuple[str, ...]:
        return tuple(sorted(set(map(name_of, paths)).difference(map(name_of, but))))

    # The set's gfortran is the same GCC, built for another language.
    default_releases = set(map(str, default))
    toolchains = [
        Toolchain(
            compiler=compiler,
            release=release,
            is_default=release in default_releases,
            linked_by=names(linked_by[compiler]),
            dependants=names(reached_by[compiler], but=linked_by[compiler]),
            builds_only=names(built_with[compiler], but=linked_by[compiler]),
        )
        for compiler, release in releases.items()
    ]
    return sorted(toolchains, key=lambda t: (t.is_default, -len(t.dependants), t.compiler))


def _after_the_bootstrap(graph: DerivationGraph, packages: Sequence[Package]) -> list[str]:
    """List what building the packages needs, less what only serves to make a stdenv."""
    inputs = {path: graph.nodes[path].inputs for path in graph.nodes if not _is_early(graph, path)}
    needed = Closure(inputs).requisites(package.drv_path or "" for package in packages)
    return [path for path in reversed(inputs) if path in needed]


def _is_early(graph: DerivationGraph, path: str) -> bool:
    """Whether a derivation belongs to the bootstrap."""
    if stdenv := graph.nodes[path].stdenv:
        return graph.toolchains.stdenvs[stdenv].is_bootstrap
    return path in graph.toolchains
