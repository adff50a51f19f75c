"""Finds the packages that cannot be built because the build of another has failed."""

from collections.abc import Mapping
from dataclasses import replace

from closurescan.model.packages import Package
from closurescan.model.results import PackageResult, ReasonKind

_WITHOUT_OUTPUT = (ReasonKind.NOT_BUILT, ReasonKind.BUILD_FAILED)


def with_blockers(
    results: list[PackageResult], packages: Mapping[str, Package]
) -> list[PackageResult]:
    failed = [r for r in results if r.reason_kind is ReasonKind.BUILD_FAILED and r.verdict.failing]
    if not failed:
        return results
    import networkx as nx  # It is slow to load, and most sweeps have no failed build.

    unbuilt = [packages[r.target] for r in results if r.reason_kind in _WITHOUT_OUTPUT]
    builder_of = {path: package.target for package in unbuilt for path in package.outputs}
    needs: nx.DiGraph[str] = nx.DiGraph()
    needs.add_nodes_from(package.target for package in unbuilt)
    for package in unbuilt:
        inputs = (*package.inputs, *package.test_inputs)
        needs.add_edges_from((package.target, builder_of[p]) for p in inputs if p in builder_of)
    blockers: dict[str, list[str]] = {}
    for result in failed:
        for target in nx.ancestors(needs, result.target):
            blockers.setdefault(target, []).append(result.outputs[0])
    return [replace(r, blocked_by=tuple(sorted(blockers.get(r.target, ())))) for r in results]
