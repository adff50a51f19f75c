"""A process, as far as loading goes: start a program, then dlopen files into it."""

import copy
import os
import re
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts, Unloadable
from closurescan.loader.binding import Binder, missing_versions
from closurescan.loader.objects import Mapped, breadth_first, dependencies_first
from closurescan.loader.search import Match, Search, SearchPath, own_search_path
from closurescan.loader.static_tls import Room
from closurescan.loader.system import REFUSES_EXECUTABLE_STACK
from closurescan.model.loading import Dlopen, Failure, Kind, Load, Via
from closurescan.model.paths import short


class Policy(NamedTuple):
    """Where a caller wants less than the loader's full rigour."""

    binds: bool = True
    binds_fully: Callable[[str], bool] = lambda real_path: True
    waives: Callable[[str], bool] = lambda soname: False
    # For a symbol that nothing defines, given the libraries that were waived.
    excuses: Callable[[str, Collection[str]], bool] = lambda symbol, waived: False


class _LoadError(Exception):
    """The loader gives up the step that it is taking."""

    def __init__(self, *failures: Failure) -> None:
        self.failures = failures


class Process:
    """One process, as glibc's loader builds it up."""

    def __init__(self, search: Search, env: Mapping[str, str], policy: Policy) -> None:
        self.search = search
        self.policy = policy
        self.objects: list[Mapped] = []
        self.by_name: dict[str, Mapped] = {}
        self.loads: list[Load] = []
        self.undone: list[Load] = []  # what the last failed dlopen had brought
        self.deferred: list[Failure] = []  # missing functions that nothing has called yet
        self.scopes: dict[Mapped, list[Mapped]] = {}  # where each object's symbols were looked for
        self.env = env
        self._by_identity: dict[Hashable, Mapped] = {}
        self._global_scope: list[Mapped] = []
        self._program: Mapped | None = None
        self._stack_is_executable = "glibc.rtld.execstack=2" in env.get("GLIBC_TUNABLES", "")
        self.tls_room: Room | None = None  # Without a program we cannot tell what is taken.
        self._tls_scopes: dict[Mapped, list[Mapped]] = {}  # of the users that dlopen has brought

    def fork(self, policy: Policy | None = None) -> "Process":
        twin = copy.copy(self)
        twin.policy = policy or self.policy
        for name, value in vars(self).items():
            if isinstance(value, list | dict):
                setattr(twin, name, value.copy())
        return twin

    def start(self, program: str | None, preload_file: str | None = None) -> tuple[Failure, ...]:
        """Without a program, the process holds only the loader and the preloads."""
        try:
            roots = []
            if program is not None:
                self._program = self._map_given(program, Via.PROGRAM)
                roots.append(self._program)
            if self.search.system.path:
                self._map_given(self.search.system.path, Via.INTERPRETER)
            roots += self._preload(self.env.get("LD_PRELOAD", ""), Via.PRELOAD)
            if file := preload_file or self.search.system.preload_file:
                listed = re.sub(r"#.*", "", self.search.view.text(file))
                roots += self._preload(listed, Via.PRELOAD_FILE, file)
            self._map_needs(roots)
            self._global_scope = breadth_first(roots)
            self._stack_is_executable |= any(m.facts.executable_stack for m in self._global_scope)
            self._link(self._global_scope, self._global_scope, lazy=True)
            if program:
                self.tls_room = Room.after(self._global_scope, self.env)
        except _LoadError as error:
            return error.failures
        return ()

    def dlopen(self, request: Dlopen) -> tuple[Failure, ...]:
        """A failed dlopen unloads all that it brought."""
        before = vars(self.fork())
        try:
            self._open(request)
        except _LoadError as error:
            vars(self).update(before, undone=self.loads[len(before["loads"]) :])
            return error.failures
        return ()

    def scope_of(self, opened: Mapped) -> list[Mapped]:
        """Where the symbols of a file that dlopen brings are looked for, in order."""
        return list(dict.fromkeys(self._global_scope + breadth_first([opened])))

    def can_find(self, name: str, caller: Mapped) -> bool:
        """Whether a dlopen of this name by `caller` would come to some file."""
        return name in self.by_name or self._find(name, caller) is not None

    def defines(self, symbol: str) -> bool:
        """Whether dlsym would find a symbol through the program's own handle."""
        return any(self.search.view.symbols(m.path).defines(symbol) for m in self._global_scope)

    def _open(self, request: Dlopen) -> None:
        known = len(self.objects)
        caller = self.by_name.get(request.caller or "") or self._program
        root = self._request(request.file, caller, None)
        if root is None:
            raise _LoadError(self._absent(request.file, caller))
        self._map_needs(self.objects[known:])
        new = self.objects[known:]
        for mapped in new:
            self._admit_late(mapped)
        scope = self.scope_of(root)
        self._link(new, scope, lazy=request.lazy)
        self._reserve_static_tls(new, scope)
        if request.is_global:
            self._global_scope = scope

    def _map_given(self, path: str, via: Via) -> Mapped:
        match = self.search.open(path, "")
        if match is None:
            raise _LoadError(self._absent(path, self._program))
        return self._map(path, match._replace(via=via), self._program, None)

    def _preload(self, names: str, via: Via, file: str | None = None) -> list[Mapped]:
        preloaded = []
        for name in filter(None, re.split(r"[\s:]", names)):
            match = self._find(name, self._program)
            if match and isinstance(match.binary, ElfFacts) and not match.binary.is_program:
                match = match._replace(via=via, element=file or name)
                preloaded.append(self._map(name, match, self._program, self._program))
        return preloaded

    def _map_needs(self, roots: list[Mapped]) -> None:
        queue, queued = list(roots), set(roots)
        known = set(self.objects).difference(roots)
        for mapped in queue:
            facts = mapped.facts
            for name in (*facts.needed, *facts.filters, *facts.auxiliaries):
                need = self._request(name, mapped, mapped)
                if need is not None:
                    mapped.needs[name] = need
                    if need not in known and need not in queued:
                        queued.add(need)
                        queue.append(need)
                elif self.policy.waives(name):
                    mapped.waived.append(name)
                elif name not in facts.auxiliaries:
                    raise _LoadError(self._absent(name, mapped))

    def _request(self, name: str, requester: Mapped | None, parent: Mapped | None) -> Mapped | None:
        if name in self.by_name and "$" not in name:
            return self.by_name[name]
        match = self._find(name, requester)
        if match is None:
            return None
        return self._map(name, match, requester, parent)

    def _find(self, name: str, requester: Mapped | None) -> Match | None:
        if "/" in name:
            return self.search.open(name, requester.origin if requester else "")
        defaults = not (requester and requester.facts.no_default_folders)
        return self.search.find(name, self._search_paths(requester), defaults=defaults)

    def _search_paths(self, requester: Mapped | None) -> list[SearchPath]:
        """An RPATH is inherited and comes first. A RUNPATH comes last, and turns every RPATH off."""
        paths = []
        if library_path := self.env.get("LD_LIBRARY_PATH"):
            origin = self._program.origin if self._program else ""
            paths.append(SearchPath(Via.LIBRARY_PATH, library_path, origin))
        ancestors: list[Mapped] = []
        if requester:
            if requester.facts.runpath is not None:
                return [*paths, SearchPath(Via.RUNPATH, requester.facts.runpath, requester.origin)]
            ancestors += requester.lineage()
        if self._program:
            ancestors.append(self._program)
        inherited = (own_search_path(each.facts, each.origin) for each in ancestors)
        return [path for path in inherited if path and path.via is Via.RPATH] + paths

    def _map(
        self, name: str, match: Match, requester: Mapped | None, parent: Mapped | None
    ) -> Mapped:
        asker = requester.path if requester else None
        because_of = parent.load.injection if parent else None
        load = Load(name, match.path, asker, match.via, match.element, because_of)
        mapped = self._by_identity.get(match.entry.identity)
        if mapped is None:
            mapped = Mapped(load, match.entry, _accepted(load, match), parent)
            self.objects.append(mapped)
        self.loads.append(load)
        names = [mapped.facts.soname]
        if match.via is not Via.PROGRAM:  # The loader never learns the program's inode or path.
            self._by_identity[match.entry.identity] = mapped
            names = [name, match.path, *names]
        for alias in filter(None, names):
            self.by_name.setdefault(alias, mapped)
        return mapped

    def _absent(self, name: str, requester: Mapped | None) -> Failure:
        if requester is None:
            return Failure(Kind.MISSING_LIBRARY, name, name)
        return Failure(
            Kind.MISSING_LIBRARY, requester.path, name, injection=requester.load.injection
        )

    def _admit_late(self, mapped: Mapped) -> None:
        """What is allowed at start-up, but not in a dlopen."""
        if mapped.facts.no_dlopen:
            raise _LoadError(_refusal(mapped.load, "it is marked as not to be opened by dlopen"))
        if mapped.facts.executable_stack and not self._stack_is_executable:
            if (self.search.system.glibc or ()) >= REFUSES_EXECUTABLE_STACK:
                detail = "it needs an executable stack, which dlopen refuses since glibc 2.41"
                raise _LoadError(_own_fault(Kind.EXECUTABLE_STACK, mapped, detail))
            self._stack_is_executable = True

    def _reserve_static_tls(self, new: list[Mapped], scope: list[Mapped]) -> None:
        users = [
            m for m in dependencies_first(new) if m.facts.tls_bytes or m.facts.demands_static_tls
        ]
        self._tls_scopes |= dict.fromkeys(users, scope)
        if not self.tls_room or not any(mapped.facts.demands_static_tls for mapped in users):
            return
        shortage = self.tls_room.shortage(self.search.view, self._tls_scopes)
        if shortage is None:
            return
        victim, taker = shortage
        why, provider = "dlopen has less to give", None
        if taker:
            why, provider = f"{short(taker.path)} has left too little", taker.load
        detail = f"it needs {victim.facts.tls_bytes:,} bytes of static TLS, and {why}"
        raise _LoadError(_own_fault(Kind.STATIC_TLS, victim, detail)._replace(provider=provider))

    def _link(self, new: list[Mapped], scope: list[Mapped], *, lazy: bool) -> None:
        failures: list[Failure] = []
        for mapped in new:
            failures += missing_versions(mapped, self.by_name)
        if failures:
            raise _LoadError(*failures)
        self.scopes |= dict.fromkeys(new, scope)
        if not self.policy.binds:
            return
        lazy = lazy and not self.env.get("LD_BIND_NOW")
        waived = {soname for mapped in scope for soname in mapped.waived}
        binder = Binder(self.search, scope)
        for mapped in dependencies_first(new):
            fully = self.policy.binds_fully(mapped.entry.path)
            for reference, failure in binder.unbound(mapped, fully=fully):
                if reference.library in waived or self.policy.excuses(reference.name, waived):
                    continue
                if not (lazy and reference.lazy and not mapped.facts.bind_now):
                    raise _LoadError(failure)
                self.deferred.append(failure)


def _accepted(load: Load, match: Match) -> ElfFacts:
    binary = match.binary
    if isinstance(binary, Unloadable):
        raise _LoadError(_refusal(load, binary.reason))
    if load.via is not Via.PROGRAM and (binary.is_program or not binary.is_dynamic):
        raise _LoadError(_refusal(load, "a program, not a library"))
    return binary


def _refusal(load: Load, reason: str) -> Failure:
    requester = load.requested_by or load.path
    return Failure(Kind.BAD_FILE, requester, load.name, provider=load, detail=reason)


def _own_fault(kind: Kind, mapped: Mapped, detail: str) -> Failure:
    soname = mapped.facts.soname or os.path.basename(mapped.path)
    return Failure(kind, mapped.path, soname, detail=detail, injection=mapped.load.injection)
