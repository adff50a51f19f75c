"""Finds the store paths that packages need: here, in a binary cache, or by having Nix get them."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from closurescan.model.paths import PathInfo, StorePath
from closurescan.model.progress import Progress
from closurescan.nix.command import Nix, NixError
from closurescan.nix.paths import local_closure, real_store_dir, realise
from closurescan.store.store import StoreConfig


class Closure(NamedTuple):
    infos: list[PathInfo]
    absent: list[str]  # nobody has them
    faults: dict[str, str]  # somebody has, but they cannot be trusted or reached


class Closures:
    def __init__(self, nix: Nix, progress: Progress) -> None:
        self.infos: dict[str, PathInfo] = {}
        self._nix = nix
        self._progress = progress
        self._asked: set[str] = set()
        self._faults: dict[str, str] = {}

    def gather(self, paths: Iterable[str]) -> None:
        wanted = sorted(set(store_paths(paths)) - self._asked - self.infos.keys())
        self._asked.update(wanted)
        if missing := self._add_local(wanted):
            self._substitute(missing)

    def build(self, derivations: list[str], outputs: Iterable[str]) -> None:
        self._progress.stage("building")
        if complaint := realise(self._nix, derivations, self._progress.stage):
            self._progress.warn(complaint)
        self._add_local(sorted(set(store_paths(outputs))))

    def closure(self, paths: Iterable[str]) -> Closure:
        found = Closure([], [], {})
        pending = list(dict.fromkeys(store_paths(paths)))
        seen = set(pending)
        for path in pending:
            if info := self.infos.get(path):
                found.infos.append(info)
                new = [reference for reference in info.references if reference not in seen]
                seen.update(new)
                pending += new
            elif path in self._faults:
                found.faults[path] = self._faults[path]
            else:
                found.absent.append(path)
        return found

    def has(self, path: str) -> bool:
        closure = self.closure([path])
        return not closure.absent and not closure.faults

    def store_config(self) -> StoreConfig:
        return StoreConfig(relocations(self._store_uri(), self._asked))

    def _store_uri(self) -> str | None:
        options = self._nix.options
        given = options.store or dict(options.option).get("store")
        local = next((info.path for info in self.infos.values() if info.source is None), None)
        if given or local is None or os.path.lexists(local):
            return given
        configured = str(self._nix.settings.get("store", "auto"))
        return None if configured == "auto" else configured

    def _add_local(self, paths: list[str]) -> list[str]:
        """Returns those that are not there."""
        by_folder: dict[str, list[str]] = {}
        for path in paths if self._nix.available else ():
            by_folder.setdefault(os.path.dirname(path), []).append(path)
        for batch in by_folder.values():
            try:
                self.infos |= local_closure(self._nix, batch)
            except NixError as error:
                if "not in the Nix store" not in str(error):
                    raise
        return [path for path in paths if path not in self.infos]

    def _substitute(self, paths: list[str]) -> None:
        if self._nix.available:
            self._progress.stage("fetching")
            realise(self._nix, paths, self._progress.stage)
            self._add_local(paths)


def store_paths(paths: Iterable[str]) -> list[str]:
    return [str(found) for path in paths if (found := StorePath.containing(path))]


def relocations(store_uri: str | None, paths: Iterable[str]) -> tuple[tuple[str, str], ...]:
    folders = sorted({os.path.dirname(path) for path in paths})
    places = ((folder, real_store_dir(store_uri, folder)) for folder in folders)
    return tuple(pair for pair in places if pair[0] != pair[1])
