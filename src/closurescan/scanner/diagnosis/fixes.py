"""Decides what to do about a finding."""

import os
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from closurescan.closure.runtimes.pythons import release_that_dropped
from closurescan.closure.runtimes.releases import CXX_RUNTIME, is_musl
from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.model.findings import CauseKind, Finding
from closurescan.model.forecasts import ForecastCause
from closurescan.model.loading import FROM_OUTSIDE, NOT_PAGE_ALIGNED, PYTHONS_OWN, Fault, Kind
from closurescan.model.packages import ModuleProvider, Role
from closurescan.model.paths import StorePath, name_of, package_name_of, short, top_module_of
from closurescan.scanner.diagnosis.python_errors import is_of
from closurescan.scanner.diagnosis.remedies import Fix, Remedy

_COMPILER = re.compile(r"(?:x?gcc|gfortran|clang|cuda[\w.]*[-_]nvcc|nvcc)(?:-wrapper)?-\d")
_GCC_RUNTIMES = (CXX_RUNTIME, "libgcc_s", "libgomp", "libgfortran")
# What makes a linker ask glibc for each marker, turned off.
_WITHOUT_MARKER = {
    "GLIBC_ABI_GNU2_TLS": "-mtls-dialect=gnu",
    "GLIBC_ABI_DT_X86_64_PLT": "-Wl,-z,nomark-plt",
    "GLIBC_ABI_DT_RELR": "-Wl,-z,nopack-relative-relocs",
}


@dataclass(frozen=True)
class Circumstances:
    """What is known beside the finding. A fix names no attribute that is not `offered`."""

    build_inputs: Sequence[str] = ()  # the names of the cause's
    offered: Collection[str] = ()
    has_derivation: bool = True  # or will have, as a wheel that is being packaged
    provider: ModuleProvider | None = None  # of a module that is missing


_BY_KIND = {
    Kind.EXECUTABLE_STACK: Remedy.CLEAR_EXECUTABLE_STACK,
    Kind.STATIC_TLS: Remedy.DYNAMIC_TLS,
    Kind.RELOCATION_OVERFLOW: Remedy.SHRINK,
    Kind.BAD_FILE: Remedy.REPLACE_FILE,
    Kind.TWO_RELEASES: Remedy.ONE_RELEASE,
    Kind.STUB_LOADER: Remedy.REAL_LOADER,
    Kind.STUB_LIBRARY: Remedy.LEAVE_STUBS,
}
_BY_FAULT = {
    Fault.INTERPRETER: Remedy.PATCH_SHEBANG,
    Fault.TYPELIB: Remedy.ADD_TYPELIB,
    Fault.SCHEMA: Remedy.ADD_SCHEMA,
    Fault.QT_PLUGIN: Remedy.ADD_QT_PLUGIN,
    Fault.STORE_WRITE: Remedy.WRITE_ELSEWHERE,
    Fault.GENERATED_CODE: Remedy.REGENERATE,
    Fault.NODE_MODULE: Remedy.ADD_NODE_MODULE,
    Fault.PERL_MODULE: Remedy.ADD_PERL_MODULE,
    Fault.RUBY_MODULE: Remedy.ADD_GEM,
    Fault.LUA_MODULE: Remedy.ADD_LUA_MODULE,
    Fault.ABSENT_REQUIREMENT: Remedy.ADD_REQUIREMENT,
    Fault.UNMET_REQUIREMENT: Remedy.RELAX_REQUIREMENT,
    Fault.DUPLICATE: Remedy.ONE_PYTHON_PACKAGE,
}
_BY_ROLE = {
    Role.STRANGER: Remedy.ADD_MODULE,
    Role.BUILD_INPUT: Remedy.MOVE_TO_DEPENDENCIES,
    Role.HOST: Remedy.BRING_HOST,
    Role.DEPENDENCY: Remedy.MEND_DEPENDENCY,
}
_BY_CAUSE = {
    CauseKind.WRAPPER: Remedy.LEAVE_WRAPPER,
    CauseKind.VARIABLE: Remedy.LEAVE_VARIABLE,
    CauseKind.PRELOAD_FILE: Remedy.LEAVE_PRELOAD_FILE,
}


def with_fix(finding: Finding, known: Circumstances | None = None) -> Finding:
    return finding.replace(fix=decide_fix(finding, known or Circumstances()).words)


