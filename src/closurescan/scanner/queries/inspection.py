"""Describes how a target was built, from its ELF files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.releases import newest_of_each_family, release_of
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import View
from closurescan.errors import FormatError, UnreadableError
from closurescan.loader.objects import Mapped, breadth_first
from closurescan.loader.process import Process
from closurescan.model.answers import Blas, InspectedFile, Inspection, VersionNeeded
from closurescan.model.gpus import names_of
from closurescan.model.loading import Dlopen
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import short
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix
from closurescan.nix.options import NixOptions
from closurescan.scanner.analysis.context import VERSIONS_ONLY, ScanContext
from closurescan.scanner.analysis.imports import check_own_imports, start_own_imports
from closurescan.scanner.analysis.programs import check_programs
from closurescan.scanner.queries.build_flags import with_build_flags
from closurescan.scanner.queries.files import TargetFiles

# Builds for 64-bit integers, and those in wheels, add a suffix or a prefix to every name.
_MATRIX_PRODUCT = re.compile(r"(?P<prefix>[a-z]+_)??(?:dgemm_|cblas_dgemm)(?:_?64_?)?")
_MARKS = {
    "FlexiBLAS": ["flexiblas_switch"],
    "MKL": ["MKL_Get_Version", "mkl_get_version", "mkl_serv_", "mkl_blas_"],
    "OpenBLAS": ["openblas_get_config", "openblas_get_num_threads", "openblas_set_num_threads"],
    "BLIS": ["bli_info_get_version_str"],
    "ATLAS": ["ATL_buildinfo"],
}


def inspect(
    target: str, nix: NixOptions, options: ScanOptions, progress: Progress, *, build_flags: bool
) -> Inspection:
    with TargetFiles(target, nix, options, progress) as files:
        try:
            subject, _ = files.open()
            result = _Inspector(subject, options).inspection()
        except UnreadableError as error:  # Its own files or its derivation may still tell much.
            result = Inspection(target)
            if own_files := files.open_what_is_there():
                result = _Inspector(own_files, options).inspection()
            result = replace(result, unread=(str(error), *result.unread))
    if build_flags:
        return with_build_flags(result, Nix(nix), files.drv_path)
    return result


class _Inspector:
    """Describes each ELF file of a package, and notes what it cannot read."""

    def __init__(self, subject: PackageFiles, options: ScanOptions) -> None:
        self._subject = subject
        self._unread: list[str] = []
        self._context = context = ScanContext(subject, options)
        self._view = context.view
        self._blas = _BlasFinder(context.view)
        # What a library gets depends on what its process has loaded by then.
        with suppress(UnreadableError):  # Then each is loaded alone.
            context.start_python()
            check_own_imports(context, start_own_imports(context))
            check_programs(context)

    def inspection(self) -> Inspection:
        subject, unread = self._subject, self._unread
        files = []
        for path, binary in sorted(subject.binaries.items()):
            if path in subject.damage:
                unread.append(subject.damage[path])
            elif isinstance(binary, ElfFacts):
                try:
                    files.append(self._describe(path, binary))
                except FormatError as error:
                    unread.append(str(error))
        if not files and not unread and subject.is_single_file and not subject.is_whole_package:
            unread.append("it is neither a program nor a shared object")
        return Inspection(subject.package.target, tuple(files), unread=tuple(unread))

    def _describe(self, path: str, facts: ElfFacts) -> InspectedFile:
        anatomy = self._view.anatomy(path)
        if anatomy.gpu_fault or not anatomy.has_sections:
            fault = anatomy.gpu_fault or "it has no section headers, which hold most of this"
            self._unread.append(f"{short(path)}: {fault}")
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
        if not facts.is_dynamic or not (process := self._process_with(path, facts)):
            return None
        real = self._view.real_path(path)
        for mapped in process.objects:
            if mapped.entry.path == real:
                return self._blas.blas_of(mapped, process.scope_of(mapped))
        return None

    def _process_with(self, path: str, facts: ElfFacts) -> Process | None:
        context, real = self._context, self._view.real_path(path)
        running = [host.session.process for host in context.processes]
        for process in running:
            if any(mapped.entry.path == real for mapped in process.objects):
                return process
        if facts.is_library and running:
            fork = running[0].fork(VERSIONS_ONLY)
            failures = fork.dlopen(Dlopen(path, lazy=True))
            if not failures:
                return fork
        try:
            alone = Process(context.machine.search_for(facts), context.env.values, VERSIONS_ONLY)
        except UnreadableError:
            return None
        alone.start(path)  # What it has mapped stays, even if a version is missing.
        return alone


def _needs_of(facts: ElfFacts) -> tuple[VersionNeeded, ...]:
    needs = []
    for soname, versions in sorted(facts.version_needs.items()):
        for version in newest_of_each_family(versions):
            needs.append(VersionNeeded(soname, version, release_of(version)))
    return tuple(needs)


class _BlasFinder:
    """Tells which BLAS a library gets, by the symbols for a product of matrices."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._products: dict[str, list[str]] = {}

    def blas_of(self, library: Mapped, scope: Sequence[Mapped]) -> Blas | None:
        """`scope` is in the order of symbol lookup, where an earlier BLAS displaces its own."""
        provider = self._serving(breadth_first([library]), scope)
        if provider is None:
            wanted = (ref.name for ref in self._view.symbols(library.path).references)
            if any(map(_MATRIX_PRODUCT.fullmatch, wanted)):
                return Blas(None, None)
            return None
        # Some are shims, which hand each call on by its symbol or to a library of their own.
        if not self._maker_of(provider):
            provider = self._serving(breadth_first([provider])[1:], scope) or provider
        for mapped in breadth_first([provider]):
            if maker := self._maker_of(mapped):
                return Blas(maker, provider.entry.path)
        return Blas(None, provider.entry.path)

    def _serving(self, linked: Sequence[Mapped], scope: Sequence[Mapped]) -> Mapped | None:
        """Find what answers the calls that are meant for the first BLAS among `linked`."""
        for blas in linked:
            if names := set(self._products_of(blas)):
                return next((m for m in scope if names.intersection(self._products_of(m))), None)
        return None

    def _products_of(self, mapped: Mapped) -> list[str]:
        if mapped.path not in self._products:
            names = self._view.symbols(mapped.path).defined_names("dgemm")
            matches = filter(None, map(_MATRIX_PRODUCT.fullmatch, names))
            # Under a prefix it may be anyone's wrapper.
            self._products[mapped.path] = [
                found[0] for found in matches if not found["prefix"] or self._maker_of(mapped)
            ]
        return self._products[mapped.path]

    def _maker_of(self, mapped: Mapped) -> str | None:
        defined = self._view.symbols(mapped.path).defined_names
        return next((name for name, marks in _MARKS.items() if any(map(defined, marks))), None)
