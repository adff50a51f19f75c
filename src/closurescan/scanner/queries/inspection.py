"""Describes how a target was built, from its ELF files, its derivation and its build log."""

import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from closurescan import limits
from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.releases import newest_of_each_family, release_of
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import View
from closurescan.errors import FormatError, UnreadableError
from closurescan.loader.objects import Mapped, breadth_first
from closurescan.loader.process import Process
from closurescan.model.answers import (
    Blas,
    BuildFlag,
    InspectedFile,
    Inspection,
    VersionNeeded,
    names_of,
)
from closurescan.model.loading import Dlopen
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import short
from closurescan.model.progress import Progress
from closurescan.model.text import without_colour
from closurescan.nix.command import Nix, NixError, NixMissingError
from closurescan.nix.derivations import Derivation, read_derivation
from closurescan.nix.options import NixOptions
from closurescan.nix.paths import copy_build_log
from closurescan.scanner.analysis.context import VERSIONS_ONLY, ScanContext
from closurescan.scanner.analysis.imports import check_own_imports
from closurescan.scanner.analysis.programs import check_programs
from closurescan.scanner.queries.files import TargetFiles

_LONGEST_LOG_LINE = 1 << 16
# Builds for 64-bit integers, and those in wheels, add a suffix or a prefix to every name.
_MATRIX_PRODUCT = re.compile(r"(?P<prefix>[a-z]+_)??(?:dgemm_|cblas_dgemm)(?:_?64_?)?")
_MARKS = {
    "FlexiBLAS": ["flexiblas_switch"],
    "MKL": ["MKL_Get_Version", "mkl_get_version", "mkl_serv_", "mkl_blas_"],
    "OpenBLAS": ["openblas_get_config", "openblas_get_num_threads", "openblas_set_num_threads"],
    "BLIS": ["bli_info_get_version_str"],
    "ATLAS": ["ATL_buildinfo"],
}
_FLAG_LIST = re.compile(r"\w*(?:Flags|FlagsArray|Features)")
_SCRIPT = re.compile(r"(?:pre|post)[A-Z]\w*|\w+Phase|buildCommand|args")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;"'])*"""
_EXPORT = re.compile(rf"\bexport((?:[ \t]+[A-Z][A-Z0-9_]*={_VALUE})+)")
_ASSIGNMENT = re.compile(rf"([A-Z][A-Z0-9_]*)=({_VALUE})")
_OPTION = re.compile(r"(?:-D([\w.-]+)(?::[A-Z]+)?|(-{0,2}[\w.-]+))=(.*)", re.DOTALL)
# What stdenv's hooks, and build scripts that call CMake themselves, print.
_LOGGED_COMMAND = re.compile(r"(?:(?:configure|cmake|meson\w*|build) flags:|cmake(?= -))(.*)")
_CMAKE_SUMMARY = re.compile(r"--\s+([A-Z][A-Z0-9]+(?:_\w+)?)\s*:\s*(\S.*)")
_INSTALL_FOLDER = re.compile(r"CMAKE_INSTALL_\w+|--(?:prefix|\w+dir)")


def inspect(
    target: str, nix: NixOptions, options: ScanOptions, progress: Progress, *, build_flags: bool
) -> Inspection:
    with TargetFiles(target, nix, options, progress) as files:
        try:
            result = inspect_files(files.open()[0], options)
        except UnreadableError as error:  # Its own files or its derivation may still tell much.
            own_files = files.open_what_is_there()
            result = inspect_files(own_files, options) if own_files else Inspection(target)
            result = replace(result, unread=(str(error), *result.unread))
        drv_path = files.package.drv_path or next((info.deriver for info in files.own_paths), None)
    return _with_build_flags(Nix(nix), drv_path, result) if build_flags else result


