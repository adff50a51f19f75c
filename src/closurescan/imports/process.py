"""One simulated process: the loader, and Python's import system on top of it if it is Python."""

import copy
import os
from collections.abc import Callable, Sequence

from closurescan.elf.facts import ElfFacts
from closurescan.imports.interpreter import Interpreter
from closurescan.imports.state import Opening
from closurescan.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.model.loading import Dlopen, Failure, Kind, Load

Libraries = Callable[[], dict[str, ElfFacts]]


class SimulatedProcess:
    def __init__(self, launch: Launch, process: Process, libraries: Libraries = dict) -> None:
        """`libraries` are those that code may have opened under names that we cannot work out."""
        self.launch = launch
        self.process = process
        self.importer: Interpreter | None = None
        self.openings: list[Opening] = []  # those that succeeded
        self.refused: list[tuple[Opening, Failure]] = []
        self._libraries = libraries
        self._opened_by: dict[str, Opening] = {}

    def fork(self) -> "SimulatedProcess":
        twin = copy.copy(self)
        twin.process = self.process.fork()
        twin.openings, twin.refused = self.openings.copy(), self.refused.copy()
        twin._opened_by = self._opened_by.copy()
        twin.importer = self.importer and self.importer.fork(twin)
        return twin

    def import_all(self, modules: Sequence[str]) -> Failure | None:
        for module in modules:
            if self.importer and (failure := self.importer.import_module(module)):
                return failure
        return None

    def dlopen(self, file: str, *, lazy: bool = False) -> Failure | None:
        return self.open(Opening(Dlopen(file, lazy=lazy), is_speculative=True))

    def open(self, opening: Opening) -> Failure | None:
        known = len(self.process.loads)
        failures = self.process.dlopen(opening.request)
        tried: set[str] = set()
        while failures and opening.follows_unseen_load:
            helper = self._unseen_helper(failures[0], opening.request.file)
            if helper is None or helper in tried:
                break
            tried.add(helper)
            failures = self.process.dlopen(Dlopen(helper, lazy=True, is_global=True))
            failures = failures or self.process.dlopen(opening.request)
        for load in self.process.loads[known:]:
            self._opened_by.setdefault(load.path, opening)
        if failures:
            failure = self._blaming_the_source(failures[0], opening)
            self.refused.append((opening, failure))
            return failure
        self.openings.append(opening)
        return None

    def _blaming_the_source(self, failure: Failure, refused: Opening) -> Failure:
        """To the loader it is ctypes that opens a library, but ctypes did not choose it."""
        if refused.source and failure.soname == refused.request.file:
            return failure._replace(required_by=refused.source)
        provider, opening = failure.provider, self.opening_of(failure.provider)
        if provider and opening and opening.source and provider.name == opening.request.file:
            return failure._replace(provider=provider._replace(requested_by=opening.source))
        return failure

    def _unseen_helper(self, failure: Failure, opened: str) -> str | None:
        """The library that a load which we could not follow has most likely brought."""
        symbols = self.process.search.view.symbols
        for path, facts in self._libraries().items():
            if failure.kind is Kind.MISSING_LIBRARY:
                if failure.soname in (facts.soname, os.path.basename(path)):
                    return path
            elif path != opened and symbols(path).defines(failure.symbol or "", failure.version):
                return path
        return None

    def opening_of(self, load: Load | None) -> Opening | None:
        """The dlopen that brought a file; None if it was there from the start."""
        return self._opened_by.get(load.path) if load else None

    def guess_behind(self, failure: Failure) -> str | None:
        """What had to be guessed for this failure to come about, if anything."""
        victims = [opening for opening, refusal in self.refused if refusal is failure]
        openings = filter(None, (self.opening_of(failure.provider), *victims))
        return next((opening.guess for opening in openings if opening.guess), None)

    def holds(self, soname: str, real_path: str) -> bool:
        mapped = self.process.by_name.get(soname)
        return mapped is not None and mapped.entry.path == real_path
