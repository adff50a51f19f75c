"""Starts a package's programs in the sandbox, through their real wrappers, and judges how they end."""

import ast
import os
import re
import sys
from dataclasses import replace

from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.imports.installation import is_python
from closurescan.imports.running.mounts import MACHINE_PATH, ExtraPaths
from closurescan.imports.running.runner import Runner
from closurescan.imports.running.sandbox import HOME
from closurescan.imports.running.trace_log import End, Stopped, last_lines, status_words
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
from closurescan.scanner.diagnosis import endings
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.messages import LoggedError

Way = tuple[str, ...]  # the arguments of one start
_WAYS: tuple[Way, ...] = (("--help",), ())
# What is remembered of each way: it has no fault, it ends with status 0, or it goes on running.
_VERBS = ("start", "finish", "keep")
_NAMES_AN_ERROR = re.compile(r"(?!\s).*(?:Error|Exception|ERROR|panic)")
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127  # as a shell reports them


class Start:
    """One program of the package, which is started with `--help` and with no arguments."""

    def __init__(self, context: ScanContext, runner: Runner, launch: Launch) -> None:
        self.has_succeeded = False
        self._context = context
        self._launch = launch
        self._name = os.path.basename(launch.started)
        self._file = context.view.real_path(launch.started)
        self._part = part_of_program(context, launch.started)
        self._observer: Observer | None = None  # if the program is a Python script
        process, python = context.process_for(Reproducer(launch)), None
        if process and is_python(launch.program):
            self._observer = observer_for(context, launch, process)
            python = self._observer.python
        given = ExtraPaths(context.options, context.env.values, process, python, (), launch)
        mounts = context.mount_planner.sandbox_mounts(given)
        env = dict(context.env.values)
        folders = [env.get("PATH"), os.path.dirname(launch.started), *MACHINE_PATH]
        env["PATH"] = ":".join(filter(None, folders))
        self._ends = {
            way: runner.start_program([launch.started, *way], env, mounts) for way in _WAYS
        }

    @property
    def is_refused(self) -> bool:
        """Whether the sandbox could not start it at all."""
        return all(_is_refusal(future.result()) for future in self._ends.values())

    def judge(self) -> None:
        """The loader model has had its say on the program already."""
        tally = self._context.tally
        ends = {way: future.result() for way, future in self._ends.items()}
        tally.present.update(self._part_name(way, verb) for way in ends for verb in _VERBS)
        if self._confirms_the_model(list(ends.values())):
            return
        for way, end in ends.items():
            if _is_refusal(end):
                why = _words(end)
                if self.is_refused and self._launch.unmet_shebang:
                    why = f"its closure has no {self._launch.unmet_shebang[1]}"
                tally.excuse_program(self._name, f"could not be started here: {why}")
                return
            if not (self._starts(way, end) and self._goes_as_far_as_before(way, end)):
                return

        tally.programs.add(self._name)
        self._context.bases.add(Basis.RUN)
        self.has_succeeded = any(map(_is_success, ends.values()))
        if all(map(self._is_worth_a_remark, ends.values())):
            tally.remark_on(self._name, f"starts, and ends with {_words(ends[()])}")
        if not _is_success(ends[()]) and isinstance(ends["--help",], Completed):
            self._import_what_it_did_not_reach()

    def _goes_as_far_as_before(self, way: Way, end: End) -> bool:
        """Judge a start that used to succeed, or to go on running. False if it gives a finding."""
        tally = self._context.tally
        if _is_success(end):
            verb = "keep" if isinstance(end, Stopped) else "finish"
            tally.starts.add(self._part_name(way, verb))
            return True
        if isinstance(end, Completed) and endings.asks_for_arguments(end):
            return True
        missed = [self._part_name(way, "finish")]
        # On a slow night, a program may not yet have found that it lacks a display.
        if not (isinstance(end, Completed) and endings.want_in(end.stderr)):
            missed.append(self._part_name(way, "keep"))
        tally.excused.update(missed)
        if set(missed).isdisjoint(self._context.files.package.must_work):
            return True
        self._count(way, self._failure_in(end), end, was_working=True)
        return False

    def _is_worth_a_remark(self, end: End) -> bool:
        """Whether it has failed, and not just for want of arguments, a display or the like."""
        if isinstance(end, Stopped) or end.status == 0:
            return False
        if endings.asks_for_arguments(end) or endings.want_in(end.stderr):
            return False
        # Many small tools print their help in words of their own, and then fail.
        return self._part is Part.MAIN_PROGRAM or end.status == _NOT_FOUND

    def _part_name(self, way: Way, verb: str = "start") -> str:
        return " ".join([verb, self._name, *way])

    def _confirms_the_model(self, ends: list[End]) -> bool:
        """Hold what the model predicts of the program's start against its real ends."""
        is_confirmed = False
        for item in self._context.evidence:
            launch, is_import = item.steps.launch, item.steps.imports is not None
            if is_import or launch is None or launch.started != self._launch.started:
                continue
            for end in ends:
                if isinstance(end, Completed) and endings.tells_of(end.stderr, item.failure):
                    item.confirm(_words(end))
            # The kernel's refusal of a program has no words of the loader's.
            is_confirmed |= item.severity is Verdict.BROKEN and not all(map(_is_success, ends))
        return is_confirmed

    def _starts(self, way: Way, end: End) -> bool:
        """Judge one start. False if it has given a finding."""
        tally, name = self._context.tally, self._part_name(way)
        was_working = name in self._context.files.package.must_work
        if _is_success(end):
            tally.starts.add(name)
            return True
        excuse: str | None = f"ends with {_words(end)}"
        if isinstance(end, Completed):
            if seen := self._observed(way, end):
                excuse = excuse_for_script(self._context, self._name, self._part, seen)
                if excuse is None or was_working:
                    steps = Reproducer(self._launch, arguments=way)
                    self._context.count(steps, seen, self._part, was_working=excuse is not None)
                    return False
            elif failure := self._counted_failure(end):
                self._count(way, failure, end, was_working=False)
                return False
            elif not endings.has_died(end):
                tally.starts.add(name)  # It asks for arguments, a terminal or the like.
                return True
        if was_working:
            self._count(way, self._failure_in(end), end, was_working=True)
            return False
        tally.excused.add(name)
        tally.excuse_program(self._name, excuse or "")
        return True

    def _observed(self, way: Way, end: Completed) -> Observation | None:
        """Run a script that has died again under the probe, whose trace tells more than stderr."""
        steps = self._script_steps(way)
        is_import = "Error" in end.stderr or "No module named" in end.stderr
        if not (self._observer and steps and (endings.has_died(end) or is_import)):
            return None
        seen = self._observer.observe(steps)
        failure, ending = seen.failure, seen.trace.ending
        if not (failure and seen.confirmed) or _is_about_an_argument(
            failure.soname or failure.detail
        ):
            return None
        if failure.kind is Kind.CRASH and self._counted_failure(end):
            return None  # GLib and Qt abort over what they lack, and only their words tell of it.
        is_an_exit = ending.outcome is Outcome.EXITED or "SystemExit" in ending.words
        if is_an_exit and failure.kind is Kind.IMPORT_ERROR:
            return None
        return seen

    def _script_steps(self, way: Way) -> Steps:
        """Give the steps that run it under the probe, or none if it is no Python script."""
        if self._observer is None:
            return ()
        step, arguments = script_of(self._context, self._launch)
        if step is None:
            return ()
        return Step(Verb.EXECUTE, f"__import__('sys').argv[1:] = {[*arguments, *way]!a}"), step

    def _import_what_it_did_not_reach(self) -> None:
        """A script that wants arguments or a display may import its application only later."""
        observer, steps = self._observer, self._script_steps(("--help",))
        if not (observer and steps) or steps[-1].verb is not Verb.RUN_SCRIPT:
            return
        setting, script = steps
        imported = _imports_of(self._context.view.text(script.argument))
        modules = [module for module in imported if module not in self._context.tally.modules]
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
        for error in endings.errors_at(end):
            if not self._counts(error) or _is_about_an_argument(error.soname):
                continue
            if error.kind is Kind.MISSING_MODULE and f"{HOME}/.config/" in end.stderr:
                continue  # It loads the user's settings as a module.
            # A tool or an interpreter only reports what the program has asked of it.
            if fault_in(error.detail or "") and not self._is_own(error.required_by):
                return failure_as_told(replace(error, required_by=None), self._file)
            return failure_as_told(error, self._file)
        paths = re.findall(r"/[^\s:]+", "".join(last_lines(end)[:1]))
        if end.status == _CANNOT_EXECUTE and any(map(self._is_own, paths)):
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

    def _failure_in(self, end: End) -> Failure:
        is_crash = isinstance(end, Completed) and end.status < 0
        kind = Kind.CRASH if is_crash else Kind.START_ERROR
        return Failure(kind, self._file, detail=f"it ended with {_words(end)}")

    def _count(self, way: Way, failure: Failure, end: End, *, was_working: bool) -> None:
        steps = Reproducer(self._launch, arguments=way)
        item = Evidence(failure, Verdict.BROKEN, steps, part=self._part, worked_before=was_working)
        item.confirm(_words(end, failure.soname))
        self._context.evidence.append(item)


def _is_success(end: End) -> bool:
    if isinstance(end, Stopped):
        return end.has_started
    return end.status == 0


def _is_refusal(end: End) -> bool:
    return isinstance(end, Completed) and end.stderr.startswith("bwrap:")


def _is_about_an_argument(name: str | None) -> bool:
    """A program may take `--help` for the name of its input, or look for one in its folder."""
    return name is not None and ("--help" in name or lies_in(name, [HOME]))


def _words(end: End, subject: str | None = None) -> str:
    """Give its status, and the last line that it has printed about the subject or an error."""
    if isinstance(end, Stopped):
        return end.why
    latest_first = end.stderr.splitlines()[::-1]
    lines = [line for line in latest_first if subject and subject in line]
    if endings.has_died(end):  # The last lines are then those of a stack.
        lines += filter(_NAMES_AN_ERROR.match, latest_first)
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
