"""The machine that a target is to run on, and whether it defines the versions that are needed."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.elf.image import Abi
from closurescan.closure.runtimes.releases import newest, soname_of, split_version
from closurescan.closure.runtimes.systems import (
    LIBC,
    KnownSystem,
    is_base_runtime,
    is_part_of_glibc,
    known_systems,
    system_named,
)
from closurescan.closure.store.local_files import LocalFiles
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError, UsageError

_LIBRARY_FOLDERS = ("", "/lib64", "/usr/lib64", "/lib", "/usr/lib", "/lib32", "/usr/lib32")


class HostSystem(ABC):
    """The machine to run on. A method raises UnreadableError where it cannot tell."""

    name: str
    has_files = False
    architecture: str | None = None  # if it is of one alone

    @abstractmethod
    def has(self, abi: Abi, soname: str) -> bool | None:
        """Whether it has a library, or None if that depends on what is installed."""

    @abstractmethod
    def defines(self, abi: Abi, soname: str, version: str) -> bool:
        """Tell whether a library that it has defines a version."""

    @abstractmethod
    def newest(self, abi: Abi, family: str) -> str | None: ...

    def path_of(self, abi: Abi, soname: str) -> str | None:
        return None


def host_system(name: str) -> HostSystem:
    # A wheel's tag, such as manylinux2014_x86_64, names the processor too.
    bare, *architecture = re.split(r"[-_](x86_64|aarch64)$", name.lower())
    if known := system_named(bare):
        return NamedSystem(known, next(iter(architecture), None))
    if os.path.isdir(name):
        return FolderSystem(name)
    names = ", ".join(system.name for system in known_systems())
    raise UsageError(f"--on {name}: neither a folder nor a known system. Those are {names}")


class NamedSystem(HostSystem):
    """A distribution or a manylinux policy, of which only the base runtimes are known."""

    def __init__(self, known: KnownSystem, architecture: str | None = None) -> None:
        self.name = f"{known.name}_{architecture}" if architecture else known.name
        self.architecture = architecture
        self._known = known

    def has(self, abi: Abi, soname: str) -> bool | None:
        self._architecture(abi)  # It raises for a processor of which nothing is known.
        return True if is_base_runtime(soname) else None

    def defines(self, abi: Abi, soname: str, version: str) -> bool:
        return self._known.defines(self._architecture(abi), version)

    def newest(self, abi: Abi, family: str) -> str | None:
        return newest(self._known.versions[self._architecture(abi)], family)

    def _architecture(self, abi: Abi) -> str:
        architecture = abi.architecture or "that kind of processor"
        if architecture not in self._known.versions:
            raise UnreadableError(
                f"there is no data on {self.name} for {architecture}: give --on a folder of its libraries"
            )
        return architecture


class _Library(NamedTuple):
    """A library in a host's folder."""

    path: str
    facts: ElfFacts


class FolderSystem(HostSystem):
    """A flat folder of libraries, or a copy of a machine's root."""

    has_files = True

    def __init__(self, folder: str) -> None:
        self.name = folder
        self._root = os.path.abspath(folder).rstrip("/")
        if not self._libraries:
            raise UsageError(f"--on {folder}: there is no library in it, nor in its lib folders")

    def has(self, abi: Abi, soname: str) -> bool | None:
        if (abi, soname) in self._libraries:
            return True
        if not is_base_runtime(soname):
            return None
        if (abi, LIBC) not in self._libraries:
            raise UnreadableError(
                f"{self.name} has no {LIBC} for that processor, so it is not whole"
            )
        return is_part_of_glibc(soname)

    def defines(self, abi: Abi, soname: str, version: str) -> bool:
        if found := self._libraries.get((abi, soname)):
            return version in found.facts.versions or not found.facts.versions
        # A part of glibc that was not copied is of the same release as libc.
        return split_version(version)[1] <= split_version(self.newest(abi, "GLIBC") or "")[1]

    def newest(self, abi: Abi, family: str) -> str | None:
        found = self._libraries.get((abi, soname_of(family) or ""))
        return newest(found.facts.versions, family) if found else None

    def path_of(self, abi: Abi, soname: str) -> str | None:
        found = self._libraries.get((abi, soname))
        return found.path if found else None

    @cached_property
    def _libraries(self) -> dict[tuple[Abi, str], _Library]:
        found: dict[tuple[Abi, str], _Library] = {}
        libraries = list(self._files())
        for library in libraries:
            found.setdefault((library.facts.abi, os.path.basename(library.path)), library)
        for library in libraries:  # ldconfig would link each under its soname.
            found.setdefault((library.facts.abi, library.facts.soname or ""), library)
        return found

    def _files(self) -> Iterator[_Library]:
        # In a copy of a root, an absolute symlink means a file of that copy.
        inside, here = View(host=LocalFiles(lambda path: self._root + path)), View()
        folders = []
        for parent in _LIBRARY_FOLDERS:
            folders += [f"{parent}/{name}" for name in inside.listdir(parent) if "-linux-" in name]
            folders.append(parent)
        for folder in folders:
            for path in [f"{folder}/{name}" for name in inside.listdir(folder) if ".so" in name]:
                facts = inside.facts(path)
                if not facts and not folder:  # In a flat folder, it means a file of this machine.
                    facts = here.facts(self._root + path)
                if facts:
                    yield _Library(self._root + path, facts)


def newest_system() -> HostSystem:
    """Return the system with the newest glibc. What is too new for it is too new for all."""

    def glibc(versions: list[str]) -> tuple[int, ...]:
        return max(number for family, number in map(split_version, versions) if family == "GLIBC")

    return NamedSystem(max(known_systems(), key=lambda s: max(map(glibc, s.versions.values()))))
