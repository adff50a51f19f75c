"""Does importing the package work?"""

import re
import sys
from collections.abc import Iterator

from closurescan.imports.distributions import normalised
from closurescan.imports.finder import Form
from closurescan.imports.installation import read_site
from closurescan.imports.setup import PythonSetup
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Failure, Kind
from closurescan.model.parts import Part
from closurescan.model.paths import package_name_of
from closurescan.model.results import NoteKind, Reason, ReasonKind
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.observer import Observation, Observer, import_steps, with_attempts
from closurescan.scanner.analysis.promises import declared_scripts, excuse_for, own_distributions
from closurescan.scanner.analysis.submodules import Survey, public_submodules

# What a careless build installs beside the package. Nobody imports these.
_STRAY_NAMES = frozenset(
    """bench benchmark benchmarks bin build ci conftest demo demos doc docs etc example examples
    include noxfile sample samples script scripts setup share test testing tests tools""".split()  # noqa: SIM905
)

Modules = tuple[str, ...]  # what one process imports, in order
OwnImports = dict[Modules, list[str]]  # each with the submodules that its process then tries


def start_own_imports(context: ScanContext) -> OwnImports:
    """Start the runs, so that other work can be done while they last."""
    observer = context.observer
    if observer is None or not context.files.built:
        return {}
    own: OwnImports = {modules: [] for modules in _own_imports(context, observer.python)}
    if own and context.tries_everything:
        _add_submodules(context, observer.python, own)
    observer.expect(with_attempts(import_steps(*modules), own[modules]) for modules in own)
    return own


def check_own_imports(context: ScanContext, own: OwnImports) -> None:
    observer = context.observer
    if observer is None:
        return
    for modules, submodules in own.items():
        context.tally.present.update(submodules)
        observer.survey(import_steps(*modules), submodules)
    seen = {modules: observer.make_sure(import_steps(*modules)) for modules in own}
    working: set[str] = set()
    for modules, observation in seen.items():
        if observation.works:
            working.update(modules)
    for modules, observation in seen.items():
        if not _is_helper(context, observer, modules, seen):
            _judge(context, observer, modules, observation, _part_of(context, modules, working))


def check_submodules(context: ScanContext, own: OwnImports) -> None:
    if context.observer is None:
        return
    for modules, submodules in own.items():
        seen = context.observer.observe(import_steps(*modules))
        if seen.works and seen.trace.basis is Basis.RUN:
            Survey(context, context.observer, modules).run(submodules)


def _add_submodules(context: ScanContext, python: PythonSetup, own: OwnImports) -> None:
    """Each public module is tried in the first process that imports its package."""
    first_with: dict[str, Modules] = {}
    for modules in reversed(own):
        first_with |= dict.fromkeys(modules, modules)
    for module in _public_modules(context, python):
        modules = first_with.get(module, next(iter(own)))
        inside = [module, *public_submodules(python, module)]
        own[modules].extend(name for name in inside if name not in modules)


def _judge(
    context: ScanContext, observer: Observer, modules: Modules, seen: Observation, part: Part
) -> None:
    steps, subject = observer.importing(*modules), f"import {', '.join(modules)}"
    context.has_failed_import |= seen.failure is not None
    if seen.failure and seen.failure.kind is Kind.MISSING_MODULE:
        context.absent_modules |= dict.fromkeys(
            _absent_modules(context, observer.python, seen.failure)
        )
    context.tally.present.update(modules)
    if seen.is_clear and seen.trace.basis is Basis.RUN:
        context.tally.modules.update(modules)
    excuse = excuse_for(context, part, seen, modules[0])
    if excuse is None:
        context.record(steps, seen, subject)
        return
    if modules[0] in context.files.package.must_work:
        context.count(steps, seen, part, was_working=True)
        return
    if part is Part.SUBMODULE:
        context.tally.excuse_module(modules[0], excuse)
        return
    context.tally.excused.update(modules)
    context.undecided(subject, Reason(ReasonKind.NEEDS_MORE, excuse))
    # The model can go on where the run could not, and may find a clash there.
    if context.linkage.has_older_copies:
        foreseen = observer.foresee(steps.python_steps)
        if foreseen.failure and foreseen.failure.provider:
            context.record(steps, foreseen, subject)


def _part_of(context: ScanContext, modules: Modules, working: set[str]) -> Part:
    package = context.files.package
    is_an_inputs = package.shell and modules in package.shell.import_checks
    if modules == package.import_checks or is_an_inputs:
        return Part.DECLARED_IMPORT
    if context.options.imports:
        return Part.REQUESTED_IMPORT
    # A project's own package may lack __init__.py, and then looks like a shared namespace.
    outermost, is_inside, _ = modules[0].partition(".")
    has_working_module = any(module.startswith(f"{outermost}.") for module in working)
    if is_inside and has_working_module and normalised(outermost) in _project_names(context):
        return Part.SUBMODULE
    return Part.TOP_LEVEL_MODULE


