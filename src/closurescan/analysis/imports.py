"""Does importing the package work, and do its Python scripts start?"""

import re
from collections.abc import Callable, Sequence

from closurescan.analysis.context import LiveProcess, ScanContext
from closurescan.analysis.evidence import Evidence, Reproducer
from closurescan.imports.importer import Importer
from closurescan.imports.installation import installation_of
from closurescan.imports.process import SimulatedProcess
from closurescan.imports.setup import PythonSetup
from closurescan.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.model.results import NoteKind, Verdict
from closurescan.model.text import listed

# The line that nixpkgs puts at the top of each Python script.
_SITE_LIST = re.compile(r"site\.addsitedir\(p, k\), \[([^\]]*)\]")
_OPTION_WITH_VALUE = re.compile(r"-[A-Za-z]*?([cmWX])(.*)", re.DOTALL)
_UNDECIDED = "a condition that only running it decides"

Action = Callable[[SimulatedProcess], Failure | None]


def check_own_imports(context: ScanContext) -> None:
    if (python := context.python) and context.interpreter and context.files.built:
        for modules in own_imports(context, python):
            check_imports(context, python, context.interpreter, modules)


def own_imports(context: ScanContext, python: PythonSetup) -> list[tuple[str, ...]]:
    """A sequence for each process. Top-level modules have no order, so each gets its own."""
    if given := context.options.imports or context.files.package.import_checks:
        return [given]
    modules = (m for site in python.own_sites for m in python.finder.top_level_modules(site))
    return [(module,) for module in dict.fromkeys(modules)]


def check_imports(
    context: ScanContext, python: PythonSetup, process: Process, modules: tuple[str, ...]
) -> None:
    steps = Reproducer(python.launch, modules, sites=python.installation.sites)
    _check(context, python, process, steps, lambda session: session.import_all(modules))


def check_script(context: ScanContext, launch: Launch, process: Process) -> None:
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
        return None

    found = _SITE_LIST.search(view.text(words[0])) if words and words[0][:1] == "/" else None
    sites = re.findall(r"'([^']+)'", found[1]) if found else []
    python = PythonSetup(view, launch, installation_of(view, launch, sites))
    _check(context, python, process, Reproducer(launch), run)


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
    failure = action(session)
    uncertain = session.guess_behind(failure) if failure else None
    severity = Verdict.BROKEN
    if failure or context.options.imports:
        # It is certain only if it also happens when every guess goes the other way.
        contrary = python.session(process, contrary=True)
        other = action(contrary)
        if other and not failure and other.kind is Kind.MISSING_VERSION:
            guess = contrary.guess_behind(other) or _UNDECIDED
            message = f"{short(other.required_by)} could lack {other.version}, depending on {guess}"
            context.note(NoteKind.UNCERTAIN_ORDER, message, other.soname, other.required_by)
        elif other and not failure:
            context.tolerate(other)
        elif failure and not other:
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
        _note_blind_spots(context, session.importer, asked=steps.imports or ())


def _note_blind_spots(context: ScanContext, importer: Importer, asked: Sequence[str]) -> None:
    for file in importer.unparsed:
        if context.is_own(file):
            message = f"parts of {short(file)} do not parse, so imports in them may be missed"
            context.note(NoteKind.UNPARSED_SOURCE, message, path=file)
    if importer.sourceless:
        files = listed([short(file) for file in importer.sourceless])
        message = f"there is only bytecode for {files}, so imports in it are missed"
        # Other scans try every order anyway; with one copy of each library, none matters.
        if context.options.imports and context.linkage.duplicated():
            context.gaps.append(message)
        else:
            context.note(NoteKind.UNPARSED_SOURCE, message, path=importer.sourceless[0])
    absent = [
        name for name in importer.missing if any(f"{m}.".startswith(f"{name}.") for m in asked)
    ]
    if absent:
        context.gaps.append(f"there is no module {listed(absent)} to import")
    others = [name for name in importer.missing if name not in absent]
    whole_packages = [name for name in others if "." not in name]
    if whole_packages and asked and context.files.is_bare_store_path:
        context.gaps.append(
            f"it imports {listed(whole_packages)}, which its closure lacks; they may be behind a"
            " dev output, so scan the attribute or the .drv"
        )
    elif others:
        context.note(NoteKind.MISSING_MODULE, f"imports of {listed(others)} could not be followed")
