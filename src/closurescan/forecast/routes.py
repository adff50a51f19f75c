"""The route by which each dependency is likeliest to come into a package's process."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

from closurescan.forecast.binaries import Binaries
from closurescan.forecast.graph import DerivationGraph
from closurescan.model.forecasts import Meeting
from closurescan.model.packages import Package


class Route(NamedTuple):
    meets: Meeting  # A route is as likely as its least likely step.
    steps: tuple[str, ...]  # derivations, from the package on


def routes_from(
    graph: DerivationGraph,
    package: Package,
    binaries: Binaries,
    is_wanted: Callable[[str], bool],
) -> dict[str, Route]:
    """By derivation: the likeliest first, and among equals the nearest."""
    root = package.drv_path or ""
    meetings = list(Meeting)
    routes: dict[str, Route] = {}
    pending: list[tuple[int, int, tuple[str, ...]]] = [(0, 0, (root,))]
    while pending:
        rank, length, steps = heapq.heappop(pending)
        if (path := steps[-1]) in routes:
            continue
        routes[path] = Route(meetings[rank], steps)
        inputs = graph.inputs_of(package) if path == root else graph.run_time[path]
        for other in inputs:
            if other not in routes and is_wanted(other):
                step = _step(graph, binaries, path, other)
                heapq.heappush(pending, (max(rank, step.rank), length + 1, (*steps, other)))
    return routes


def _step(graph: DerivationGraph, binaries: Binaries, path: str, other: str) -> Meeting:
    user, used = graph.nodes[path], graph.nodes[other]
    if other not in graph.run_time[path] and other in user.maybe_test_inputs:
        return Meeting.IN_TESTS
    if not used.is_native:
        return Meeting.IMPORTED
    is_linked = binaries.links_against(user, used)
    if is_linked is None:
        return Meeting.THROUGH_PROGRAM if used.has_program else Meeting.LINKED
    return Meeting.LINKED if is_linked else Meeting.NOT_LINKED
