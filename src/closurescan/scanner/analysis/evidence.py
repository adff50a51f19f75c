"""A finding before it is worded: the failure, and the steps that lead to it."""

from dataclasses import dataclass

from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import Launch
from closurescan.model.loading import Failure
from closurescan.model.parts import Part
from closurescan.model.results import Verdict
from closurescan.model.traces import Step, Steps, Verb
from closurescan.model.triggers import Action, Trigger


@dataclass(frozen=True)
class Reproducer:
    """What to do in order to meet a failure."""

    launch: Launch | None = None  # None for a library that no program loads
    imports: tuple[str, ...] | None = None  # None unless the program is a bare Python
    dlopens: tuple[str, ...] = ()
    then_imports: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    loader: str | None = None
    unit: str | None = None  # the systemd unit that starts the program
    env: Environment | None = None  # that unit's
    arguments: tuple[str, ...] = ()  # those that the unit gives

    @property
    def python_steps(self) -> Steps:
        verbs = (
            (Verb.IMPORT, self.imports or ()),
            (Verb.OPEN, self.dlopens),
            (Verb.IMPORT, self.then_imports),
        )
        return tuple(Step(verb, each) for verb, arguments in verbs for each in arguments)

    def trigger(self, env: dict[str, str]) -> Trigger:
        """The same steps, less what only this scan knows."""
        if self.launch is None:
            return Trigger(Action.OPEN, self.loader or "ld.so", opens=self.dlopens, env=env)
        if self.imports is None:
            program, arguments = self.launch.started, self.arguments
            return Trigger(Action.START, program, opens=self.dlopens, env=env, arguments=arguments)
        steps = (self.imports, self.dlopens, self.then_imports)
        return Trigger(Action.IMPORT, self.launch.started, *steps, env=env, sites=self.sites[:2])


@dataclass(frozen=True)
class Evidence:
    """A failure, with the steps that lead to it and how much it counts."""

    failure: Failure
    severity: Verdict
    steps: Reproducer
    uncertain: str | None = None
    plugin: str | None = None
    workaround: tuple[str, ...] | None = None
    also_affects: tuple[str, ...] = ()
    is_own_import: bool = False  # the steps are just the package's own imports
    confirmed: bool | None = None
    error: str | None = None
    part: Part | None = None
    worked_before: bool = False
