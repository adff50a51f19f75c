"""Puts a command to each configuration of the history, and joins what they say."""

from collections.abc import Collection

from closurescan.history.history import History
from closurescan.matrix.commands import Answer, Commands, NotUnderstoodError, Request
from closurescan.matrix.messages import bold
from closurescan.matrix.settings import MatrixSettings
from closurescan.report.addresses import Addresses


class Answers:
    def __init__(
        self,
        history: History,
        settings: MatrixSettings,
        addresses: Addresses,
        configurations: Collection[str] = (),
    ) -> None:
        """`configurations` are those that the nightly file names. By default, all that have run."""
        self._history = history
        self._settings = settings
        self._addresses = addresses
        self._named = configurations
        self._commands: dict[str | None, Commands] = {}

    def to(self, command: str, request: Request) -> Answer:
        answers: dict[str | None, Answer] = {}
        complaints = []
        for name in (names := self._configurations()):
            try:
                answers[name] = self._commands_of(name).answer(command, request)
            except NotUnderstoodError as complaint:
                complaints.append(complaint)
        if not answers:
            raise complaints[0]
        first = next(iter(answers.values()))
        if all(answers.get(name) == first for name in names):
            return first
        return [line for name, lines in answers.items() for line in ([bold(f"In {name}:")], *lines)]

    def _configurations(self) -> list[str | None]:
        finished = [info for info in self._history.runs() if info.finished]
        names = sorted({info.configuration_name or "" for info in finished} - {""})
        if self._named:
            names = [name for name in self._named if name in names]
        elif finished and not finished[-1].configuration_name:
            names = []
        return [*names] or [None]

    def _commands_of(self, name: str | None) -> Commands:
        if name not in self._commands:
            addresses = self._addresses.within(name)
            self._commands[name] = Commands(self._history, self._settings, addresses, name)
        return self._commands[name]