def decide_fix(finding: Finding, known: Circumstances) -> Fix:
    fix = partial(
        Fix,
        victim=package_name_of(finding.failure.victim or "") or "the library",
        cause=package_name_of(finding.blame.cause or "") or "whatever loads it first",
        library=(finding.failure.soname or "the library").partition(".so")[0],
        release=finding.failure.clues.serving_release or finding.failure.needs_release,
        other=package_name_of(finding.failure.clues.other_package or ""),
    )
    clues = finding.failure.clues
    if clues.hidden_source:
        return fix(Remedy.DELETE_LEFTOVER, place=finding.failure.required_by)
    if clues.fault:
        victim = package_name_of(finding.failure.victim or "") or "the package"
        return fix(_BY_FAULT[clues.fault], victim=victim, library=short(clues.lacks or ""))
    if finding.failure.kind is Kind.MISSING_MODULE:
        return _for_missing_module(finding, known, fix(Remedy.ADD_MODULE))
    if finding.failure.kind in PYTHONS_OWN:
        return fix(_for_python_error(finding))
    if finding.failure.detail == NOT_PAGE_ALIGNED:
        return fix(
            Remedy.STRIP_FIRST,
            library=os.path.basename(finding.failure.soname or finding.failure.provider or ""),
        )
    if finding.failure.kind is Kind.TWO_RELEASES and clues.other_package:
        is_its_own = clues.other_package == finding.failure.required_by
        return fix(Remedy.LINK_SHARED_RUNTIME if is_its_own else Remedy.HIDE_COPY)
    if finding.failure.kind is Kind.STUB_LIBRARY and finding.blame.cause_kind in _BY_CAUSE:
        return fix(
            _BY_CAUSE[finding.blame.cause_kind],
            cause=finding.blame.cause or "",
            place="the stubs folder",
        )
    if clues.other_word_size:
        return fix(Remedy.MATCH_WORD_SIZE)
    if clues.beside_host_library:
        return fix(Remedy.AVOID_HOST_LIBRARY)
    if clues.renamed_to:
        return fix(
            Remedy.OLD_SONAME, library=finding.failure.soname or "", place=short(clues.renamed_to)
        )
    if finding.failure.kind in _BY_KIND:
        return fix(_BY_KIND[finding.failure.kind])
    if finding.failure.kind is Kind.OTHER_PYTHON:
        is_on_path = finding.blame.cause_kind in _BY_CAUSE
        site = (finding.failure.required_by or "").partition("/site-packages/")[0]
        return fix(
            Remedy.LEAVE_PYTHONPATH if is_on_path else Remedy.REBUILD_FOR_PYTHON, place=short(site)
        )
    if finding.blame.cause == "NIX_LD_LIBRARY_PATH":
        return fix(Remedy.NEWER_IN_NIX_LD)
    if finding.blame.cause and finding.blame.cause_kind in _BY_CAUSE:
        return fix(
            _BY_CAUSE[finding.blame.cause_kind], cause=finding.blame.cause, place=_intruder(finding)
        )
    if finding.failure.kind is Kind.MISSING_LIBRARY:
        source = "stdenv.cc.cc.lib" if _is_gcc_runtime(finding) else None
        return fix(_for_missing_library(finding, known), place=clues.in_nix_ld or source)
    remedy = _for_mismatch(finding)
    if remedy is not Remedy.DROP_PIN or not _is_gcc_runtime(finding):
        return fix(remedy, place=_WITHOUT_MARKER.get(finding.failure.version or ""))
    major = re.search(r"\d+", finding.failure.gets_release or "")
    stdenv = f"gcc{major[0]}Stdenv" if major else None
    return fix(_for_pin(finding, known), stdenv=stdenv if stdenv in known.offered else None)


def fix_for_pin(cause: ForecastCause) -> str:
    if cause.library == "Python":
        return "take all its dependencies from its own package set"
    if not cause.is_of_a_toolchain:
        return f"give it the {cause.set_links} that the rest has, or move them all together"
    if cause.library == "glibc":
        return "take it from the same revision of nixpkgs as the rest"
    if cause.library == "libc++":
        return "build it and the C++ libraries that it links with one stdenv"
    if not cause.is_older:
        return "drop its pin, or move the whole set to that compiler"
    if cause.how.startswith("gfortran"):
        return "use the set's own gfortran"
    if re.match(r"x?gcc-\d", cause.how):
        return "give it the set's runtime: lib.getLib stdenv.cc.cc"
    adapter = f"stdenvAdapters.useLibsFrom stdenv {cause.pinned}"
    if cause.pinned is None:
        adapter = "give stdenvAdapters.useLibsFrom the set's stdenv, and then its own"
    return f"keep its compiler and link the set's runtime: {adapter}"


