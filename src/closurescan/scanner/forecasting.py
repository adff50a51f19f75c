"""Forecasts packages: reads their derivations, and finds out where each cause is defined."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from closurescan.errors import TimeLimitError, UnreadableError
from closurescan.forecast.closure import FORESEEN_SONAMES, foreseen_graph
from closurescan.forecast.compilers import toolchains_in
from closurescan.forecast.graph import DerivationGraph, Node
from closurescan.forecast.outlooks import Outlooks
from closurescan.forecast.toolchains import Runtime
from closurescan.model.answers import RuntimeGraph
from closurescan.model.forecasts import ForecastCause, Outlook, Toolchain
from closurescan.model.packages import Package, Shell
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast
from closurescan.nix.command import Nix, NixError
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import derivations_under, read_derivations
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
        """By target, with where each cause is defined and pinned."""
        define_all(resolved, self._definitions)
        forecasts = self.outlooks(resolved)
        news = (r for r in resolved if is_news(r.package.target, forecasts[r.package.target]))
        self.locator.investigate(
            [(c, source) for p, source in news if source for c in forecasts[p.target].causes]
        )
        for package, _ in resolved:
            forecast = forecasts[package.target]
            causes = (_in_shell(c, package.shell) for c in self.locator.attributed(forecast.causes))
            forecasts[package.target] = replace(forecast, causes=tuple(causes))
        return forecasts

    def outlooks(self, resolved: Sequence[Resolved]) -> dict[str, Forecast]:
        """By target, from derivations alone. A package whose own cannot be read is `unknown`."""
        failure = "its derivation is not known: name it by its attribute"
        try:
            self._read(package for package, _ in resolved if not package.is_for_darwin)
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
        """The compilers of packages that have been forecast."""
        read = [item for item in resolved if item.package.drv_path in self._graph.nodes]
        default = self._default_around(read[0].source) if read else ()
        defined = (self._definitions[path] for path in self._graph.nodes)
        attributes = {each.path: each.attribute for each in defined if each.attribute}
        return toolchains_in(self._graph, [package for package, _ in read], default, attributes)

    def run_time_nodes(self, package: Package) -> dict[str, Node]:
        """List the derivations that a forecast package reaches, the likeliest to be loaded first."""
        return {path: self._graph.nodes[path] for path in self._outlooks.routes_from(package)}

    def graph_of(self, package: Package, soname: str) -> RuntimeGraph | None:
        if soname not in FORESEEN_SONAMES:
            return None
        self._read([package])
        return foreseen_graph(self._graph, package, soname)

    def _read(self, packages: Iterable[Package]) -> None:
        self._read_closures(package.drv_path for package in packages if package.drv_path)

    def _read_closures(self, roots: Iterable[str]) -> None:
        known = self._graph.nodes
        closure = derivations_under(self._nix, [root for root in roots if root not in known])
        unread = [path for path in closure if path not in known]
        self._progress.stage("reading derivations", len(unread))
        for batch in read_derivations(self._nix, unread):
            self._graph.add_all(batch)
            self._progress.advance(len(batch))

    def _default_around(self, source: Installable | None) -> tuple[Runtime, ...]:
        """What the package set's own stdenv links, if it has one."""
        found = self._definitions.stdenv_around(source) if source else None
        path = found.derivation if found else None
        if path and path not in self._graph.nodes:
            self._read_closures([path])
        stdenv = self._graph.toolchains.stdenvs.get(path or "")
        return stdenv.wrapper.links if stdenv and stdenv.wrapper else ()


def _in_shell(cause: ForecastCause, shell: Shell | None) -> ForecastCause:
    """Nix gives mkShell's own file as the position of every shell."""
    if shell is None or cause.derivation != shell.drv_path:
        return cause
    lines = (line_that_sets(name, shell) for name in ("LD_LIBRARY_PATH", "LD_PRELOAD"))
    position = next(filter(None, lines), None)
    return replace(cause, attribute=shell.name, position=position, maintainers=())
