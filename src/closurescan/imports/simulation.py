"""One simulated Python process: the loader, and the model of the import system on top of it."""

import os
from collections.abc import Callable
from typing import Self

from closurescan.imports.interpreter import Interpreter
from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Policy, Process
from closurescan.loader.replay import Replay
from closurescan.model.loading import Dlopen, Failure, Kind
from closurescan.model.traces import Opening, Step, Verb


class SimulatedProcess(Replay):
    def __init__(self, python: PythonSetup, process: Process, *, contrary: bool = False) -> None:
        """Start the interpreter, and leave it just before it runs its first line."""
        super().__init__(process)
        self.refused: list[tuple[Opening, Failure]] = []
        self._python = python
        env = python.launch.env.values
        self.importer = Interpreter(
            python.installation, python.finder, self, env, contrary=contrary
        )
        self.importer.start_up()

    def fork(self, policy: Policy | None = None) -> Self:
        twin = super().fork(policy)
        twin.refused = self.refused.copy()
        twin.importer = self.importer.fork(twin)
        return twin

    def take(self, step: Step) -> Failure | None:
        """Return the failure to load that would end the step, if one would."""
        actions: dict[Verb, Callable[[str], Failure | None]] = {
            Verb.IMPORT: self.importer.import_module,
            Verb.OPEN: self.open_on_trial,
            Verb.EXECUTE: self.importer.run_command,
            Verb.RUN_COMMAND: self.importer.run_command,
            Verb.RUN_SCRIPT: self.importer.run_script,
            Verb.RUN_MODULE: self.importer.run_module,
        }
        return actions[step.verb](step.argument)

    def open(self, opening: Opening) -> Failure | None:
        failure = super().open(opening)
        tried: set[str] = set()
        while failure and self.importer.saw_unseen_load:
            helper = self._unseen_helper(failure, opening.request.file)
            if helper is None or helper in tried:
                break
            tried.add(helper)
            request = Dlopen(helper, lazy=True, is_global=True)
            failure = super().open(opening._replace(request=request)) or super().open(opening)
        if failure:
            self.refused.append((opening, failure))
        return failure

    def guess_behind(self, failure: Failure) -> str | None:
        """What had to be guessed for this failure to come about, if anything."""
        victims = [opening for opening, refusal in self.refused if refusal is failure]
        openings = filter(None, (self.opening_of(failure.provider), *victims))
        return next((opening.guess for opening in openings if opening.guess), None)

    def _unseen_helper(self, failure: Failure, opened: str) -> str | None:
        """The library that a load which we could not follow has most likely brought."""
        symbols = self.process.search.view.symbols
        for path, facts in self._python.libraries.items():
            if failure.kind is Kind.MISSING_LIBRARY:
                if failure.soname in (facts.soname, os.path.basename(path)):
                    return path
            elif path != opened and symbols(path).defines(failure.symbol or "", failure.version):
                return path
        return None
