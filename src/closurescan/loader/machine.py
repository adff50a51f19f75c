"""Starts processes on a view, each under the loader that its program names."""

from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

from closurescan.closure.elf.facts import ElfFacts, Unloadable
from closurescan.closure.store.view import View
from closurescan.loader.process import Policy, Process
from closurescan.loader.search import Search
from closurescan.loader.system import (
    Shim,
    System,
    behind_nix_ld,
    loader_for_library,
    shim_for,
    system_of,
)
from closurescan.model.loading import (
    NO_SUCH_FILE,
    Dlopen,
    Failure,
    Kind,
    Load,
    LoadTrace,
    Scenario,
    Via,
)


class Started(NamedTuple):
    """A process that has come up, or else why it has not."""

    process: Process | None  # None if the kernel itself would refuse the program
    failures: tuple[Failure, ...]


class Machine:
    """Starts processes in the loader model."""

    def __init__(self, view: View, cwd: str | None = None, preload_file: str | None = None) -> None:
        self.view = view
        self.preload_file = preload_file
        self.usual_loader: str | None = None  # of the process that libraries are meant for
        self._system = cache(partial(system_of, view))
        self._search = cache(partial(Search, view, cwd=cwd))
        self._library_systems: dict[object, System] = {}

    def start(self, program: str, env: Mapping[str, str], policy: Policy) -> Started:
        facts = self.view.binary(program) or Unloadable(NO_SUCH_FILE)
        if isinstance(facts, Unloadable):
            itself = Load(program, program, None, Via.PROGRAM)
            refusal = Failure(Kind.BAD_FILE, program, provider=itself, detail=facts.reason)
            return Started(None, (refusal,))
        if facts.interpreter is None:
            return Started(None, ())  # Statically linked: no loader has a say.
        loader, shim = facts.interpreter, shim_for(self.view, facts, env)
        if shim is Shim.STUB:
            detail = f"on NixOS, {loader} only prints an error"
            return Started(None, (Failure(Kind.STUB_LOADER, program, loader, detail=detail),))
        if shim is Shim.NIX_LD:
            loader, env = behind_nix_ld(env)
        system = self._system(loader)
        if system is None or system.abi != facts.abi:
            detail = "this is the program's loader"
            absent = Failure(Kind.MISSING_LIBRARY, program, loader, detail=detail)
            return Started(None, (absent,))
        process = Process(self._search(system), env, policy)
        return Started(process, process.start(program, self.preload_file))

    def start_empty(self, library: ElfFacts, env: Mapping[str, str], policy: Policy) -> Started:
        """A process with nothing in it, for a library that has no program to load it."""
        process = Process(self.search_for(library), env, policy)
        return Started(process, process.start(None, self.preload_file))

    def search_for(self, facts: ElfFacts) -> Search:
        key = (facts.abi, facts.is_library or facts.interpreter, facts.runpath, facts.rpath)
        if key not in self._library_systems:
            loader = loader_for_library(self.view, facts, self.usual_loader)
            system = self._system(loader) if loader else None
            self._library_systems[key] = system or System(facts.abi)
        return self._search(self._library_systems[key])

    def trace(self, scenario: Scenario) -> LoadTrace:
        requests, facts = scenario.dlopens, self.view.facts(scenario.program)
        if facts and facts.is_library and not facts.interpreter:
            process, failures = self.start_empty(facts, scenario.env, Policy())
            requests = (Dlopen(scenario.program, lazy=True), *requests)
        else:
            process, failures = self.start(scenario.program, scenario.env, Policy())
        if process is None:
            return LoadTrace((), failures, (), ())
        if failures:
            requests = ()
        tolerated: list[Failure] = []
        undone: list[Load] = []
        for request in requests:
            refused = process.dlopen(request)[:1]
            if refused and not request.optional:
                failures, undone = refused, process.undone
                break
            tolerated += refused
        loaded = (*process.loads, *undone)
        return LoadTrace(loaded, failures, tuple(tolerated), tuple(process.deferred))
