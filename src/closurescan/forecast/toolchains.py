"""Recognises the parts of nixpkgs' toolchains: runtimes, compiler wrappers and stdenvs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from closurescan.closure.runtimes.releases import gcc_series
from closurescan.forecast.mentions import Mention
from closurescan.nix.derivations import Derivation

LIBSTDCXX, LIBCXX, GLIBC = "libstdc++", "libc++", "glibc"
CUDA, PYTHON = "CUDA", "Python"

# A cross toolchain has its target's triple before the name, or after it.
_TRIPLE = r"\w+-\w+-\w+(?:-\w+)?"
_GCC = re.compile(
    rf"(?:{_TRIPLE}-)?(?:stage-final-)?(?:x?gcc|gfortran|gccgo|gnat|gdc)(?:-debug)?"
    rf"(?:-{_TRIPLE})?-(?P<version>\d+(?:\.\d+)+).*"
)
_LIBCXX = re.compile(rf"libcxx(?:-{_TRIPLE})?-(?P<version>\d+(?:\.\d+)+)")
# What a stdenv gives every build, apart from its compiler.
_BUILD_HELPER = re.compile(r"hook|patchelf|\.sh\Z|bootstrap")
_LINKER_FLAGS = re.compile(r"cc-ldflags|ccLDFlags")
_GLIBC = re.compile(
    rf"glibc(?:-multi|-{_TRIPLE})?-(?P<version>\d+\.\d+)(?:[.-]\d+)*(?:-{_TRIPLE})?"
)


@dataclass(frozen=True)
class Runtime:
    """One release of what a process can have only once: a C or C++ runtime, CUDA, Python or a module."""

    library: str
    version: str
    provider: str = ""  # the name of its derivation
    output: str = ""  # the name of the output that holds the library
    path: str = ""  # that output, or the derivation if the output's path is not known yet

    @cached_property
    def release(self) -> tuple[str, tuple[int, ...]]:
        """Equal for two runtimes that offer the same symbol versions, so that either will do."""
        number = tuple(map(int, re.findall(r"\d+", self.version)))
        if self.library == LIBSTDCXX:
            number = gcc_series(number)
        return self.library, number

    def __str__(self) -> str:
        name = "GCC" if self.library == LIBSTDCXX else self.library
        return f"{name} {self.version}"


@dataclass(frozen=True)
class Wrapper:
    """A compiler as nixpkgs hands it to builds."""

    name: str
    compiler: str
    own_runtime: Runtime | None  # the compiler's, which need not be the one that it links
    links: tuple[Runtime, ...]
    target: str | None  # the platform that it compiles for
    is_understood: bool


@dataclass(frozen=True)
class Stdenv:
    """A standard environment, by its compiler."""

    wrapper: Wrapper | None
    is_bootstrap: bool


class Toolchains:
    """The toolchain parts among the derivations read so far. Each comes after its inputs."""

    def __init__(self) -> None:
        self.runtimes: dict[str, Runtime] = {}
        self.wrappers: dict[str, Wrapper] = {}
        self.stdenvs: dict[str, Stdenv] = {}
        self._gathered: dict[str, Runtime] = {}  # by trees that are put together from others

    def __contains__(self, path: str) -> bool:
        return path in self.runtimes or path in self.wrappers or path in self.stdenvs

    def add(self, derivation: Derivation, mentions: Sequence[Mention]) -> None:
        if "defaultNativeBuildInputs" in derivation.attributes:
            defaults = [m.derivation for m in mentions if m.attribute == "defaultNativeBuildInputs"]
            is_bootstrap = derivation.name.startswith("bootstrap-")
            self.stdenvs[derivation.path] = Stdenv(self._compiler_among(defaults), is_bootstrap)
        elif compiler := _wrapped_compiler(derivation, mentions):
            self.wrappers[derivation.path] = self._wrapper(derivation, compiler, mentions)
        elif runtime := _runtime_built_by(derivation):
            self.runtimes[derivation.path] = runtime
        elif "src" not in derivation.attributes:
            self._note_gathered(derivation, mentions)

    def _note_gathered(self, derivation: Derivation, mentions: Sequence[Mention]) -> None:
        """Note a tree that has a GCC's libraries joined to it, as ROCm's unwrapped compiler has."""
        for mention in mentions:
            if mention.attribute not in ("paths", "buildCommand"):
                continue
            runtime = self._runtime_named(mention) or self._gathered.get(mention.derivation)
            if runtime and runtime.library == LIBSTDCXX:
                self._gathered.setdefault(derivation.path, runtime)

    def _compiler_among(self, defaults: Sequence[str]) -> Wrapper | None:
        """Find a stdenv's compiler. It is listed last, whether or not nixpkgs has wrapped it."""
        for path in defaults:
            if path in self.wrappers:
                return self.wrappers[path]
        if not defaults:
            return None
        name = Derivation.name_at(defaults[-1])
        if _BUILD_HELPER.search(name):
            return None
        runtime = self._gathered.get(defaults[-1])
        links = (runtime,) if runtime else ()
        return Wrapper(name, name, None, links, target=None, is_understood=bool(links))

    def _runtime_named(self, mention: Mention) -> Runtime | None:
        runtime = self.runtimes.get(mention.derivation)
        return runtime if runtime and runtime.output == mention.output else None

    def _wrapper(self, derivation: Derivation, cc: str, mentions: Sequence[Mention]) -> Wrapper:
        first: dict[str, Runtime] = {}  # of each library
        for mention in mentions:
            runtime = self.runtimes.get(mention.derivation)
            if runtime and _is_linked_by_wrapper(mention, runtime):
                first.setdefault(runtime.library, runtime)
        own = self.runtimes.get(cc)
        # The linker takes the first libstdc++ that it finds, whichever compiler is wrapped.
        cxx = first.get(LIBSTDCXX, own)
        if cxx is None or "-stdlib=libc++" in str(derivation.attributes["postFixup"]):
            cxx = first.get(LIBCXX)
        return Wrapper(
            name=derivation.name,
            compiler=Derivation.name_at(cc),
            own_runtime=own,
            links=tuple(runtime for runtime in (cxx, first.get(GLIBC)) if runtime),
            target=derivation.attributes.get("suffixSalt"),
            is_understood=cxx is not None,
        )


def _is_linked_by_wrapper(mention: Mention, runtime: Runtime) -> bool:
    if runtime.library == LIBCXX:
        return True  # Its headers are sign enough.
    if mention.output != runtime.output:
        return False
    return runtime.library == GLIBC or mention.is_linker_folder


def _wrapped_compiler(derivation: Derivation, mentions: Sequence[Mention]) -> str | None:
    """Find the compiler in a wrapper. Hooks have a `cc` too, but their fixup writes no linker flags."""
    script = derivation.attributes.get("postFixup")
    if script is not None and (_LINKER_FLAGS.search(str(script)) or "-wrapper" in derivation.name):
        return next((mention.derivation for mention in mentions if mention.attribute == "cc"), None)
    return None


def _runtime_built_by(derivation: Derivation) -> Runtime | None:
    name = derivation.name
    if found := _GLIBC.fullmatch(name):
        library, output = GLIBC, "out"
    elif found := _LIBCXX.fullmatch(name):
        library, output = LIBCXX, "out"
    elif found := _GCC.fullmatch(name):
        library = LIBSTDCXX
        output = "lib" if "lib" in derivation.output_names else "out"
    else:
        return None
    if "outputHash" in derivation.attributes or name.endswith((".patch", ".diff")):
        return None  # Its sources are named alike.
    path = derivation.outputs.get(output, derivation.path)
    return Runtime(library, found["version"], name, output, path)
