"""Forecasts packages: reads their derivations, and finds out where each cause is defined."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from closurescan.errors import TimeLimitError, UnreadableError
from closurescan.forecast.closure import FORESEEN_SONAMES, foreseen_graph
from closurescan.forecast.compilers import toolchains_in
from closurescan.forecast.graph import DerivationGraph, Node
from closurescan.forecast.outlooks import Outlooks
from closurescan.forecast.toolchains import Runtime
from closurescan.model.forecasts import ForecastCause, Outlook, Toolchain
from closurescan.model.graph import RuntimeGraph
from closurescan.model.packages import Package, Shell
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast
from closurescan.nix.command import Nix, NixError
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import derivations_under, read_derivations
from closurescan.nix.installable import Installable
from closurescan.nix.shells import line_that_sets
from closurescan.scanner.targets import Resolved


class Forecaster:
    def __init__(self, nix: Nix, definitions: Definitions, progress: Progress) -> None:
        self._nix = nix
        self._definitions = definitions
        self._progress = progress
        self._graph = DerivationGraph()
        self._outlooks = Outlooks(self._graph)

    def forecast(self, resolved: Sequence[Resolved]) -> dict[str, Forecast]:
        """By target. A package whose derivations cannot be read has the outlook `unknown`."""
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
        self._find_causes(resolved, forecasts)
        shells = {p.target: p.shell for p, _ in resolved}
        return {
            target: replace(
                forecast, causes=tuple(self._defined(c, shells[target]) for c in forecast.causes)
            )
            for target, forecast in forecasts.items()
        }

    def toolchains(self, resolved: Sequence[Resolved]) -> list[Toolchain]:
        """The compilers of packages that have been forecast."""
        read = [item for item in resolved if item.package.drv_path in self._graph.nodes]
        default = self._default_around(read[0].source) if read else ()
        defined = (self._definitions[path] for path in self._graph.nodes)
        attributes = {each.path: each.attribute for each in defined if each.attribute}
        return toolchains_in(self._graph, [package for package, _ in read], default, attributes)

    def run_time_nodes(self, package: Package) -> dict[str, Node]:
        """List the derivations that a forecast package reaches, the nearest first."""
        return {path: self._graph.nodes[path] for path in self._outlooks.chains_from(package)}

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
        path = self._definitions.stdenv_around(source) if source else None
        if path and path not in self._graph.nodes:
            self._read_closures([path])
        stdenv = self._graph.toolchains.stdenvs.get(path or "")
        return stdenv.wrapper.links if stdenv and stdenv.wrapper else ()

    def _find_causes(self, resolved: Sequence[Resolved], forecasts: dict[str, Forecast]) -> None:
        met = [(c, source) for p, source in resolved if source for c in forecasts[p.target].causes]
        met.sort(key=lambda pair: -len(pair[0].chain))  # The nearest dependant is asked.
        self._definitions.find({cause.derivation: source for cause, source in met})

    def _defined(self, cause: ForecastCause, shell: Shell | None) -> ForecastCause:
        if shell and cause.derivation == shell.drv_path:
            # Nix gives mkShell's own file as the position of every shell.
            lines = (line_that_sets(name, shell) for name in ("LD_LIBRARY_PATH", "LD_PRELOAD"))
            return replace(cause, attribute=shell.name, position=next(filter(None, lines), None))
        found = self._definitions[cause.derivation]
        return replace(
            cause, attribute=found.attribute, position=found.position, maintainers=found.maintainers
        )