def compilers(input_names: Sequence[str]) -> list[str]:
    return sorted({name for name in input_names if _COMPILER.match(name)})


def _for_missing_module(finding: Finding, known: Circumstances, fix: Fix) -> Fix:
    name, file = finding.failure.soname or "", finding.failure.required_by or ""
    top, is_submodule, _ = name.partition(".")
    provider = known.provider
    place = provider.attribute if provider else f"the package that has {name}"
    fix = replace(fix, library=name, place=place, other=top)
    inside = os.path.dirname(file).partition("-env/lib/")[2].partition("-packages/")[2]
    if "/" in inside:  # An environment does not show which package of a namespace has the file.
        fix = replace(fix, victim=f"the package that has {inside.replace('/', '.')}")
    if release := release_that_dropped(top, file):
        return replace(fix, remedy=Remedy.REPLACE_DROPPED_MODULE, release=release)
    if provider and provider.role is Role.DEPENDENCY and finding.reproduction.program:
        return replace(fix, remedy=Remedy.WRAP_WITH_DEPENDENCIES)
    if provider:
        return replace(fix, remedy=_BY_ROLE[provider.role])
    own = re.fullmatch(r"_*(\w+?)(?:_?(?:c|ext|native|core))?", top)
    program = os.path.basename(file).removesuffix("-wrapped").lstrip(".")
    names = (package_name_of(file), program) if "/bin/" in file else ()
    is_namesake = top in [each.replace("-", "_") for each in names]
    if is_namesake or is_of(file, top) or (own and is_of(file, own[1])):
        is_installed = is_namesake or top_module_of(file) or not is_submodule
        return replace(fix, remedy=Remedy.SHIP_MODULE if is_installed else Remedy.LEAVE_SOURCE_TREE)
    if not file or (
        StorePath.containing(file) and file == finding.failure.victim
    ):  # No code has run.
        return replace(fix, remedy=Remedy.MEND_IMPORT_NAME)
    if not top_module_of(file) and (
        found := re.search(r"(?:^|/)(?:(setup)|conftest|test_\w*)\.py\Z", file)
    ):
        return replace(fix, remedy=Remedy.ADD_TO_BUILD if found[1] else Remedy.ADD_TO_TESTS)
    if is_submodule:
        is_standard = top in sys.stdlib_module_names
        return replace(fix, remedy=Remedy.UPDATE_FOR_PYTHON if is_standard else Remedy.ADD_OR_MATCH)
    return fix if known.has_derivation else replace(fix, remedy=Remedy.INSTALL_MODULE)


def _for_python_error(finding: Finding) -> Remedy:
    other = finding.failure.clues.other_package
    if finding.failure.kind is Kind.BUILD_ERROR:
        return Remedy.READ_LOG
    if finding.failure.kind is Kind.CRASH:
        return Remedy.SAME_LIBRARIES if other else Remedy.DEBUG_CRASH
    if other in sys.stdlib_module_names or (other or "").lower() == "python":
        return Remedy.UPDATE_FOR_PYTHON
    return Remedy.MATCH_PACKAGES if other else Remedy.READ_ERROR


def _for_missing_library(finding: Finding, known: Circumstances) -> Remedy:
    soname = finding.failure.soname or ""
    if is_driver_library(soname):
        return Remedy.LEAVE_TO_DRIVER if known.has_derivation else Remedy.PATH_TO_DRIVER
    if (finding.failure.required_by or "").endswith(".py"):
        return Remedy.PATCH_SOURCE if known.has_derivation else Remedy.PATH_FOR_SOURCE
    if finding.failure.clues.through_nix_ld:
        return Remedy.ADD_TO_NIX_LD
    if is_musl(soname):
        return Remedy.BUILD_FOR_GLIBC
    if not known.has_derivation or finding.failure.clues.in_nix_ld:
        return Remedy.REAL_LOADER if soname.startswith("/") else Remedy.PATH_FOR_PROGRAM
    return Remedy.PATCH_LOADER if soname.startswith("/") else Remedy.PATCH_RUNPATH


