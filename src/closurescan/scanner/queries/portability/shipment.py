"""Plays the loader on a target's files alone. What they cannot find, the host has to supply."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.elf.image import Abi
from closurescan.closure.runtimes.systems import LIBC, is_base_runtime, is_driver_library
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import Entry
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import follow, programs_in
from closurescan.loader.objects import Mapped
from closurescan.loader.process import Process
from closurescan.loader.search import Search
from closurescan.loader.system import System, is_loader
from closurescan.model.loading import Failure, Kind, Via
from closurescan.model.paths import StorePath
from closurescan.scanner.analysis.context import VERSIONS_ONLY

_SET_WHEN_LINKED = (Via.RPATH, Via.RUNPATH, Via.DIRECT, Via.INTERPRETER)
_PACKED_RELOCATIONS = "GLIBC_ABI_DT_RELR"


class HostNeed(NamedTuple):
    """A library that a file needs of the host, with its versions."""

    file: str
    abi: Abi
    name: str  # as the file asks for it, which may be by a path
    versions: tuple[str, ...] = ()

    @property
    def soname(self) -> str:
        return self.name.rpartition("/")[2]


@dataclass
class Shipment:
    """The files that go to another machine, and what they need of it."""

    files: dict[str, ElfFacts] = field(default_factory=dict)  # its own, and those that they load
    needs: dict[HostNeed, None] = field(default_factory=dict)
    # For libraries that the target holds, out of the loader's reach: whether a program asks.
    unreached: dict[HostNeed, bool] = field(default_factory=dict)
    fixed_paths: dict[str, str] = field(default_factory=dict)  # bundled files, and who names them
    host_loaders: dict[str, str] = field(default_factory=dict)  # for each program that needs one
    own_loaders: set[str] = field(default_factory=set)
    opened_by_python: dict[str, ElfFacts] = field(default_factory=dict)  # the host's Python
    failures: list[Failure] = field(default_factory=list)  # those that no host can mend


class Packer:
    """Makes a shipment, by starting each file of a target with only the target's files in reach."""

    def __init__(self, subject: PackageFiles) -> None:
        self._subject = subject
        self._view = subject.view
        self._shipment = Shipment()
        self._anatomy = cache(subject.view.anatomy)  # A library comes up in many processes.
        # A program in the store comes with its closure. A library that is named alone does not.
        self._is_alone = subject.is_single_file and bool(subject.libraries)
        self._own: dict[str, ElfFacts] = {}
        for path, facts in subject.elf_files.items():
            entry = self._view.find(path)
            if entry and (entry.mount or subject.is_single_file):
                self._own[entry.path] = facts
        self._names = {path.rpartition("/")[2] for path in self._own}
        self._names.update(facts.soname for facts in self._own.values() if facts.soname)

    def pack(self) -> Shipment:
        # Top down, since a library may find its own needs only through what loads it.
        wanted: set[str] = set()
        for facts in self._own.values():
            wanted.update(facts.needed)
        for path, facts in sorted(self._own.items(), key=lambda item: item[1].soname in wanted):
            is_for_any_process = facts.soname == LIBC or is_loader(facts)
            if path not in self._shipment.files and not is_for_any_process:
                self._start(path, facts)
        if not self._shipment.files:
            self._shipment.own_loaders.update(self._loaders_for_libraries.values())
        self._shipment.files |= self._own
        return self._shipment

    def _start(self, path: str, facts: ElfFacts) -> None:
        shipment = self._shipment
        loader = self._own_loader(facts)
        if loader:
            shipment.own_loaders.add(loader)
        elif facts.interpreter and not facts.is_library:
            shipment.host_loaders[path] = facts.interpreter
        process, failures = self._play(path, facts, loader)
        loaded = {mapped.entry.path: mapped.facts for mapped in process.objects}
        shipment.files |= loaded
        needs: list[HostNeed] = []
        for mapped in process.objects:
            needs += self._needs_of(mapped, loader)
        if loader and StorePath.containing(loader):
            # Nix's loader looks in no folder of the host's, so a scan here tells all the rest.
            shipment.needs |= {need: None for need in needs if is_driver_library(need.soname)}
            return
        shipment.failures += [f for f in failures if f.kind is not Kind.MISSING_SYMBOL]
        for need in needs:
            if need.name in self._names and not is_base_runtime(need.name):
                shipment.unreached[need] = shipment.unreached.get(need) or not facts.is_library
            else:
                shipment.needs[need] = None
        for load in process.loads:
            is_absolute = (load.entry or load.name).startswith("/")
            if is_absolute and load.via in _SET_WHEN_LINKED and not StorePath.containing(load.path):
                shipment.fixed_paths.setdefault(load.path, load.requested_by or path)
        if not loader and facts.is_library and self._view.symbols(path).defined_names("PyInit_"):
            shipment.opened_by_python |= loaded

    def _play(
        self, path: str, facts: ElfFacts, loader: str | None
    ) -> tuple[Process, tuple[Failure, ...]]:
        def is_there(entry: Entry) -> bool:
            # The host's program has loaded the host's libc before it opens any library.
            found = self._view.binary_of(entry)
            is_libc = isinstance(found, ElfFacts) and found.soname == LIBC
            return self._ships(entry) and not (is_libc and facts.is_library and not loader)

        defaults = (loader.rpartition("/")[0],) if loader and StorePath.containing(loader) else ()
        search = Search(self._view, System(facts.abi, loader, defaults), is_there=is_there)
        process = Process(search, self._wrapper_variables.get(path, {}), VERSIONS_ONLY)
        return process, process.start(path)

    def _needs_of(self, mapped: Mapped, loader: str | None) -> Iterator[HostNeed]:
        path, facts = mapped.entry.path, mapped.facts
        for name in mapped.waived:
            yield HostNeed(path, facts.abi, name, tuple(facts.version_needs.get(name, ())))
        if facts.is_dynamic and not loader:
            # A file that names no libc still needs a loader, and one that can read its relocations.
            is_packed = self._anatomy(path).packs_relocations
            if is_packed and _PACKED_RELOCATIONS not in facts.version_needs.get(LIBC, ()):
                yield HostNeed(path, facts.abi, LIBC, (_PACKED_RELOCATIONS,))
            else:
                yield HostNeed(path, facts.abi, LIBC)

    def _ships(self, entry: Entry) -> bool:
        return entry.path in self._own or (entry.mount is not None and not self._is_alone)

    def _own_loader(self, facts: ElfFacts) -> str | None:
        if facts.is_library:
            return self._loaders_for_libraries.get(facts.abi)
        # The host's usual path may lead into the target here, and will not over there.
        if not facts.interpreter or not facts.interpreter.startswith(tuple(self._view.roots)):
            return None
        entry = self._view.find(facts.interpreter)
        return entry.path if entry and self._ships(entry) else None

    @cached_property
    def _wrapper_variables(self) -> dict[str, dict[str, str]]:
        """Map each program to the variables that its wrapper gives it."""
        view, variables = self._view, {}
        for root in self._subject.roots:
            for path in programs_in(view, root):
                launch = follow(view, path, Environment())
                if launch.program and launch.env.values:
                    variables[view.real_path(launch.program)] = launch.env.values
        return variables

    @cached_property
    def _loaders_for_libraries(self) -> dict[Abi, str]:
        """Find the loaders of the closure, and those that the target's programs bring."""
        loaders = {}
        for root in self._view.roots:
            if self._is_alone or not StorePath.containing(root):
                continue
            for name, binary in self._view.index(root).binaries.items():
                if isinstance(binary, ElfFacts) and is_loader(binary):
                    loaders[binary.abi] = f"{root}/{name}"
        for facts in self._own.values():
            if not facts.is_library and (loader := self._own_loader(facts)):
                loaders[facts.abi] = loader
        return loaders
