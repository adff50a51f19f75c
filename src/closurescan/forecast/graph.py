"""The graph of derivations, and the runtimes that each will link."""

import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from closurescan.closure.graph import Closure
from closurescan.forecast.mentions import Mention, Outputs
from closurescan.forecast.toolchains import CUDA, LIBCXX, PYTHON, Runtime, Toolchains, Wrapper
from closurescan.model.forecasts import Carrier
from closurescan.model.packages import Package
from closurescan.model.paths import stem_of
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix
from closurescan.nix.derivations import TEST_INPUTS, Derivation, derivations_under, read_derivations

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
_PATCHES_BINARIES = ("autopatchelf", "auto-patchelf")
_PYTHON_MODULE = re.compile(r"(?:python|pypy)(\d+(?:\.\d+)?)t?-[A-Za-z_]")
_CUDA_LIBRARY = re.compile(r"cuda(\d+\.\d+)-(?:cuda_cudart|lib\w+|cudnn|nccl)-.*")
_PYTHON = re.compile(r"(?:python|pypy)\d*(?:-minimal)?-\d")


class Link(NamedTuple):
    """How a derivation comes to link a runtime."""

    how: str
    attribute: str  # of the derivation
    wrapper: Wrapper | None = None
    propagator: str | None = None  # the name of the input that passes the wrapper on
    carrier: Carrier = Carrier.OTHER


@dataclass(slots=True)
class Node:
    """What is kept of one derivation."""

    name: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]  # of every kind
    python: str  # the release of Python that it is a module for, or empty
    stdenv: str | None = None  # its derivation
    links: dict[Runtime, Link] = field(default_factory=dict)
    builds_with: tuple[Wrapper, ...] = ()
    passes_on: tuple[Wrapper, ...] = ()  # to the builds that have it as an input
    maybe_test_inputs: tuple[str, ...] = ()
    native_inputs: tuple[str, ...] = ()  # kept only for what may be a shell
    is_prebuilt: bool = False
    has_program: bool = False
    doubt: str | None = None  # why `links` may be incomplete

    @property
    def is_module(self) -> bool:
        return bool(self.python)

    @property
    def is_native(self) -> bool:
        """Whether others may link against it, and not only import it or run on it."""
        return not (self.is_module or _PYTHON.match(self.name))

    def runtimes(self, library: str) -> list[Runtime]:
        return [runtime for runtime in self.links if runtime.library == library]


