"""From a library's name to a file."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from closurescan.closure.elf.facts import Binary, ElfFacts
from closurescan.closure.store.details import Detail
from closurescan.closure.store.view import Absent, Entry, View
from closurescan.loader.system import System, parse_ld_cache, platform_name, processor_subfolders
from closurescan.model.loading import Via

_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)(?!\w))")


class SearchPath(NamedTuple):
    """A list of folders, as a file or a variable gives it."""

    via: Via
    text: str
    origin: str  # the value of $ORIGIN in it


class Match(NamedTuple):
    """The file at which a search ends. The loader may still refuse it."""

    path: str
    entry: Entry
    binary: Binary
    via: Via
    element: str | None = None


def own_search_path(facts: ElfFacts, origin: str) -> SearchPath | None:
    if facts.runpath is not None:
        return SearchPath(Via.RUNPATH, facts.runpath, origin)
    if facts.rpath is not None:
        return SearchPath(Via.RPATH, facts.rpath, origin)
    return None


def own_folders(view: View, file: str) -> list[str]:
    """List the folders of a file's RUNPATH or RPATH."""
    facts, origin = view.facts(file), os.path.dirname(file)
    if facts is None or (own := own_search_path(facts, origin)) is None:
        return []
    text = re.sub(r"\$(?:ORIGIN|\{ORIGIN\})", lambda _: origin, own.text)
    return [folder for folder in text.split(":") if folder.startswith("/")]


class Search:
    """Finds libraries as one loader would, and remembers its answers for all its processes."""

    def __init__(
        self,
        view: View,
        system: System,
        cwd: str | None = None,
        is_there: Callable[[Entry], bool] = lambda entry: True,
    ) -> None:
        """`is_there` hides the files that another machine would not have."""
        self._is_there = is_there
        self.view = view
        self.system = system
        self._cwd = cwd  # None where it is unknown, and then no relative path leads anywhere
        self._matches: dict[tuple[str, SearchPath], Match | None] = {}
        self._folders: dict[str, list[str]] = {}
        legacy = system.glibc is not None and system.glibc < (2, 37)
        self._subfolders = processor_subfolders(system.abi, legacy=legacy)
        self._first_parts = {name.partition("/")[0] for name in self._subfolders}

    def find(self, name: str, paths: Sequence[SearchPath], *, defaults: bool) -> Match | None:
        for path in paths:
            if match := self._along(name, path):
                return match
        folders = self.system.default_folders
        for file in self.ld_cache.get(name, ()):
            visible = defaults or not file.startswith(tuple(f"{folder}/" for folder in folders))
            if visible and (match := self._usable(file, Via.CACHE)):
                return match
        if not defaults:
            return None
        return self._along(name, SearchPath(Via.DEFAULT, ":".join(folders), ""))

    def open(self, name: str, origin: str) -> Match | None:
        """A name with a slash in it is not searched for."""
        path = self._absolute(self._expand(name, origin))
        return self._usable(path, Via.DIRECT) if path else None

    def intended(self, name: str, facts: ElfFacts, origin: str) -> Match | None:
        """The copy that a file was linked against: the one that it finds when left alone."""
        if "/" in name:
            return self.open(name, origin)
        own = own_search_path(facts, origin)
        return self.find(name, [own] if own else [], defaults=not facts.no_default_folders)

    def cached_folders(self) -> set[str]:
        return {os.path.dirname(file) for files in self.ld_cache.values() for file in files}

    @cached_property
    def ld_cache(self) -> dict[str, list[str]]:
        """The libraries in a distribution's ld.so.cache, as `ldconfig -p` lists them."""
        if self.system.cache_file is None:
            return {}
        return parse_ld_cache(self.view.detail(self.system.cache_file, Detail.TEXT))

    def _along(self, name: str, path: SearchPath) -> Match | None:
        if "$" not in path.text:  # Then files in other folders get the same answer.
            path = SearchPath(path.via, path.text, "")
        key = (name, path)
        if key not in self._matches:
            self._matches[key] = self._first_along(name, path)
        return self._matches[key]

    def _first_along(self, name: str, path: SearchPath) -> Match | None:
        for element, folders in self._elements(path):
            for folder in folders:
                if match := self._usable(f"{folder}/{name}", path.via, element):
                    return match
            if folders and self.view.lookup(f"{folders[-1]}/{name}") is Absent.LOOP:
                break
        return None

    def _elements(self, path: SearchPath) -> Iterator[tuple[str, list[str]]]:
        text = path.text
        if not text:
            return
        if path.via is Via.LIBRARY_PATH:
            text = text.replace(";", ":")
        for element in text.split(":"):
            folder = self._absolute(self._expand(element, path.origin) or ".")
            if folder is not None:
                yield element, self._with_subfolders(folder.rstrip("/"))

    def _with_subfolders(self, folder: str) -> list[str]:
        if folder not in self._folders:
            candidates = [folder]
            if any(self.view.is_folder(f"{folder}/{part}") for part in self._first_parts):
                candidates[:0] = [f"{folder}/{name}" for name in self._subfolders]
            self._folders[folder] = list(filter(self.view.is_folder, candidates))
        return self._folders[folder]

    def _usable(self, path: str, via: Via, element: str | None = None) -> Match | None:
        entry = self.view.find(path)
        if entry is None or not self._is_there(entry):
            return None
        binary = self.view.binary_of(entry)
        if binary.abi not in (None, self.system.abi):
            return None
        if "/." in path or "//" in path:
            folder, name = os.path.split(path)
            path = f"{self.view.real_path(folder)}/{name}"
        return Match(path, entry, binary, via, element)

    def _expand(self, text: str, origin: str) -> str:
        if "$" not in text:
            return text
        values = {
            "ORIGIN": origin,
            "LIB": self.system.lib,
            "PLATFORM": platform_name(self.system.abi),
        }
        return _TOKEN.sub(lambda found: values[found[1] or found[2]], text)

    def _absolute(self, path: str) -> str | None:
        if path.startswith("/"):
            return path
        return None if self._cwd is None else f"{self._cwd}/{path}"
