"""Describes each of a target's ELF files."""

from contextlib import suppress

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.releases import newest_of_each_family, release_of
from closurescan.closure.store.package_files import PackageFiles
from closurescan.errors import FormatError, UnreadableError
from closurescan.loader.process import Process
from closurescan.model.gpu import names_of
from closurescan.model.inspection import Blas, InspectedFile, Inspection, VersionNeeded
from closurescan.model.loading import Dlopen
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import short
from closurescan.scanner.analysis.context import VERSIONS_ONLY, ScanContext
from closurescan.scanner.analysis.imports import check_own_imports
from closurescan.scanner.analysis.programs import check_programs
from closurescan.scanner.queries.inspection.blas import BlasFinder


def inspect_files(subject: PackageFiles, options: ScanOptions) -> Inspection:
    inspector = _Inspector(subject, options)
    files = []
    for path, binary in sorted(subject.binaries.items()):
        if path in subject.damage:
            inspector.unread.append(subject.damage[path])
        elif isinstance(binary, ElfFacts):
            try:
                files.append(inspector.describe(path, binary))
            except FormatError as error:
                inspector.unread.append(str(error))
    if (
        not files
        and not inspector.unread
        and subject.is_single_file
        and not subject.is_whole_package
    ):
        inspector.unread.append("it is neither a program nor a shared object")
    return Inspection(subject.package.target, tuple(files), unread=tuple(inspector.unread))


class _Inspector:
    def __init__(self, subject: PackageFiles, options: ScanOptions) -> None:
        self.unread: list[str] = []
        self._context = context = ScanContext(subject, options)
        self._view = context.view
        self._blas = BlasFinder(context.view)
        # What a library gets depends on what its process has loaded by then.
        with suppress(UnreadableError):  # Then each is loaded alone.
            context.start_python()
            check_own_imports(context)
            check_programs(context)

    def describe(self, path: str, facts: ElfFacts) -> InspectedFile:
        anatomy = self._view.anatomy(path)
        if anatomy.gpu_fault or not anatomy.has_sections:
            fault = anatomy.gpu_fault or "it has no section headers, which hold most of this"
            self.unread.append(f"{short(path)}: {fault}")
        return InspectedFile(
            path=path,
            soname=facts.soname,
            size=anatomy.size,
            compilers=anatomy.comments,
            needs=_needs_of(facts),
            debug_bytes=sum(anatomy.debug_sections.values()),
            symbol_table_bytes=sum(anatomy.symbol_sections.values()),
            unstripped_sections=anatomy.debug_sections | anatomy.symbol_sections,
            gpu_machine_code=names_of(anatomy.gpu_code, ptx=False),
            gpu_ptx=names_of(anatomy.gpu_code, ptx=True),
            blas=self._blas_of(path, facts),
            span_bytes=anatomy.span,
        )

    def _blas_of(self, path: str, facts: ElfFacts) -> Blas | None:
        real = self._view.real_path(path)
        process = self._process_with(path, facts) if facts.is_dynamic else None
        for mapped in process.objects if process else ():
            if process and mapped.entry.path == real:
                return self._blas.blas_of(mapped, process.scope_of(mapped))
        return None

    def _process_with(self, path: str, facts: ElfFacts) -> Process | None:
        context, real = self._context, self._view.real_path(path)
        running = [host.session.process for host in context.processes]
        for process in running:
            if any(mapped.entry.path == real for mapped in process.objects):
                return process
        if facts.is_library:
            for process in running[:1]:
                fork = process.fork(VERSIONS_ONLY)
                if not fork.dlopen(Dlopen(path, lazy=True)):
                    return fork
        try:
            alone = Process(context.machine.search_for(facts), context.env.values, VERSIONS_ONLY)
        except UnreadableError:
            return None
        alone.start(path)  # What it has mapped stays, even if a version is missing.
        return alone


def _needs_of(facts: ElfFacts) -> tuple[VersionNeeded, ...]:
    return tuple(
        VersionNeeded(soname, version, release_of(version))
        for soname, versions in sorted(facts.version_needs.items())
        for version in newest_of_each_family(versions)
    )
