"""Starts a package's programs in the sandbox, through their real wrappers, and judges how they end."""

import ast
import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.imports.installation import is_python
from closurescan.imports.running.mounts import MACHINE_PATH, ExtraPaths
from closurescan.imports.running.runner import ProgramEnd, Runner
from closurescan.imports.running.sandbox import HOME
from closurescan.imports.running.trace_log import last_lines, status_words
from closurescan.loader.launch.programs import Launch
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.loading import PYTHONS_OWN, Failure, Fault, Kind
from closurescan.model.parts import Part
from closurescan.model.paths import lies_in
from closurescan.model.text import one_line
from closurescan.model.traces import Outcome, Step, Steps, Verb
from closurescan.nix.subprocesses import Completed
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.evidence import Evidence, Reproducer
from closurescan.scanner.analysis.failed_runs import failure_as_told
from closurescan.scanner.analysis.observer import Observation, Observer
from closurescan.scanner.analysis.promises import part_of_program
from closurescan.scanner.analysis.scripts import excuse_for_script, observer_for, script_of
from closurescan.scanner.diagnosis.endings import tells_of, want_in
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.last_words import asks_for_arguments, errors_at, has_died
from closurescan.scanner.diagnosis.messages import LoggedError

_WAYS = (("--help",), ())
# What is remembered of each way: it has no fault, it ends with status 0, or it goes on running.
_VERBS = ("start", "finish", "keep")
_CANNOT_EXECUTE = 126  # as a shell reports it


