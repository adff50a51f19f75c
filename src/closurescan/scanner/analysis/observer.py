"""Finds out what one Python does when it takes some steps: by a run, or else by the model.

Either gives an ImportTrace. The loader model replays that, to name the files behind a failure.
"""

import os
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

from closurescan import limits
from closurescan.closure.store.package_files import PackageFiles
from closurescan.imports.graph import ImportGraph
from closurescan.imports.installation import is_python
from closurescan.imports.running.capacity import can_execute
from closurescan.imports.running.instructions import VirtualEnv
from closurescan.imports.running.mounts import MACHINE_PATH, ExtraPaths
from closurescan.imports.running.runner import Python
from closurescan.imports.running.sandbox import SandboxMounts
from closurescan.imports.setup import PythonSetup
from closurescan.loader.process import Process
from closurescan.loader.replay import Replay
from closurescan.model.forecasts import Basis
from closurescan.model.loading import TOLD_BY_ERROR, Failure, Kind
from closurescan.model.paths import StorePath, short
from closurescan.model.results import Note, NoteKind, Reason, ReasonKind
from closurescan.model.traces import Ending, ImportTrace, Outcome, Step, Steps, Verb
from closurescan.scanner.analysis.evidence import Reproducer
from closurescan.scanner.analysis.failed_runs import FailedRun

if TYPE_CHECKING:
    from closurescan.scanner.analysis.context import ScanContext

_OLDEST_PYTHON = (3, 5)  # that can read the probe
_KEPT_GRAPHS = 8


@dataclass(frozen=True)
class Observation:
    """What came of some steps."""

    trace: ImportTrace
    start: Process  # the interpreter, before the steps
    doubt: Reason | None = None  # why it is not known whether they work, less its subject

    @property
    def failure(self) -> Failure | None:
        return self.trace.ending.failure

    @property
    def works(self) -> bool:
        """Whether the process goes on, as far as can be seen."""
        is_modelled = self.trace.basis is Basis.MODEL
        return not self.failure and (is_modelled or self.trace.ending.outcome is Outcome.WORKED)

    @property
    def is_clear(self) -> bool:
        return self.works and self.doubt is None

    @property
    def confirmed(self) -> bool | None:
        return True if self.failure and self.trace.basis is Basis.RUN else None

    @property
    def error(self) -> str | None:
        return self.trace.ending.words if self.confirmed else None

    @cached_property
    def session(self) -> Replay:
        """The process after the steps. Fork it to use it."""
        session = Replay(self.start.fork())
        for opening in self.trace.openings:
            if opening.loaded:
                session.admit(opening)
        return session


def import_steps(*modules: str) -> Steps:
    return tuple(Step(Verb.IMPORT, module) for module in modules)


def with_attempts(steps: Steps, modules: Iterable[str]) -> Steps:
    return (*steps, *(Step(Verb.TRY, module) for module in modules))


