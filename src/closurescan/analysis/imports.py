"""Does importing the package work, and do its Python scripts start?"""

import re
from collections.abc import Callable, Sequence

from closurescan.analysis.blind_spots import note_blind_spots
from closurescan.analysis.context import LiveProcess, ScanContext
from closurescan.analysis.evidence import Evidence, Reproducer
from closurescan.imports.installation import installation_of
from closurescan.imports.process import SimulatedProcess
from closurescan.imports.setup import PythonSetup
from closurescan.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.model.results import NoteKind, Verdict

_OPTION_WITH_VALUE = re.compile(r"-[A-Za-z]*?([cmWX])(.*)", re.DOTALL)
_UNDECIDED = "a condition that only running it decides"

Action = Callable[[SimulatedProcess], Failure | None]


def check_own_imports(context: ScanContext) -> None:
    if (python := context.python) and context.interpreter and context.files.built:
        for modules in own_imports(context, python):
            context.imported.append(modules)
            check_imports(context, python, context.interpreter, modules)


def own_imports(context: ScanContext, python: PythonSetup) -> list[tuple[str, ...]]:
    """A sequence for each process. Top-level modules have no order, so each gets its own."""
    if given := context.options.imports or context.files.package.import_checks:
        return [given]
    modules = (m for site in python.own_sites for m in python.finder.top_level_modules(site))
    package = context.files.package
    of_inputs = package.shell.import_checks if package.shell and package.is_shell else ()
    return list(dict.fromkeys([*of_inputs, *((module,) for module in modules)]))


def check_imports(
    context: ScanContext, python: PythonSetup, process: Process, modules: tuple[str, ...]
) -> None:
    steps = Reproducer(python.launch, modules, sites=python.installation.sites)
    _check(context, python, process, steps, lambda session: session.import_all(modules))


def check_script(context: ScanContext, steps: Reproducer, launch: Launch, process: Process) -> None:
    """A Python that a wrapper or a #! line has given something to run."""
    view = context.view
    words = _without_options(launch.arguments)

    def run(session: SimulatedProcess) -> Failure | None:
        importer = session.importer
        match words:
            case ["-m", module, *_] if importer:
                return importer.run_module(module)
            case ["-c", code, *_] if importer:
                return importer.run_command(code)
            case [script, *_] if importer and view.is_file(script):
                return importer.run_script(script)
            case [_, *_]:
                message = f"{short(launch.started)} gives Python a script that is not at hand"
                context.note(NoteKind.OPAQUE_WRAPPER, message)
        return None

    python = PythonSetup(view, launch, installation_of(view, launch))
    _check(context, python, process, steps, run)


def _without_options(arguments: Sequence[str]) -> list[str]:
    """What Python is to run: a script, or -m or -c and its value."""
    words = list(arguments)
    while words and words[0].startswith("-"):
        if found := _OPTION_WITH_VALUE.fullmatch(words.pop(0).strip()):
            value = found[2] or (words.pop(0) if words else "")
            if found[1] in "cm":
                return [f"-{found[1]}", value]
    return words


def _check(
    context: ScanContext, python: PythonSetup, process: Process, steps: Reproducer, action: Action
) -> None:
    session = python.session(process)
    failure = action(session) or _absent_module(context, session, steps)
    uncertain = session.guess_behind(failure) if failure else None
    severity = Verdict.BROKEN
    if failure or context.options.imports:
        # It is certain only if the import also fails when every guess goes the other way.
        contrary = python.session(process, contrary=True)
        other = action(contrary) or _absent_module(context, contrary, steps)
        other_guess = contrary.guess_behind(other) if other else None
        if other and not failure and other.kind is Kind.MISSING_VERSION:
            guess = other_guess or _UNDECIDED
            message = f"{short(other.required_by)} could lack {other.version}, depending on {guess}"
            context.note(NoteKind.UNCERTAIN_ORDER, message, other.soname, other.required_by)
        elif other and not failure:
            context.tolerate(other)
        elif other and uncertain and not other_guess:
            session, failure, uncertain = contrary, other, None
        elif failure and (not other or (uncertain and other.soname != failure.soname)):
            uncertain = uncertain or _UNDECIDED
            session = contrary
            severity = Verdict.BROKEN if context.options.imports else Verdict.AT_RISK
            if failure.kind is not Kind.MISSING_VERSION:
                context.tolerate(failure)
                failure = None
    if failure and failure.kind is Kind.MISSING_LIBRARY and python.launch.doubts:
        context.tolerate(failure)  # What the wrapper hides may be just the path to it.
    elif failure:
        why = uncertain and f"the order depends on {uncertain}"
        context.evidence.append(Evidence(failure, severity, steps, why, is_own_import=True))
    if failure is None or severity is Verdict.AT_RISK:
        context.processes.append(LiveProcess(session, steps))
    if session.importer:
        note_blind_spots(context, session.importer.blind, steps.imports or (), failure)


def _absent_module(
    context: ScanContext, session: SimulatedProcess, steps: Reproducer
) -> Failure | None:
    """An absent module is a failure only of the imports that somebody has asked for."""
    files = context.files
    is_asked = steps.imports and (context.options.imports or files.package.import_checks)
    if not is_asked or session.importer is None or files.is_bare_store_path or files.is_wheel:
        return None  # A bare path and a wheel come without their dependencies.
    blind = session.importer.blind
    for name, importer in blind.missing.items():
        if name in blind.surely_missing:
            is_file = importer.startswith("/")
            return Failure(Kind.MISSING_MODULE, importer if is_file else files.roots[0], name)
    return None
