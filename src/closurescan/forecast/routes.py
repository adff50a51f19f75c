"""The route by which each dependency is likeliest to come into a package's process."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts, read_facts
from closurescan.closure.elf.image import open_source
from closurescan.forecast.graph import DerivationGraph, Node
from closurescan.model.forecasts import Meeting
from closurescan.model.packages import Package

_LONGEST_ROUTE = 1000
# One unlikely step costs more than any number of likelier ones.
_COSTS: dict[Meeting, int] = {meeting: _LONGEST_ROUTE**meeting.rank for meeting in Meeting}


class Route(NamedTuple):
    """How a package comes to depend on a derivation."""

    meets: Meeting  # A route is as likely as its least likely step.
    steps: tuple[str, ...]  # derivations, from the package on


class Routes:
    """Finds the routes from packages, and judges each step by its binaries if they are at hand."""

    def __init__(self, graph: DerivationGraph) -> None:
        self._graph = graph
        # Most steps are on the routes of many packages.
        self._libraries = cache(_libraries_of)
        self._step = cache(self._judge_step)

    def of(
        self, package: Package, is_wanted: Callable[[str], bool] = lambda _path: True
    ) -> dict[str, Route]:
        """Give the route to each wanted derivation: the likeliest first, and then the nearest."""
        graph, root = self._graph, package.drv_path or ""
        only_in_tests = set(graph.nodes[root].maybe_test_inputs)
        only_in_tests.difference_update(graph.run_time.references(root))

        def meeting(path: str, other: str) -> Meeting:
            if path == root and other in only_in_tests:
                return Meeting.IN_TESTS
            return self._step(path, other)

        def cost(path: str, other: str) -> int | None:
            return _COSTS[meeting(path, other)] if is_wanted(other) else None

        routes = []
        for steps in graph.run_time.routes(root, cost, also=graph.inputs_of(package)).values():
            meetings = [meeting(path, other) for path, other in pairwise(steps)]
            least_likely = max(meetings, key=_COSTS.__getitem__, default=Meeting.IMPORTED)
            routes.append(Route(least_likely, steps))
        routes.sort(key=lambda route: (_COSTS[route.meets], len(route.steps), route.steps))
        return {route.steps[-1]: route for route in routes}

    def does_without(self, node: Node, soname: str) -> bool:
        """Whether its binaries are at hand, and none of them needs the library."""
        libraries = self._libraries(node.outputs)
        return libraries is not None and soname not in libraries.needed

    def _judge_step(self, path: str, other: str) -> Meeting:
        user, used = self._graph.nodes[path], self._graph.nodes[other]
        if not used.is_native:
            return Meeting.IMPORTED
        of_user, of_used = self._libraries(user.outputs), self._libraries(used.outputs)
        # An output with no binaries, such as an environment, passes on whatever it holds.
        if of_user and of_used and (of_user.needed or user.is_module):
            if of_user.needed.isdisjoint(of_used.offered):
                return Meeting.NOT_LINKED
            return Meeting.LINKED
        return Meeting.THROUGH_PROGRAM if used.has_program else Meeting.LINKED


class _Libraries(NamedTuple):
    """Names the libraries that the files of a derivation need, and those that they are."""

    needed: set[str]
    offered: set[str]


def _libraries_of(outputs: tuple[str, ...]) -> _Libraries | None:
    """Return None if the binaries are not at hand."""
    if not outputs or not os.path.exists(min(outputs, key=len)):
        return None
    libraries = _Libraries(set(), set())
    try:
        for output in outputs:
            for name, facts in _elf_files(output):
                libraries.needed.update(map(os.path.basename, facts.needed))
                libraries.offered.add(facts.soname or name)
    except OSError:
        return None
    return libraries


def _elf_files(output: str) -> Iterator[tuple[str, ElfFacts]]:
    for folder, _, names in os.walk(output):
        for name in names:
            path = f"{folder}/{name}"
            if (".so" in name or os.access(path, os.X_OK)) and os.path.isfile(path):
                with open_source(path) as source:
                    facts = read_facts(source)
                if isinstance(facts, ElfFacts):
                    yield name, facts
