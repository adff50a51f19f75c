"""Earlier binaries, shown as they would be if they were built against another GCC's runtime."""

import copy
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.releases import (
    CXX_RUNTIME,
    certainly_needed,
    cxx_versions,
    gcc_of,
    versions_added,
)
from closurescan.closure.store.mounts import Mount
from closurescan.model.packages import Rehearsal, Relink
from closurescan.model.paths import name_of, owner_of

Mounts = dict[str, Callable[[], Mount]]
_GCC_OUTPUT = re.compile(r"(?:x?gcc|gfortran)-(\d+(?:\.\d+)+)(?:-lib)?")


def rehearsed(mounts: Mounts, rehearsal: Rehearsal) -> Mounts:
    """Relink mounts. A runtime that is not built gets a stand-in, made from an earlier one."""
    runtimes = {path: gcc for path in mounts if (gcc := gcc_in_name(path))}
    if not runtimes:
        return mounts
    changed = dict(mounts)
    for relink in rehearsal.relinks:
        move = _Move(relink, runtimes, rehearsal.assumes_worst)
        changed[relink.path] = cache(partial(move.relinked, mounts[relink.path]))
        if relink.runtime not in changed:
            model = max(runtimes, key=lambda path: (path.endswith("-lib"), runtimes[path]))
            changed[relink.runtime] = cache(partial(move.stand_in, mounts[model]))
    return changed


def gcc_in_name(path: str) -> tuple[int, ...]:
    found = _GCC_OUTPUT.fullmatch(name_of(path))
    return tuple(map(int, found[1].split("."))) if found else ()


def _changed(base: Mount, change: Callable[[str, ElfFacts], ElfFacts]) -> Mount:
    """Show the files of another mount, with the facts of each ELF file changed."""
    binaries = {
        name: change(name, binary) if isinstance(binary, ElfFacts) else binary
        for name, binary in base.index.binaries.items()
    }
    # It keeps its key, since the details that are stored under that do not change.
    mount = copy.copy(base)
    mount.index = replace(base.index, binaries=binaries)
    return mount


@dataclass(frozen=True)
class _Move:
    """Moves the files of one store path from the runtime that they have to another."""

    relink: Relink
    earlier_runtimes: dict[str, tuple[int, ...]]
    assumes_worst: bool

    def relinked(self, mount: Callable[[], Mount]) -> Mount:
        base = mount()
        return _changed(base, partial(self._moved, base))

    def stand_in(self, mount: Callable[[], Mount]) -> Mount:
        def dated(name: str, facts: ElfFacts) -> ElfFacts:
            versions = frozenset(self._offered(facts.versions))
            if facts.soname == CXX_RUNTIME:
                versions = versions.union(cxx_versions(self.relink.gcc))
            return self._repointed(self._capped(facts))._replace(versions=versions)

        return _changed(mount(), dated)

    def _moved(self, base: Mount, name: str, facts: ElfFacts) -> ElfFacts:
        owners = map(owner_of, facts.search_folders)
        runtime = next((path for path in owners if path in self.earlier_runtimes), None)
        if runtime is None:
            return facts
        earlier = self.earlier_runtimes[runtime]
        facts = self._repointed(facts)
        if self.relink.is_prebuilt:
            return facts
        if CXX_RUNTIME not in facts.needed or self.relink.gcc <= earlier:
            return self._capped(facts)
        added = versions_added(earlier, self.relink.gcc)
        if added and not self.assumes_worst:
            added = certainly_needed(added, {each.name for each in base.symbols(name).references})
        needs = list(dict.fromkeys([*facts.version_needs.get(CXX_RUNTIME, ()), *added]))
        return facts._replace(version_needs=facts.version_needs | {CXX_RUNTIME: needs})

    def _repointed(self, facts: ElfFacts) -> ElfFacts:
        def moved(path: str | None) -> str | None:
            if path is None:
                return None
            for earlier in self.earlier_runtimes:
                path = path.replace(f"{earlier}/", f"{self.relink.runtime}/")
            return path

        return facts._replace(runpath=moved(facts.runpath), rpath=moved(facts.rpath))

    def _capped(self, facts: ElfFacts) -> ElfFacts:
        """A file that moves to an older compiler needs no more than that offers."""
        needs = {
            soname: self._offered(versions) for soname, versions in facts.version_needs.items()
        }
        return facts._replace(version_needs=needs)

    def _offered(self, versions: Iterable[str]) -> list[str]:
        return [version for version in versions if gcc_of(version) <= self.relink.gcc]
