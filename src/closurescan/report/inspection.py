"""How a target's files were built, for the terminal."""

from collections.abc import Iterator

from closurescan.closure.runtimes.releases import newest_of_each_family
from closurescan.model.inspection import RELOCATION_REACH, Blas, InspectedFile, Inspection
from closurescan.model.paths import short, without_hashes
from closurescan.model.text import clipped, counted
from closurescan.report.lines import Line, labelled, plain, table
from closurescan.report.wording import version_words

_NEAR_THE_REACH = 0.75


def inspection_lines(inspection: Inspection) -> Iterator[Line]:
    files = inspection.files
    for file in files:
        yield [(short(file.path), "bold"), (f"  {size_words(file.size)}", "dim")]
        yield from _file_lines(file)
    if len(files) != 1:
        left_in = sum(file.debug_bytes + file.symbol_table_bytes for file in files)
        total = size_words(sum(file.size for file in files))
        spare = f", of which strip would take {size_words(left_in)}" if left_in else ""
        yield plain(
            f"{short(inspection.target)}: {counted(len(files), 'ELF file')}, {total}{spare}"
        )
    if inspection.build_flags is not None:
        rows = [
            [flag.name, flag.source, clipped(without_hashes(flag.value or ""), 100)]
            for flag in inspection.build_flags
        ]
        yield from (
            table(["build flag", "from", "value"], rows) if rows else [plain("no build flags")]
        )
    for unread in inspection.unread:
        yield [("unknown: ", "magenta"), (without_hashes(unread), "")]


def _file_lines(file: InspectedFile) -> Iterator[Line]:
    needs = newest_of_each_family([need.version for need in file.needs])
    rows = [
        ("built", "; ".join(file.compilers) or "by a compiler that left no comment"),
        ("needs", ", ".join(map(version_words, needs))),
        ("debug", size_words(file.debug_bytes) if file.debug_bytes else None),
        ("symtab", size_words(file.symbol_table_bytes) if file.symbol_table_bytes else None),
        ("gpu", " ".join(file.gpu_machine_code)),
        ("ptx", " ".join(file.gpu_ptx)),
        ("blas", file.blas and _blas_words(file.blas)),
    ]
    yield from (labelled(label, text, 2) for label, text in rows if text)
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
        if size >> power:
            return f"{size / (1 << power):,.1f} {unit}"
    return counted(size, "byte")
