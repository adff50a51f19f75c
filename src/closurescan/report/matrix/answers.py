"""Puts a command to each configuration of the history, and joins what they say."""

from collections.abc import Collection

from closurescan.history.history import History
from closurescan.history.public import Publisher
from closurescan.report.addresses import Addresses
from closurescan.report.matrix.commands import Answer, Commands, NotUnderstoodError, Request
from closurescan.report.matrix.messages import bold
from closurescan.report.matrix.settings import MatrixSettings


class Answers:
    """Answers the bot's commands from the history."""

    def __init__(
        self,
        history: History,
        settings: MatrixSettings,
        addresses: Addresses,
        publisher: Publisher,
        configurations: Collection[str] = (),
    ) -> None:
        """`configurations` are those that the nightly file names. By default, all that have run."""
        self._history = history
        self._settings = settings
        self._addresses = addresses
        self._publisher = publisher
        self._named = configurations
        self._commands: dict[str | None, Commands] = {}

    def to(self, command: str, request: Request) -> Answer:
        answers: dict[str | None, Answer] = {}
        complaints = []
        for name in (names := self._history.configurations(self._named)):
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

    def _commands_of(self, name: str | None) -> Commands:
        if name not in self._commands:
            addresses = self._addresses.within(name)
            self._commands[name] = Commands(
                self._history, self._settings, addresses, self._publisher, name
            )
        return self._commands[name]
