"""What `inspect` and `portability` say of a target's files, for the terminal."""

from collections.abc import Iterator

from closurescan.closure.runtimes.releases import newest_of_each_family
from closurescan.model.answers import RELOCATION_REACH, Blas, InspectedFile, Inspection, Portability
from closurescan.model.findings import DescribedFailure, Finding, Verdict
from closurescan.model.loading import Kind
from closurescan.model.paths import short, without_hashes
from closurescan.model.results import NoteKind
from closurescan.model.text import clipped, counted, listed
from closurescan.report import wording
from closurescan.report.lines import Line, labelled, plain, table
from closurescan.report.terminal import finding_lines, note_lines, verdict_line

_NEAR_THE_REACH = 0.75
_FILES_SHOWN = 5
_NOTES_SHOWN = 40  # They are a list of what to install.


def inspection_lines(inspection: Inspection) -> Iterator[Line]:
    files = inspection.files
    for file in files:
        yield [(short(file.path), "bold"), (f"  {size_words(file.size)}", "dim")]
        yield from _file_lines(file)
    if len(files) != 1:
        left_in = sum(file.debug_bytes + file.symbol_table_bytes for file in files)
        total = size_words(sum(file.size for file in files))
        if left_in:
            total += f", of which strip would take {size_words(left_in)}"
        yield plain(f"{short(inspection.target)}: {counted(len(files), 'ELF file')}, {total}")
    if inspection.build_flags:
        rows = [
            [flag.name, flag.source, clipped(without_hashes(flag.value or ""), 100)]
            for flag in inspection.build_flags
        ]
        yield from table(["build flag", "from", "value"], rows)
    elif inspection.build_flags is not None:
        yield plain("no build flags")
    for unread in inspection.unread:
        yield [("unknown: ", "magenta"), (without_hashes(unread), "")]


def _file_lines(file: InspectedFile) -> Iterator[Line]:
    yield labelled("built", "; ".join(file.compilers) or "by a compiler that left no comment", 2)
    if needs := newest_of_each_family([need.version for need in file.needs]):
        yield labelled("needs", ", ".join(map(wording.version_words, needs)), 2)
    for label, size in (("debug", file.debug_bytes), ("symtab", file.symbol_table_bytes)):
        if size:
            yield labelled(label, size_words(size), 2)
    for label, architectures in (("gpu", file.gpu_machine_code), ("ptx", file.gpu_ptx)):
        if architectures:
            yield labelled(label, " ".join(architectures), 2)
    if file.blas:
        yield labelled("blas", _blas_words(file.blas), 2)
    if file.span_bytes is not None:
        share = file.span_bytes / RELOCATION_REACH
        text = f"{size_words(file.span_bytes)}, {share:.1%} of the 2 GiB that relocations reach"
        yield labelled("span", text, 2, "bold red" if share >= _NEAR_THE_REACH else "")


def _blas_words(blas: Blas) -> str:
    if blas.provider is None:
        return "it calls one, and none is found"
    return f"{blas.name or 'of no known make'}, from {short(blas.provider)}"


def size_words(size: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 1 << power:
            return f"{size / (1 << power):,.1f} {unit}"
    return counted(size, "byte")


def portability_lines(result: Portability) -> Iterator[Line]:
    heading = verdict_line(result.target, result.verdict)
    if result.on:
        heading += plain(f" on {result.on}")
    if result.gpu:
        heading += plain(f" with {result.gpu}")
    yield heading
    if result.reason:
        yield plain(f"  {without_hashes(result.reason)}")
    for floor in result.floors:
        words = wording.version_words(floor.version)
        if floor.host_has:
            words += f"; the host has {floor.host_has}"
        yield labelled("takes", words, 2)
    has_own_loader = any(note.kind is NoteKind.OWN_LOADER for note in result.notes)
    if result.oldest_systems and (result.floors or not has_own_loader):
        yield labelled("oldest", ", ".join(result.oldest_systems), 2)
    groups: dict[object, list[Finding]] = {}
    for finding in result.findings:
        if finding.blame.cause:  # among its own files, on any host
            yield from finding_lines([finding])
        else:
            key = finding.failure.kind, finding.failure.version or finding.failure.soname
            groups.setdefault(key, []).append(finding)
    for group in groups.values():
        yield from _shortfall_lines(group, result.on or "every known system")
    yield from note_lines(result.notes, _NOTES_SHOWN)


def _shortfall_lines(group: list[Finding], host: str) -> Iterator[Line]:
    first = group[0]
    group = list({finding.failure.required_by: finding for finding in group}.values())
    yield plain(f"  {_headline(first.failure, first.severity, host)}", "bold")
    for finding in group[:_FILES_SHOWN]:
        yield labelled("file", _file_words(finding.failure))
    if len(group) > _FILES_SHOWN:
        yield labelled("also", f"{counted(len(group) - _FILES_SHOWN, 'more file')}, in --json")
    yield labelled("fix", first.fix or "", style="green")


def _file_words(failure: DescribedFailure) -> str:
    words = short(failure.required_by or "")
    if symbols := dict.fromkeys(map(wording.symbol_words, failure.symbols)):
        words += f" needs {listed(list(symbols), 3)}"
    if failure.detail:
        words += f": {failure.detail}"
    return words


def _headline(failure: DescribedFailure, severity: Verdict, host: str) -> str:
    match failure.kind:
        case Kind.MISSING_GPU_CODE:
            return f"there is no code that {failure.version} can run"
        case Kind.EXECUTABLE_STACK:
            return f"dlopen on {host} refuses a library that needs an executable stack"
        case Kind.MISSING_VERSION if severity is Verdict.BROKEN:
            return f"{wording.version_words(failure.version or '')} is too new for {host}"
        case Kind.MISSING_VERSION:
            return f"{failure.version} differs from one build of glibc to the next"
        case Kind.BAD_FILE:
            return f"{host} has another kind of processor"
        case Kind.MISSING_LIBRARY if severity is Verdict.AT_RISK:
            return f"{failure.soname} will be found only if the host happens to have it"
    return f"{short(failure.soname or '')} is missing on {host}"
