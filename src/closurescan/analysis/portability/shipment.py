"""Plays the loader on a target's files alone. What they cannot find, the host has to supply."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from closurescan.analysis.inquiry import VERSIONS_ONLY
from closurescan.analysis.subject import Subject
from closurescan.elf.facts import ElfFacts
from closurescan.elf.image import Abi
from closurescan.loader.objects import Mapped
from closurescan.loader.process import Process
from closurescan.loader.search import Search
from closurescan.loader.system import System, is_loader
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import StorePath
from closurescan.runtimes.drivers import is_driver_library
from closurescan.runtimes.systems import LIBC, is_base_runtime
from closurescan.store.view import Entry


class HostNeed(NamedTuple):
    file: str
    abi: Abi
    soname: str
    versions: tuple[str, ...] = ()


@dataclass
class Shipment:
    files: dict[str, ElfFacts] = field(default_factory=dict)  # its own, and those that they load
    needs: dict[HostNeed, None] = field(default_factory=dict)
    host_loaders: dict[str, str] = field(default_factory=dict)  # for each program that needs one
    opened_by_python: dict[str, ElfFacts] = field(default_factory=dict)  # the host's Python
    own_loaders: set[str] = field(default_factory=set)
    failures: list[Failure] = field(default_factory=list)  # those that no host can mend


def shipment_of(subject: Subject) -> Shipment:
    return _Packer(subject).pack()


class _Packer:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._view = subject.view
        self._shipment = Shipment()
        # A program in the store comes with its closure. A library that is named alone does not.
        self._is_alone = subject.is_single_file and bool(subject.libraries)
        self._own = {
            entry.path: facts
            for path, facts in subject.elf_files.items()
            if (entry := self._view.find(path)) and (entry.mount or subject.is_single_file)
        }
        self._names = {path.rpartition("/")[2] for path in self._own}
        self._names.update(facts.soname for facts in self._own.values() if facts.soname)

    def pack(self) -> Shipment:
        # Top down, since a library may find its own needs only through what loads it.
        wanted = {soname for facts in self._own.values() for soname in facts.needed}
        for path, facts in sorted(self._own.items(), key=lambda item: item[1].soname in wanted):
            if path not in self._shipment.files:
                self._start(path, facts)
        if not self._own:
            self._shipment.own_loaders.update(self._loaders_for_libraries.values())
        return self._shipment

    def _start(self, path: str, facts: ElfFacts) -> None:
        shipment = self._shipment
        loader = self._own_loader(facts)
        if loader:
            shipment.own_loaders.add(loader)
        elif facts.interpreter and not facts.is_library:
            shipment.host_loaders[path] = facts.interpreter

        def is_there(entry: Entry) -> bool:
            # The host's program has loaded the host's libc before it opens any library.
            found = self._view.binary_of(entry)
            is_libc = isinstance(found, ElfFacts) and found.soname == LIBC
            return self._ships(entry) and not (is_libc and facts.is_library and not loader)

        defaults = (loader.rpartition("/")[0],) if loader else ()
        search = Search(self._view, System(facts.abi, loader, defaults), is_there=is_there)
        process = Process(search, {}, VERSIONS_ONLY)
        failures = process.start(path)
        if not loader:  # With a loader of its own, they are the same here as anywhere: scan's job.
            shipment.failures += [f for f in failures if f.kind is not Kind.MISSING_SYMBOL]
        if not loader and facts.is_library and self._view.symbols(path).defined_names("PyInit_"):
            shipment.opened_by_python |= {m.entry.path: m.facts for m in process.objects}
        for mapped in process.objects:
            shipment.files[mapped.entry.path] = mapped.facts
            for need in self._needs_of(mapped):
                if not loader or is_driver_library(need.soname):
                    shipment.needs[need] = None

    def _needs_of(self, mapped: Mapped) -> Iterator[HostNeed]:
        facts = mapped.facts
        for soname in mapped.waived:
            # Python code often loads a bundled library by its path, before others ask for it.
            if is_base_runtime(soname) or soname not in self._names:
                versions = tuple(facts.version_needs.get(soname, ()))
                yield HostNeed(mapped.entry.path, facts.abi, soname, versions)

    def _ships(self, entry: Entry) -> bool:
        return entry.path in self._own or (entry.mount is not None and not self._is_alone)

    def _own_loader(self, facts: ElfFacts) -> str | None:
        if facts.is_library:
            return self._loaders_for_libraries.get(facts.abi)
        entry = self._view.find(facts.interpreter) if facts.interpreter else None
        # The host's usual path may lead into the target here, and will not over there.
        is_named_directly = entry and (facts.interpreter or "").startswith(tuple(self._view.roots))
        return entry.path if entry and is_named_directly and self._ships(entry) else None

    @cached_property
    def _loaders_for_libraries(self) -> dict[Abi, str]:
        """Those of the closure, and those that the target's programs bring."""
        in_store = () if self._is_alone else filter(StorePath.containing, self._view.roots)
        loaders = {
            facts.abi: f"{root}/{name}"
            for root in in_store
            for name, facts in self._view.index(root).binaries.items()
            if isinstance(facts, ElfFacts) and is_loader(facts)
        }
        programs = (facts for facts in self._own.values() if not facts.is_library)
        return loaders | {f.abi: loader for f in programs if (loader := self._own_loader(f))}
