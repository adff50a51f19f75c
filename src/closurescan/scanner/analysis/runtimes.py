"""What a package's runtimes tell though nothing fails: notes, and a summary to compare with others."""

import os
from collections import defaultdict
from itertools import chain

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.releases import (
    CXX_RUNTIME,
    IOSTREAM_INIT,
    greatest_need,
    library_name,
    release_of_copy,
)
from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.closure.store.details import Detail
from closurescan.loader.linkage import Copy
from closurescan.loader.objects import Mapped
from closurescan.loader.process import Process
from closurescan.model.paths import StorePath, name_of, owner_of, short
from closurescan.model.results import Link, Note, NoteKind
from closurescan.model.text import listed
from closurescan.model.usage import Brought, Need, Runtime, RuntimeUse
from closurescan.scanner.analysis.context import ScanContext


def stale_runtime_note(linked: Runtime, newer: Runtime, where: str, who: str = "it") -> Note:
    old, new = (release_of_copy(runtime.path, runtime.versions) for runtime in (linked, newer))
    origin = _place_of(linked.path)
    message = f"{who} links {linked.soname} from {origin}, older than others {where}"
    if old and new and old != new:
        message += f" ({old}, against {new})"
    return Note(NoteKind.STALE_RUNTIME, message, linked.soname, linked.path)


def _place_of(path: str) -> str:
    return name_of(path) if StorePath.containing(path) else os.path.dirname(path)


def note_runtimes(context: ScanContext) -> None:
    # One compiler's libraries come and go together, so the C++ runtime speaks for the rest.
    duplicated = context.linkage.duplicated
    told: set[frozenset[str]] = set()
    for soname in sorted(duplicated, key=lambda soname: soname != CXX_RUNTIME):
        copies = duplicated[soname]
        holders = frozenset(owner_of(copy.real_path) for copy in copies)
        differ = any(old.is_older_than(new) for old in copies for new in copies)
        if differ and holders not in told:
            _note_copies(context, soname, copies)
            told.add(holders)
    for host in context.processes:
        _note_process(context, host.session.process)


def _note_copies(context: ScanContext, soname: str, copies: list[Copy]) -> None:
    is_told = any(item.failure.soname == soname for item in context.evidence)
    for copy in copies:
        newer = [other for other in copies if other.users and copy.is_older_than(other)]
        if newer and any(map(context.files.owns, copy.users)):
            newest = max(newer, key=lambda other: len(other.facts.versions))
            context.notes[stale_runtime_note(copy.runtime, newest.runtime, "in its closure")] = None
            is_told = True
    # One compiler's libraries come and go together, so a clash over one is told for them all.
    holders = {owner_of(copy.real_path) for copy in copies}
    providers = (item.failure.provider for item in context.evidence)
    if not is_told and holders.isdisjoint(owner_of(each.path) for each in providers if each):
        places = listed(sorted({_place_of(copy.real_path) for copy in copies}))
        message = f"its closure has {len(copies)} copies of {soname} ({places})"
        context.note(NoteKind.SEVERAL_RUNTIMES, message, soname)


def _note_process(context: ScanContext, process: Process) -> None:
    for failure in {failure.required_by: failure for failure in process.deferred}.values():
        if context.files.is_own(failure.required_by):
            context.tolerate(failure)
    for mapped in process.objects:
        _note_mixed_glibc(context, mapped)
        if not context.files.owns(mapped.entry.path):
            continue
        for soname in mapped.waived:
            message = f"{soname} is left for the machine's driver to supply"
            context.note(NoteKind.DRIVER_LIBRARY, message, soname)
        _note_dlopen_names(context, process, mapped)
        shared = process.by_name.get(CXX_RUNTIME, mapped)
        if shared is not mapped and context.view.symbols(mapped.path).defines(IOSTREAM_INIT):
            message = (
                f"{short(mapped.path)} exports a static copy of libstdc++, and shares a process"
                f" with {short(shared.path)}; hide it with -Wl,--exclude-libs,ALL"
            )
            context.note(NoteKind.STATIC_RUNTIME, message, CXX_RUNTIME, mapped.path)


