"""The import of one package, played apart from its process, which it reaches only by steps."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple, cast

from closurescan.imports.importer import Importer
from closurescan.imports.recording import Container, Locator, Oracle, Recorder
from closurescan.imports.stack import make_room
from closurescan.imports.state import ProcessState
from closurescan.imports.syntax import top_level
from closurescan.imports.values import SYS_MODULES, Box, Heap, Items, Module, RaisedError
from closurescan.model.loading import Failure
from closurescan.pysource.outline import Outline


class Guest(Importer):
    """Runs the modules of `package`. For any other module it asks the process."""

    def __init__(self, process: ProcessState, package: str) -> None:
        self.recorder = recorder = Recorder(process)
        self._containers: dict[object, Container] = {}
        super().__init__(
            process.installation.without_path(),
            process.system,
            cast(Any, Oracle(recorder, attrgetter("finder"))),
            cast(Any, Oracle(recorder, attrgetter("view"))),
            _GuestHeap(self._content_of),
            contrary=process.contrary,
        )
        self.modules = self._part("modules")
        self.aliasing = self._part("aliasing")
        self.wrapped_unseen = self._part("wrapped_unseen")
        for name in vars(process.blind):
            setattr(self.blind, name, self._part(f"blind.{name}"))
        self.outer_depth = process.depth
        self.is_started_on_a_guess = process.is_guessing
        self._outside = Oracle(recorder, _itself)
        self._outlines = process.view.outline
        self.size_of_functions = 0  # in bytes, of the modules that it has run
        self._package = package
        self._required: set[object] = set()

    def require(self, name: str, by: Module) -> object:
        is_done = name in self._required and name in self.heap.read(SYS_MODULES)
        if is_done or top_level(name) == self._package:
            return super().require(name, by)
        self._required.add(name)
        return self.ask_process(Importer.require, name, by)

    def require_member(self, source: Module | str, name: str, by: Module) -> None:
        if top_level(source if isinstance(source, str) else source.name) == self._package:
            super().require_member(source, name, by)
        else:
            self.ask_process(Importer.require_member, source, name, by)

    def is_caught_outside(self, caught_by: frozenset[str]) -> bool:
        return bool(self._outside.is_caught(caught_by))

    def ask_process(self, action: Callable[..., Any], *arguments: Any) -> Any:
        self.loading_calls += 1
        place = _Place(
            tuple(self.handlers),
            self.guesses[-1]() if self.guesses else None,
            self.calls.copy(),
            self.handled.failure if self.handled else None,
            self.running,
            self.depth,
        )
        try:
            return self.recorder.take(_as_if_at, place, action, arguments)
        finally:
            for container in self._containers.values():
                container.forget()
            # A replay has our boxes only as we left them. So we stop changing those that other
            # code has seen, and a replay in which it sees any more must fail.
            if self.recorder.take(_has_used, self.heap.epoch):
                self.heap.epoch = object()

    def _outline(self, file: str) -> Outline:
        self.view.content_key(file)  # A replay needs the same content, but need not read it.
        outline = self._outlines(file)
        self.size_of_functions += outline.size_of_functions
        return outline

    def _part(self, name: str) -> Any:
        locate = attrgetter(name)
        self._containers[name] = Container(self.recorder, locate, locate)
        return self._containers[name]

    def _content_of(self, box: Box[Any]) -> Container:
        if box not in self._containers:
            self._containers[box] = Container(self.recorder, *_locators_of(box))
        return self._containers[box]


class _GuestHeap(Heap):
    """Holds the boxes that the guest has made. The process has all others."""

    def __init__(self, content_of: Callable[[Box[Any]], Container]) -> None:
        super().__init__()
        self._content_of = content_of

    def _read_shared(self, box: Box[Any]) -> Any:
        content = self._content_of(box)
        return content.keys() if isinstance(box, Items) else content

    def _write_shared(self, box: Box[Any]) -> Any:
        return self._content_of(box)


class _Place(NamedTuple):
    """Where the guest stood when it asked, as far as that bears on the answer."""

    handlers: tuple[frozenset[str] | None, ...]
    guess: str | None
    calls: dict[object, int]
    handled: Failure | None
    running: Module | None
    depth: int


def _as_if_at(
    process: ProcessState, place: _Place, action: Callable[..., Any], arguments: tuple[Any, ...]
) -> Any:
    there = {
        "handlers": [*process.handlers, *place.handlers],
        "guesses": [*process.guesses, place.guess.__str__] if place.guess else process.guesses,
        "calls": process.calls | place.calls,
        "handled": place.handled and RaisedError(frozenset(), place.handled),
        "running": place.running,
        "depth": process.depth + place.depth,
    }
    here = {name: getattr(process, name) for name in there}
    make_room(process.depth + place.depth)
    vars(process).update(there)
    try:
        return action(process, *arguments)
    finally:
        vars(process).update(here)


def _has_used(process: ProcessState, epoch: object) -> bool:
    return epoch in process.heap.used_epochs


def _itself(process: ProcessState) -> ProcessState:
    return process


def _locators_of(box: Any) -> tuple[Locator, Locator]:
    return (lambda process: process.heap.read(box)), (lambda process: process.heap.write(box))