def _for_mismatch(finding: Finding) -> Remedy:
    """Choose the remedy for a library that is there, and lacks a version or a symbol."""
    if finding.failure.clues.other_string_abi:
        return Remedy.MATCH_STRING_ABI
    if (
        finding.failure.needs_glibc
        and finding.failure.provider
        and not StorePath.containing(finding.failure.provider)
    ):
        return _for_machines_glibc(finding)
    if finding.reproduction.plugin:
        return Remedy.MATCH_HOST_STDENV
    if finding.failure.needs_glibc:
        return Remedy.ONE_REVISION
    if finding.failure.kind is Kind.MISSING_SYMBOL and (finding.failure.required_by or "").endswith(
        ".py"
    ):
        # ctypes opens the program itself where find_library has found nothing.
        return Remedy.CALL_WHAT_IS_THERE if finding.failure.soname else Remedy.NAME_THE_LIBRARY
    is_its_own_choice = (
        finding.failure.provider and finding.blame.loaded_by == finding.failure.required_by
    )
    is_private = "PRIVATE" in (finding.failure.version or "").upper()
    if finding.failure.kind is Kind.MISSING_SYMBOL and (is_private or is_its_own_choice):
        return Remedy.MATCH_RELEASE
    if finding.failure.kind is Kind.MISSING_SYMBOL and finding.failure.provider is None:
        return _for_undefined_symbol(finding)
    if finding.blame.cause and (finding.failure.provider or "").startswith(
        finding.blame.cause.removesuffix(".libs")
    ):
        return Remedy.UNBUNDLE
    return Remedy.LOAD_NEWER if finding.blame.cause_kind is CauseKind.FILE else Remedy.DROP_PIN


def _for_machines_glibc(finding: Finding) -> Remedy:
    # glibc's own parts need the markers too, and nobody rebuilds those.
    is_glibcs = package_name_of(finding.failure.victim or "") == "glibc"
    if finding.failure.version in _WITHOUT_MARKER and not is_glibcs:
        return Remedy.DROP_MARKER
    is_from_nix = StorePath.containing(finding.failure.required_by or "")
    return Remedy.HOST_GLIBC if is_from_nix else Remedy.OLDER_GLIBC


def _for_undefined_symbol(finding: Finding) -> Remedy:
    symbol = finding.failure.symbol or ""
    if re.match(r"_?Py[A-Z_]", symbol):
        return Remedy.UPDATE_FOR_PYTHON
    if finding.failure.clues.other_package:
        return Remedy.REBUILD_AGAINST
    if re.search(r"std::(?:string\b|basic_string<)", symbol):  # Only the old ABI spells it so.
        return Remedy.MATCH_STRING_ABI
    if "cxx11" in symbol:
        return Remedy.EITHER_STRING_ABI
    return Remedy.REBUILD_CXX if re.search(r"::|\(|^_Z", symbol) else Remedy.LINK_DEFINER


def _for_pin(finding: Finding, known: Circumstances) -> Remedy:
    """Choose the remedy for an old GCC runtime, by how its cause is built."""

    def uses(pattern: str) -> bool:
        return any(re.search(pattern, name) for name in known.build_inputs)

    if uses(r"^bazel"):
        return Remedy.BAZEL_LINKER_FLAGS
    if uses(r"^auto-?patchelf"):
        return Remedy.PATCH_TO_SET_RUNTIME
    if uses(r"^(?:lib)?cuda|nvcc|cudnn") and "cudaPackages.backendStdenv" in known.offered:
        is_python = name_of(finding.blame.cause or "").startswith("python")
        return Remedy.CUDA_PYTHON_STDENV if is_python else Remedy.CUDA_STDENV
    is_compiled = compilers(known.build_inputs) or uses(r"^stdenv")
    if is_compiled and "stdenvAdapters.useLibsFrom" in known.offered:
        return Remedy.USE_LIBS_FROM
    return Remedy.DROP_PIN


def _intruder(finding: Finding) -> str | None:
    """Name what a variable, a wrapper or the preload file brought into the process."""
    is_injected = finding.failure.via in FROM_OUTSIDE
    needs_more = finding.failure.needs_glibc and not is_injected
    if not (needs_more or is_injected) and finding.blame.loaded_by:
        return name_of(finding.blame.loaded_by)
    file = (
        finding.failure.required_by if needs_more else finding.failure.provider
    ) or finding.failure.required_by
    return file and (name_of(file) if StorePath.containing(file) else os.path.dirname(file))


def _is_gcc_runtime(finding: Finding) -> bool:
    return (finding.failure.soname or "").startswith(_GCC_RUNTIMES)
