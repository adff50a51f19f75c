"""Forecasts packages: reads their derivations, and finds out where each cause is defined."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from closurescan.errors import TimeLimitError, UnreadableError
from closurescan.forecast.compilers import toolchains_in
from closurescan.forecast.graph import DerivationGraph, Node
from closurescan.forecast.outlooks import Outlooks
from closurescan.forecast.toolchains import CUDA, Runtime
from closurescan.model.forecasts import ForecastCause, Outlook, Toolchain
from closurescan.model.packages import Package, Shell
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast
from closurescan.nix.command import Nix, NixError
from closurescan.nix.definitions import Definitions
from closurescan.nix.evaluate import line_that_sets
from closurescan.nix.installable import Installable
from closurescan.scanner.blame import CauseLocator
from closurescan.scanner.targets import Resolved, define_all


class Forecaster:
    """Reads the derivations of packages, and forecasts them."""

    def __init__(
        self, nix: Nix, definitions: Definitions, progress: Progress, graph: DerivationGraph | None
    ) -> None:
        self._nix = nix
        self._definitions = definitions
        self._progress = progress
        self._graph = graph or DerivationGraph()
        self._outlooks = Outlooks(self._graph)
        self.locator = CauseLocator(nix, self._graph, definitions, progress)

    def forecast(
        self,
        resolved: Sequence[Resolved],
        is_news: Callable[[str, Forecast], bool] = lambda _target, _forecast: True,
    ) -> dict[str, Forecast]:
        """Forecast each target, and find where its causes are defined and pinned."""
        define_all(resolved, self._definitions)
        forecasts = self.outlooks(resolved)
        exposures: list[tuple[ForecastCause, Installable]] = []
        for package, source in resolved:
            forecast = forecasts[package.target]
            if is_news(package.target, forecast) and source:
                exposures += [(cause, source) for cause in forecast.causes]
        self.locator.investigate(exposures)
        for package, _ in resolved:
            forecast = forecasts[package.target]
            if forecast.causes:
                located = self.locator.attributed(forecast.causes)
                causes = tuple(_in_shell(cause, package.shell) for cause in located)
                forecasts[package.target] = replace(forecast, causes=causes)
        return forecasts

    def outlooks(self, resolved: Sequence[Resolved]) -> dict[str, Forecast]:
        """Forecast each target from derivations alone. If those cannot be read, it is `unknown`."""
        failure = "its derivation is not known: name it by its attribute"
        roots = [package.drv_path for package, _ in resolved if not package.is_for_darwin]
        try:
            self._graph.read(self._nix, roots, self._progress)
        except (NixError, TimeLimitError, UnreadableError) as error:
            failure = f"its derivations could not be read: {error}"
        forecasts = {}
        for package, source in resolved:
            if package.is_for_darwin:
                forecast = Forecast(Outlook.UNKNOWN, reason="only Linux's runtimes are forecast")
            elif package.drv_path in self._graph.nodes:
                forecast = self._outlooks.forecast(package, partial(self._default_around, source))
            else:
                forecast = Forecast(Outlook.UNKNOWN, reason=failure)
            forecasts[package.target] = forecast
        return forecasts

    def toolchains(self, resolved: Sequence[Resolved]) -> list[Toolchain]:
        """List the compilers of packages that have been forecast."""
        read = [item for item in resolved if item.package.drv_path in self._graph.nodes]
        if not read:
            return []
        default = self._default_around(read[0].source)
        defined = (self._definitions[path] for path in self._graph.nodes)
        attributes = {each.path: each.attribute for each in defined if each.attribute}
        return toolchains_in(self._outlooks, [package for package, _ in read], default, attributes)

    def uses_cuda(self, derivation: str) -> bool:
        node = self._graph.nodes.get(derivation)
        return node is not None and bool(node.runtimes(CUDA))

    def run_time_nodes(self, package: Package) -> dict[str, Node]:
        """List the derivations that a forecast package reaches, the likeliest to be loaded first."""
        return {path: self._graph.nodes[path] for path in self._outlooks.routes.of(package)}

    def _default_around(
        self, source: Installable | None, modules: Collection[str] = ()
    ) -> list[Runtime]:
        """List what the package set's own stdenv links, and its releases of these modules."""
        if source is None:
            return []
        runtimes: list[Runtime] = []
        if found := self._definitions.stdenv_around(source):
            self._graph.read(self._nix, [found.derivation], self._progress)
            stdenv = self._graph.toolchains.stdenvs.get(found.derivation)
            if stdenv and stdenv.wrapper:
                runtimes += stdenv.wrapper.links
        for module in modules:
            sibling = source.at(*source.attribute[:-1], module.lower())
            path = self._definitions.derivation_at(sibling)
            self._graph.read(self._nix, [path], self._progress)
            if release := self._graph.release_of_module(path or ""):
                runtimes.append(release)
        return runtimes


def _in_shell(cause: ForecastCause, shell: Shell | None) -> ForecastCause:
    """Point a cause that is the shell at the user's file, since Nix gives that of mkShell."""
    if shell is None or cause.derivation != shell.drv_path:
        return cause
    position = line_that_sets("LD_LIBRARY_PATH", shell) or line_that_sets("LD_PRELOAD", shell)
    return replace(cause, attribute=shell.name, position=position, maintainers=())
