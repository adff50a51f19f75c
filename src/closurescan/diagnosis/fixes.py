"""Decides what to do about a finding. `fix_wording` puts the decision into words."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from closurescan.model.loading import FROM_OUTSIDE, Kind
from closurescan.model.paths import StorePath, name_of, package_name_of, short
from closurescan.model.results import CauseKind, Finding
from closurescan.runtimes.drivers import is_driver_library
from closurescan.runtimes.releases import CXX_RUNTIME, is_musl

_COMPILER = re.compile(r"(?:x?gcc|gfortran|clang|cuda[\w.]*[-_]nvcc|nvcc)(?:-wrapper)?-\d")
_GCC_RUNTIMES = (CXX_RUNTIME, "libgcc_s", "libgomp", "libgfortran")


class Remedy(Enum):
    CLEAR_EXECUTABLE_STACK = auto()
    DYNAMIC_TLS = auto()
    SHRINK = auto()
    REPLACE_FILE = auto()
    LEAVE_WRAPPER = auto()
    LEAVE_VARIABLE = auto()
    LEAVE_PRELOAD_FILE = auto()
    BUILD_FOR_GLIBC = auto()
    PATCH_LOADER = auto()
    PATCH_RUNPATH = auto()
    MATCH_STRING_ABI = auto()
    MATCH_HOST_STDENV = auto()
    ONE_REVISION = auto()
    LINK_DEFINER = auto()
    UNBUNDLE = auto()
    LOAD_NEWER = auto()
    DROP_PIN = auto()
    USE_LIBS_FROM = auto()
    BAZEL_LINKER_FLAGS = auto()
    PATCH_TO_SET_RUNTIME = auto()
    CUDA_STDENV = auto()
    CUDA_PYTHON_STDENV = auto()
    PATCH_SOURCE = auto()
    ADD_MODULE = auto()
    LEAVE_PYTHONPATH = auto()
    REBUILD_FOR_PYTHON = auto()
    ONE_RELEASE = auto()
    READ_ERROR = auto()
    DEBUG_CRASH = auto()
    OLD_SONAME = auto()
    MATCH_WORD_SIZE = auto()
    MATCH_RELEASE = auto()
    AVOID_HOST_LIBRARY = auto()
    ADD_TO_NIX_LD = auto()
    NEWER_IN_NIX_LD = auto()
    PATH_FOR_PROGRAM = auto()
    PATH_FOR_SOURCE = auto()
    REAL_LOADER = auto()
    LEAVE_TO_DRIVER = auto()
    PATH_TO_DRIVER = auto()


@dataclass(frozen=True)
class Fix:
    """A remedy, and the things that it is about, by the names that people use."""

    remedy: Remedy
    victim: str
    cause: str
    library: str
    release: str | None = None  # of the library, that would serve
    place: str | None = None  # a folder or a package to add or to take away
    stdenv: str | None = None  # the attribute of the pinned stdenv, if the set has one


@dataclass(frozen=True)
class Circumstances:
    """What is known beside the finding. A fix names no attribute that is not `offered`."""

    build_inputs: Sequence[str] = ()  # the names of the cause's
    offered: Collection[str] = ()
    has_derivation: bool = True  # or will have, as a wheel that is being packaged


_BY_KIND = {
    Kind.EXECUTABLE_STACK: Remedy.CLEAR_EXECUTABLE_STACK,
    Kind.STATIC_TLS: Remedy.DYNAMIC_TLS,
    Kind.RELOCATION_OVERFLOW: Remedy.SHRINK,
    Kind.BAD_FILE: Remedy.REPLACE_FILE,
    Kind.MISSING_MODULE: Remedy.ADD_MODULE,
    Kind.TWO_RELEASES: Remedy.ONE_RELEASE,
    Kind.STUB_LOADER: Remedy.REAL_LOADER,
    Kind.IMPORT_ERROR: Remedy.READ_ERROR,
    Kind.CRASH: Remedy.DEBUG_CRASH,
}
_BY_CAUSE = {
    CauseKind.WRAPPER: Remedy.LEAVE_WRAPPER,
    CauseKind.VARIABLE: Remedy.LEAVE_VARIABLE,
    CauseKind.PRELOAD_FILE: Remedy.LEAVE_PRELOAD_FILE,
}


def decide_fix(finding: Finding, known: Circumstances) -> Fix:
    fix = partial(
        Fix,
        victim=package_name_of(finding.victim or "") or "the library",
        cause=package_name_of(finding.cause or "") or "whatever loads it first",
        library=(finding.soname or "the library").partition(".so")[0],
        release=finding.clues.serving_release or finding.needs_release,
    )
    clues = finding.clues
    if clues.other_word_size:
        return fix(Remedy.MATCH_WORD_SIZE)
    if clues.beside_host_library:
        return fix(Remedy.AVOID_HOST_LIBRARY)
    if clues.renamed_to:
        return fix(Remedy.OLD_SONAME, library=finding.soname or "", place=short(clues.renamed_to))
    if finding.kind in _BY_KIND:
        return fix(_BY_KIND[finding.kind])
    if finding.kind is Kind.OTHER_PYTHON:
        is_on_path = finding.cause_kind in _BY_CAUSE
        site = (finding.required_by or "").partition("/site-packages/")[0]
        return fix(
            Remedy.LEAVE_PYTHONPATH if is_on_path else Remedy.REBUILD_FOR_PYTHON, place=short(site)
        )
    if finding.cause == "NIX_LD_LIBRARY_PATH":
        return fix(Remedy.NEWER_IN_NIX_LD)
    if finding.cause and finding.cause_kind in _BY_CAUSE:
        return fix(_BY_CAUSE[finding.cause_kind], cause=finding.cause, place=_intruder(finding))
    if finding.kind is Kind.MISSING_LIBRARY:
        source = "stdenv.cc.cc.lib" if _is_gcc_runtime(finding) else None
        return fix(_for_missing_library(finding, known), place=clues.in_nix_ld or source)
    remedy = _for_mismatch(finding)
    if remedy is not Remedy.DROP_PIN or not _is_gcc_runtime(finding):
        return fix(remedy)
    major = re.search(r"\d+", finding.gets_release or "")
    stdenv = f"gcc{major[0]}Stdenv" if major else None
    return fix(_for_pin(finding, known), stdenv=stdenv if stdenv in known.offered else None)


def compilers(input_names: Sequence[str]) -> list[str]:
    return sorted({name for name in input_names if _COMPILER.match(name)})


def _for_missing_library(finding: Finding, known: Circumstances) -> Remedy:
    soname = finding.soname or ""
    if is_driver_library(soname):
        return Remedy.LEAVE_TO_DRIVER if known.has_derivation else Remedy.PATH_TO_DRIVER
    if (finding.required_by or "").endswith(".py"):
        return Remedy.PATCH_SOURCE if known.has_derivation else Remedy.PATH_FOR_SOURCE
    if finding.clues.through_nix_ld:
        return Remedy.ADD_TO_NIX_LD
    if is_musl(soname):
        return Remedy.BUILD_FOR_GLIBC
    if not known.has_derivation or finding.clues.in_nix_ld:
        return Remedy.REAL_LOADER if soname.startswith("/") else Remedy.PATH_FOR_PROGRAM
    return Remedy.PATCH_LOADER if soname.startswith("/") else Remedy.PATCH_RUNPATH


def _for_mismatch(finding: Finding) -> Remedy:
    """Choose the remedy for a library that is there, and lacks a version or a symbol."""
    if finding.clues.other_string_abi:
        return Remedy.MATCH_STRING_ABI
    if finding.plugin:
        return Remedy.MATCH_HOST_STDENV
    if finding.needs_glibc:
        return Remedy.ONE_REVISION
    is_its_own_choice = finding.provider and finding.loaded_by == finding.required_by
    is_private = "PRIVATE" in (finding.version or "").upper()
    if finding.kind is Kind.MISSING_SYMBOL and (is_private or is_its_own_choice):
        return Remedy.MATCH_RELEASE
    if finding.kind is Kind.MISSING_SYMBOL and finding.provider is None:
        return Remedy.LINK_DEFINER
    if finding.cause and (finding.provider or "").startswith(finding.cause.removesuffix(".libs")):
        return Remedy.UNBUNDLE
    return Remedy.LOAD_NEWER if finding.cause_kind is CauseKind.FILE else Remedy.DROP_PIN


def _for_pin(finding: Finding, known: Circumstances) -> Remedy:
    """Choose the remedy for an old GCC runtime, by how its cause is built."""

    def uses(pattern: str) -> bool:
        return any(re.search(pattern, name) for name in known.build_inputs)

    if uses(r"^bazel"):
        return Remedy.BAZEL_LINKER_FLAGS
    if uses(r"^auto-?patchelf"):
        return Remedy.PATCH_TO_SET_RUNTIME
    if uses(r"^(?:lib)?cuda|nvcc|cudnn") and "cudaPackages.backendStdenv" in known.offered:
        is_python = name_of(finding.cause or "").startswith("python")
        return Remedy.CUDA_PYTHON_STDENV if is_python else Remedy.CUDA_STDENV
    is_compiled = compilers(known.build_inputs) or uses(r"^stdenv")
    if is_compiled and "stdenvAdapters.useLibsFrom" in known.offered:
        return Remedy.USE_LIBS_FROM
    return Remedy.DROP_PIN


def _intruder(finding: Finding) -> str | None:
    """Name what a variable, a wrapper or the preload file brought into the process."""
    is_injected = finding.via in FROM_OUTSIDE
    needs_more = finding.needs_glibc and not is_injected
    if not (needs_more or is_injected) and finding.loaded_by:
        return name_of(finding.loaded_by)
    file = (finding.required_by if needs_more else finding.provider) or finding.required_by
    return file and (name_of(file) if StorePath.containing(file) else os.path.dirname(file))


def _is_gcc_runtime(finding: Finding) -> bool:
    return (finding.soname or "").startswith(_GCC_RUNTIMES)
