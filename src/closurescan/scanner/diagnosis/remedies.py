"""Each fix in words, in nixpkgs' idiom."""

from dataclasses import dataclass
from enum import Enum

_RELINK = "link {cause} against the set's {wanted}: "
_ADD = "add {place} to the dependencies of {victim}"


class Remedy(Enum):
    """Each kind of fix, in words with places for names."""

    CLEAR_EXECUTABLE_STACK = (
        "link {victim} with -z noexecstack, or run patchelf --clear-execstack on it"
    )
    DYNAMIC_TLS = (
        "build {victim} with -ftls-model=global-dynamic, or load it at start-up with LD_PRELOAD"
    )
    SHRINK = (
        "keep the library under 2 GiB: build for fewer GPU architectures, compress the GPU code,"
        " split it, or use -mcmodel=medium"
    )
    REPLACE_FILE = "replace the file; if it is in the store, run nix store repair on its path"
    LEAVE_WRAPPER = (
        "take {place} out of the wrapper's variables, and let RUNPATH find the libraries"
    )
    LEAVE_VARIABLE = "take {place} out of {cause}: it overrides what each program was built for"
    LEAVE_PRELOAD_FILE = "take {place} out of {cause}, or build it from the same nixpkgs"
    PATCH_SOURCE = (
        "patch the full path of {library} into {victim}'s source (substituteInPlace), or else put"
        " its folder on LD_LIBRARY_PATH"
    )
    ADD_MODULE = _ADD
    LEAVE_PYTHONPATH = "keep {place} off PYTHONPATH: its packages are for another Python"
    REBUILD_FOR_PYTHON = "take {victim} from the package set of the Python that imports it"
    ONE_RELEASE = "build {victim} and {cause} against one release of {library}"
    READ_ERROR = "mend or update {cause}, whose own code raises the error"
    READ_LOG = "mend or update {cause}; nix log shows the whole of its failed build"
    DEBUG_CRASH = (
        "rebuild {cause} against the libraries that it gets; if it still crashes, debug it with gdb"
    )
    PATH_FOR_SOURCE = (
        "put the folder of {library} on LD_LIBRARY_PATH for this Python alone, or patch its full"
        " path into {victim}'s source"
    )
    PATH_FOR_PROGRAM = (
        "put the lib folder of {place} on LD_LIBRARY_PATH for this program alone, through a wrapper;"
        " or add them to the file with patchelf --add-rpath"
    )
    ADD_TO_NIX_LD = "add {place} to programs.nix-ld.libraries"
    NEWER_IN_NIX_LD = "put a newer {wanted} first in programs.nix-ld.libraries"
    REAL_LOADER = (
        "use nixpkgs' build of {victim}, or give it a real loader: patchelf --set-interpreter"
        " (autoPatchelfHook in a derivation), programs.nix-ld.enable, or buildFHSEnv"
    )
    LEAVE_TO_DRIVER = (
        "{library} comes with the machine's driver, and no package has it: list it in"
        " autoPatchelfIgnoreMissingDeps, and add autoAddDriverRunpath to nativeBuildInputs"
    )
    PATH_TO_DRIVER = (
        "{library} comes with the machine's driver: put /run/opengl-driver/lib on LD_LIBRARY_PATH"
    )
    OLD_SONAME = (
        "give {victim} the release that has {library}, or a build of it made for {place};"
        " a link under the old name works only if the two are compatible"
    )
    MATCH_WORD_SIZE = (
        "supply {library} in the program's word size (pkgsi686Linux has the 32-bit builds, and"
        " hardware.graphics.enable32Bit the drivers)"
    )
    MATCH_RELEASE = (
        "{victim} was built for another release of {library}, older or newer: give it exactly that"
        " release, or rebuild it against this one"
    )
    AVOID_HOST_LIBRARY = (
        "take {victim} from nixpkgs, not from the host; or link it and all that it needs into one"
        " folder, and put only that on LD_LIBRARY_PATH"
    )
    BUILD_FOR_GLIBC = "{victim} was built for musl: take a build for glibc"
    PATCH_LOADER = "give {victim} a loader and libraries that exist (autoPatchelfHook does that)"
    PATCH_RUNPATH = (
        "put {library} on {victim}'s RUNPATH: autoPatchelfHook, with {place} in buildInputs"
    )
    MATCH_STRING_ABI = (
        "build {victim} with the same -D_GLIBCXX_USE_CXX11_ABI as the library that it uses"
    )
    MATCH_HOST_STDENV = (
        "build {victim} with the stdenv of {cause}, which loads it; or update {cause}"
    )
    ONE_REVISION = (
        "the program decides glibc for all that it loads: take {cause} and {victim} from one"
        ' nixpkgs revision (in a flake, inputs.<name>.inputs.nixpkgs.follows = "nixpkgs")'
    )
    LINK_DEFINER = "link {victim} against the library that defines the symbol"
    UNBUNDLE = "remove the copy of {library} that {cause} bundles, and link it against the set's"
    LOAD_NEWER = "make {cause} load a newer {wanted}, or build {victim} against the older one"
    DROP_PIN = _RELINK + "drop its pin on the older one"
    USE_LIBS_FROM = _RELINK + "drop its pin, or use stdenvAdapters.useLibsFrom stdenv {stdenv}"
    BAZEL_LINKER_FLAGS = (
        _RELINK + "Bazel ignores stdenv's, so add -L${{stdenv.cc.cc.lib}}/lib to NIX_LDFLAGS"
    )
    PATCH_TO_SET_RUNTIME = (
        _RELINK + "give autoPatchelfHook the set's stdenv.cc.cc.lib, and no older one"
    )
    CUDA_STDENV = _RELINK + "build it with cudaPackages.backendStdenv"
    CUDA_PYTHON_STDENV = (
        _RELINK + "buildPythonPackage.override {{ stdenv = cudaPackages.backendStdenv; }}"
    )
    STRIP_FIRST = "strip {library} before patchelf changes it, or not at all (dontStrip = true)"
    LEAVE_STUBS = (
        "take the stubs folder off the RUNPATH (removeStubsFromRunpath), and add the"
        " real library's (autoAddDriverRunpath for a driver)"
    )
    HIDE_COPY = (
        "build {victim} against the release of {library} that {cause} holds, or have {cause} hide"
        " its copy (-Wl,--exclude-libs,ALL) or link the shared one"
    )
    LINK_SHARED_RUNTIME = (
        "link {victim} against the shared {library} (drop -static-libstdc++), or hide its copy"
        " (-Wl,--exclude-libs,ALL)"
    )
    ADD_REQUIREMENT = (
        "add {library} to the dependencies of {victim}; or list it in pythonRemoveDeps, if it is"
        " not really needed"
    )
    RELAX_REQUIREMENT = (
        'update {victim}; or, if it works with this release, set pythonRelaxDeps = [ "{library}" ]'
    )
    ONE_PYTHON_PACKAGE = (
        "give all the dependencies of {victim} one {library}: drop the override or the versioned"
        " attribute that brings the other"
    )
    SAME_LIBRARIES = "build {victim} against the same releases of its libraries as {other}"
    HOST_GLIBC = (
        "this glibc is the machine's own, and too old for {victim}: keep that out of the machine's"
        " programs (LD_LIBRARY_PATH, LD_PRELOAD, plugins), or take those from the same nixpkgs"
    )
    OLDER_GLIBC = (
        "build {victim} against this machine's glibc, or run it on a system with {release} or later"
    )
    DROP_MARKER = "load {victim} only into programs on {release} or later, or build it with {place}"
    REBUILD_AGAINST = (
        "{victim} was built for another release of {other}: rebuild it against this one"
    )
    REBUILD_CXX = (
        "{victim} was built for another release of the library that should define the symbol:"
        " rebuild it against the one that it gets"
    )
    EITHER_STRING_ABI = (
        "rebuild {victim} against the release of the library that it gets, and with the same"
        " -D_GLIBCXX_USE_CXX11_ABI"
    )
    CALL_WHAT_IS_THERE = (
        "{victim} was written for another release of {library}: give it that release, or update it"
    )
    NAME_THE_LIBRARY = (
        "{victim} has not found its library, and so looks in Python itself: patch the library's full"
        " path into its source"
    )
    UPDATE_FOR_PYTHON = (
        "{victim} uses something that this Python does not have: update or patch it, or take it from"
        " the package set of the Python that it was made for"
    )
    DELETE_LEFTOVER = "delete {place}, which an earlier release left behind"
    MATCH_PACKAGES = (
        "{victim} was made for another release of {other}: update or rebuild {victim}, or give it"
        " the release of {other} that it expects"
    )
    MOVE_TO_DEPENDENCIES = (
        _ADD + ": it is only among the build and test inputs, which is why the build passed"
    )
    BRING_HOST = (
        "{victim} expects its users to bring {place}: add that to the dependencies of the package"
        " that imports {victim}"
    )
    WRAP_WITH_DEPENDENCIES = (
        "{place} is a dependency of {victim} already, but its programs are not given it: a dev"
        " output hides the dependencies from wrapPythonPrograms, so list them in pythonPath too"
    )
    MEND_DEPENDENCY = (
        "{place} is a dependency of {victim} already, but this build of it has no {library}:"
        " update {victim}, or give it the release that it expects"
    )
    INSTALL_MODULE = "{victim} needs {library}: install the package that has it"
    REPLACE_DROPPED_MODULE = (
        "Python {release} has dropped {library} from its standard library: update or patch {victim},"
        " or add {place} to its dependencies"
    )
    SHIP_MODULE = (
        "{victim} does not install its own {library}: see that its build makes that module or"
        " extension, and installs it"
    )
    MEND_IMPORT_NAME = (
        "nothing installs {library}: correct that name where it is asked for (pythonImportsCheck),"
        " or see that the build installs it"
    )
    LEAVE_SOURCE_TREE = (
        "the source tree lacks the built {library}, and may hide the installed package: remove its"
        " folder in preCheck, or run the tests from elsewhere"
    )
    PATCH_SHEBANG = (
        "give the script an interpreter from the store in place of {library}: put that in"
        " buildInputs, so that patchShebangs finds it"
    )
    ADD_TYPELIB = (
        "put the typelib {library} on the wrapper's GI_TYPELIB_PATH: add its library to buildInputs,"
        " with gobject-introspection and wrapGAppsHook3 (or 4) in nativeBuildInputs"
    )
    ADD_SCHEMA = (
        "put the schema {library} on the wrapper's XDG_DATA_DIRS: install and compile it, or add its"
        " package to buildInputs, with glib and wrapGAppsHook3 (or 4) in nativeBuildInputs"
    )
    ADD_QT_PLUGIN = (
        "put the {library} plugin on the wrapper's QT_PLUGIN_PATH: wrapQtAppsHook does that, with"
        " qtbase in buildInputs, and qtwayland for Wayland"
    )
    WRITE_ELSEWHERE = (
        "the store is read-only: make {library} during the build, or patch {victim} to write under"
        " $XDG_CACHE_HOME or $XDG_STATE_HOME"
    )
    REGENERATE = (
        "regenerate the generated code of {victim} during its build, with the set's generator;"
        " or give it the release of the runtime that the code was made for"
    )
    ADD_NODE_MODULE = (
        "install {library} in the node_modules of {victim}: see that it is built, and is among the"
        " dependencies that are not pruned (dontNpmPrune keeps them all)"
    )
    ADD_PERL_MODULE = (
        "add the Perl package that has {library} to the script's path: perl.withPackages, or"
        " wrapProgram --prefix PERL5LIB with perlPackages.makeFullPerlPath"
    )
    ADD_GEM = "add the gem that has {library} to the Gemfile of {victim}, and run bundix again"
    ADD_LUA_MODULE = (
        "add the Lua package that has {library} to the script's path: lua.withPackages, or"
        " propagatedBuildInputs with wrapLuaPrograms"
    )
    ADD_TO_BUILD = "add {place} to build-system"
    ADD_TO_TESTS = "add {place} to nativeCheckInputs"
    ADD_OR_MATCH = (
        _ADD + "; if that should be {other}, then {victim} was made for another release of {other}"
    )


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
    other: str | None = None  # the package that the victim does not fit

    @property
    def words(self) -> str:
        names = vars(self) | {
            "wanted": f"{self.library} ({self.release})" if self.release else self.library,
            "release": self.release or "a newer glibc",
            "place": self.place or f"the package of {self.library}",
            "stdenv": self.stdenv or "on its own stdenv",
        }
        return str(self.remedy.value).format_map(names)
