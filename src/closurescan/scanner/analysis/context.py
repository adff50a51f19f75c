"""What the checks of one package share, and what they have found so far."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from closurescan.closure.runtimes.systems import is_driver_library, is_driver_symbol
from closurescan.closure.store.package_files import PackageFiles
from closurescan.imports.running.mounts import MountPlanner
from closurescan.imports.running.runner import Runner
from closurescan.imports.setup import PythonSetup, python_for
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import Launch
from closurescan.loader.launch.units import is_system
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.loader.process import Policy, Process
from closurescan.loader.replay import Replay
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Failure, Kind
from closurescan.model.packages import ScanOptions
from closurescan.model.parts import Part
from closurescan.model.paths import short
from closurescan.model.results import Note, NoteKind, Reason, ReasonKind
from closurescan.model.traces import Outcome
from closurescan.scanner.analysis.evidence import Evidence, Reproducer, Tally
from closurescan.scanner.analysis.observer import Observation, Observer
from closurescan.scanner.diagnosis.findings import harmless_failure

# For asking about versions alone: whatever else is absent, carry on without it.
VERSIONS_ONLY = Policy(binds_fully=lambda path: False, waives=lambda soname: True)


class LiveProcess(NamedTuple):
    """A process that has come up, and the steps that lead to it."""

    session: Replay
    steps: Reproducer

    @property
    def program(self) -> str:
        return (self.steps.launch and self.steps.launch.program) or ""

    def fork(self) -> "LiveProcess":
        return LiveProcess(self.session.fork(), self.steps)


def distinct(hosts: Iterable[LiveProcess]) -> list[LiveProcess]:
    """One of each set of processes that hold the same libraries."""
    by_content: dict[frozenset[str], LiveProcess] = {}
    for host in hosts:
        libraries = host.session.process.objects[1:]
        by_content.setdefault(frozenset(mapped.entry.path for mapped in libraries), host)
    return list(by_content.values())


class ScanContext:
    """Holds what the checks of one package share, and what they have found."""

    def __init__(
        self, files: PackageFiles, options: ScanOptions, runner: Runner | None = None
    ) -> None:
        """Without a runner, the model answers every question."""
        self.runner = runner
        self.files = files
        self.view = files.view
        self.options = options
        self.env = Environment(options.env)
        self.machine = Machine(files.view, preload_file=options.preload_file)
        self.evidence: list[Evidence] = []
        self.notes: dict[Note, None] = {}
        self.unknowns: list[Reason] = []  # With any of these, the verdict is never ok.
        self.processes: list[LiveProcess] = []
        self.failed: list[LiveProcess] = []  # those that ended for no reason of the loader's
        self.has_failed_import = False  # be that with an excuse
        self.absent_modules: dict[str, None] = {}  # that its own failing files import
        self.bases: set[Basis] = set()  # of the imports that were judged
        self.python: PythonSetup | None = None
        self.observer: Observer | None = None  # of that Python
        self.tally = Tally()
        self.script_observers: dict[object, Observer] = {}

    def start_python(self, wrapper: Environment | None = None) -> None:
        """Start the package's Python, if it has one. A failure to start is evidence.

        It gets the variables of the package's host, or those of a `wrapper`. Programs get neither.
        """
        env = wrapper or self.env
        for variable, folder in self.files.package.search_paths:
            folders = filter(None, (env.values.get(variable), folder))
            env = replace(env, values={**env.values, variable: ":".join(folders)})
        self.python = python_for(self.files, self.options, env)
        if self.python is None:
            return
        known = len(self.evidence)
        if interpreter := self.start(Reproducer(self.python.launch)):
            self.machine.usual_loader = interpreter.search.system.path
            self.observer = Observer(self, self.python, interpreter)
        elif len(self.evidence) == known:
            self.cannot_tell(f"what {short(self.python.launch.started)} starts cannot be followed")

    @cached_property
    def mount_planner(self) -> MountPlanner:
        return MountPlanner(self.files, self.runner.settings.places if self.runner else {})

    @cached_property
    def linkage(self) -> Linkage:
        return Linkage(self.machine, self.python.folders if self.python else ())

    @cached_property
    def policy(self) -> Policy:
        is_stand_in = bool(self.python and self.python.is_stand_in)

        def excuses(symbol: str, waived: Collection[str]) -> bool:
            if self.files.package.rehearsal:
                return True  # Its files still hold the symbols of their earlier build.
            # Under another version of Python, a want of its symbols would be our own doing.
            is_pythons = symbol.lstrip("_").startswith("Py")
            return (is_stand_in and is_pythons) or (bool(waived) and is_driver_symbol(symbol))

        return Policy(
            binds_fully=lambda path: self.options.symbols or self.files.owns(path),
            waives=is_driver_library,
            excuses=excuses,
        )

    @property
    def tries_everything(self) -> bool:
        """Whether submodules are imported and programs started. Shells and systems are modelled."""
        package, options = self.files.package, self.options
        is_a_system = any(is_system(self.view, root) for root in self.files.roots)
        is_modelled = package.is_shell or package.rehearsal or is_a_system
        return self.runner is not None and not (options.quick or options.imports or is_modelled)

    def count(self, steps: Reproducer, seen: Observation, part: Part, *, was_working: bool) -> None:
        """Take in a failure that a run of a submodule or a program has shown."""
        if seen.failure is None:
            return
        severity = Verdict.AT_RISK if part is Part.SUBMODULE else Verdict.BROKEN
        evidence = Evidence(seen.failure, severity, steps, is_own_import=True, part=part)
        evidence.confirm(seen.error)
        evidence.worked_before = was_working
        self.evidence.append(evidence)
        if seen.failure.kind in (Kind.CRASH, Kind.IMPORT_ERROR) and steps.imports:
            self.failed.append(LiveProcess(seen.session, steps))

    def note(
        self, kind: NoteKind, message: str, soname: str | None = None, path: str | None = None
    ) -> None:
        self.notes[Note(kind, message, soname, path)] = None

    def cannot_tell(self, *whys: str) -> None:
        """Record what could not be read or followed."""
        self.unknowns += (Reason(ReasonKind.NOT_FOLLOWED, why) for why in whys)

    def undecided(self, subject: str, reason: Reason) -> None:
        """Record an import that neither worked nor failed."""
        self.unknowns.append(reason._replace(text=f"{subject} {reason.text}"))

    def record(self, steps: Reproducer, seen: Observation, subject: str) -> None:
        """Take in what happened to one of the package's own imports or scripts."""
        trace, failure = seen.trace, seen.failure
        may_survive = trace.ending.outcome is Outcome.MAY_FAIL
        is_in_doubt = steps.launch and steps.launch.doubts and not seen.confirmed
        self.notes |= dict.fromkeys(trace.notes)
        self.bases.add(trace.basis)
        if seen.doubt:
            self.undecided(subject, seen.doubt)
        if failure is None:
            self.cannot_tell(*trace.unfollowed)
        elif failure.kind is Kind.MISSING_LIBRARY and is_in_doubt:
            self.tolerate(failure)  # What the wrapper hides may be just the path to it.
        else:
            severity = Verdict.BROKEN
            if may_survive and not self.options.imports:
                severity = Verdict.AT_RISK
            why = trace.ending.guess and f"the order depends on {trace.ending.guess}"
            evidence = Evidence(failure, severity, steps, why, is_own_import=True)
            if seen.confirmed:
                evidence.confirm(seen.error)
            self.evidence.append(evidence)
        if seen.works or may_survive:
            self.processes.append(LiveProcess(seen.session.fork(), steps))
            for file in (opening.request.file for opening in seen.session.unmodelled):
                message = f"it loads {short(file)}, which the search for other orders cannot follow"
                self.note(NoteKind.UNFOLLOWED_LOAD, message)
        elif failure and failure.kind in (Kind.CRASH, Kind.IMPORT_ERROR):
            self.failed.append(LiveProcess(seen.session, steps))

    def process_for(self, steps: Reproducer) -> Process | None:
        """Give the process that the steps begin with, be it one that fails to start."""
        launch = steps.launch
        if launch and (launch.program or launch.on_the_way):
            program = launch.program or launch.on_the_way[0][0]
            return self.machine.start(program, launch.env.values, VERSIONS_ONLY).process
        facts = self.view.facts(steps.loader or "")
        if facts is None:
            return None
        return self.machine.start_empty(facts, self.env.values, VERSIONS_ONLY).process

    def start(self, steps: Reproducer, severity: Verdict = Verdict.BROKEN) -> Process | None:
        """Start each process on the way to a program. None if one fails or is not known."""
        if (launch := steps.launch) is None:
            return None
        for wrapper, doubt in launch.doubts:
            message = f"{short(wrapper)} was not fully understood: {doubt}"
            self.note(NoteKind.OPAQUE_WRAPPER, message, path=wrapper)
        stages = list(launch.on_the_way)
        if launch.program:
            stages.append((launch.program, launch.env))
        process = None
        for program, env in stages:
            process, failures = self.machine.start(program, env.values, self.policy)
            for failure in failures:
                self._start_failed(failure, steps, replace(launch, env=env), severity)
            if failures:
                return None
        return process if launch.program else None

    def _start_failed(
        self, failure: Failure, steps: Reproducer, launch: Launch, severity: Verdict
    ) -> None:
        unread = None
        if launch.doubts:
            unread = f"{short(launch.doubts[0][0])} was not fully understood"
        is_clash = failure.kind is Kind.MISSING_VERSION
        if is_clash or (severity is Verdict.BROKEN and not unread):
            self.evidence.append(Evidence(failure, severity, replace(steps, launch=launch), unread))
        else:
            self.tolerate(failure)

    def tolerate(self, failure: Failure) -> None:
        self.notes[harmless_failure(failure)] = None