class DerivationGraph:
    """Holds the derivations that have been read, and the edges between them."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}  # Each comes after its inputs.
        self.run_time = Closure()  # what can come into the same process as each derivation
        self.propagated = Closure()  # the modules that each module brings along
        self.toolchains = Toolchains()
        self._outputs = Outputs()
        self._cuda: dict[str, Runtime] = {}  # the derivations that hold its libraries
        self._releases: dict[tuple[str, str], dict[str, Runtime]] = {}  # by Python and module

    def read(self, nix: Nix, roots: Iterable[str | None], progress: Progress) -> None:
        """Add what the graph lacks of these derivations and their inputs."""
        wanted = [root for root in roots if root and root not in self.nodes]
        if not wanted:
            return
        # Nix lists each derivation after its inputs.
        unread = [path for path in derivations_under(nix, wanted) if path not in self.nodes]
        stage = progress.stage("reading derivations", len(unread))
        for batch in read_derivations(nix, unread):
            for derivation in batch:
                mentions = self._outputs.mentioned_by(derivation)
                self._outputs.add(derivation)
                self.toolchains.add(derivation, mentions)
                self._add_node(derivation, mentions)
            progress.advance(stage, len(batch))

    def link_modules(self) -> None:
        """Have each module link the releases that it brings of any module that has several.

        Whether one has several is known only once the graph is read.
        """
        contested: dict[str, Runtime] = {}
        for builds in self._releases.values():
            if len(builds) > 1 and len({runtime.release for runtime in builds.values()}) > 1:
                contested |= builds
        for path in self.propagated:
            for other in self.propagated.references(path):
                if other in contested:
                    link = Link(f"{self.nodes[other].name} among its dependencies", _BRINGS)
                    self.nodes[path].links.setdefault(contested[other], link)

    def release_of_module(self, path: str) -> Runtime | None:
        return next((builds[path] for builds in self._releases.values() if path in builds), None)

    def inputs_of(self, package: Package) -> list[str]:
        """List its run-time edges, and the modules that only its own tests import."""
        root = package.drv_path or ""
        node, inputs = self.nodes[root], self.run_time.references(root)
        if package.is_shell:
            inputs += node.native_inputs
        if package.interpreter or node.is_module:
            declared = set(package.test_inputs)
            for path in node.maybe_test_inputs:
                other = self.nodes[path]
                if other.is_module or not declared.isdisjoint(other.outputs):
                    inputs.append(path)
        return list(dict.fromkeys(inputs))

    def _add_node(self, derivation: Derivation, mentions: Sequence[Mention]) -> None:
        path, as_module = derivation.path, _PYTHON_MODULE.match(derivation.name)
        node = self.nodes[path] = Node(
            name=derivation.name,
            outputs=tuple(derivation.outputs.values()),
            inputs=tuple(map(sys.intern, derivation.inputs)),
            python=as_module[1] if as_module else "",
            has_program="NIX_MAIN_PROGRAM" in derivation.attributes,
            doubt=derivation.fault,
        )
        if path in self.toolchains:
            self.run_time.add(path)
            if runtime := self.toolchains.runtimes.get(path):
                node.links[runtime] = Link("its own library", "")
            return
        inputs = [mention for mention in mentions if mention.derivation not in self.toolchains]
        self.run_time.add(path, _named_in(_HOST_INPUTS, inputs))
        if "src" not in derivation.attributes:
            node.native_inputs = _named_in(("nativeBuildInputs", "packages"), inputs)
        if _runs_tests(derivation):
            node.maybe_test_inputs = _named_in(_MAYBE_TEST_INPUTS, inputs)
        node.is_prebuilt = any(
            self.nodes[mention.derivation].name.startswith(_PATCHES_BINARIES) for mention in inputs
        )
        self._add_links(node, mentions)
        self._add_cuda(path, inputs)
        if node.is_module:
            self._add_module(derivation, node, inputs)

    def _add_cuda(self, path: str, inputs: Sequence[Mention]) -> None:
        """Note which CUDA it links. CUDA's own parts, and what joins them, do not choose a release."""
        node = self.nodes[path]
        if found := _CUDA_LIBRARY.fullmatch(node.name):
            self._cuda[path] = Runtime(CUDA, found[1], f"cuda{found[1]}")
        for mention in inputs:
            runtime = self._cuda.get(mention.derivation)
            if runtime is None or mention.attribute not in _HOST_INPUTS:
                continue
            if not node.name.startswith("cuda"):
                how = f"{self.nodes[mention.derivation].name} in {mention.attribute}"
                node.links.setdefault(runtime, Link(how, mention.attribute))
            elif mention.attribute == "paths":
                self._cuda.setdefault(path, runtime)

    def _add_module(self, derivation: Derivation, node: Node, inputs: Sequence[Mention]) -> None:
        # A name may have digits of its own, as extractcode-7z has.
        named = node.name.partition("-")[2]
        version = " ".join(derivation.words("version")) or named.removeprefix(f"{stem_of(named)}-")
        module = named.removesuffix(f"-{version}")
        builds = self._releases.setdefault((node.python, module), {})
        builds[derivation.path] = Runtime(module, version, node.name)

        brought = [path for path in _named_in((_BRINGS,), inputs) if self.nodes[path].is_module]
        self.propagated.add(derivation.path, brought)
        for path in brought:
            other = self.nodes[path]
            if other.python != node.python:
                link = Link(f"{other.name} among its dependencies", _BRINGS)
                for release in (node.python, other.python):
                    node.links.setdefault(Runtime(PYTHON, release, f"python{release}"), link)

    def _add_links(self, node: Node, mentions: Sequence[Mention]) -> None:
        stdenvs = self.toolchains.stdenvs
        node.stdenv = next((p for p in _named_in(("stdenv",), mentions) if p in stdenvs), None)
        own = None
        if node.stdenv:
            if stdenvs[node.stdenv].is_bootstrap:
                return  # nixpkgs makes these few libraries to work under the final compiler.
            own = stdenvs[node.stdenv].wrapper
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
                node.doubt = f"{node.name} is built with {wrapper.name}, whose runtime is not known"
        for mention in mentions:
            named = self.toolchains.runtimes.get(mention.derivation)
            # A package that GCC builds may take libc++ for its headers alone.
            if named and named.library != LIBCXX and _brings_library(mention, named):
                how = f"{named.provider} in {mention.attribute}"
                link = Link(how, mention.attribute, carrier=Carrier.of(named.provider))
                node.links.setdefault(named, link)

    def _other_wrappers(self, mentions: Sequence[Mention]) -> Iterator[tuple[Wrapper, Link]]:
        for mention in mentions:
            if wrapper := self.toolchains.wrappers.get(mention.derivation):
                if mention.attribute.startswith("depsBuild"):
                    continue  # These compile tools for the build itself.
                how = f"{mention.variable or wrapper.name} in {mention.attribute}"
                yield wrapper, Link(how, mention.attribute, wrapper, None, Carrier.of(wrapper.name))
            elif mention.attribute in _INPUT_LISTS:
                other = self.nodes[mention.derivation]
                for wrapper in other.passes_on:
                    how = f"{wrapper.name}, which {other.name} propagates"
                    carrier = Carrier.of(wrapper.name)
                    yield wrapper, Link(how, mention.attribute, wrapper, other.name, carrier)


def _named_in(attributes: Container[str], mentions: Iterable[Mention]) -> tuple[str, ...]:
    return tuple(mention.derivation for mention in mentions if mention.attribute in attributes)


def _brings_library(mention: Mention, runtime: Runtime) -> bool:
    # As an input, a compiler's main output propagates the one that holds its libraries.
    is_main_input = mention.attribute in _HOST_INPUTS and mention.output in ("out", "dev")
    return is_main_input or mention.output == runtime.output


def _runs_tests(derivation: Derivation) -> bool:
    """Whether its tests may run. If not, its native inputs are only build tools."""
    switches = [derivation.attributes.get(name) for name in ("doCheck", "doInstallCheck")]
    return any(switches) or switches == [None, None]
