"""The machine that a target is to run on: a known system, or a folder of its real libraries."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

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
    """Each method raises UnreadableError where it has no way to tell."""

    name: str
    has_files = False
    architecture: str | None = None  # if it is of one alone

    @abstractmethod
    def has(self, abi: Abi, soname: str) -> bool | None:
        """None if that depends on what is installed."""

    @abstractmethod
    def defines(self, abi: Abi, soname: str, version: str) -> bool:
        """Of a library that it has."""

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
    def __init__(self, known: KnownSystem, architecture: str | None = None) -> None:
        self.name = f"{known.name}_{architecture}" if architecture else known.name
        self.architecture = architecture
        self._known = known

    def has(self, abi: Abi, soname: str) -> bool | None:
        self._architecture(abi)
        return is_base_runtime(soname) or None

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
        if (abi, LIBC) not in self._libraries and is_base_runtime(soname):
            raise UnreadableError(
                f"{self.name} has no {LIBC} for that processor, so it is not whole"
            )
        return is_part_of_glibc(soname) if is_base_runtime(soname) else None

    def defines(self, abi: Abi, soname: str, version: str) -> bool:
        if found := self._libraries.get((abi, soname)):
            return version in found[1].versions or not found[1].versions
        # A part of glibc that was not copied is of the same release as libc.
        return split_version(version)[1] <= split_version(self.newest(abi, "GLIBC") or "")[1]

    def newest(self, abi: Abi, family: str) -> str | None:
        found = self._libraries.get((abi, soname_of(family) or ""))
        return newest(found[1].versions, family) if found else None

    def path_of(self, abi: Abi, soname: str) -> str | None:
        found = self._libraries.get((abi, soname))
        return found[0] if found else None

    @cached_property
    def _libraries(self) -> dict[tuple[Abi, str], tuple[str, ElfFacts]]:
        found: dict[tuple[Abi, str], tuple[str, ElfFacts]] = {}
        files = list(self._files())
        for path, facts in files:
            found.setdefault((facts.abi, os.path.basename(path)), (path, facts))
        for path, facts in files:  # as ldconfig would link them
            found.setdefault((facts.abi, facts.soname or ""), (path, facts))
        return found

    def _files(self) -> Iterator[tuple[str, ElfFacts]]:
        # In a copy of a root, an absolute symlink means a file of that copy.
        inside, here = View(host=LocalFiles(lambda path: self._root + path)), View()
        for parent in _LIBRARY_FOLDERS:
            multiarch = [f"{parent}/{n}" for n in inside.listdir(parent) if "-linux-" in n]
            for folder in (*multiarch, parent):
                for path in (f"{folder}/{n}" for n in inside.listdir(folder) if ".so" in n):
                    facts = inside.facts(path) or (
                        None if folder else here.facts(self._root + path)
                    )
                    if facts:
                        yield self._root + path, facts
