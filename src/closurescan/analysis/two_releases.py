"""Two releases of one library, under two sonames, in one process.

The loader takes them for two libraries. Where both define a symbol, the first in scope serves the
users of the other too, which then mix two layouts of the same objects.
"""

from collections import defaultdict

from closurescan.analysis.context import ScanContext, distinct
from closurescan.analysis.evidence import Evidence
from closurescan.loader.objects import Mapped
from closurescan.loader.process import Process
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.model.results import NoteKind, Verdict
from closurescan.runtimes.releases import library_name


def check_two_releases(context: ScanContext) -> None:
    for session, steps in distinct([*context.processes, *context.failed]):
        process = session.process
        by_library: dict[str, list[Mapped]] = defaultdict(list)
        for mapped in process.objects:
            if mapped.facts.soname and mapped.facts.soname != (
                name := library_name(mapped.facts.soname)
            ):
                by_library[name].append(mapped)
        for first, *later in by_library.values():
            for second in (each for each in later if each.facts.soname != first.facts.soname):
                failure = _misbinding(process, first, second) or _misbinding(process, second, first)
                if failure:
                    context.evidence.append(Evidence(failure, Verdict.AT_RISK, steps))
                else:
                    message = (
                        f"{short(first.path)} and {short(second.path)} are in one process; no symbol"
                        " of one is bound to the other, but objects must not pass between them"
                    )
                    context.note(NoteKind.TWO_RELEASES, message, second.facts.soname, second.path)


def _misbinding(process: Process, winner: Mapped, loser: Mapped) -> Failure | None:
    """Find a symbol that was meant to come from `loser`, and comes from `winner`."""
    symbols = process.search.view.symbols
    users = [
        m for m in process.objects if loser in m.needs.values() and winner not in m.needs.values()
    ]
    for user in (*users, loser):
        scope = process.scopes.get(user, ())
        if winner not in scope or loser not in scope or scope.index(winner) > scope.index(loser):
            continue
        table = symbols(user.path)
        wanted = (
            table.own_references
            if user is loser
            else [(r.name, r.version) for r in table.references]
        )
        for name, version in wanted:
            if symbols(loser.path).defines(name, version) and symbols(winner.path).defines(
                name, version
            ):
                victim = users[0] if user is loser and users else user
                detail = f"it takes {name} from {winner.facts.soname}, not {loser.facts.soname}"
                return Failure(
                    Kind.TWO_RELEASES,
                    victim.path,
                    loser.facts.soname,
                    symbol=name,
                    provider=winner.load,
                    detail=detail,
                )
    return None
