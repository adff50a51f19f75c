"""Whether a target will load elsewhere, for the terminal."""

from collections.abc import Iterator

from closurescan.model.loading import Kind
from closurescan.model.paths import short, without_hashes
from closurescan.model.portability import Portability
from closurescan.model.results import Finding, NoteKind, Verdict
from closurescan.model.text import counted, listed
from closurescan.report import wording
from closurescan.report.lines import Line, labelled, plain
from closurescan.report.terminal import finding_lines, note_lines, verdict_line

_FILES_SHOWN = 5
_NOTES_SHOWN = 40  # They are a list of what to install.


def portability_lines(result: Portability) -> Iterator[Line]:
    where = (f" on {result.on}" if result.on else "") + (
        f" with {result.gpu}" if result.gpu else ""
    )
    yield [*verdict_line(result.target, result.verdict), (where, "")]
    if result.reason:
        yield plain(f"  {without_hashes(result.reason)}")
    for floor in result.floors:
        has = f"; the host has {floor.host_has}" if floor.host_has else ""
        yield labelled("takes", wording.version_words(floor.version) + has, 2)
    has_own_loader = any(note.kind is NoteKind.OWN_LOADER for note in result.notes)
    if result.oldest_systems and (result.floors or not has_own_loader):
        yield labelled("oldest", ", ".join(result.oldest_systems), 2)
    groups: dict[object, list[Finding]] = {}
    for finding in result.findings:
        if finding.cause:  # among its own files, on any host
            yield from finding_lines([finding])
        else:
            key = finding.kind, finding.version or finding.soname
            groups.setdefault(key, []).append(finding)
    for group in groups.values():
        yield from _shortfall_lines(group, result.on or "every known system")
    yield from note_lines(result.notes, _NOTES_SHOWN)


def _shortfall_lines(group: list[Finding], host: str) -> Iterator[Line]:
    first = group[0]
    group = list({finding.required_by: finding for finding in group}.values())
    yield plain(f"  {_headline(first, host)}", "bold")
    for finding in group[:_FILES_SHOWN]:
        symbols = list(dict.fromkeys(map(wording.symbol_words, finding.symbols)))
        detail = f" needs {listed(symbols, 3)}" if symbols else ""
        detail += f": {finding.detail}" if finding.detail else ""
        yield labelled("file", short(finding.required_by or "") + detail)
    if len(group) > _FILES_SHOWN:
        yield labelled("also", f"{counted(len(group) - _FILES_SHOWN, 'more file')}, in --json")
    yield labelled("fix", first.fix or "", style="green")


def _headline(finding: Finding, host: str) -> str:
    match finding.kind:
        case Kind.MISSING_GPU_CODE:
            return f"there is no code that {finding.version} can run"
        case Kind.EXECUTABLE_STACK:
            return f"dlopen on {host} refuses a library that needs an executable stack"
        case Kind.MISSING_VERSION if finding.severity is Verdict.BROKEN:
            return f"{wording.version_words(finding.version or '')} is too new for {host}"
        case Kind.MISSING_VERSION:
            return f"{finding.version} differs from one build of glibc to the next"
        case Kind.BAD_FILE:
            return f"{host} has another kind of processor"
        case Kind.MISSING_LIBRARY if finding.severity is Verdict.AT_RISK:
            return f"{finding.soname} will be found only if the host happens to have it"
    return f"{short(finding.soname or '')} is missing on {host}"
