"""What an import asked the loader to open, and how it ended. A real run or the model makes it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from closurescan.model.forecasts import Basis
from closurescan.model.loading import Dlopen, Failure
from closurescan.model.results import Note
from closurescan.model.text import one_line


class Verb(StrEnum):
    """What a step tells Python to do."""

    IMPORT = "import"  # a module
    OPEN = "open"  # a library, as ctypes does
    TRY = "try"  # a module, after whose failure the process goes on
    EXECUTE = "execute"  # a line of Python
    RUN_SCRIPT = "run-script"
    RUN_SCRIPT_TO_ANY_END = "run-script-to-any-end"  # The process goes on after its exit.
    RUN_MODULE = "run-module"
    RUN_COMMAND = "run-command"


class Step(NamedTuple):
    """One thing that a Python is told to do."""

    verb: Verb
    argument: str


Steps = tuple[Step, ...]


class Opening(NamedTuple):
    """An opening is one dlopen that an import has asked for."""

    request: Dlopen
    source: str | None = None  # the Python file that asks ctypes or cffi for it
    loaded: bool = True
    guess: str | None = None  # what it depends on, where the model cannot know that
    is_speculative: bool = False  # No import was seen to make it.
    is_search: bool = False  # `find_library` has looked for it, and the loader was not asked.


class Outcome(StrEnum):
    """How a run has ended."""

    WORKED = "worked"
    FAILED = "failed"
    CRASHED = "crashed"
    EXITED = "exited"  # The code chose to end the process, and gave only a number.
    MAY_FAIL = "may-fail"  # It fails on one way past a condition, and works on the other.
    UNDECIDED = "undecided"
    NOT_STARTED = "not-started"


class Frame(NamedTuple):
    """One line of a traceback."""

    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Ending:
    """How a run has ended, with its errors and their frames."""

    outcome: Outcome = Outcome.WORKED
    error: str = ""  # the last exception, the signal, or why nothing was decided
    earlier_errors: tuple[str, ...] = ()  # those that led to it, the nearest first
    frames: tuple[Frame, ...] = ()  # the innermost first
    earlier_frames: tuple[tuple[Frame, ...], ...] = ()  # of each earlier exception
    library: str | None = None  # that was being loaded or initialised
    absent_folders: tuple[str, ...] = ()  # entries of sys.path that the process could not see
    failure: Failure | None = None  # The model knows this at once. A run's is found by a replay.
    guess: str | None = None  # what the failure depends on
    classes: tuple[str, ...] = ()  # the names of the last exception's class and of its bases
    is_on_purpose: bool = False  # Python code chose to raise that exception.

    @property
    def words(self) -> str:
        """Say it in one line. An ending without an exception has only what it printed last."""
        words = self.error
        if self.outcome is Outcome.EXITED:
            words = f"exit status {words}"
        if self.earlier_errors and self.outcome is not Outcome.FAILED:
            words += f", after {self.earlier_errors[0]}"
        return one_line(words)

    @property
    def before(self) -> "Ending | None":
        """The ending that the nearest earlier exception would have made."""
        if not self.earlier_frames or not self.earlier_errors:
            return None
        frames = self.earlier_frames[0] + self.frames
        error, earlier = self.earlier_errors[0], self.earlier_errors[1:]
        return Ending(Outcome.FAILED, error, earlier, frames, self.earlier_frames[1:])

    @property
    def all_errors(self) -> str:
        return "\n".join((self.error, *self.earlier_errors))


class Attempt(NamedTuple):
    """One module that a process has tried after its other steps."""

    module: str
    first_opening: int  # the number of openings before it
    ending: Ending | None  # None if it has worked


@dataclass(frozen=True)
class ImportTrace:
    """What one Python has opened, in order, and how it has ended."""

    basis: Basis
    openings: tuple[Opening, ...] = ()
    ending: Ending = Ending()
    unfollowed: tuple[str, ...] = ()  # what it did that could not be followed, and may fail
    notes: tuple[Note, ...] = ()
    attempts: tuple[Attempt, ...] = ()  # less the modules that were there already

    @property
    def before_attempts(self) -> "ImportTrace":
        if not self.attempts:
            return self
        return replace(self, openings=self.openings[: self.attempts[0].first_opening], attempts=())
