"""Two copies of one library in a process: under two sonames, or one inside another file.

The loader takes them for two libraries. Where both define a symbol, the first in scope serves the
users of the other too, which then mix two layouts of the same objects.
"""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from closurescan.closure.runtimes.demangle import demangle
from closurescan.closure.runtimes.releases import CXX_RUNTIME, release_stem
from closurescan.closure.runtimes.systems import is_part_of_glibc
from closurescan.closure.store.details import Detail
from closurescan.closure.store.view import View
from closurescan.loader.objects import Mapped
from closurescan.loader.process import Process
from closurescan.model.loading import Failure, Kind, Via
from closurescan.model.paths import owner_of

# Several libraries implement these on purpose, and a mix of them is known to work: allocators,
# unwinders, OpenMP, OpenGL, MPI, and BLAS and LAPACK, whose names end in an underscore.
_COMMON_INTERFACE = re.compile(
    r"_Z(?:n[wa]|d[la])|(?:[mcv]|re|aligned_)alloc\Z|free\Z|\w*memalign|_Unwind_"
    r"|GOMP_|omp_|e?gl[A-Z]|P?MPI_|cblas_|LAPACKE_|[a-z]\w*_\Z"
)


class Pair(NamedTuple):
    """Two files of a process that define the same symbols."""

    first: Mapped
    second: Mapped
    are_releases: bool  # by their names; otherwise they merely define some of the same symbols
    shared: int  # how many


def pairs_in(process: Process) -> Iterator[Pair]:
    """Yield the objects that may be two copies of one library."""
    objects = [mapped for mapped in process.objects if _may_be_a_copy(mapped)]
    view = process.search.view
    contested = _contested_exports(view, objects)
    stems = {mapped: release_stem(mapped.facts.soname or "") for mapped in objects}
    suspects = [each for each in objects if contested[each] or stems[each]]
    for first, second in combinations(suspects, 2):
        first_name, second_name = first.facts.soname or "", second.facts.soname or ""
        if stems[first] and stems[first] == stems[second] and first_name != second_name:
            shared = len(set(_exports(view, first)).intersection(_exports(view, second)))
            # A number before the `.so` may as well name a variant, with symbols of its own.
            if shared or first_name.partition(".so")[0] == second_name.partition(".so")[0]:
                yield Pair(first, second, True, shared)
            continue
        shared = len(contested[first] & contested[second])
        if shared > 1 and not _belong_together(first, second):
            yield Pair(first, second, False, shared)


def users_in(process: Process) -> dict[Mapped, list[Mapped]]:
    """List for each object those that need it."""
    users: dict[Mapped, list[Mapped]] = defaultdict(list)
    for mapped in process.objects:
        for need in dict.fromkeys(mapped.needs.values()):
            users[need].append(mapped)
    return users


def misbinding(
    process: Process, pair: Pair, users_of: dict[Mapped, list[Mapped]]
) -> Failure | None:
    """Find a file that gets from one of the pair what was meant to come from the other."""
    for winner, loser in permutations((pair.first, pair.second)):
        users = [user for user in users_of[loser] if winner not in (user, *user.needs.values())]
        if not users and pair.are_releases:
            users = [loser]
        for user in users:
            if failure := _misbinding_of(process, user, pair._replace(first=winner, second=loser)):
                return failure
    return None