def _absent_modules(context: ScanContext, python: PythonSetup, failure: Failure) -> list[str]:
    """List what a file of the package lacks. Its host may come after the host's dependencies."""
    if not context.files.is_own(failure.required_by):
        return []
    absent = [failure.soname or ""]
    if not failure.required_by.endswith(".py"):
        return absent
    source = context.view.text(failure.required_by)
    for module in re.findall(r"(?m)^(?:from|import) +(\w+)", source):
        is_standard = module in sys.stdlib_module_names
        if not is_standard and not python.finder.find(module, python.installation.path):
            absent.append(module)
    return absent


def _own_imports(context: ScanContext, python: PythonSetup) -> list[Modules]:
    """A sequence for each process. Top-level modules have no order, so each gets its own."""
    package = context.files.package
    if given := context.options.imports or package.import_checks:
        return [tuple(given)]
    sequences: list[Modules] = []
    if package.shell and package.is_shell:
        sequences += package.shell.import_checks
    sequences += ((module,) for module in _public_modules(context, python))
    return sequences


def _public_modules(context: ScanContext, python: PythonSetup) -> list[str]:
    modules = [m for site in python.own_sites for m in python.finder.top_level_modules(site)]
    if not context.files.is_from_the_store:
        modules += _edited_modules(context, python)
    scripts = declared_scripts(context)
    for_extras = {script.module.partition(".")[0] for script in scripts if script.extra}
    for_extras -= {script.module.partition(".")[0] for script in scripts if not script.extra}
    left_out = (_STRAY_NAMES | for_extras) - _project_names(context)
    meant = [
        m for m in modules if m.partition(".")[0] not in left_out and not m.startswith("test_")
    ]
    return meant or modules


def _edited_modules(context: ScanContext, python: PythonSetup) -> Iterator[str]:
    """List the modules of editable installs. Their folders also hold a project's own scripts."""
    names = _project_names(context)
    for distribution in own_distributions(context):
        if distribution.editable_source:
            yield from distribution.declared_modules
    for site in python.own_sites:
        for folder in read_site(context.view, site)[0][1:]:
            for module in python.finder.top_level_modules(folder):
                is_package = context.view.is_file(
                    f"{folder}/{module.replace('.', '/')}/__init__.py"
                )
                if is_package or normalised(module) in names:
                    yield module


def _project_names(context: ScanContext) -> set[str]:
    own = normalised(package_name_of(context.files.main_root))
    return {own, *(each.name for each in own_distributions(context))}


def _extension_of(python: PythonSetup, modules: Modules) -> str | None:
    """Return the file, if the modules are nothing but one top-level extension."""
    spec = python.finder.find(",".join(modules), tuple(python.own_sites))
    if spec and spec.form is Form.EXTENSION and not spec.locations:
        return spec.file
    return None


def _is_helper(
    context: ScanContext, observer: Observer, alone: Modules, seen: dict[Modules, Observation]
) -> bool:
    """Whether it is an extension that fails alone, and is meant to be reached through a module."""
    name, failure = alone[0], seen[alone].failure
    file = _extension_of(observer.python, alone)
    if not (file and failure):
        return False
    if context.options.imports or normalised(name) in _project_names(context):
        return False
    if name.startswith("_") and failure.kind is Kind.MISSING_MODULE:
        # The package that it serves depends on it, and so cannot be in its closure.
        message = f"{name} loads, and is meant to be reached through {failure.soname}"
        context.note(NoteKind.OPTIONAL_IMPORT, message, path=file)
        context.bases.add(seen[alone].trace.basis)
        return True
    listed = (each.top_level_names for each in own_distributions(context))
    fellows = next((names for names in listed if name in names), None)
    for modules, observation in seen.items():
        module = modules[0]
        is_of_another_project = fellows and module.partition(".")[0] not in fellows
        if is_of_another_project or _extension_of(observer.python, modules):
            continue
        after = observer.importing(*modules, name)
        if observation.failure and observation.failure.required_by == file:
            return True  # That import has the failure that counts.
        if observation.works and (through := observer.observe(after.python_steps)).works:
            context.record(after, through, f"import {module}, {name}")
            message = f"{name} cannot be imported alone, and works after {module}"
            context.note(NoteKind.OPTIONAL_IMPORT, message, path=file)
            return True
    return False
