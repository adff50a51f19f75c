"""Do the package's Python scripts start? Their imports are run, and the rest is only modelled."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from closurescan.analysis.context import ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.analysis.observer import Observation, Observer
from closurescan.analysis.promises import Part, excuse_for, own_distributions, part_of_program
from closurescan.errors import FormatError
from closurescan.imports.distributions import DeclaredScript, normalised
from closurescan.imports.installation import installation_of
from closurescan.imports.setup import PythonSetup
from closurescan.launch.programs import Launch
from closurescan.launch.units import is_system
from closurescan.loader.process import Process
from closurescan.model.forecasts import Basis
from closurescan.model.paths import StorePath, short
from closurescan.model.results import Note, NoteKind
from closurescan.model.traces import Outcome, Step, Steps, Verb
from closurescan.pysource.outline import Outline, outline
from closurescan.pysource.parse import Unparsed
from closurescan.pysource.preamble import preamble

_OPTION_WITH_VALUE = re.compile(r"-[A-Za-z]*?([cmWX])(.*)", re.DOTALL)


def check_script(context: ScanContext, steps: Reproducer, launch: Launch, process: Process) -> None:
    """A Python that a wrapper or a #! line has given something to run."""
    parts = _imports_and_whole(context, launch)
    if parts is None:
        return
    imports, whole = parts
    name = os.path.basename(launch.started)
    observer = _observer_for(context, launch, process)
    part = Part.MAIN_PROGRAM if steps.unit else part_of_program(context, launch.started)
    start = observer.make_sure(imports) if imports else None
    if start and _is_excused(context, name, part, start):
        return
    if start:
        context.record(steps, start, f"starting {name}", keeps_process=False)
    if start and (not start.works or start.doubt):
        return
    was_run = start is not None and start.trace.basis is Basis.RUN
    # After a run, the model can only add a clash in what the script goes on to import.
    if start and was_run and not context.linkage.has_older_copies:
        context.record(steps, start, f"starting {name}")
        return
    try:
        modelled = observer.foresee(imports)
        # Where the model is wrong about the imports, it is no guide to what follows them.
        if start and was_run and not modelled.is_clear:
            context.record(steps, start, f"starting {name}")
        elif not _is_excused(
            context, name, part, rest := observer.foresee_surely((*imports, whole))
        ):
            notes = tuple(note for note in rest.trace.notes if note not in modelled.trace.notes)
            if was_run and rest.doubt:  # Its imports work, and the model is often wrong in this.
                notes += (
                    Note(NoteKind.UNFOLLOWED_LOAD, f"by the model, {name} {rest.doubt.text}"),
                )
                rest = replace(rest, doubt=None)
            rest = replace(rest, trace=replace(rest.trace, notes=notes))
            context.record(steps, rest, f"starting {name}", is_import=False)
    except FormatError as error:
        if not was_run:
            raise
        context.note(NoteKind.UNFOLLOWED_LOAD, f"{name} was followed only to its imports: {error}")


def check_declared_scripts(context: ScanContext) -> None:
    """A wheel or a folder of packages has no bin/, and only says which scripts belong there."""
    python, bare, observer = context.python, context.bare_python, context.observer
    roots = context.files.roots
    if not (python and bare and observer) or any(map(StorePath.containing, roots)):
        return
    if set(python.own_sites) <= set(roots):
        declared = _declared(context)
        projects = {each.name for each in own_distributions(context)}
        for script in declared:
            is_main = len(declared) == 1 or projects == {normalised(script.name)}
            part = Part.MAIN_PROGRAM if is_main else Part.OTHER_PROGRAM
            steps = replace(bare.steps, imports=(script.module,))
            start = observer.make_sure(steps.python_steps)
            if not _is_excused(context, script.name, part, start):
                context.record(steps, start, f"import {script.module}")


def _declared(context: ScanContext) -> list[DeclaredScript]:
    return [script for each in own_distributions(context) for script in each.scripts]


