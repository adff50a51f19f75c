"""Each fix in words, in nixpkgs' idiom."""

from dataclasses import replace

from closurescan.diagnosis.fixes import Circumstances, Fix, Remedy, decide_fix
from closurescan.model.results import Finding

_RELINK = "link {cause} against the set's {wanted}: "
_SENTENCES = {
    Remedy.CLEAR_EXECUTABLE_STACK: (
        "link {victim} with -z noexecstack, or run patchelf --clear-execstack on it"
    ),
    Remedy.DYNAMIC_TLS: (
        "build {victim} with -ftls-model=global-dynamic, or load it at start-up with LD_PRELOAD"
    ),
    Remedy.SHRINK: (
        "keep the library under 2 GiB: build for fewer GPU architectures, compress the GPU code,"
        " split it, or use -mcmodel=medium"
    ),
    Remedy.REPLACE_FILE: "replace the file; if it is in the store, run nix store repair on its path",
    Remedy.LEAVE_WRAPPER: (
        "take {place} out of the wrapper's variables, and let RUNPATH find the libraries"
    ),
    Remedy.LEAVE_VARIABLE: (
        "take {place} out of {cause}: it overrides what each program was built for"
    ),
    Remedy.LEAVE_PRELOAD_FILE: "take {place} out of {cause}, or build it from the same nixpkgs",
    Remedy.PATCH_SOURCE: (
        "patch the full path of {library} into {victim}'s source (substituteInPlace), or else put"
        " its folder on LD_LIBRARY_PATH"
    ),
    Remedy.ADD_MODULE: "add the package that has {library} to {victim}'s dependencies, or mend the name",
    Remedy.LEAVE_PYTHONPATH: "keep {place} off PYTHONPATH: its packages are for another Python",
    Remedy.REBUILD_FOR_PYTHON: "take {victim} from the package set of the Python that imports it",
    Remedy.ONE_RELEASE: "build {victim} and {cause} against one release of {library}",
    Remedy.READ_ERROR: "mend {cause}, or give it the releases of its dependencies that it expects",
    Remedy.DEBUG_CRASH: (
        "rebuild {cause} against the libraries that it gets; python -X faulthandler shows the line"
    ),
    Remedy.PATH_FOR_SOURCE: (
        "put the folder of {library} on LD_LIBRARY_PATH for this Python alone, or patch its full"
        " path into {victim}'s source"
    ),
    Remedy.PATH_FOR_PROGRAM: (
        "put the libraries of {place} on LD_LIBRARY_PATH for this program alone, through a wrapper;"
        " or add them to the file with patchelf --add-rpath"
    ),
    Remedy.ADD_TO_NIX_LD: "add {place} to programs.nix-ld.libraries",
    Remedy.NEWER_IN_NIX_LD: "put a newer {wanted} first in programs.nix-ld.libraries",
    Remedy.REAL_LOADER: (
        "use nixpkgs' build of {victim}, or give it a real loader: patchelf --set-interpreter"
        " (autoPatchelfHook in a derivation), programs.nix-ld.enable, or buildFHSEnv"
    ),
    Remedy.LEAVE_TO_DRIVER: (
        "{library} comes with the machine's driver, and no package has it: list it in"
        " autoPatchelfIgnoreMissingDeps, and add autoAddDriverRunpath to nativeBuildInputs"
    ),
    Remedy.PATH_TO_DRIVER: (
        "{library} comes with the machine's driver: put /run/opengl-driver/lib on LD_LIBRARY_PATH"
    ),
    Remedy.OLD_SONAME: (
        "give {victim} the release that has {library}, or a build of it made for {place};"
        " a link under the old name works only if the two are compatible"
    ),
    Remedy.MATCH_WORD_SIZE: (
        "supply {library} in the program's word size (pkgsi686Linux has the 32-bit builds, and"
        " hardware.graphics.enable32Bit the drivers)"
    ),
    Remedy.MATCH_RELEASE: (
        "{victim} was built for another release of {library}, older or newer: give it exactly that"
        " release, or rebuild it against this one"
    ),
    Remedy.AVOID_HOST_LIBRARY: (
        "take {victim} from nixpkgs, not from the host; or link it and all that it needs into one"
        " folder, and put only that on LD_LIBRARY_PATH"
    ),
    Remedy.BUILD_FOR_GLIBC: "{victim} was built for musl: take a build for glibc",
    Remedy.PATCH_LOADER: (
        "give {victim} a loader and libraries that exist (autoPatchelfHook does that)"
    ),
    Remedy.PATCH_RUNPATH: (
        "put {library} on {victim}'s RUNPATH: autoPatchelfHook, with {place} in buildInputs"
    ),
    Remedy.MATCH_STRING_ABI: (
        "build {victim} with the same -D_GLIBCXX_USE_CXX11_ABI as the library that it uses"
    ),
    Remedy.MATCH_HOST_STDENV: (
        "build {victim} with the stdenv of {cause}, which loads it; or update {cause}"
    ),
    Remedy.ONE_REVISION: (
        "the program decides glibc for all that it loads: take {cause} and {victim} from one"
        ' nixpkgs revision (in a flake, inputs.<name>.inputs.nixpkgs.follows = "nixpkgs")'
    ),
    Remedy.LINK_DEFINER: "link {victim} against the library that defines the symbol",
    Remedy.UNBUNDLE: (
        "remove the copy of {library} that {cause} bundles, and link it against the set's"
    ),
    Remedy.LOAD_NEWER: "make {cause} load a newer {wanted}, or build {victim} against the older one",
    Remedy.DROP_PIN: _RELINK + "drop its pin on the older one",
    Remedy.USE_LIBS_FROM: _RELINK
    + "drop its pin, or use stdenvAdapters.useLibsFrom stdenv {stdenv}",
    Remedy.BAZEL_LINKER_FLAGS: (
        _RELINK + "Bazel ignores stdenv's, so add -L${{stdenv.cc.cc.lib}}/lib to NIX_LDFLAGS"
    ),
    Remedy.PATCH_TO_SET_RUNTIME: (
        _RELINK + "give autoPatchelfHook the set's stdenv.cc.cc.lib, and no older one"
    ),
    Remedy.CUDA_STDENV: _RELINK + "build it with cudaPackages.backendStdenv",
    Remedy.CUDA_PYTHON_STDENV: (
        _RELINK + "buildPythonPackage.override {{ stdenv = cudaPackages.backendStdenv; }}"
    ),
}


def fix_words(fix: Fix) -> str:
    return _SENTENCES[fix.remedy].format(
        victim=fix.victim,
        cause=fix.cause,
        library=fix.library,
        wanted=f"{fix.library} ({fix.release})" if fix.release else fix.library,
        place=fix.place or f"the package of {fix.library}",
        stdenv=fix.stdenv or "on its own stdenv",
    )


def with_fix(finding: Finding, known: Circumstances | None = None) -> Finding:
    return replace(finding, fix=fix_words(decide_fix(finding, known or Circumstances())))