def _note_mixed_glibc(context: ScanContext, mapped: Mapped) -> None:
    # glibc's own programs and plugins live in other folders than its libraries.
    if not mapped.facts.is_library or not (mapped.facts.soname or "").startswith("lib"):
        return
    for soname, versions in mapped.facts.version_needs.items():
        other = mapped.needs.get(soname)
        if other is None or "GLIBC_PRIVATE" not in versions:
            continue
        if os.path.dirname(other.entry.path) != os.path.dirname(mapped.entry.path):
            message = (
                f"{short(mapped.entry.path)} runs on {short(other.entry.path)}: parts of glibc"
                " share private interfaces, and should come from one build"
            )
            context.note(NoteKind.MIXED_GLIBC, message, soname, mapped.path)


def _note_dlopen_names(context: ScanContext, process: Process, mapped: Mapped) -> None:
    """Code tries one soname for each release of a library, so one that is found is enough."""
    _, *names = os.fsdecode(context.view.detail(mapped.path, Detail.DLOPEN_NAMES)).split("\n")
    found = {library_name(name) for name in names if process.can_find(name, mapped)}
    absent = [n for n in names if library_name(n) not in found and not is_driver_library(n)]
    if absent:
        message = (
            f"{short(mapped.path)} calls dlopen and names {listed(absent)}, which its search path"
            " lacks; if it needs that, add the folder to its RUNPATH (runtimeDependencies)"
        )
        context.note(NoteKind.OPTIONAL_LIBRARY, message, absent[0], mapped.path)


def links_of(context: ScanContext, usage: RuntimeUse) -> tuple[Link, ...]:
    links = []
    own = _own_elf_files(context).values()
    for runtime in usage.linked:
        needed: set[str] = set()
        for facts in own:
            needed.update(facts.version_needs.get(runtime.soname, ()))
        release = release_of_copy(runtime.path, runtime.versions)
        links.append(Link(runtime.soname, runtime.path, release, greatest_need(needed)))
    return tuple(links)


def usage_of(context: ScanContext) -> RuntimeUse:
    brought = []
    for copy in context.linkage.copies(CXX_RUNTIME):
        owners = set(map(owner_of, copy.users)) - {owner_of(copy.real_path)}
        brought += [Brought(owner, copy.runtime) for owner in sorted(owners)]

    held: dict[str, Runtime] = {}
    needs: dict[tuple[str, str], set[str]] = defaultdict(set)
    at_start = context.observer.process.by_name if context.observer else {}
    pythons = [session.process for session, steps in context.processes if steps.imports]
    for mapped in chain.from_iterable(process.objects for process in pythons):
        soname, facts = mapped.facts.soname or "", mapped.facts
        if facts.versions and soname not in at_start:
            versions = tuple(sorted(facts.versions))
            held.setdefault(mapped.entry.path, Runtime(soname, mapped.path, versions))
        for library, needed in facts.version_needs.items():
            if library not in at_start:
                needs[owner_of(mapped.entry.path), library].update(needed)
    return RuntimeUse(
        linked=_linked_by_its_own_files(context),
        brought=tuple(brought),
        held=tuple(held.values()),
        needs=tuple(Need(*key, tuple(sorted(versions))) for key, versions in needs.items()),
        interpreter=context.python.launch.program if context.python else None,
    )


def _own_elf_files(context: ScanContext) -> dict[str, ElfFacts]:
    files = context.files
    return {path: facts for path, facts in files.elf_files.items() if files.is_own(path)}


def _linked_by_its_own_files(context: ScanContext) -> tuple[Runtime, ...]:
    linked: dict[str, Runtime] = {}
    for path, facts in _own_elf_files(context).items():
        for soname in facts.needed:
            copy = context.linkage.intended_by(context.view.real_path(path), facts, soname)
            if copy and copy.facts.versions and copy.real_path not in linked:
                linked[copy.real_path] = copy.runtime
    return tuple(sorted(linked.values(), key=lambda runtime: runtime.soname))
