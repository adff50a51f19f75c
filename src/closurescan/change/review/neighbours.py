"""The unchanged packages beside which the changed ones are tried."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from closurescan.model.reviews import Neighbours
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.targets import Resolved

_MOST_SCANNED_AFRESH = 50


def neighbours_among(
    unchanged: Sequence[Resolved], scanner: Scanner
) -> tuple[list[Resolved], Neighbours]:
    """Take all whose traces are cached, and the most used of the native ones in the local store."""
    traced = {each.package.target for each in unchanged if scanner.has_analysed(each.package)}
    dependants = Counter(path for package, _ in unchanged for path in package.dependencies)
    by_use = sorted(unchanged, key=lambda each: -sum(dependants[o] for o in each.package.outputs))

    def has_libraries(each: Resolved) -> bool:
        places = (Path(scanner.place_of(output)) for output in each.package.outputs)
        return any(any(place.rglob("*.so")) for place in places if place.is_dir())

    others = filter(has_libraries, (each for each in by_use if each.package.target not in traced))
    chosen = scanner.with_binaries(
        [
            *(each for each in unchanged if each.package.target in traced),
            *islice(others, _MOST_SCANNED_AFRESH),
        ]
    )
    from_cache = sum(each.package.target in traced for each in chosen)
    return chosen, Neighbours(len(chosen), from_cache, len(unchanged) - len(chosen))
