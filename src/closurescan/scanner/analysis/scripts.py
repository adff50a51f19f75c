"""The Python scripts of a package: what each is told to run, and what the model makes of it."""

import os
import re
from collections.abc import Sequence

from closurescan.imports.distributions import normalised
from closurescan.imports.installation import installation_of
from closurescan.imports.setup import PythonSetup
from closurescan.loader.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.model.parts import Part
from closurescan.model.paths import StorePath, short
from closurescan.model.results import NoteKind
from closurescan.model.traces import Outcome, Step, Verb
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.evidence import Reproducer
from closurescan.scanner.analysis.observer import Observation, Observer
from closurescan.scanner.analysis.promises import (
    declared_scripts,
    excuse_for,
    own_distributions,
    part_of_program,
)

_OPTION_WITH_VALUE = re.compile(r"-[A-Za-z]*?([cmWX])(.*)", re.DOTALL)


def model_script(context: ScanContext, steps: Reproducer, launch: Launch, process: Process) -> None:
    """Follow the imports of a script that is not started."""
    step, _ = script_of(context, launch)
    if step is None:
        return
    name = os.path.basename(launch.started)
    part = Part.MAIN_PROGRAM if steps.unit else part_of_program(context, launch.started)
    seen = observer_for(context, launch, process).foresee((step,))
    if not _is_excused(context, name, part, seen):
        context.record(steps, seen, f"starting {name}")


def check_declared_scripts(context: ScanContext) -> None:
    """A wheel or a folder of packages has no bin/, and only says which scripts belong there."""
    observer, roots = context.observer, context.files.roots
    if observer is None or any(map(StorePath.containing, roots)):
        return
    if context.options.quick or not set(observer.python.own_sites) <= set(roots):
        return
    declared = declared_scripts(context)
    projects = {each.name for each in own_distributions(context)}
    for script in declared:
        is_main = len(declared) == 1 or projects == {normalised(script.name)}
        part = Part.MAIN_PROGRAM if is_main else Part.OTHER_PROGRAM
        steps = observer.importing(script.module)
        start = observer.make_sure(steps.python_steps)
        if not _is_excused(context, script.name, part, start):
            context.record(steps, start, f"import {script.module}")


def excuse_for_script(context: ScanContext, name: str, part: Part, seen: Observation) -> str | None:
    for script in declared_scripts(context):
        if script.name == name and script.extra:
            return f"is for the extra '{script.extra}', and does not start without that"
    return excuse_for(context, part, seen)


def observer_for(context: ScanContext, launch: Launch, process: Process) -> Observer:
    """Scripts of one package mostly share their Python, and then what is known of it."""
    key = (launch.program, launch.argv0, *launch.env.values.items())
    if key not in context.script_observers:
        python = PythonSetup(context.view, launch, installation_of(context.view, launch))
        context.script_observers[key] = Observer(context, python, process)
    return context.script_observers[key]


def script_of(context: ScanContext, launch: Launch) -> tuple[Step | None, list[str]]:
    """Give what a Python is told to run, and the arguments for that."""
    match _without_options(launch.arguments):
        case ["-m", module, *arguments]:
            return Step(Verb.RUN_MODULE, module), arguments
        case ["-c", code, *arguments]:
            return Step(Verb.RUN_COMMAND, code), arguments
        case [script, *arguments] if context.view.is_file(script):
            return Step(Verb.RUN_SCRIPT, script), arguments
        case [_, *_]:
            message = f"{short(launch.started)} gives Python a script that is not at hand"
            context.note(NoteKind.OPAQUE_WRAPPER, message)
    return None, []


def _is_excused(context: ScanContext, name: str, part: Part, start: Observation) -> bool:
    """Whether a script's trouble is no fault of the package, and so gets a note at most."""
    ending = start.trace.ending
    if not (start.failure or start.doubt):
        return False
    excuse = excuse_for_script(context, name, part, start)
    if ending.outcome is Outcome.EXITED and ending.error in ("0", "2"):
        # A module without a test of __name__ ends as programs do: content, or asking for arguments.
        excuse = "was started by its import, and ended by itself"
    if start.doubt and part is Part.OTHER_PROGRAM:
        excuse = start.doubt.text
    if excuse:
        context.tally.excuse_program(name, excuse)
    return excuse is not None


def _without_options(arguments: Sequence[str]) -> list[str]:
    """What Python is to run: a script, or -m or -c and its value."""
    words = list(arguments)
    while words and words[0].startswith("-"):
        if found := _OPTION_WITH_VALUE.fullmatch(words.pop(0).strip()):
            value = found[2] or (words.pop(0) if words else "")
            if found[1] in "cm":
                return [f"-{found[1]}", value]
    return words
