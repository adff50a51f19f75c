"""What to do about a finding, in nixpkgs' idiom."""

import os
import re
from collections.abc import Callable, Sequence

from closurescan.model.loading import FROM_OUTSIDE, Kind
from closurescan.model.paths import StorePath, name_of, package_name_of
from closurescan.model.results import CauseKind, Finding
from closurescan.runtimes.releases import CXX_RUNTIME, is_musl

_COMPILER = re.compile(r"(?:x?gcc|gfortran|clang|cuda[\w.]*[-_]nvcc|nvcc)(?:-wrapper)?-\d")
_FOLLOWS = 'inputs.<name>.inputs.nixpkgs.follows = "nixpkgs"'
_BY_KIND = {
    Kind.EXECUTABLE_STACK: "link {victim} with -z noexecstack, or run patchelf --clear-execstack on it",
    Kind.STATIC_TLS: (
        "build {victim} with -ftls-model=global-dynamic, or load it at start-up with LD_PRELOAD"
    ),
    Kind.RELOCATION_OVERFLOW: (
        "keep the library under 2 GiB: build for fewer GPU architectures, compress the GPU code,"
        " split it, or use -mcmodel=medium"
    ),
    Kind.BAD_FILE: "replace the file; if it is in the store, run nix store repair on its path",
}


def suggest_fix(finding: Finding, release_at_hand: str | None = None) -> str:
    """From the finding alone. It names no attribute, since it cannot know that one exists."""
    victim = package_name_of(finding.victim or "") or "the library"
    cause = package_name_of(finding.cause or "") or "whatever loads it first"
    library = _library(finding)
    if finding.kind in _BY_KIND:
        return _BY_KIND[finding.kind].format(victim=victim)
    if fix := _environment_fix(finding):
        return fix
    if finding.kind is Kind.MISSING_LIBRARY:
        if is_musl(finding.soname or ""):
            return f"{victim} was built for musl: take a build for glibc"
        if finding.soname and finding.soname.startswith("/"):
            return f"give {victim} a loader and libraries that exist (autoPatchelfHook does that)"
        source = "stdenv.cc.cc.lib" if _is_gcc_runtime(finding) else f"the package of {library}"
        return (
            f"put {library} on {victim}'s RUNPATH: autoPatchelfHook, with {source} in buildInputs"
        )
    if finding.detail and "_GLIBCXX_USE_CXX11_ABI" in finding.detail:
        return f"build {victim} with the same -D_GLIBCXX_USE_CXX11_ABI as the library that it uses"
    if finding.plugin:
        return f"build {victim} with the stdenv of {cause}, which loads it; or update {cause}"
    if (finding.version or "").startswith("GLIBC_"):
        return (
            f"the program decides glibc for all that it loads: take {cause} and {victim} from one"
            f" nixpkgs revision (in a flake, {_FOLLOWS})"
        )
    if finding.kind is Kind.MISSING_SYMBOL and finding.provider is None:
        return f"link {victim} against the library that defines the symbol"
    release = release_at_hand or finding.needs_release
    wanted = f"{library} ({release})" if release else library
    provider = finding.provider or ""
    if finding.cause and provider.startswith(finding.cause.removesuffix(".libs")):
        return f"remove the copy of {library} that {cause} bundles, and link it against the set's"
    if finding.cause_kind is CauseKind.FILE:
        return f"make {cause} load a newer {wanted}, or build {victim} against the older one"
    return f"link {cause} against the set's {wanted}: drop its pin on the older one"


def fix_from_derivation(
    finding: Finding, inputs: Sequence[str], offers: Callable[[str], bool]
) -> str | None:
    """A sharper fix, from the names of the cause's build inputs and what the package set has."""
    if not finding.fix or "drop its pin" not in finding.fix or not _is_gcc_runtime(finding):
        return None
    goal = finding.fix.partition(": ")[0]

    def uses(pattern: str) -> bool:
        return any(re.search(pattern, name) for name in inputs)

    if uses(r"^bazel"):
        return f"{goal}: Bazel ignores stdenv's, so add -L${{stdenv.cc.cc.lib}}/lib to NIX_LDFLAGS"
    if uses(r"^auto-?patchelf"):
        return f"{goal}: give autoPatchelfHook the set's stdenv.cc.cc.lib, and no older one"
    if uses(r"^(?:lib)?cuda|nvcc|cudnn") and offers("cudaPackages.backendStdenv"):
        if name_of(finding.cause or "").startswith("python"):
            return f"{goal}: buildPythonPackage.override {{ stdenv = cudaPackages.backendStdenv; }}"
        return f"{goal}: build it with cudaPackages.backendStdenv"
    major = re.search(r"\d+", finding.gets_release or "")
    if major and (compilers(inputs) or uses(r"^stdenv")) and offers("stdenvAdapters.useLibsFrom"):
        old = f"gcc{major[0]}Stdenv"
        if offers(old):
            return f"{goal}: drop its pin, or use stdenvAdapters.useLibsFrom stdenv {old}"
        return f"{goal}: drop its pin, or pass its stdenv to stdenvAdapters.useLibsFrom stdenv"
    return None


def compilers(input_names: Sequence[str]) -> list[str]:
    return sorted({name for name in input_names if _COMPILER.match(name)})


def _environment_fix(finding: Finding) -> str | None:
    needs_glibc = (finding.version or "").startswith("GLIBC_") and finding.via not in FROM_OUTSIDE
    intruder = (finding.required_by if needs_glibc else finding.provider) or finding.required_by
    place = intruder and (
        name_of(intruder) if StorePath.containing(intruder) else os.path.dirname(intruder)
    )
    what = place if needs_glibc or finding.via in FROM_OUTSIDE else name_of(finding.loaded_by or "")
    match finding.cause_kind:
        case CauseKind.WRAPPER:
            return f"take {what} out of the wrapper's variables, and let RUNPATH find the libraries"
        case CauseKind.VARIABLE:
            return (
                f"take {what} out of {finding.cause}: it overrides what each program was built for"
            )
        case CauseKind.PRELOAD_FILE:
            return f"take {what} out of {finding.cause}, or build it from the same nixpkgs"
    return None


def _library(finding: Finding) -> str:
    return (finding.soname or "the library").partition(".so")[0]


def _is_gcc_runtime(finding: Finding) -> bool:
    return (finding.soname or "").startswith((CXX_RUNTIME, "libgcc_s", "libgomp", "libgfortran"))
