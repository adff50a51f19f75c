"""Decides what to do about a finding, and says it in nixpkgs' idiom."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from closurescan.closure.runtimes.releases import CXX_RUNTIME, is_musl
from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.model.findings import CauseKind, Finding
from closurescan.model.forecasts import Carrier, ForecastCause
from closurescan.model.loading import (
    FROM_OUTSIDE,
    NO_SUCH_FILE,
    NOT_PAGE_ALIGNED,
    PYTHONS_OWN,
    Fault,
    Kind,
)
from closurescan.model.packages import ModuleProvider
from closurescan.model.paths import StorePath, name_of, package_name_of, short
from closurescan.scanner.diagnosis.faults import fix_for_fault
from closurescan.scanner.diagnosis.python_fixes import (
    fix_for_error,
    fix_for_missing_module,
    fix_for_other_python,
)

_COMPILER = re.compile(r"(?:x?gcc|gfortran|clang|cuda[\w.]*[-_]nvcc|nvcc)(?:-wrapper)?-\d")
_GCC_RUNTIMES = (CXX_RUNTIME, "libgcc_s", "libgomp", "libgfortran")
_ENVIRONMENT = (CauseKind.WRAPPER, CauseKind.VARIABLE, CauseKind.PRELOAD_FILE)
# Each of these flags keeps a linker from asking glibc for the marker.
_WITHOUT_MARKER = {
    "GLIBC_ABI_GNU2_TLS": "-mtls-dialect=gnu",
    "GLIBC_ABI_DT_X86_64_PLT": "-Wl,-z,nomark-plt",
    "GLIBC_ABI_DT_RELR": "-Wl,-z,nopack-relative-relocs",
}


@dataclass(frozen=True)
class Circumstances:
    """Circumstances are what is known beside a finding. A fix names only `offered` attributes."""

    build_inputs: Sequence[str] = ()  # the names of the cause's
    offered: Collection[str] = ()
    has_derivation: bool = True  # or will have, as a wheel that is being packaged
    provider: ModuleProvider | None = None  # of a module that is missing

    def builds_with(self, pattern: str) -> bool:
        return any(re.search(pattern, name) for name in self.build_inputs)


def with_fix(finding: Finding, known: Circumstances | None = None) -> Finding:
    return finding.replace(fix=_Fixer(finding, known or Circumstances()).fix())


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
    if cause.carrier is Carrier.GFORTRAN:
        return "use the set's own gfortran"
    if cause.carrier is Carrier.GCC_LIBRARY:
        return "give it the set's runtime: lib.getLib stdenv.cc.cc"
    adapter = f"stdenvAdapters.useLibsFrom stdenv {cause.pinned}"
    if cause.pinned is None:
        adapter = "give stdenvAdapters.useLibsFrom the set's stdenv, and then its own"
    return f"keep its compiler and link the set's runtime: {adapter}"


def compilers(input_names: Sequence[str]) -> list[str]:
    return sorted({name for name in input_names if _COMPILER.match(name)})


class _Fixer:
    """A fixer chooses the fix for one finding, and calls things by the names that people use."""

    def __init__(self, finding: Finding, known: Circumstances) -> None:
        self.finding = finding
        self.failure = failure = finding.failure
        self.blame = finding.blame
        self.known = known
        self.file = failure.required_by or ""
        self.soname = failure.soname or ""
        self.victim = package_name_of(failure.victim or "") or "the library"
        self.cause = package_name_of(self.blame.cause or "") or "whatever loads it first"
        if module := failure.unowned_submodule:
            self.victim = f"the package that has {module}"
            if self.blame.cause == failure.victim:
                self.cause = self.victim
        self.library = (failure.soname or "the library").partition(".so")[0]
        self.supplier = f"the package of {self.library}"
        self.release = failure.clues.serving_release or failure.needs_release
        self.wanted = self.library
        if failure.clues.serving_release:
            self.wanted += f" ({self.release})"
        elif self.release:
            self.wanted += f" ({self.release} or later)"

    def fix(self) -> str:
        failure, clues, victim = self.failure, self.failure.clues, self.victim
        if clues.hidden_source:
            return f"delete {self.file}, which an earlier release left behind"
        if clues.fault:
            package = victim if failure.victim else "the package"
            return fix_for_fault(
                clues.fault, short(clues.lacks or ""), package, failure.detail or ""
            )
        if failure.kind is Kind.MISSING_MODULE:
            return fix_for_missing_module(
                self.finding, victim, self.known.provider, has_derivation=self.known.has_derivation
            )
        if failure.kind in PYTHONS_OWN:
            return fix_for_error(failure, victim, self.cause)
        return self._for_clue() or self._for_kind()

    def _for_clue(self) -> str | None:
        clues = self.failure.clues
        if clues.other_word_size:
            return (
                f"supply {self.library} in the program's word size (pkgsi686Linux has the 32-bit"
                " builds, and hardware.graphics.enable32Bit the drivers)"
            )
        if clues.beside_host_library:
            return (
                f"take {self.victim} from nixpkgs, not from the host; or link it and all that it"
                " needs into one folder, and put only that on LD_LIBRARY_PATH"
            )
        if clues.renamed_to:
            return (
                f"give {self.victim} the release that has {self.soname}, or a build of it made for"
                f" {short(clues.renamed_to)}; a link under the old name works only if the two are"
                " compatible"
            )
        return None

    def _for_kind(self) -> str:
        victim, is_injected = self.victim, self.blame.cause_kind in _ENVIRONMENT
        match self.failure.kind:
            case Kind.EXECUTABLE_STACK:
                return f"link {victim} with -z noexecstack, or run patchelf --clear-execstack on it"
            case Kind.STATIC_TLS:
                return (
                    f"build {victim} with -ftls-model=global-dynamic, or load it at start-up with"
                    " LD_PRELOAD"
                )
            case Kind.RELOCATION_OVERFLOW:
                return (
                    "keep the library under 2 GiB: build for fewer GPU architectures, compress the"
                    " GPU code, split it, or use -mcmodel=medium"
                )
            case Kind.BAD_FILE if self.failure.detail == NOT_PAGE_ALIGNED:
                name = os.path.basename(self.soname or self.failure.provider or "")
                return f"strip {name} before patchelf changes it, or not at all (dontStrip = true)"
            case Kind.BAD_FILE if self.failure.detail == NO_SUCH_FILE:
                return fix_for_fault(Fault.OWN_FILE, short(self.file), "its wrapper", "")
            case Kind.BAD_FILE:
                return "replace the file; if it is in the store, run nix store repair on its path"
            case Kind.TWO_RELEASES:
                return self._for_two_releases()
            case Kind.STUB_LOADER:
                return self._for_no_loader()
            case Kind.STUB_LIBRARY if is_injected:
                return self._for_environment("the stubs folder")
            case Kind.STUB_LIBRARY:
                return (
                    "take the stubs folder off the RUNPATH (removeStubsFromRunpath), and add the"
                    " real library's (autoAddDriverRunpath for a driver)"
                )
            case Kind.OTHER_PYTHON if is_injected:
                site = short(self.file.partition("/site-packages/")[0]) or self.supplier
                return f"keep {site} off PYTHONPATH: its packages are for another Python"
            case Kind.OTHER_PYTHON:
                return f"take {victim} from the package set of the Python that imports it"
        if self.blame.cause == "NIX_LD_LIBRARY_PATH":
            return f"put a newer {self.wanted} first in programs.nix-ld.libraries"
        if self.blame.cause and is_injected:
            return self._for_environment(self._intruder() or self.supplier)
        if self.failure.kind is Kind.MISSING_LIBRARY:
            return self._for_missing_library()
        return self._for_mismatch()

    def _for_two_releases(self) -> str:
        victim, cause, library = self.victim, self.cause, self.library
        holder = self.failure.clues.other_package  # It has a copy of the library inside it.
        if not holder:
            return f"build {victim} and {cause} against one release of {library}"
        if holder == self.file:
            return (
                f"link {victim} against the shared {library} (drop -static-libstdc++), or hide its"
                " copy (-Wl,--exclude-libs,ALL)"
            )
        return (
            f"build {victim} against the release of {library} that {cause} holds, or have {cause}"
            " hide its copy (-Wl,--exclude-libs,ALL) or link the shared one"
        )

    def _for_no_loader(self) -> str:
        return (
            f"use nixpkgs' build of {self.victim}, or give it a real loader: patchelf"
            " --set-interpreter (autoPatchelfHook in a derivation), programs.nix-ld.enable, or"
            " buildFHSEnv"
        )

    def _for_environment(self, intruder: str) -> str:
        take_it, cause = f"take {intruder} out of", self.blame.cause or ""
        if self.blame.cause_kind is CauseKind.WRAPPER:
            return f"{take_it} the wrapper's variables, and let RUNPATH find the libraries"
        if self.blame.cause_kind is CauseKind.VARIABLE:
            return f"{take_it} {cause}: it overrides what each program was built for"
        return f"{take_it} {cause}, or build it from the same nixpkgs"

    def _intruder(self) -> str:
        """Name what a variable, a wrapper or the preload file brought into the process."""
        file = self.failure.provider or self.file
        if self.failure.via not in FROM_OUTSIDE:
            if self.failure.needs_glibc:
                file = self.file
            elif self.blame.loaded_by:
                return name_of(self.blame.loaded_by)
        return name_of(file) if StorePath.containing(file) else os.path.dirname(file)

    def _for_missing_library(self) -> str:
        victim, library, clues = self.victim, self.library, self.failure.clues
        has_derivation, is_loader = self.known.has_derivation, self.soname.startswith("/")
        supplier = clues.in_nix_ld or self.supplier
        if self.soname.startswith(_GCC_RUNTIMES) and not clues.in_nix_ld:
            supplier = "stdenv.cc.cc.lib"

        if is_driver_library(self.soname):
            drivers = f"{library} comes with the machine's driver"
            if not has_derivation:
                return f"{drivers}: put /run/opengl-driver/lib on LD_LIBRARY_PATH"
            return (
                f"{drivers}, and no package has it: list it in autoPatchelfIgnoreMissingDeps, and"
                " add autoAddDriverRunpath to nativeBuildInputs"
            )
        if self.file.endswith(".py") and has_derivation:
            return (
                f"patch the full path of {library} into {victim}'s source (substituteInPlace), or"
                " else put its folder on LD_LIBRARY_PATH"
            )
        if self.file.endswith(".py"):
            return (
                f"put the folder of {library} on LD_LIBRARY_PATH for this Python alone, or patch"
                f" its full path into {victim}'s source"
            )
        if clues.through_nix_ld:
            return f"add {supplier} to programs.nix-ld.libraries"
        if is_musl(self.soname):
            return f"{victim} was built for musl: take a build for glibc"
        if has_derivation and not clues.in_nix_ld:
            if is_loader:
                return (
                    f"give {victim} a loader and libraries that exist (autoPatchelfHook does that)"
                )
            return f"put {library} on {victim}'s RUNPATH: autoPatchelfHook, with {supplier} in buildInputs"
        if is_loader:
            return self._for_no_loader()
        return (
            f"put the lib folder of {supplier} on LD_LIBRARY_PATH for this program alone, through a"
            " wrapper; or add them to the file with patchelf --add-rpath"
        )

    def _for_mismatch(self) -> str:
        """The library is there, and lacks a version or a symbol."""
        failure, blame, victim, cause = self.failure, self.blame, self.victim, self.cause
        provider = failure.provider or ""
        if failure.clues.other_string_abi:
            return self._for_string_abi()
        if failure.needs_glibc and provider and not StorePath.containing(provider):
            return self._for_machines_glibc()
        if self.finding.reproduction.plugin:
            return f"build {victim} with the stdenv of {cause}, which loads it; or update {cause}"
        if failure.needs_glibc:
            return (
                f"the program decides glibc for all that it loads: take {cause} and {victim} from one"
                ' nixpkgs revision (in a flake, inputs.<name>.inputs.nixpkgs.follows = "nixpkgs")'
            )
        if failure.kind is Kind.MISSING_SYMBOL and (fix := self._for_missing_symbol()):
            return fix
        if blame.cause and provider.startswith(blame.cause.removesuffix(".libs")):
            return f"remove the copy of {self.library} that {cause} bundles, and link it against the set's"
        if blame.cause_kind is CauseKind.FILE:
            return (
                f"make {cause} load a newer {self.wanted}, or build {victim} against the older one"
            )
        return f"link {cause} against the set's {self.wanted}: {self._how_to_unpin()}"

    def _for_string_abi(self) -> str:
        return f"build {self.victim} with the same -D_GLIBCXX_USE_CXX11_ABI as the library that it uses"

    def _for_machines_glibc(self) -> str:
        victim, release = self.victim, self.release or "a newer glibc"
        flag = _WITHOUT_MARKER.get(self.failure.version or "")
        # glibc's own parts need the markers too, and nobody rebuilds those.
        if flag and victim != "glibc":
            return (
                f"load {victim} only into programs on {release} or later, or build it with {flag}"
            )
        if StorePath.containing(self.file):
            return (
                f"this glibc is the machine's own, and too old for {victim}: keep that out of the"
                " machine's programs (LD_LIBRARY_PATH, LD_PRELOAD, plugins), or take those from the"
                " same nixpkgs"
            )
        return f"build {victim} against this machine's glibc, or run it on a system with {release} or later"

    def _for_missing_symbol(self) -> str | None:
        """Give None where the library is merely too old, as one that lacks a version is."""
        failure, victim, library = self.failure, self.victim, self.library
        if self.file.endswith(".py") and self.soname:
            return (
                f"{victim} was written for another release of {library}: give it that release, or"
                " update it"
            )
        if self.file.endswith(".py"):
            # ctypes opens the program itself where find_library has found nothing.
            return (
                f"{victim} has not found its library, and so looks in Python itself: patch the"
                " library's full path into its source"
            )
        is_its_own_choice = failure.provider and self.blame.loaded_by == failure.required_by
        if is_its_own_choice or "PRIVATE" in (failure.version or "").upper():
            return (
                f"{victim} was built for another release of {library}, older or newer: give it"
                " exactly that release, or rebuild it against this one"
            )
        if failure.provider is None:
            return self._for_undefined_symbol()
        return None

    def _for_undefined_symbol(self) -> str:
        victim, symbol = self.victim, self.failure.symbol or ""
        if re.match(r"_?Py[A-Z_]", symbol):
            return fix_for_other_python(victim)
        if definer := self.failure.clues.other_package:
            other = package_name_of(definer)
            return f"{victim} was built for another release of {other}: rebuild it against this one"
        if re.search(r"std::(?:string\b|basic_string<)", symbol):  # Only the old ABI spells it so.
            return self._for_string_abi()
        if "cxx11" in symbol:
            return (
                f"rebuild {victim} against the release of the library that it gets, and with the"
                " same -D_GLIBCXX_USE_CXX11_ABI"
            )
        if re.search(r"::|\(|^_Z", symbol):
            return (
                f"{victim} was built for another release of the library that should define the"
                " symbol: rebuild it against the one that it gets"
            )
        return f"link {victim} against the library that defines the symbol"

    def _how_to_unpin(self) -> str:
        """For a runtime of GCC's, that depends on how the cause is built."""
        known, drop_it = self.known, "drop its pin on the older one"
        if not self.soname.startswith(_GCC_RUNTIMES):
            return drop_it
        if known.builds_with(r"^bazel"):
            return "Bazel ignores stdenv's, so add -L${stdenv.cc.cc.lib}/lib to NIX_LDFLAGS"
        if known.builds_with(r"^auto-?patchelf"):
            return "give autoPatchelfHook the set's stdenv.cc.cc.lib, and no older one"
        uses_cuda = known.builds_with(r"^(?:lib)?cuda|nvcc|cudnn")
        if uses_cuda and "cudaPackages.backendStdenv" in known.offered:
            if name_of(self.blame.cause or "").startswith("python"):
                return "buildPythonPackage.override { stdenv = cudaPackages.backendStdenv; }"
            return "build it with cudaPackages.backendStdenv"
        is_compiled = compilers(known.build_inputs) or known.builds_with(r"^stdenv")
        if is_compiled and "stdenvAdapters.useLibsFrom" in known.offered:
            return f"drop its pin, or use stdenvAdapters.useLibsFrom stdenv {self._pinned_stdenv()}"
        return drop_it

    def _pinned_stdenv(self) -> str:
        major = re.search(r"\d+", self.failure.gets_release or "")
        if major and (stdenv := f"gcc{major[0]}Stdenv") in self.known.offered:
            return stdenv
        return "on its own stdenv"
