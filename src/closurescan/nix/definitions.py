"""Asks a package set where derivations are defined, and which stdenv is its own."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from closurescan.errors import ClosurescanError
from closurescan.model.packages import Definition, Maintainer, ModuleProvider
from closurescan.model.paths import package_name_of
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix, batches
from closurescan.nix.evaluate import FLAKE_SETS, apply_to
from closurescan.nix.installable import Installable
from closurescan.nix.modules import Attribute, HolderAmong, Modules
from closurescan.nix.sets import Attempts

_PATHS_PER_CALL = 200  # They travel in one argument, which Linux limits to 128 KiB.


class SetStdenv(NamedTuple):
    """This is the stdenv of a package set, and where in the set it is."""

    place: Attribute
    derivation: str


class Definitions:
    """Finds where derivations are defined. It remembers, since one cause is met from many packages."""

    def __init__(self, nix: Nix, progress: Progress) -> None:
        self._nix = nix
        self._progress = progress
        self._known: dict[str, Definition] = {}
        self._places: dict[str, Installable] = {}
        self._recipes: dict[str, Definition] = {}
        self._attempts = Attempts(nix)
        self._modules = Modules(self._attempts)
        self._offered: dict[Installable, set[str]] = {}
        self.derivation_at = cache(partial(_derivation_at, nix))

    def __getitem__(self, path: str) -> Definition:
        return self._known.get(path) or Definition(path)

    def add(self, definition: Definition, place: Installable | None = None) -> None:
        self._known.setdefault(definition.path, definition)
        if place:
            self._places.setdefault(definition.path, place)

    def place_of(self, path: str) -> Installable | None:
        """Where its very value is, be that among the inputs of another derivation."""
        return self._places.get(path)

    def recipe_of(self, path: str) -> Definition:
        """The package of which it is a variant with no name of its own; else itself."""
        return self._recipes.get(path) or self[path]

    def attribute_among(self, names: Sequence[str], path: str, package: Installable) -> str | None:
        """Find the attribute with one of these names that is `path`, an input of `package`."""
        request = {"path": path, "stems": names, "isExact": True}
        for root, written, within in self._ways_to(package):
            with suppress(ClosurescanError):
                for found in self._ask(root, {within: [request]})["definitions"]:
                    if found["place"]:
                        return str(written.below(*found["place"]))
        return None

    def find(self, wanted: Mapping[str, Installable]) -> None:
        """Look for each derivation or output among the inputs of the package given with it."""
        by_source: dict[Installable, list[str]] = {}
        for path, package in wanted.items():
            if path not in self._known:
                by_source.setdefault(package.at(), []).append(path)
        for source, paths in by_source.items():
            self._progress.stage("finding where the causes are defined")
            for batch in batches(paths, _PATHS_PER_CALL):
                self._find_in(source, {path: wanted[path].attribute for path in batch})

    def offered_beside(self, package: Installable) -> Collection[str]:
        """List the toolchain attributes that a fix may name, of those that the package's set has."""
        source = package.at()
        if source not in self._offered:  # Looking for a definition has told it otherwise.
            self._offered[source] = set()
            for root, _ in self._roots(source, [package.attribute]):
                with suppress(ClosurescanError):
                    self._offered[source].update(self._ask(root, {})["offered"])
        return self._offered[source]

    def provider_of(
        self, module: str, user: str, package: Installable, holder_among: HolderAmong
    ) -> ModuleProvider | None:
        """Find the attribute with a Python module that `user`, a store path, lacks in `package`."""
        for root, written, within in self._ways_to(package):
            with suppress(ClosurescanError):
                if found := self._modules.provider(module, user, root, within, holder_among):
                    path, role = found
                    return ModuleProvider(str(written.below(*path)), role)
        return None

    def owner_of(self, module: str, package: Installable) -> Installable | None:
        """Find the member of the Python set around `package` that a module belongs to."""
        self._progress.stage(f"finding the package that has {module}")
        for root, written, within in self._ways_to(package):
            with suppress(ClosurescanError):
                if path := self._modules.owner(module, root, within):
                    return written.below(*path)
        return None

    def stdenv_around(self, package: Installable) -> SetStdenv | None:
        """The outermost stdenv in the sets that hold a package."""
        for depth in range(len(package.attribute)):
            stdenv = package.at(*package.attribute[:depth], "stdenv")
            if path := self.derivation_at(stdenv):
                return SetStdenv(stdenv.attribute, path)
        return None

    def _find_in(self, source: Installable, wanted: dict[str, Attribute]) -> None:
        failure = None
        for root, written in self._roots(source, wanted.values()):
            requests: dict[Attribute, list[object]] = {}
            for path, attribute in wanted.items():
                if path not in self._known and attribute[: len(written)] == written:
                    stem = package_name_of(path.removesuffix(".drv"))
                    request = {"path": path, "stems": [stem], "isExact": False}
                    requests.setdefault(attribute[len(written) :], []).append(request)
            if not requests:
                continue
            try:
                answer = self._ask(root, requests)
                self._offered.setdefault(source, set()).update(answer["offered"])
                for found in answer["definitions"]:
                    self._record(found, source.at(*written))
            except ClosurescanError as error:
                failure = error
        for path in wanted.keys() - self._known.keys():
            self.add(Definition(path))
            if failure:
                self._progress.warn(f"cannot tell where some causes are defined: {failure}")

    def _record(self, answer: dict[str, Any], root: Installable) -> None:
        def definition(found: dict[str, Any]) -> Definition:
            attribute = str(root.below(*found["attribute"]))
            maintainers = tuple(Maintainer(**person) for person in found["maintainers"])
            return Definition(answer["path"], attribute, found["position"], maintainers)

        if answer["definition"]:
            self.add(definition(answer["definition"]), root.below(*answer["place"]))
        else:
            self.add(Definition(answer["path"]))
        if answer["recipe"]:
            self._recipes[answer["path"]] = definition(answer["recipe"])

    def _ways_to(
        self, package: Installable
    ) -> Iterator[tuple[Installable, Installable, Attribute]]:
        """Give each set that may hold it, that set as the user has written it, and the rest."""
        for root, written in self._roots(package.at(), [package.attribute]):
            if package.attribute[: len(written)] == written:
                yield root, package.at(*written), package.attribute[len(written) :]

    def _roots(
        self, source: Installable, attributes: Iterable[Attribute]
    ) -> Iterator[tuple[Installable, Attribute]]:
        """The sets that attributes may start from, each with the words that lead to it."""
        if source.flake is None:
            yield source, ()
            return
        paths = list(filter(None, attributes))
        for output in dict.fromkeys(path[:2] for path in paths if path[0] in FLAKE_SETS):
            yield source.at(*output), output
        for kind in FLAKE_SETS:
            yield source.at(kind, self._nix.system), ()
        for output in dict.fromkeys(path[:1] for path in paths if path[0] not in FLAKE_SETS):
            yield source.at(*output), output

    def _ask(self, root: Installable, requests: Mapping[Attribute, object]) -> dict[str, Any]:
        asked = [{"from": path, "wanted": wanted} for path, wanted in requests.items()]
        return self._attempts.apply("define.nix", {"requests": asked}, root)


def _derivation_at(nix: Nix, installable: Installable) -> str | None:
    with suppress(ClosurescanError):
        return str(apply_to(nix, installable, "value: value.drvPath"))
    return None
