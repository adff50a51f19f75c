"""Traces imports by the static graph, and says what that could not follow."""

from dataclasses import replace

from closurescan.closure.store.package_files import PackageFiles
from closurescan.imports.graph import ImportGraph
from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Process
from closurescan.loader.replay import Replay
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.model.results import Note, NoteKind
from closurescan.model.traces import Ending, ImportTrace, Outcome, Steps, Verb


def modelled_trace(
    files: PackageFiles, python: PythonSetup, process: Process, steps: Steps
) -> ImportTrace:
    # An import binds every symbol of all that it opens, whoever owns the file.
    loader = Replay(process.fork(replace(process.policy, binds_fully=lambda path: True)))
    graph = ImportGraph(python, loader)
    error = graph.take(steps)
    if error and error.failure:
        ending = _ending_with(error.failure, files, loader)
    elif error:
        ending = Ending(Outcome.UNDECIDED, "seems to fail: its code raises an error")
    elif graph.risk:
        ending = Ending(Outcome.MAY_FAIL, failure=graph.risk[0], guess=graph.risk[1])
    else:
        ending = Ending()

    notes = []
    for file, action in graph.blind_spots:
        if files.is_own(file):  # Another package's blind spot makes that one unknown.
            notes.append(Note(NoteKind.UNFOLLOWED_LOAD, f"{short(file)} {action}", path=file))
    unfollowed = tuple(note.message for note in notes)
    if any(step.verb not in (Verb.IMPORT, Verb.OPEN) for step in steps):
        unfollowed = ()  # All programs go on to do what cannot be followed.
    for soname, file in graph.drivers.items():
        if files.is_own(file):
            message = f"{soname} is left for the machine's driver to supply"
            notes.append(Note(NoteKind.DRIVER_LIBRARY, message, soname))
    return ImportTrace(Basis.MODEL, tuple(loader.openings), ending, unfollowed, tuple(notes))


def _ending_with(failure: Failure, files: PackageFiles, loader: Replay) -> Ending:
    module = failure.soname or ""
    if failure.kind is Kind.MISSING_MODULE and files.comes_without(module):
        return Ending(Outcome.UNDECIDED, files.words_for_lack_of([module]))
    failure = failure._replace(required_by=failure.required_by or files.main_root)
    bringer = loader.opening_of(failure.provider)
    if bringer and bringer.guess:
        return Ending(Outcome.MAY_FAIL, failure=failure, guess=bringer.guess)
    return Ending(Outcome.FAILED, failure=failure)


def replayed(trace: ImportTrace, process: Process) -> ImportTrace:
    """Play what a real run has opened through a loader whose files are linked otherwise."""
    loader = Replay(process.fork())
    for opening in trace.openings:
        failure = loader.open(opening) if opening.loaded else None
        if failure and failure.kind is Kind.MISSING_VERSION:
            ending = Ending(Outcome.FAILED, failure=failure)
            return ImportTrace(Basis.MODEL, tuple(loader.openings), ending)
    return ImportTrace(Basis.MODEL, tuple(loader.openings))
