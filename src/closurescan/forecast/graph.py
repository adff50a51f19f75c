"""The graph of derivations, and the runtimes that each will link."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import networkx as nx

from closurescan.forecast.mentions import Mention, Outputs
from closurescan.forecast.toolchains import Runtime, Toolchains, Wrapper
from closurescan.model.packages import Package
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
_INPUT_LISTS = _HOST_INPUTS | _MAYBE_TEST_INPUTS | _PROPAGATED
# These name what must stay out of the outputs, or may be in them. They bring nothing in.
_REFERENCE_CHECKS = re.compile(r"(?:dis)?allowedRe(?:ferences|quisites)|outputChecks")
_PATCHES_BINARIES = re.compile(r"auto-?patchelf")
_PYTHON_MODULE = re.compile(r"(?:python|pypy)\d+(?:\.\d+)?-[A-Za-z_]")


@dataclass(slots=True)
class Node:
    """What is kept of one derivation."""

    name: str
    outputs: tuple[str, ...]
    has_stdenv: bool = False
    links: dict[Runtime, str] = field(default_factory=dict)  # each with how it comes to link it
    builds_with: tuple[Wrapper, ...] = ()
    passes_on: tuple[Wrapper, ...] = ()  # to the builds that have it as an input
    maybe_test_inputs: tuple[str, ...] = ()
    native_inputs: tuple[str, ...] = ()  # kept only for what may be a shell
    is_prebuilt: bool = False
    unseen: str | None = None  # why `links` may be incomplete


class DerivationGraph:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.run_time: nx.DiGraph[str] = nx.DiGraph()
        self.toolchains = Toolchains()
        self._outputs = Outputs()

    def add_all(self, derivations: Iterable[Derivation]) -> None:
        """Each derivation must come after its inputs, as Nix lists a closure."""
        for derivation in derivations:
            mentions = self._outputs.mentioned_by(derivation)
            mentions = [m for m in mentions if not _REFERENCE_CHECKS.fullmatch(m.attribute)]
            self._outputs.add(derivation)
            self.toolchains.add(derivation, mentions)
            self._add_node(derivation, mentions)

    def inputs_of(self, package: Package) -> list[str]:
        """Its run-time edges, and the modules that only its own tests import."""
        node = self.nodes[package.drv_path or ""]
        inputs = list(self.run_time.successors(package.drv_path or ""))
        if package.is_shell:
            inputs += node.native_inputs
        if package.interpreter or _PYTHON_MODULE.match(node.name):
            for path in node.maybe_test_inputs:
                other = self.nodes[path]
                if _PYTHON_MODULE.match(other.name) or {*other.outputs} & {*package.test_inputs}:
                    inputs.append(path)
        return list(dict.fromkeys(inputs))

    def _add_node(self, derivation: Derivation, mentions: Sequence[Mention]) -> None:
        path = derivation.path
        node = self.nodes[path] = Node(derivation.name, tuple(derivation.outputs.values()))
        self.run_time.add_node(path)
        if runtime := self.toolchains.runtimes.get(path):
            node.links[runtime] = "its own library"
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

    def _add_links(self, node: Node, mentions: Sequence[Mention]) -> None:
        stdenvs = self.toolchains.stdenvs
        named = (stdenvs.get(m.derivation) for m in mentions if m.attribute == "stdenv")
        stdenv = next(filter(None, named), None)
        node.has_stdenv = stdenv is not None
        if stdenv and stdenv.is_bootstrap:
            return  # nixpkgs makes these few libraries to work under the final compiler.
        own = stdenv.wrapper if stdenv else None
        wrappers = {own: "its stdenv"} if own else {}
        passed_on = []
        for wrapper, mention, how in self._other_wrappers(mentions):
            # A cross compiler builds firmware and the like, which no process here loads.
            if own is None or None in (own.target, wrapper.target) or own.target == wrapper.target:
                wrappers.setdefault(wrapper, how)
            if mention.attribute in _PROPAGATED:
                passed_on.append(wrapper)
        node.builds_with, node.passes_on = tuple(wrappers), tuple(dict.fromkeys(passed_on))
        for wrapper, how in wrappers.items():
            for runtime in wrapper.links:
                node.links.setdefault(runtime, how)
            if not wrapper.is_understood:
                node.unseen = (
                    f"{node.name} is built with {wrapper.name}, whose runtime is not known"
                )
        for mention in mentions:
            if by_path := self._runtime_named(mention):
                node.links.setdefault(by_path, f"{by_path.provider} in {mention.attribute}")

    def _other_wrappers(
        self, mentions: Sequence[Mention]
    ) -> Iterator[tuple[Wrapper, Mention, str]]:
        for mention in mentions:
            if mention.attribute.startswith("depsBuild"):
                continue  # These compile tools for the build itself.
            if wrapper := self.toolchains.wrappers.get(mention.derivation):
                yield wrapper, mention, f"{mention.variable or wrapper.name} in {mention.attribute}"
            elif mention.attribute in _INPUT_LISTS:
                other = self.nodes[mention.derivation]
                for wrapper in other.passes_on:
                    yield wrapper, mention, f"{wrapper.name}, which {other.name} propagates"

    def _runtime_named(self, mention: Mention) -> Runtime | None:
        # As an input, a compiler's main output propagates the one that holds its libraries.
        if mention.attribute in _HOST_INPUTS and mention.output in ("out", "dev"):
            return self.toolchains.runtimes.get(mention.derivation)
        return self.toolchains.runtime_named(mention)


def _runs_tests(derivation: Derivation) -> bool:
    """Whether its tests may run. If not, its native inputs are only build tools."""
    switches = [derivation.attributes.get(name) for name in ("doCheck", "doInstallCheck")]
    return any(switches) or switches == [None, None]