def _misbinding_of(process: Process, user: Mapped, pair: Pair) -> Failure | None:
    winner, loser, are_releases, shared = pair
    view = process.search.view
    wins_for_user = _is_ahead(winner, loser, process.scopes.get(user, ()))
    wins_for_loser = _is_ahead(winner, loser, process.scopes.get(loser, ()))
    if not (wins_for_user or wins_for_loser):
        return None
    is_preloaded = winner.load.via in (Via.PRELOAD, Via.PRELOAD_FILE)
    if not are_releases and (is_preloaded or _has_only_helpers(view, pair)):
        return None
    wins, loses = view.symbols(winner.path), view.symbols(loser.path)

    def is_taken(name: str, version: str | None) -> bool:
        if are_releases or not wins.defines(name, version):
            return wins.defines(name, version)
        is_strong = wins.defines_strongly(name) and loses.defines_strongly(name)
        return is_strong and not _COMMON_INTERFACE.match(name)

    needs = [(each.name, each.version) for each in view.symbols(user.path).references]
    meant = [need for need in needs if loses.defines(*need)]
    kept = [name for name, version in meant if not wins.defines(name, version)]
    exposed = []
    if wins_for_user:
        exposed += meant
    # Libraries of one vendor share a few helpers, so its own calls count only beside a whole copy.
    if wins_for_loser and (are_releases or 2 * shared >= len(_exports(view, loser))):
        exposed += loses.own_references
    taken = next((name for name, version in exposed if is_taken(name, version)), None)
    # A file that gets all that it needs from the embedded copy never meets the other.
    if taken is None or not (are_releases or kept):
        return None
    winner_name, loser_name = (m.facts.soname or os.path.basename(m.path) for m in (winner, loser))
    detail = f"it takes {demangle([taken])[0]} from {winner_name}, not {loser_name}"
    embedder = None
    if not are_releases:
        embedder = winner.entry.path
        detail += f": {winner_name} exports a copy of its own, which lacks {demangle(kept[:1])[0]}"
    return Failure(
        Kind.TWO_RELEASES,
        user.path,
        loser_name,
        symbol=taken,
        provider=winner.load,
        detail=detail,
        other_package=embedder,
    )


def _has_only_helpers(view: View, pair: Pair) -> bool:
    """A library with symbol versions keeps its functions compatible, so a few may come from anywhere.

    Compilers for old systems put the newer functions of their runtime into all that they link.
    """
    if pair.second.facts.soname == CXX_RUNTIME:
        return not view.symbols(pair.first.path).defines("__cxa_throw")  # Every real copy has this.
    return bool(pair.second.facts.versions) and 10 * pair.shared < len(_exports(view, pair.second))


def _is_ahead(winner: Mapped, loser: Mapped, scope: Sequence[Mapped]) -> bool:
    return winner in scope and loser in scope and scope.index(winner) < scope.index(loser)


def _may_be_a_copy(mapped: Mapped) -> bool:
    soname = mapped.facts.soname or ""
    return not is_part_of_glibc(soname) and not soname.startswith("libgcc_s")


def _belong_together(first: Mapped, second: Mapped) -> bool:
    """Then they were built to be loaded together, whatever symbols they share."""
    is_linked = first in second.needs.values() or second in first.needs.values()
    return is_linked or owner_of(first.entry.path) == owner_of(second.entry.path)


def _exports(view: View, mapped: Mapped) -> "array[int]":
    return array("I", view.detail(mapped.path, Detail.EXPORT_HASHES))


def _contested_exports(view: View, objects: list[Mapped]) -> dict[Mapped, set[int]]:
    """Give each object's share of the names that several packages define, as hashes."""
    if not objects:
        return {}
    packages: dict[str, dict[Mapped, array[int]]] = defaultdict(dict)
    for mapped in objects:
        packages[owner_of(mapped.entry.path)][mapped] = _exports(view, mapped)
    # One package often has most of the names, and they need be gone through only once.
    *others, largest = sorted(packages.values(), key=lambda each: sum(map(len, each.values())))
    seen: set[int] = set()
    repeated: set[int] = set()
    for package in others:
        repeated.update(*map(seen.intersection, package.values()))
        seen.update(*package.values())
    contested = {mapped: seen.intersection(exports) for mapped, exports in largest.items()}
    repeated.update(*contested.values())
    for package in others:
        for mapped, exports in package.items():
            contested[mapped] = repeated.intersection(exports)
    return contested
