"""Plays the dlopens of an import through the loader, and remembers which one brought each file."""

import copy
from typing import Self

from closurescan.loader.process import Policy, Process
from closurescan.model.loading import Dlopen, Failure, Load
from closurescan.model.traces import Opening


class Replay:
    """A process, with the dlopen that has brought each of its files."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.openings: list[Opening] = []  # those that succeeded
        self.unmodelled: tuple[Opening, ...] = ()  # They did load, and the model cannot load them.
        self._opened_by: dict[str, Opening] = {}

    def fork(self, policy: Policy | None = None) -> Self:
        twin = copy.copy(self)
        twin.process = self.process.fork(policy)
        twin.openings, twin._opened_by = self.openings.copy(), self._opened_by.copy()
        return twin

    def open(self, opening: Opening) -> Failure | None:
        known = len(self.process.loads)
        if failures := self.process.dlopen(opening.request):
            return self.blaming_the_source(failures[0], opening)
        for load in self.process.loads[known:]:
            self._opened_by.setdefault(load.path, opening)
        self.openings.append(opening)
        return None

    def open_on_trial(self, file: str, *, lazy: bool = False, binds: bool = True) -> Failure | None:
        """Open a file that this process was not seen to open."""
        return self._open(Opening(Dlopen(file, lazy=lazy), is_speculative=True), binds=binds)

    def admit(self, opening: Opening) -> None:
        """Open a file that is known to load. Only a lazy one can still lack a symbol."""
        if self._open(opening, binds=opening.request.lazy):
            self.unmodelled += (opening,)

    def _open(self, opening: Opening, *, binds: bool) -> Failure | None:
        policy = self.process.policy
        self.process.policy = policy._replace(binds=binds and policy.binds)
        try:
            return self.open(opening)
        finally:
            self.process.policy = policy

    def refusal_of(self, opening: Opening) -> Failure | None:
        """Say why the real loader would refuse a file, and leave the process as it is."""
        return self.fork(Policy()).open(opening)

    def opening_of(self, load: Load | None) -> Opening | None:
        """The dlopen that brought a file; None if it was there from the start."""
        return self._opened_by.get(load.path) if load else None

    def holds(self, soname: str, real_path: str) -> bool:
        mapped = self.process.by_name.get(soname)
        return mapped is not None and mapped.entry.path == real_path

    def blaming_the_source(self, failure: Failure, refused: Opening | None = None) -> Failure:
        """To the loader it is ctypes that opens a library, but ctypes did not choose it."""
        if refused and refused.source and failure.soname == refused.request.file:
            return failure._replace(required_by=refused.source)
        provider, opening = failure.provider, self.opening_of(failure.provider)
        if provider and opening and opening.source and provider.name == opening.request.file:
            return failure._replace(provider=provider._replace(requested_by=opening.source))
        return failure
