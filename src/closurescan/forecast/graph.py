"""The graph of derivations, and the runtimes that each will link."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from closurescan.forecast.mentions import Mention, Outputs
from closurescan.forecast.toolchains import CUDA, LIBCXX, PYTHON, Runtime, Toolchains, Wrapper
from closurescan.model.packages import Package
from closurescan.model.paths import stem_of
from closurescan.nix.derivations import TEST_INPUTS, Derivation

# What these name can end up in the same process as the derivation's own files.
_HOST_INPUTS = frozenset(
    {
        *("buildInputs", "propagatedBuildInputs", "depsHostHost", "depsHostHostPropagated"),
        *("pythonPath", "pythonModule", "requiredPythonModules", "runtimeDependencies"),
        *("paths", "pkgs", "chosenOutputs"),  # the members of an environment
    }
)
# mkDerivation merges the test inputs into the native ones.
_MAYBE_TEST_INPUTS = frozenset({"nativeBuildInputs", *TEST_INPUTS})
_PROPAGATED = frozenset({"propagatedBuildInputs", "propagatedNativeBuildInputs"})
_BRINGS = "propagatedBuildInputs"
_INPUT_LISTS = _HOST_INPUTS | _MAYBE_TEST_INPUTS | _PROPAGATED
# These name what must stay out of the outputs, or may be in them. They bring nothing in.
_REFERENCE_CHECKS = re.compile(r"(?:dis)?allowedRe(?:ferences|quisites)|outputChecks")
_PATCHES_BINARIES = re.compile(r"auto-?patchelf")
_PYTHON_MODULE = re.compile(r"(?:python|pypy)(\d+(?:\.\d+)?)t?-[A-Za-z_]")
_CUDA_LIBRARY = re.compile(r"cuda(\d+\.\d+)-(?:cuda_cudart|lib\w+|cudnn|nccl)-.*")
_PYTHON = re.compile(r"(?:python|pypy)\d*(?:-minimal)?-\d")


class Link(NamedTuple):
    """How a derivation comes to link a runtime."""

    how: str
    attribute: str  # of the derivation
    wrapper: Wrapper | None = None
    propagator: str | None = None  # the name of the input that passes the wrapper on


@dataclass(slots=True)
class Node:
    """What is kept of one derivation."""

    name: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]  # of every kind
    stdenv: str | None = None  # its derivation
    links: dict[Runtime, Link] = field(default_factory=dict)
    builds_with: tuple[Wrapper, ...] = ()
    passes_on: tuple[Wrapper, ...] = ()  # to the builds that have it as an input
    maybe_test_inputs: tuple[str, ...] = ()
    native_inputs: tuple[str, ...] = ()  # kept only for what may be a shell
    is_prebuilt: bool = False
    has_program: bool = False
    unseen: str | None = None  # why `links` may be incomplete

    @property
    def is_module(self) -> bool:
        return _PYTHON_MODULE.match(self.name) is not None

    @property
    def python(self) -> str:
        """The release of Python that a module is for."""
        found = _PYTHON_MODULE.match(self.name)
        return found[1] if found else ""

    @property
    def is_native(self) -> bool:
        """Whether others may link against it, and not only import it or run on it."""
        return not (self.is_module or _PYTHON.match(self.name))

    def runtimes(self, library: str) -> list[Runtime]:
        return [runtime for runtime in self.links if runtime.library == library]


class DerivationGraph:
    """Holds the derivations that have been read, and their run-time edges."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.run_time: nx.DiGraph[str] = nx.DiGraph()
        self.toolchains = Toolchains()
        self._outputs = Outputs()
        self._propagated: dict[str, list[str]] = {}  # the modules that each module brings along
        self._releases: dict[tuple[str, str], dict[str, Runtime]] = {}  # by Python and module
        self._linked_at = 0

    def add_all(self, derivations: Iterable[Derivation]) -> None:
        """Each derivation must come after its inputs, as Nix lists a closure."""
        for derivation in derivations:
            mentions = self._outputs.mentioned_by(derivation)
            mentions = [m for m in mentions if not _REFERENCE_CHECKS.fullmatch(m.attribute)]
            self._outputs.add(derivation)
            self.toolchains.add(derivation, mentions)
            self._add_node(derivation, mentions)

    def link_modules(self) -> bool:
        """Have each module link the releases that it brings of any module that has several.

        Whether one has several is known only once the graph is read. Tell whether it has grown.
        """
        if self._linked_at == len(self.nodes):
            return False
        self._linked_at = len(self.nodes)
        contested: dict[str, Runtime] = {}
        for builds in self._releases.values():
            if len({runtime.release for runtime in builds.values()}) > 1:
                contested |= builds
        for path, brought in self._propagated.items():
            for other in filter(contested.__contains__, brought):
                link = Link(f"{self.nodes[other].name} among its dependencies", _BRINGS)
                self.nodes[path].links.setdefault(contested[other], link)
        return True

    def brings(self, path: str, other: str) -> bool:
        return other in self._propagated.get(path, ())

    def inputs_of(self, package: Package) -> list[str]:
        """Its run-time edges, and the modules that only its own tests import."""
        node = self.nodes[package.drv_path or ""]
        inputs = list(self.run_time.successors(package.drv_path or ""))
        if package.is_shell:
            inputs += node.native_inputs
        if package.interpreter or node.is_module:
            for path in node.maybe_test_inputs:
                other = self.nodes[path]
                if other.is_module or {*other.outputs} & {*package.test_inputs}:
                    inputs.append(path)
        return list(dict.fromkeys(inputs))

    def _add_node(self, derivation: Derivation, mentions: Sequence[Mention]) -> None:
        path = derivation.path
        needed = tuple(map(sys.intern, derivation.inputs))
        node = self.nodes[path] = Node(derivation.name, tuple(derivation.outputs.values()), needed)
        node.unseen = derivation.fault
        node.has_program = "NIX_MAIN_PROGRAM" in derivation.attributes
        self.run_time.add_node(path)
        if runtime := self.toolchains.runtimes.get(path):
            node.links[runtime] = Link("its own library", "")
        if path in self.toolchains:
            return
        inputs = [m for m in mentions if m.derivation not in self.toolchains]
        hosted = (m.derivation for m in inputs if m.attribute in _HOST_INPUTS)
        self.run_time.add_edges_from((path, other) for other in hosted)
        if "src" not in derivation.attributes:
            native = (m for m in inputs if m.attribute in ("nativeBuildInputs", "packages"))
            node.native_inputs = tuple(mention.derivation for mention in native)
        if _runs_tests(derivation):
            tested = (m.derivation for m in inputs if m.attribute in _MAYBE_TEST_INPUTS)
            node.maybe_test_inputs = tuple(tested)
        node.is_prebuilt = any(
            _PATCHES_BINARIES.match(self.nodes[m.derivation].name) for m in inputs
        )
        self._add_links(node, mentions)
        self._add_cuda(node, inputs)
        if node.is_module:
            self._add_module(derivation, node, inputs)

    def _add_cuda(self, node: Node, inputs: Sequence[Mention]) -> None:
        if node.name.startswith("cuda"):
            return  # The parts of one release of CUDA are not what chooses it.
        for mention in inputs:
            other = self.nodes[mention.derivation]
            found = _CUDA_LIBRARY.fullmatch(other.name)
            if found and mention.attribute in _HOST_INPUTS:
                runtime = Runtime(CUDA, found[1], f"cuda{found[1]}", "", "")
                link = Link(f"{other.name} in {mention.attribute}", mention.attribute)
                node.links.setdefault(runtime, link)

    def _add_module(self, derivation: Derivation, node: Node, inputs: Sequence[Mention]) -> None:
        path = derivation.path
        brought = [m.derivation for m in inputs if m.attribute == _BRINGS]
        self._propagated[path] = [other for other in brought if self.nodes[other].is_module]
        # A name may have digits of its own, as extractcode-7z has.
        named = node.name.partition("-")[2]
        version = " ".join(derivation.words("version")) or named.removeprefix(f"{stem_of(named)}-")
        module = named.removesuffix(f"-{version}")
        runtime = Runtime(module, version, node.name, "", "")
        self._releases.setdefault((node.python, module), {})[path] = runtime
        for other in (self.nodes[each] for each in self._propagated[path]):
            if other.python != node.python:
                how = f"{other.name} among its dependencies"
                for release in (node.python, other.python):
                    runtime = Runtime(PYTHON, release, f"python{release}", "", "")
                    node.links.setdefault(runtime, Link(how, _BRINGS))

    def _add_links(self, node: Node, mentions: Sequence[Mention]) -> None:
        stdenvs = self.toolchains.stdenvs
        named = (m.derivation for m in mentions if m.attribute == "stdenv")
        node.stdenv = next((path for path in named if path in stdenvs), None)
        stdenv = stdenvs.get(node.stdenv or "")
        if stdenv and stdenv.is_bootstrap:
            return  # nixpkgs makes these few libraries to work under the final compiler.
        own = stdenv.wrapper if stdenv else None
        wrappers = {own: Link("its stdenv", "stdenv", own)} if own else {}
        passed_on = []
        for wrapper, link in self._other_wrappers(mentions):
            # A cross compiler builds firmware and the like, which no process here loads.
            if own is None or None in (own.target, wrapper.target) or own.target == wrapper.target:
                wrappers.setdefault(wrapper, link)
            if link.attribute in _PROPAGATED:
                passed_on.append(wrapper)
        node.builds_with, node.passes_on = tuple(wrappers), tuple(dict.fromkeys(passed_on))
        for wrapper, link in wrappers.items():
            for runtime in wrapper.links:
                node.links.setdefault(runtime, link)
            if not wrapper.is_understood:
                node.unseen = (
                    f"{node.name} is built with {wrapper.name}, whose runtime is not known"
                )
        for mention in mentions:
            # A package that GCC builds may take libc++ for its headers alone.
            if (by_path := self._runtime_named(mention)) and by_path.library != LIBCXX:
                how = f"{by_path.provider} in {mention.attribute}"
                node.links.setdefault(by_path, Link(how, mention.attribute))

    def _other_wrappers(self, mentions: Sequence[Mention]) -> Iterator[tuple[Wrapper, Link]]:
        for mention in mentions:
            if mention.attribute.startswith("depsBuild"):
                continue  # These compile tools for the build itself.
            if wrapper := self.toolchains.wrappers.get(mention.derivation):
                how = f"{mention.variable or wrapper.name} in {mention.attribute}"
                yield wrapper, Link(how, mention.attribute, wrapper)
            elif mention.attribute in _INPUT_LISTS:
                other = self.nodes[mention.derivation]
                for wrapper in other.passes_on:
                    how = f"{wrapper.name}, which {other.name} propagates"
                    yield wrapper, Link(how, mention.attribute, wrapper, other.name)

    def _runtime_named(self, mention: Mention) -> Runtime | None:
        # As an input, a compiler's main output propagates the one that holds its libraries.
        if mention.attribute in _HOST_INPUTS and mention.output in ("out", "dev"):
            return self.toolchains.runtimes.get(mention.derivation)
        return self.toolchains.runtime_named(mention)


def _runs_tests(derivation: Derivation) -> bool:
    """Whether its tests may run. If not, its native inputs are only build tools."""
    switches = [derivation.attributes.get(name) for name in ("doCheck", "doInstallCheck")]
    return any(switches) or switches == [None, None]