def _with_build_flags(nix: Nix, drv_path: str | None, result: Inspection) -> Inspection:
    if drv_path is None:
        return replace(result, unread=(*result.unread, "no derivation is known to have built it"))
    unread: list[str] = []
    flags: list[BuildFlag] = []
    try:
        flags += flags_of_derivation(read_derivation(nix, drv_path))
    except (NixError, NixMissingError):
        unread.append("its derivation is not in this store: name it by its attribute")
    with tempfile.TemporaryFile("w+b") as log:
        if nix.available and copy_build_log(nix, drv_path, log):
            log.seek(0)
            lines = iter(partial(log.readline, _LONGEST_LOG_LINE), b"")
            stated = {(flag.name, flag.value) for flag in flags}
            logged = flags_of_log(line.decode(errors="replace") for line in lines)
            flags += [flag for flag in logged if (flag.name, flag.value) not in stated]
        else:
            unread.append("there is no build log for it")
    return replace(result, build_flags=tuple(flags), unread=(*result.unread, *unread))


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


class BlasFinder:
    """Tells which BLAS a library gets."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._products: dict[str, list[str]] = {}

    def blas_of(self, library: Mapped, scope: Sequence[Mapped]) -> Blas | None:
        """`scope` is in the order of symbol lookup, where an earlier BLAS displaces its own."""
        provider = self._serving(breadth_first([library]), scope)
        if provider is None:
            wanted = (ref.name for ref in self._view.symbols(library.path).references)
            return Blas(None, None) if any(map(_MATRIX_PRODUCT.fullmatch, wanted)) else None
        # Some are shims, which hand each call on by its symbol or to a library of their own.
        if not self._maker_of(provider):
            provider = self._serving(breadth_first([provider])[1:], scope) or provider
        makers = map(self._maker_of, breadth_first([provider]))
        return Blas(next(filter(None, makers), None), provider.entry.path)

    def _serving(self, linked: Sequence[Mapped], scope: Sequence[Mapped]) -> Mapped | None:
        names = set(next(filter(None, map(self._products_of, linked)), ()))
        return next((m for m in scope if names and names.intersection(self._products_of(m))), None)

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


def flags_of_derivation(derivation: Derivation) -> Iterator[BuildFlag]:
    nested = derivation.attributes.get("env")  # with structured attributes
    attributes = derivation.attributes | (nested if isinstance(nested, dict) else {})
    for name, value in sorted(attributes.items()):
        if _FLAG_LIST.fullmatch(name):
            is_flat = isinstance(value, list) and all(isinstance(word, str) for word in value)
            yield from _options(value if is_flat else derivation.words(name), name)
        elif _VARIABLE.fullmatch(name) and isinstance(value, str | int):
            yield BuildFlag(name, _as_nix_exports(value), "environment")
        elif _SCRIPT.fullmatch(name) and isinstance(value, str):
            for exports in _EXPORT.findall(value):
                for variable, text in _ASSIGNMENT.findall(exports):
                    yield BuildFlag(variable, _unquoted(text), name)


def flags_of_log(lines: Iterable[str]) -> list[BuildFlag]:
    """A summary tells what the build system settled on, which may not be what it was asked."""
    found: dict[BuildFlag, None] = {}
    for line in lines:
        text = without_colour(line).strip()
        if summary := _CMAKE_SUMMARY.fullmatch(text):
            found[BuildFlag(summary[1], summary[2], "log")] = None
        elif command := _LOGGED_COMMAND.match(text):
            words = (word for word in _words(command[1]) if word.startswith("-") or "=" in word)
            found |= dict.fromkeys(_options(words, "log"))
        if len(found) >= limits.BUILD_FLAGS:
            break
    return [flag for flag in found if not _INSTALL_FOLDER.fullmatch(flag.name)]


def _options(words: Iterable[str], source: str) -> Iterator[BuildFlag]:
    for word in filter(None, words):
        if found := _OPTION.fullmatch(word):
            yield BuildFlag(found[1] or found[2], found[3], source)
        else:
            yield BuildFlag(word, None, source)


def _as_nix_exports(value: str | int) -> str:
    return "1" * value if isinstance(value, bool) else str(value)


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if is_quoted else text


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # It was printed without its quoting.
        return command.split()