class Observer:
    """Answers what one Python does, by a run where that is possible."""

    def __init__(self, context: "ScanContext", python: PythonSetup, process: Process) -> None:
        self._runner = context.runner
        self._context = context
        self.python = python
        self.process = process  # as the loader leaves it. Fork it to use it.
        self._opened: list[str] = []
        self._seen: dict[Steps, Observation] = {}
        self._surveyed: dict[Steps, ImportTrace] = {}
        self._graphs: deque[ImportGraph] = deque(maxlen=_KEPT_GRAPHS)  # whose steps have worked

    def importing(self, *modules: str) -> Reproducer:
        return Reproducer(self.python.launch, modules, sites=self.python.installation.sites)

    def expect(self, many: Iterable[Steps]) -> None:
        """Start the runs whose results will be asked for."""
        if self._command and self._runner:
            self._runner.start(self._command, many)

    def observe(self, steps: Steps) -> Observation:
        """Take the steps once."""
        if steps not in self._seen:
            self._seen[steps] = self._run(steps) or self.foresee(steps)
        return self._seen[steps]

    def survey(self, steps: Steps, modules: Sequence[str]) -> ImportTrace | None:
        """Take the steps, and then try each module. That mostly shows how the steps alone fare."""
        if not (modules and self._runner and self._command):
            return None
        trace = self._runner.trace(self._command, with_attempts(steps, modules))
        if trace.ending.outcome is Outcome.WORKED or not trace.attempts:
            self._surveyed.setdefault(steps, trace.before_attempts)
        return trace

    def explained(self, trace: ImportTrace, since: int = 0) -> Observation:
        """Find the failure behind a run's ending, among the openings `since` that number."""
        ending = trace.ending
        if ending.outcome is Outcome.WORKED:
            return Observation(trace, self.process)
        if ending.outcome is Outcome.UNDECIDED:
            doubt = Reason(ReasonKind.DID_NOT_FINISH, ending.error)
            return Observation(trace, self.process, doubt)
        failed = FailedRun(self._context.files, self.python, self.process, trace, since)
        found = failed.explanation()
        if isinstance(found, Failure):
            return Observation(replace(trace, ending=replace(ending, failure=found)), self.process)
        return Observation(trace, self.process, found)

    def make_sure(self, steps: Steps) -> Observation:
        """Take the steps, and run them again if they fail in a way that may come and go."""
        first, runner = self.observe(steps), self._runner
        may_be_flaky = first.failure is not None and first.failure.kind in TOLD_BY_ERROR
        if first.confirmed and may_be_flaky and runner and self._command:
            outcome = runner.trace_again(self._command, steps).ending.outcome
            if outcome is not first.trace.ending.outcome:
                how = "worked" if outcome is Outcome.WORKED else "ended otherwise"
                text = f"comes and goes: it failed with {first.error}, and {how} when run again"
                ending = replace(first.trace.ending, outcome=Outcome.UNDECIDED, failure=None)
                trace = replace(first.trace, ending=ending)
                return Observation(trace, self.process, Reason(ReasonKind.FLAKY, text))
        return first

    def foresee(self, steps: Steps) -> Observation:
        """Ask the static graph, even where a run is possible."""
        steps = _packages_first(steps)
        graph = self._graph_toward(steps)
        trace = modelled_trace(self._context.files, graph, steps)
        if graph.taken == steps:
            self._graphs.append(graph)
        doubt = None
        if trace.ending.outcome is Outcome.UNDECIDED:
            doubt = Reason(ReasonKind.NOT_FOLLOWED, trace.ending.error)
        return Observation(trace, self.process, doubt)

    def _graph_toward(self, steps: Steps) -> ImportGraph:
        """Go on from a graph that has taken the first of the steps, or else start one."""
        for graph in reversed(self._graphs):
            if graph.taken and graph.taken == steps[: len(graph.taken)]:
                self._graphs.remove(graph)
                return graph
        # An import binds every symbol of all that it opens, whoever owns the file.
        policy = self.process.policy._replace(binds_fully=lambda path: True)
        return ImportGraph(self.python, Replay(self.process.fork(policy)))

    def _run(self, steps: Steps) -> Observation | None:
        runner = self._runner
        if runner is None or self._command is None:
            return None
        trace = self._surveyed.get(steps) or runner.trace(self._command, steps)
        for _ in range(limits.RUNS_TO_FIND_LIBRARIES):
            if not (hidden := self._libraries_missed_in(trace)):
                break
            self._opened += hidden
            self._command = replace(self._command, mounts=self._mounts())
            trace = runner.trace(self._command, steps)
        if trace.ending.outcome is Outcome.NOT_STARTED:
            self._not_run(f"its Python did not start in the sandbox ({trace.ending.error})")
            return None
        if self._context.files.package.rehearsal and trace.ending.outcome is Outcome.WORKED:
            return Observation(replayed(trace, self.process), self.process)
        return self.explained(trace)

    def _libraries_missed_in(self, trace: ImportTrace) -> list[str]:
        """List the libraries of this machine that code outside the store has asked for by path."""
        files = self._context.files
        if files.is_from_the_store or self._command is None:
            return []
        missed = []
        for opening in trace.openings:
            file = opening.request.file
            if opening.loaded or not file.startswith("/") or file in self._opened:
                continue
            facts = files.view.facts(file)
            is_shown = self._command.mounts.shows(files.view.real_path(file))
            if facts and facts.is_library and not is_shown:
                missed.append(file)
        return missed

    def _mounts(self) -> SandboxMounts:
        context, env = self._context, self._context.env.values
        python = self.python
        given = ExtraPaths(context.options, env, self.process, python, self._opened, python.launch)
        return context.mount_planner.sandbox_mounts(given)

    @cached_property
    def _command(self) -> Python | None:
        context, python, launch = self._context, self.python, self.python.launch
        if self._runner is None:
            return None
        if python.is_stand_in:
            self._not_run("its modules are for another version of Python: name one with --python")
            return None
        if () < python.installation.version < _OLDEST_PYTHON:
            self._not_run("its Python is older than 3.5")
            return None
        if not can_execute(self.process.search.system.abi):
            self._not_run("it is for another kind of processor")
            return None
        program: str | VirtualEnv = launch.started
        env = context.env.values
        if python.installation.is_assembled:
            program, env = self._virtual_env(), launch.env.values
        elif launch.arguments:  # A script's wrappers would start the script, so they are skipped.
            program, env = launch.program or "", launch.env.values
            if is_python(launch.argv0) and context.view.is_file(launch.argv0):
                program = launch.argv0
        path = filter(None, [env.get("PATH"), *self._program_folders(), *MACHINE_PATH])
        return Python(program, {**env, "PATH": ":".join(path)}, self._mounts())

    def _virtual_env(self) -> VirtualEnv:
        installation = self.python.installation
        library = "python" + ".".join(map(str, installation.version))
        if installation.stdlib:
            library = os.path.basename(installation.stdlib[0])
        view, sites = self._context.view, installation.sites
        interpreter = view.real_path(self.python.launch.program or "")
        with_pth_files = [s for s in sites if any(n.endswith(".pth") for n in view.names_in(s))]
        return VirtualEnv(interpreter, library, sites, tuple(with_pth_files))

    def _program_folders(self) -> list[str]:
        """An environment has the programs of its Python packages, and none of their libraries'."""
        python = self.python
        prefixes = filter(None, map(StorePath.containing, python.installation.sites))
        folders = [os.path.dirname(python.launch.started), *(f"{each}/bin" for each in prefixes)]
        return list(filter(self._context.view.is_folder, dict.fromkeys(folders)))

    def _not_run(self, why: str) -> None:
        self._context.notes[not_run(why)] = None
        if self._context.options.verify:
            text = f"--verify has to run it, and cannot: {why}"
            self._context.unknowns.append(Reason(ReasonKind.NO_SANDBOX, text))


def not_run(why: str) -> Note:
    return Note(NoteKind.NOT_RUN, f"its imports were modelled and not run, because {why}")


def _packages_first(steps: Steps) -> Steps:
    """Spell out that `import a.b` begins with `import a`."""
    spelled: list[Step] = []
    for step in steps:
        if step.verb is Verb.IMPORT:
            spelled += import_steps(*accumulate(step.argument.split("."), "{}.{}".format))
        else:
            spelled.append(step)
    return tuple(spelled)


def modelled_trace(files: PackageFiles, graph: ImportGraph, steps: Steps) -> ImportTrace:
    """Have the graph take those of the steps that it has not taken yet."""
    error, loader = graph.take(steps[len(graph.taken) :]), graph.loader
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
        if not opening.loaded:
            continue
        failure = loader.open(opening)
        if failure and failure.kind is Kind.MISSING_VERSION:
            ending = Ending(Outcome.FAILED, failure=failure)
            return ImportTrace(Basis.MODEL, tuple(loader.openings), ending)
    return ImportTrace(Basis.MODEL, tuple(loader.openings))