class Start:
    """One program of the package, which is started with `--help` and with no arguments."""

    def __init__(self, context: ScanContext, runner: Runner, launch: Launch) -> None:
        self.has_succeeded = False
        self._context = context
        self._launch = launch
        self._name = os.path.basename(launch.started)
        self._part = part_of_program(context, launch.started)
        self._process = context.process_for(Reproducer(launch))
        python = None
        if self._process and is_python(launch.program):
            python = observer_for(context, launch, self._process).python
        given = ExtraPaths(context.options, context.env.values, self._process, python, (), launch)
        mounts = context.mount_planner.sandbox_mounts(given)
        env = dict(context.env.values)
        folders = [env.get("PATH"), os.path.dirname(launch.started), *MACHINE_PATH]
        env["PATH"] = ":".join(filter(None, folders))
        self._ends: dict[Sequence[str], Future[ProgramEnd]] = {
            way: runner.start_program([launch.started, *way], env, mounts) for way in _WAYS
        }

    def judge(self) -> None:
        """The loader model has had its say on the program already."""
        tally = self._context.tally
        ends = {tuple(way): future.result() for way, future in self._ends.items()}
        tally.present.update(self._part_name(way, verb) for way in ends for verb in _VERBS)
        if self._confirms_the_model(list(ends.values())):
            return
        for way, end in ends.items():
            if isinstance(end, Completed) and end.stderr.startswith("bwrap:"):
                tally.excuse_program(self._name, f"could not be started here: {_words(end)}")
                return
            if not (self._starts(way, end) and self._goes_as_far_as_before(way, end)):
                return

        tally.programs.add(self._name)
        self._context.bases.add(Basis.RUN)
        self.has_succeeded = any(map(_is_success, ends.values()))
        if not _is_success(ends[()]) and isinstance(ends["--help",], Completed):
            self._import_what_it_did_not_reach()

    def _goes_as_far_as_before(self, way: tuple[str, ...], end: ProgramEnd) -> bool:
        """Judge a start that used to succeed, or to go on running. False if it gives a finding."""
        tally = self._context.tally
        if _is_success(end):
            tally.starts.add(self._part_name(way, "finish" if end else "keep"))
            return True
        if isinstance(end, Completed) and asks_for_arguments(end):
            return True
        missed = [self._part_name(way, "finish")]
        # On a slow night, a program may not yet have found that it lacks a display.
        if not (isinstance(end, Completed) and want_in(end.stderr)):
            missed.append(self._part_name(way, "keep"))
        tally.excused.update(missed)
        if set(missed).isdisjoint(self._context.files.package.must_work):
            return True
        self._count(way, self._failure_in(end), end, was_working=True)
        return False

    def _part_name(self, way: Sequence[str], verb: str = "start") -> str:
        return " ".join([verb, self._name, *way])

    def _confirms_the_model(self, ends: list[ProgramEnd]) -> bool:
        """Hold what the model predicts of the program's start against its real ends."""
        is_confirmed = False
        for item in self._context.evidence:
            launch, is_import = item.steps.launch, item.steps.imports is not None
            if is_import or launch is None or launch.started != self._launch.started:
                continue
            for end in ends:
                if isinstance(end, Completed) and tells_of(end.stderr, item.failure):
                    item.confirm(_words(end))
            # The kernel's refusal of a program has no words of the loader's.
            is_confirmed |= item.severity is Verdict.BROKEN and not all(map(_is_success, ends))
        return is_confirmed

    def _starts(self, way: tuple[str, ...], end: ProgramEnd) -> bool:
        """Judge one start. False if it has given a finding."""
        tally, name = self._context.tally, self._part_name(way)
        was_working = name in self._context.files.package.must_work
        if _is_success(end):
            tally.starts.add(name)
            return True
        excuse: str | None = f"ends with {_words(end)}"
        if isinstance(end, Completed) and (seen := self._observed(way, end)):
            excuse = excuse_for_script(self._context, self._name, self._part, seen)
            if excuse is None or was_working:
                steps = Reproducer(self._launch, arguments=way)
                self._context.count(steps, seen, self._part, was_working=excuse is not None)
                return False
        elif isinstance(end, Completed) and (failure := self._counted_failure(end)):
            self._count(way, failure, end, was_working=False)
            return False
        elif isinstance(end, Completed) and not has_died(end):
            tally.starts.add(name)  # It asks for arguments, a terminal or the like.
            return True
        elif was_working:
            self._count(way, self._failure_in(end), end, was_working=True)
            return False
        tally.excused.add(name)
        tally.excuse_program(self._name, excuse or "")
        return True

    def _observed(self, way: tuple[str, ...], end: Completed) -> Observation | None:
        """Run a script that has died again under the probe, whose trace tells more than stderr."""
        found = self._script(way)
        is_import = "Error" in end.stderr or "No module named" in end.stderr
        if found is None or not (has_died(end) or is_import):
            return None
        observer, steps = found
        seen = observer.observe(steps)
        if seen.failure and _is_about_an_argument(seen.failure.soname or seen.failure.detail):
            return None
        is_an_exit = seen.trace.ending.outcome is Outcome.EXITED
        if seen.confirmed and not is_an_exit and "SystemExit" not in (seen.error or ""):
            return seen
        is_import = seen.failure is not None and seen.failure.kind is not Kind.IMPORT_ERROR
        if seen.confirmed and is_import:
            return seen
        return None

    def _script(self, way: Sequence[str]) -> tuple[Observer, Steps] | None:
        launch = self._launch
        if not (self._process and is_python(launch.program)):
            return None
        step, arguments = script_of(self._context, launch)
        if step is None:
            return None
        setting = Step(Verb.EXECUTE, f"__import__('sys').argv[1:] = {[*arguments, *way]!a}")
        return observer_for(self._context, launch, self._process), (setting, step)

    def _import_what_it_did_not_reach(self) -> None:
        """A script that wants arguments or a display may import its application only later."""
        found = self._script(["--help"])
        if found is None or found[1][-1].verb is not Verb.RUN_SCRIPT:
            return
        observer, (setting, script) = found
        known = self._context.tally.modules
        modules = [
            m for m in _imports_of(self._context.view.text(script.argument)) if m not in known
        ]
        # The script sets sys.path up, so it has to run first.
        steps = (setting, Step(Verb.RUN_SCRIPT_TO_ANY_END, script.argument))
        trace = observer.survey(steps, modules)
        if trace is None:
            return
        for attempt in trace.attempts:
            if attempt.ending is None:
                continue
            seen = observer.make_sure((*steps, Step(Verb.IMPORT, attempt.module)))
            if seen.failure and not excuse_for_script(self._context, self._name, self._part, seen):
                self._context.count(Reproducer(self._launch), seen, self._part, was_working=False)
                return

    def _counted_failure(self, end: Completed) -> Failure | None:
        for error in errors_at(end):
            if not self._counts(error) or _is_about_an_argument(error.soname):
                continue
            # A tool or an interpreter only reports what the program has asked of it.
            if fault_in(error.detail or "") and not self._is_own(error.required_by):
                return failure_as_told(replace(error, required_by=None), self._file)
            return failure_as_told(error, self._file)
        if end.status == _CANNOT_EXECUTE and any(map(self._is_own, _paths_in(end))):
            return self._failure_in(end)
        return None

    def _is_own(self, file: str | None) -> bool:
        return file is not None and self._context.files.is_own(file)

    def _counts(self, error: LoggedError) -> bool:
        if told := fault_in(error.detail or ""):
            # `env` looks on the PATH of the user, which may well have it.
            return told.fault is not Fault.INTERPRETER
        if error.kind is Kind.MISSING_MODULE:
            return self._part is Part.MAIN_PROGRAM
        return error.kind not in PYTHONS_OWN and not is_driver_library(error.soname or "")

    @property
    def _file(self) -> str:
        return self._context.view.real_path(self._launch.started)

    def _failure_in(self, end: ProgramEnd) -> Failure:
        is_crash = isinstance(end, Completed) and end.status < 0
        kind = Kind.CRASH if is_crash else Kind.START_ERROR
        return Failure(kind, self._file, detail=f"it ended with {_words(end)}")

    def _count(
        self, way: tuple[str, ...], failure: Failure, end: ProgramEnd, *, was_working: bool
    ) -> None:
        steps = Reproducer(self._launch, arguments=way)
        item = Evidence(failure, Verdict.BROKEN, steps, part=self._part, worked_before=was_working)
        item.confirm(_words(end, failure.soname))
        self._context.evidence.append(item)


def _is_success(end: ProgramEnd) -> bool:
    """A program that is still running has started."""
    return end is None or (isinstance(end, Completed) and end.status == 0)


def _is_about_an_argument(name: str | None) -> bool:
    """A program may take `--help` for the name of its input, or look for one in its folder."""
    return name is not None and ("--help" in name or lies_in(name, [HOME]))


def _paths_in(end: Completed) -> list[str]:
    return re.findall(r"/[^\s:]+", "".join(last_lines(end)[:1]))


def _words(end: ProgramEnd, subject: str | None = None) -> str:
    """Give its status, and the last line that it has printed about the subject, or else at all."""
    if not isinstance(end, Completed):
        return end or ""
    lines = [line for line in reversed(end.stderr.splitlines()) if subject and subject in line]
    lines += last_lines(end)
    return one_line(", after ".join([status_words(end), *lines[:1]]))


def _imports_of(source: str) -> list[str]:
    """List the modules that a script imports at its top level, or as the main program."""
    try:
        pending = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return []
    modules = []
    for statement in pending:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            pending += statement.body
        elif isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            modules.append(statement.module)
    return [name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names]
