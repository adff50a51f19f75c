"""Finds where a forecast's causes are defined and pinned, and merges those that share a pin."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from closurescan.errors import ClosurescanError
from closurescan.forecast.graph import DerivationGraph, Link
from closurescan.forecast.pins import Probe, find_pins
from closurescan.forecast.sites import Site
from closurescan.forecast.toolchains import GLIBC, LIBSTDCXX
from closurescan.model.forecasts import ForecastCause, release_number
from closurescan.model.packages import Definition, Maintainer
from closurescan.model.paths import Position, stem_of
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix
from closurescan.nix.definitions import Definitions
from closurescan.nix.installable import Installable

_Key = tuple[str, str]  # a derivation, and the release that it links
_Exposure = tuple[ForecastCause, Installable]  # a cause, and a package that it exposes


class CauseLocator:
    """Finds the attribute, the owners and the pin of each cause of a forecast."""

    def __init__(
        self, nix: Nix, graph: DerivationGraph, definitions: Definitions, progress: Progress
    ) -> None:
        self._nix = nix
        self._graph = graph
        self._definitions = definitions
        self._progress = progress
        self._sites: dict[_Key, Site | None] = {}
        self._stdenvs: dict[str, Definition] = {}  # by the pin that is in them

    def site_of(self, cause: ForecastCause) -> Site | None:
        return next((s for s in self._sites.values() if s and s.position == cause.pin), None)

    def investigate(self, exposures: Sequence[_Exposure]) -> None:
        """Ask Nix about each cause, by way of its nearest dependant."""
        farthest_first = sorted(exposures, key=lambda pair: -len(pair[0].chain))
        nearest = {_key(cause): (cause, source) for cause, source in farthest_first}
        self._definitions.find({cause.derivation: source for cause, source in nearest.values()})
        by_tree: dict[Installable, list[_Exposure]] = defaultdict(list)
        for key, (cause, source) in nearest.items():
            if key not in self._sites:
                self._sites[key] = None
                by_tree[source.at()].append((cause, source))
        for pairs in by_tree.values():
            try:
                self._find_pins(pairs)
            except ClosurescanError as error:
                self._progress.warn(f"cannot tell which lines pin the causes: {error}")

    def attributed(self, causes: Sequence[ForecastCause]) -> tuple[ForecastCause, ...]:
        """Complete the causes of one package, keeping their order."""
        by_pin: dict[object, list[ForecastCause]] = defaultdict(list)
        for cause in map(self._defined, causes):
            by_pin[(cause.pin, cause.links) if cause.pin else cause].append(cause)
        merged = chain.from_iterable(map(self._merged, by_pin.values()))
        return tuple(sorted(merged, key=lambda cause: cause.rank))

    def _find_pins(self, pairs: list[_Exposure]) -> None:
        probes = {_key(cause): probe for cause, _ in pairs if (probe := self._probe(cause))}
        source = pairs[0][1]
        # Our own call of a flake's outputs would miss an input that the user has overridden.
        if not probes or self._nix.options.override_input:
            return
        self._progress.stage("finding the lines that pin")
        stdenv = self._definitions.stdenv_around(source)
        place = stdenv.place if stdenv else None
        sites = find_pins(self._nix, source, list(probes.values()), place)
        sharing: dict[Site, list[_Exposure]] = defaultdict(list)
        for cause, package in pairs:
            if (probe := probes.get(_key(cause))) and (site := sites.get(probe)):
                self._sites[_key(cause)] = site
                sharing[site].append((cause, package))
        for site, sharers in sharing.items():
            if found := self._stdenv_with(site, sharers):
                self._stdenvs[site.position] = found

    def _probe(self, cause: ForecastCause) -> Probe | None:
        place = self._definitions.place_of(cause.derivation)
        if place is None or cause.library == GLIBC or not cause.is_of_a_toolchain:
            return None
        major = str(release_number(cause.links)[0]) if cause.library == LIBSTDCXX else None
        file = Position.parse(self._definitions.recipe_of(cause.derivation).position).file
        link = self._link(cause)
        return Probe(
            place.attribute,
            link.attribute,
            major,
            file,
            names_runtime=link.wrapper is None,
            is_llvm=link.wrapper is not None and "clang" in link.wrapper.compiler,
            propagator=link.propagator,
        )

    def _link(self, cause: ForecastCause) -> Link:
        links = self._graph.nodes[cause.derivation].links
        return next(link for runtime, link in links.items() if str(runtime) == cause.links)

    def _stdenv_with(self, site: Site, sharers: Sequence[_Exposure]) -> Definition | None:
        """Find the stdenv that has the pin in its own definition, if the set has a name for it."""
        folder, file = os.path.split(site.file.path.removesuffix(".nix"))
        words = (*site.bindings, file, os.path.basename(folder))
        names = [name for name in dict.fromkeys(words) if name.endswith("Stdenv")]
        if not names:
            return None
        stdenvs = {
            self._graph.nodes[cause.derivation].stdenv or "": package
            for cause, package in reversed(sharers)
            if self._link(cause).attribute == "stdenv"
        }
        for path, package in stdenvs.items():
            if attribute := self._definitions.attribute_among(names, path, package):
                built = [self._definitions[cause.derivation] for cause, _ in sharers]
                return Definition(path, attribute, site.position, _maintainers_of(attribute, built))
        return None

    def _defined(self, cause: ForecastCause) -> ForecastCause:
        site = self._sites.get(_key(cause))
        found = self._definitions.recipe_of(cause.derivation)
        if site is None or site.file.path != Position.parse(found.position).file:
            found = self._definitions[cause.derivation]
        cause = _defined_as(cause, found)
        if site is None:
            return cause
        return replace(cause, pin=site.position, pinned=site.as_stdenv)

    def _merged(self, group: list[ForecastCause]) -> list[ForecastCause]:
        """Merge the causes that share a pin into the one that owns its line, if any does."""
        names = tuple(sorted({cause.name for cause in group}))
        if stdenv := self._stdenvs.get(group[0].pin or ""):
            shown = next((cause for cause in group if len(cause.chain) > 1), group[0])
            name = (stdenv.attribute or "").rpartition(".")[2].rpartition("#")[2]
            cause = _defined_as(shown, stdenv)
            cause = replace(cause, name=name, derivation=stdenv.path, how="its stdenv")
            return [replace(cause, meets=group[0].meets, shared_by=names)]
        site = self._sites.get(_key(group[0]))
        owners = [cause for cause in group if site and _owns(cause, site)]
        if len(group) > 1 and len({stem_of(cause.name) for cause in owners}) == 1:
            return [replace(owners[0], meets=group[0].meets, shared_by=names)]
        return group


def _maintainers_of(stdenv: str, built: Sequence[Definition]) -> tuple[Maintainer, ...]:
    """Find who maintains all the packages beside a stdenv, since it has no meta of its own."""
    scope = stdenv.rpartition(".")[0]
    beside = [each for each in built if (each.attribute or "").startswith(f"{scope}.")]
    teams = [each.maintainers for each in beside if each.maintainers]
    if not scope or not teams:
        return ()
    return tuple(person for person in teams[0] if all(person in team for team in teams))


def _owns(cause: ForecastCause, site: Site) -> bool:
    name = (cause.attribute or "").rpartition(".")[2]
    return Position.parse(cause.position).file == site.file.path or name in site.bindings


def _defined_as(cause: ForecastCause, found: Definition) -> ForecastCause:
    return replace(
        cause, attribute=found.attribute, position=found.position, maintainers=found.maintainers
    )


def _key(cause: ForecastCause) -> _Key:
    return cause.derivation, cause.links
