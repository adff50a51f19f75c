"""The machine that a target is to run on, and whether it defines the versions that are needed."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.elf.image import Abi
from closurescan.closure.runtimes.releases import (
    CXX_RUNTIME,
    is_musl,
    newest,
    release_of,
    soname_of,
    split_version,
)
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
from closurescan.model.answers import Floor
from closurescan.model.findings import DescribedFailure, Finding, Verdict
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import Kind
from closurescan.model.paths import owner_of
from closurescan.scanner.diagnosis.findings import symbols_behind
from closurescan.scanner.queries.portability.shipment import HostNeed

_LIBRARY_FOLDERS = ("", "/lib64", "/usr/lib64", "/lib", "/usr/lib", "/lib32", "/usr/lib32")
_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI", "GCC")
_PRIVATE = "GLIBC_PRIVATE"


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


def unmet(view: View, need: HostNeed, host: HostSystem) -> Iterator[Finding]:
    """Raises UnreadableError if the host cannot be told."""
    if host.architecture not in (None, need.abi.architecture):
        yield shortfall(Kind.BAD_FILE, need.file, f"build it for {host.architecture}")
        return
    present = host.has(need.abi, need.soname)
    if present is False or (not present and is_musl(need.soname)):
        fix = f"install {need.soname} there" if present is False else "build it for glibc, not musl"
        yield shortfall(Kind.MISSING_LIBRARY, need.file, fix, soname=need.soname)
    for version in need.versions if present else ():
        if not host.defines(need.abi, need.soname, version):
            yield _too_new(view, need, version, host)


def shortfall(
    kind: Kind, file: str, fix: str, soname: str | None = None, version: str | None = None
) -> Finding:
    failure = DescribedFailure(kind, soname, version, required_by=file, victim=owner_of(file))
    return with_fingerprint(Finding(failure, fix=fix))


def _too_new(view: View, need: HostNeed, version: str, host: HostSystem) -> Finding:
    symbols = symbols_behind(view, need.file, version, None)
    finding = shortfall(
        Kind.MISSING_VERSION, need.file, _fix(need.soname, version), need.soname, version
    ).with_failure(
        symbol=next(iter(symbols), None),
        symbols=symbols,
        provider=host.path_of(need.abi, need.soname),
        needs_release=release_of(version),
        gets_release=release_of(host.newest(need.abi, split_version(version)[0])),
    )
    return finding.replace(severity=Verdict.AT_RISK) if version == _PRIVATE else finding


def _fix(soname: str, version: str) -> str:
    if version == _PRIVATE:
        return "use glibc's public interface: its private one changes from build to build"
    if is_part_of_glibc(soname):
        return "build it against an older glibc, or ship the closure with its loader (nix bundle)"
    static = {CXX_RUNTIME: "-static-libstdc++", "libgcc_s.so.1": "-static-libgcc"}.get(soname)
    if static is None:
        return f"build it against an older {soname}, or bundle that on an $ORIGIN RUNPATH"
    return f"build it with an older GCC, link it with {static}, or bundle {soname}"


def floors(needs: list[HostNeed], host: HostSystem | None) -> Iterator[Floor]:
    taken = [
        (split_version(version), version, need)
        for need in needs
        for version in need.versions
        if is_base_runtime(need.soname)
    ]
    features = sorted({version for _, version, _ in taken if version.startswith("GLIBC_ABI_")})
    for family in (*_FAMILIES, *features):
        if members := [item for item in taken if item[0][0] == family]:
            _, version, need = max(members, key=lambda item: item[0])
            has = None
            with suppress(UnreadableError):
                has = host.newest(need.abi, family) if host else None
            yield Floor(family, version, release_of(version), need.file, has)


def oldest_systems(needs: list[HostNeed]) -> tuple[str, ...]:
    wanted = {(n.abi, n.soname, version) for n in needs for version in (*n.versions, None)}

    def will_do(host: HostSystem) -> bool:
        try:
            return all(
                version in (None, _PRIVATE) or host.defines(abi, soname, version or "")
                for abi, soname, version in wanted
                if host.has(abi, soname)
            ) and not any(is_musl(soname) for _, soname, _ in wanted)
        except UnreadableError:
            return False

    oldest: dict[str, str] = {}
    for system in known_systems():
        if system.family not in oldest and will_do(NamedSystem(system)):
            oldest[system.family] = system.name
    return tuple(oldest.values())


def newest_system() -> HostSystem:
    """What is too new for it is too new for all."""

    def glibc(versions: list[str]) -> tuple[int, ...]:
        return max(number for family, number in map(split_version, versions) if family == "GLIBC")

    return NamedSystem(max(known_systems(), key=lambda s: max(map(glibc, s.versions.values()))))
