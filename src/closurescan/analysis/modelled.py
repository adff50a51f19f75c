"""Traces imports with the model of Python, and says what that could not follow."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from closurescan.diagnosis.findings import harmless_failure
from closurescan.imports.setup import PythonSetup
from closurescan.imports.simulation import SimulatedProcess
from closurescan.imports.state import BlindSpots
from closurescan.loader.process import Process
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.model.results import Note, NoteKind
from closurescan.model.text import listed
from closurescan.model.traces import Ending, ImportTrace, Outcome, Steps
from closurescan.store.package_files import PackageFiles

_UNDECIDED = "a condition that only running it decides"

Played = tuple[SimulatedProcess, Failure | None]


class ModelTracer:
    def __init__(self, files: PackageFiles, python: PythonSetup, process: Process) -> None:
        self._files = files
        self._python = python
        # An import binds every symbol of all that it opens, whoever owns the file.
        self._process = process.fork(replace(process.policy, binds_fully=lambda path: True))
        self._played = cache(self._play)

    def trace(self, steps: Steps) -> ImportTrace:
        """Take the likelier way past each condition that cannot be decided."""
        session, failure = self._outcome(steps, contrary=False)
        return self._trace_of(session, steps, failure, failure and session.guess_behind(failure))

    def trace_both_ways(self, steps: Steps) -> ImportTrace:
        """A failure is certain only if the steps also fail when every guess goes the other way."""
        session, failure = self._outcome(steps, contrary=False)
        contrary, other = self._outcome(steps, contrary=True)
        guess = session.guess_behind(failure) if failure else None
        other_guess = contrary.guess_behind(other) if other else None
        if other and not failure:
            return _with_note(self.trace(steps), _possible(other, other_guess))
        if other and guess and not other_guess:
            return self._trace_of(contrary, steps, other, None)
        if not failure or (other and not (guess and other.soname != failure.soname)):
            return self.trace(steps)
        surviving = self._trace_of(contrary, steps, None, None)
        if failure.kind is not Kind.MISSING_VERSION:  # It is taken for an optional library.
            return _with_note(surviving, harmless_failure(failure))
        ending = Ending(Outcome.MAY_FAIL, failure=failure, guess=guess or _UNDECIDED)
        return replace(surviving, ending=ending)

    def _play(self, steps: Steps, contrary: bool) -> Played:
        if not steps:
            return self._python.session(self._process, contrary=contrary), None
        earlier, failure = self._played(steps[:-1], contrary)
        if failure:
            return earlier, failure
        session = earlier.fork()
        return session, session.take(steps[-1])

    def _outcome(self, steps: Steps, *, contrary: bool) -> Played:
        session, failure = self._played(steps, contrary)
        blind = session.importer.blind
        for name, importer in blind.missing.items() if not failure else ():
            if name in blind.surely_missing and not self._files.comes_without(name):
                file = importer if importer.startswith("/") else self._files.main_root
                return session, Failure(Kind.MISSING_MODULE, file, name)
        return session, failure

    def _trace_of(
        self, session: SimulatedProcess, steps: Steps, failure: Failure | None, guess: str | None
    ) -> ImportTrace:
        blind = session.importer.blind
        if failure:
            ending = Ending(Outcome.FAILED, failure=failure, guess=guess)
        elif doubt := self._seeming_failure(blind):
            ending = Ending(Outcome.UNDECIDED, doubt)
        else:
            ending = Ending()
        refused = (opening._replace(loaded=False) for opening, _ in session.refused)
        unfollowed = list(self._unfollowed(blind))
        # A program goes on far beyond its imports, and all programs do what we cannot follow.
        is_program = any(step.verb.starts_a_program for step in steps)
        return ImportTrace(
            Basis.MODEL,
            (*session.openings, *refused),
            ending,
            tuple(note.message for note, matters in unfollowed if matters and not is_program),
            (*(note for note, _ in unfollowed), *self._drivers(blind)),
        )

    def _seeming_failure(self, blind: BlindSpots) -> str | None:
        """Describe a failure that the model sees, and is not sure enough of to report."""
        if not blind.missing:
            return next((f"seems to fail: {what}" for what in blind.errors), None)
        if lacking := list(filter(self._files.comes_without, blind.missing)):
            return self._files.words_for_lack_of(lacking)
        return f"may fail: there is no module {listed(list(blind.missing))}"

    def _unfollowed(self, blind: BlindSpots) -> Iterator[tuple[Note, bool]]:
        """Yield each blind spot, and whether the import could fail there."""
        is_own = self._files.is_own
        for file, may_load in blind.unparsed.items():
            if may_load or is_own(file):
                message = f"parts of {short(file)} do not parse, so imports in them may be missed"
                yield Note(NoteKind.UNPARSED_SOURCE, message, path=file), may_load
        if blind.sourceless:
            names = listed([short(file) for file in blind.sourceless])
            message = f"there is only bytecode for {names}, so imports in it are missed"
            yield Note(NoteKind.UNPARSED_SOURCE, message, path=blind.sourceless[0]), True
        for name, file in blind.missed_later.items():
            message = f"{short(file)} may fail later: there is no module {name}"
            yield Note(NoteKind.MISSING_MODULE, message), False
        for (file, action), is_unguarded in blind.unfollowed.items():
            message = f"{short(file)} {action} whose name only running it gives"
            if is_unguarded or is_own(file):
                yield Note(NoteKind.UNFOLLOWED_LOAD, message, path=file), is_unguarded

    def _drivers(self, blind: BlindSpots) -> Iterator[Note]:
        for soname, file in blind.drivers.items():
            if self._files.is_own(file):
                message = f"{soname} is left for the machine's driver to supply"
                yield Note(NoteKind.DRIVER_LIBRARY, message, soname)


def _possible(failure: Failure, guess: str | None) -> Note:
    if failure.kind is not Kind.MISSING_VERSION:
        return harmless_failure(failure)
    file = failure.required_by
    message = f"{short(file)} could lack {failure.version}, depending on {guess or _UNDECIDED}"
    return Note(NoteKind.UNCERTAIN_ORDER, message, failure.soname, file)


def _with_note(trace: ImportTrace, note: Note) -> ImportTrace:
    return replace(trace, notes=(note, *trace.notes))