def _is_excused(context: ScanContext, name: str, part: Part, start: Observation) -> bool:
    """Whether a script's trouble is no fault of the package, and so gets a note at most."""
    ending = start.trace.ending
    if not (start.failure or start.doubt):
        return False
    if extra := next((each.extra for each in _declared(context) if each.name == name), None):
        message = f"{name} is for the extra '{extra}', and does not start without that"
        context.note(NoteKind.OPTIONAL_IMPORT, message)
        return True
    excuse = excuse_for(context, part, start)
    if ending.outcome is Outcome.EXITED and ending.error in ("0", "2"):
        # A module without a test of __name__ ends as programs do: content, or asking for arguments.
        excuse = "was started by its import, and ended by itself"
    if start.doubt and start.trace.basis is Basis.MODEL and part is Part.OTHER_PROGRAM:
        excuse = start.doubt.text
    if excuse:
        context.note(NoteKind.OPTIONAL_IMPORT, f"{name} {excuse}")
    return excuse is not None


def _observer_for(context: ScanContext, launch: Launch, process: Process) -> Observer:
    """Scripts of one package mostly share their Python, and then what is known of it."""
    key = (launch.program, launch.argv0, bool(launch.doubts), *launch.env.values.items())
    if key not in context.script_observers:
        python = PythonSetup(context.view, launch, installation_of(context.view, launch))
        obstacle = "a script of it may need what its wrapper hides" if launch.doubts else None
        if any(is_system(context.view, root) for root in context.files.roots):
            obstacle = "the scripts of a system may need that system to be running"
        context.script_observers[key] = Observer(context, python, process, obstacle=obstacle)
    return context.script_observers[key]


def _imports_and_whole(context: ScanContext, launch: Launch) -> tuple[Steps, Step] | None:
    match _without_options(launch.arguments):
        case ["-m", module, *_]:
            return (Step(Verb.IMPORT, module),), Step(Verb.RUN_MODULE, module)
        case ["-c", code, *_]:
            start = _start_of(context, launch, outline(os.fsencode(code)))
            return _executing(start), Step(Verb.RUN_COMMAND, code)
        case [script, *_] if context.view.is_file(script):
            file = context.view.real_path(script)
            whole = context.view.outline(file)
            if start := _start_of(context, launch, whole):
                named = f"__file__ = {script!a}\n" if "__file__" in start else ""
                setting = f"import sys\nsys.path.insert(0, {os.path.dirname(file)!a})\n{named}"
                start = _after_futures(setting, start)
            if context.runner and any(isinstance(each, Unparsed) for each in whole.body):
                # Only its own Python can tell bad syntax from syntax that is newer than ours.
                start += f"\ncompile(open({file!a}, 'rb').read(), {file!a}, 'exec')"
            return _executing(start), Step(Verb.RUN_SCRIPT, script)
        case [_, *_]:
            message = f"{short(launch.started)} gives Python a script that is not at hand"
            context.note(NoteKind.OPAQUE_WRAPPER, message)
    return None


def _start_of(context: ScanContext, launch: Launch, script: Outline) -> str:
    code, is_whole = preamble(script.body)
    if context.runner and not is_whole:
        message = (
            f"{os.path.basename(launch.started)} imports more once its own work has begun, and those"
            " imports were modelled and not run"
        )
        context.note(NoteKind.NOT_RUN, message)
    return code


def _after_futures(addition: str, code: str) -> str:
    """Python takes an import from __future__ only at the top."""
    futures = re.match(r"(?s).*^from __future__ [^\n]*\n", code, re.MULTILINE)
    at = futures.end() if futures else 0
    return code[:at] + addition + code[at:]


def _executing(code: str) -> Steps:
    return (Step(Verb.EXECUTE, code),) if code else ()


def _without_options(arguments: Sequence[str]) -> list[str]:
    """What Python is to run: a script, or -m or -c and its value."""
    words = list(arguments)
    while words and words[0].startswith("-"):
        if found := _OPTION_WITH_VALUE.fullmatch(words.pop(0).strip()):
            value = found[2] or (words.pop(0) if words else "")
            if found[1] in "cm":
                return [f"-{found[1]}", value]
    return words
