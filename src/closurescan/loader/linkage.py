"""Which copy of each library the files of a closure were linked against."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

from closurescan.closure.elf.facts import Binary, ElfFacts
from closurescan.loader.machine import Machine
from closurescan.model.usage import Runtime


@dataclass(eq=False)
class Copy:
    """One copy of a library, and the files that link it."""

    soname: str
    path: str  # as its users name it
    real_path: str
    facts: ElfFacts
    users: dict[str, ElfFacts] = field(default_factory=dict)  # by real path

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.soname, self.path, tuple(sorted(self.facts.versions)))

    def is_older_than(self, other: "Copy") -> bool:
        mine, theirs = self.facts.versions, other.facts.versions
        return self.facts.abi == other.facts.abi and bool(mine) and mine < theirs


class Linkage:
    """Tells which copy of each library the files of a closure were linked against."""

    def __init__(self, machine: Machine, folders: Iterable[str] = ()) -> None:
        """Surveys every mounted tree, and any `folders` outside them."""
        self._machine = machine
        self._view = view = machine.view
        self._copies: dict[str, dict[str, Copy]] = defaultdict(dict)
        files: dict[str, Binary] = {}
        for root in view.roots:
            for name, binary in view.index(root).binaries.items():
                files[f"{root}/{name}".rstrip("/")] = binary  # A root may itself be the file.
        for folder in folders:
            if (entry := view.find(folder)) and not entry.mount:
                files |= {view.real_path(p): binary for p, binary in view.binaries_under(folder)}
        self.files = {p: facts for p, facts in files.items() if isinstance(facts, ElfFacts)}
        self._users: dict[str, list[str]] = defaultdict(list)
        self._offered: dict[str, list[str]] = defaultdict(list)
        for path, facts in self.files.items():
            for soname in facts.needed:
                self._users[soname].append(path)
            if facts.soname and facts.is_library:
                self._offered[facts.soname].append(path)

    def intended_by(self, user: str, facts: ElfFacts, soname: str) -> Copy | None:
        """Give the copy that one file was linked against, without looking for its other users."""
        match = self._machine.search_for(facts).intended(soname, facts, os.path.dirname(user))
        if match and isinstance(match.binary, ElfFacts):
            return Copy(soname, match.path, match.entry.path, match.binary)
        return None

    def copies(self, soname: str) -> list[Copy]:
        """Those that files link against, and those that merely lie in the closure."""
        if soname not in self._copies:
            copies = self._copies[soname]
            found: dict[object, Copy | None] = {}  # Files in one folder mostly search alike.
            for user in self._users.get(soname, ()):
                facts = self.files[user]
                search = (facts.runpath, facts.rpath, facts.no_default_folders, facts.interpreter)
                key = (user.rpartition("/")[0], facts.abi, facts.is_library, search)
                if key not in found:
                    found[key] = self.intended_by(user, facts, soname)
                if copy := found[key]:
                    copies.setdefault(copy.real_path, copy).users[user] = facts
            for path in self._offered.get(soname, ()):
                copies.setdefault(path, Copy(soname, path, path, self.files[path]))
        return list(self._copies[soname].values())

    @cached_property
    def duplicated(self) -> dict[str, list[Copy]]:
        """Each soname that more than one file could answer to."""
        # With a single copy in the closure, a second one can only be this machine's.
        systems = (self._machine.search_for(facts).system for facts in self.files.values())
        sees_host = not self._view.host.hides_libraries and not all(s.is_nix for s in systems)
        duplicated = {}
        for soname in sorted(self._users):
            is_suspect = sees_host or len(self._offered.get(soname, ())) != 1
            if is_suspect and len(copies := self.copies(soname)) > 1:
                duplicated[soname] = copies
        return duplicated

    @cached_property
    def has_older_copies(self) -> bool:
        """Whether the order of loading can decide which symbol versions a process has."""
        for copies in self.duplicated.values():
            if any(old.is_older_than(new) for old, new in permutations(copies, 2)):
                return True
        return False

    def may_bring(
        self, sonames: Sequence[str], paths: Collection[str] = ()
    ) -> Callable[[str], bool]:
        """Tell by names alone whether loading a file could bring one of these libraries."""
        if not self._view.host.hides_libraries:
            return lambda file: True  # The way may lead through a library of this machine.
        files = set(paths)
        for soname in sonames:
            files.update(copy.real_path for copy in self.copies(soname))
        pending, seen = [*sonames, *map(os.path.basename, files)], set()
        pending += (self.files[path].soname or "" for path in paths)
        indexes = list(map(self._view.index, self._view.roots))
        for name in pending:
            if name in seen:
                continue
            seen.add(name)
            pending += self._needed_by_path.get(name, ())
            for index in indexes:
                pending += index.link_names.get(name, ())
            for user in self._users.get(name, ()):
                files.add(user)
                pending += (self.files[user].soname or "", os.path.basename(user))
        return lambda file: (real := self._view.real_path(file)) in files or real not in self.files

    @cached_property
    def _needed_by_path(self) -> dict[str, list[str]]:
        """List the needs that are whole paths, by their last part."""
        paths = defaultdict(list)
        for needed in self._users:
            if "/" in needed:
                paths[os.path.basename(needed)].append(needed)
        return paths

    def copy_at(self, soname: str, path: str) -> Copy | None:
        real = self._view.real_path(path)
        return next((copy for copy in self.copies(soname) if copy.real_path == real), None)
