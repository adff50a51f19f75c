"""Results as a compiler would print them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Outlook
from closurescan.model.loading import LoadTrace
from closurescan.model.paths import short, without_hashes
from closurescan.model.results import Note, NoteKind, PackageResult
from closurescan.model.text import counted
from closurescan.report import wording
from closurescan.report.lines import OUTLOOK_STYLES, VERDICT_STYLES, Line, labelled, plain, table
from closurescan.report.wording import Label

_NOTES_OF_A_KIND = 3
# Sound packages have many of these, and a maintainer can do little about them.
_BACKGROUND = (
    NoteKind.DRIVER_LIBRARY,
    NoteKind.OPTIONAL_LIBRARY,
    NoteKind.SEVERAL_RUNTIMES,
    NoteKind.TWO_RELEASES,
    NoteKind.UNFOLLOWED_LOAD,
    NoteKind.UNRESOLVED_SYMBOL,
)


def result_lines(result: PackageResult, flags: Sequence[str] = ()) -> Iterator[Line]:
    # Once binaries show that it is broken, a forecast adds nothing.
    forecast = None if result.verdict is Verdict.BROKEN else result.forecast
    heading = verdict_line(result.target, result.verdict)
    if result.verdict.failing and not result.open_findings:
        heading.append((" (accepted)", "dim"))
    if forecast and forecast.outlook is not Outlook.UNKNOWN:
        heading += [(" (not built), ", ""), (forecast.outlook, OUTLOOK_STYLES[forecast.outlook])]
    yield heading
    if result.reason:
        yield plain(f"  {without_hashes(result.reason)}")
    yield from finding_lines(result.findings)
    if forecast and (not forecast.reason or forecast.reason != result.reason):
        from closurescan.report.forecasts import forecast_lines  # Few scans need all its imports.

        yield from forecast_lines(result.target, forecast, flags)
    yield from note_lines([note for note in result.notes if note.kind not in _BACKGROUND])
    if kinds := [note.kind for note in result.notes if note.kind in _BACKGROUND]:
        more = f"{counted(len(kinds), 'note')} in --json: {', '.join(dict.fromkeys(kinds))}"
        yield plain(f"  {more}", "dim")
    if basis := wording.basis_words(result):
        yield plain(f"  based on {basis}", "dim")


def verdict_line(subject: str, verdict: Verdict) -> Line:
    return [(short(subject), "bold"), (": ", ""), (verdict, VERDICT_STYLES[verdict])]


def finding_lines(findings: Iterable[Finding], indent: int = 2) -> Iterator[Line]:
    for first, *alike in wording.by_provider(findings):
        is_open = first.stands and not first.accepted
        yield plain(" " * indent + wording.headline(first), "bold" if is_open else "dim")
        for label, text in wording.rows(first, alike):
            yield labelled(label, text, indent + 2, style="green" if label is Label.FIX else "")
        if first.reproduction.reproducer and is_open:
            fingerprints = dict.fromkeys(f.fingerprint or "" for f in (first, *alike))
            yield labelled("id", " ".join(fingerprints), indent + 2, style="dim")


def note_lines(notes: Sequence[Note], most_of_a_kind: int = _NOTES_OF_A_KIND) -> Iterator[Line]:
    totals = Counter(note.kind for note in notes)
    shown: Counter[str] = Counter()
    for note in notes:
        shown[note.kind] += 1
        if shown[note.kind] <= most_of_a_kind:
            yield [(f"  note[{note.kind}] ", "blue"), (note.message, "")]
        elif shown[note.kind] == totals[note.kind]:
            more = totals[note.kind] - most_of_a_kind
            yield [(f"  note[{note.kind}] ", "blue"), (f"and {more} more, in --json", "dim")]


def tally_line(results: Iterable[PackageResult]) -> Line:
    counts = Counter(result.verdict for result in results)
    line: Line = []
    for verdict in Verdict:
        if counts[verdict]:
            line += [(", ", ""), (f"{counts[verdict]:,} {verdict}", VERDICT_STYLES[verdict])]
    return line[1:]


def load_lines(trace: LoadTrace) -> list[Line]:
    if not trace.loaded:
        return []
    rows = []
    for load in trace.loaded:
        requester = wording.name_of_file(load.requested_by or "")
        rows.append([wording.name_of_file(load.name), short(load.path), load.via, requester])
    return table(["name", "file", "via", "asked for by"], rows)
