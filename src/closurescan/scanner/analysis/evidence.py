"""What the checks have found, before it is worded: failures, and how each part has fared."""

from dataclasses import dataclass

from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import Launch
from closurescan.model.findings import Verdict
from closurescan.model.loading import Failure
from closurescan.model.parts import Part, Parts, Tried
from closurescan.model.paths import without_hashes
from closurescan.model.results import Note, NoteKind
from closurescan.model.text import clipped, counted
from closurescan.model.traces import Step, Steps, Verb
from closurescan.model.triggers import Action, Trigger

_EXCUSES_TOLD = 4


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


@dataclass
class Evidence:
    """A failure, with the steps that lead to it and how much it counts. Later checks add to it."""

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

    def confirm(self, error: str | None) -> None:
        """Record that a real run has shown the failure."""
        self.confirmed, self.error = True, error


class Tally:
    """Collects the parts that work, and those whose failure does not count."""

    def __init__(self) -> None:
        self.modules: set[str] = set()  # that were imported
        self.programs: set[str] = set()  # that were started
        self.starts: set[str] = set()  # the ways in which those have worked
        self.present: set[str] = set()  # all the modules and starts that the package has
        self.excused: set[str] = set()
        self._excused_modules: set[str] = set()
        self._excused_programs: set[str] = set()
        self._excuses: dict[str, list[str]] = {}

    def excuse_module(self, module: str, why: str) -> None:
        self.excused.add(module)
        self._excused_modules.add(module)
        self._excuses.setdefault(why, []).append(module)

    def excuse_program(self, name: str, why: str) -> None:
        self.remark_on(name, why)
        self._excused_programs.add(name)

    def remark_on(self, program: str, remark: str) -> None:
        """Put a program in the note, unless it has an excuse there already."""
        if program not in self._excused_programs:
            self._excuses.setdefault(remark, []).append(program)

    def tried(self, *, is_quick: bool) -> Tried:
        programs = self.programs - self._excused_programs
        excused = (len(self._excused_modules), len(self._excused_programs))
        return Tried(len(self.modules), len(programs), *excused, is_quick)

    @property
    def parts(self) -> Parts:
        worked = self.modules | self.starts
        others = self.present - worked - self.excused
        return Parts(tuple(sorted(worked)), tuple(sorted(self.excused)), tuple(sorted(others)))

    @property
    def notes(self) -> list[Note]:
        """One short note tells them all. What only needs an extra comes last."""
        if not self._excuses:
            return []
        reasons = sorted(self._excuses, key=lambda why: why.endswith("an extra brings"))
        told = []
        for why in reasons:
            first, *others = self._excuses[why]
            alike = f" (like {len(others)} more)" if others else ""
            told.append(f"{first}{alike} {clipped(without_hashes(why), 120)}")
        if len(told) > _EXCUSES_TOLD:
            told[_EXCUSES_TOLD:] = [f"and {counted(len(told) - _EXCUSES_TOLD, 'other')}"]
        return [Note(NoteKind.OPTIONAL_IMPORT, "; ".join(told))]
