"""Does importing the package work?"""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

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
from closurescan.scanner.analysis.evidence import Reproducer
from closurescan.scanner.analysis.observer import Observation, Observer, with_attempts
from closurescan.scanner.analysis.promises import excuse_for, own_distributions
from closurescan.scanner.analysis.submodules import Survey, public_submodules

# What a careless build installs beside the package. Nobody imports these.
_STRAY_NAMES = frozenset(
    """bench benchmark benchmarks bin build ci conftest demo demos doc docs etc example examples
    include noxfile sample samples script scripts setup share test testing tests tools""".split()  # noqa: SIM905
)


class OwnImport(NamedTuple):
    """What one process imports for the package, and the modules that it then tries."""

    steps: Reproducer
    submodules: list[str]


def start_own_imports(context: ScanContext) -> list[OwnImport]:
    """Start the runs, so that other work can be done while they last."""
    own = [OwnImport(steps, []) for steps in _own_imports(context)]
    if own and context.python and context.tries_everything:
        _add_submodules(context, context.python, own)
    if context.observer:
        context.observer.expect(with_attempts(each.python_steps, modules) for each, modules in own)
    return own


def check_own_imports(context: ScanContext, own: list[OwnImport]) -> None:
    python, observer = context.python, context.observer
    if not (python and observer):
        return
    for steps, submodules in own:
        context.tally.present.update(submodules)
        observer.survey(steps.python_steps, submodules)
    seen = [(steps, observer.make_sure(steps.python_steps)) for steps, _ in own]
    working: set[str] = set()
    for steps, observation in seen:
        if observation.works:
            working.update(steps.imports or ())
    for steps, observation in seen:
        file = _extension_of(python, steps)
        may_be_a_helper = observation.failure is not None
        if file and may_be_a_helper and _is_helper(context, python, observer, file, steps, seen):
            continue
        _judge(context, observer, steps, observation, _part_of(context, steps, working))


def check_submodules(context: ScanContext, own: list[OwnImport]) -> None:
    if not (context.observer and context.python):
        return
    for steps, submodules in own:
        seen = context.observer.observe(steps.python_steps)
        if seen.works and seen.trace.basis is Basis.RUN:
            Survey(context, context.python, context.observer, steps).run(submodules)


def _add_submodules(context: ScanContext, python: PythonSetup, own: list[OwnImport]) -> None:
    """Each public module is tried in the first process that imports its package."""
    first_with: dict[str, OwnImport] = {}
    for each in reversed(own):
        first_with |= dict.fromkeys(each.steps.imports or (), each)
    for module in _public_modules(context, python):
        steps, submodules = first_with.get(module, own[0])
        inside = [module, *public_submodules(python, module)]
        submodules.extend(name for name in inside if name not in (steps.imports or ()))


def _judge(
    context: ScanContext, observer: Observer, steps: Reproducer, seen: Observation, part: Part
) -> None:
    subject = f"import {', '.join(steps.imports or ())}"
    context.has_failed_import |= seen.failure is not None
    if seen.failure and seen.failure.kind is Kind.MISSING_MODULE:
        context.absent_modules |= dict.fromkeys(_absent_modules(context, seen.failure))
    modules = steps.imports or ()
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


def _part_of(context: ScanContext, steps: Reproducer, working: set[str]) -> Part:
    package = context.files.package
    is_an_inputs = package.shell and steps.imports in package.shell.import_checks
    if steps.imports == package.import_checks or is_an_inputs:
        return Part.DECLARED_IMPORT
    if context.options.imports:
        return Part.REQUESTED_IMPORT
    # A project's own package may lack __init__.py, and then looks like a shared namespace.
    outermost, is_inside, _ = (steps.imports or ("",))[0].partition(".")
    has_working_module = any(module.startswith(f"{outermost}.") for module in working)
    if is_inside and has_working_module and normalised(outermost) in _project_names(context):
        return Part.SUBMODULE
    return Part.TOP_LEVEL_MODULE


def _absent_modules(context: ScanContext, failure: Failure) -> list[str]:
    """List what a file of the package lacks. Its host may come after the host's dependencies."""
    python = context.python
    if python is None or not context.files.is_own(failure.required_by):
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


def _own_imports(context: ScanContext) -> list[Reproducer]:
    """A sequence for each process. Top-level modules have no order, so each gets its own."""
    python, bare, package = context.python, context.bare_python, context.files.package
    if not (python and bare and context.files.built):
        return []
    if given := context.options.imports or package.import_checks:
        return [replace(bare.steps, imports=given)]
    sequences: list[tuple[str, ...]] = []
    if package.shell and package.is_shell:
        sequences += package.shell.import_checks
    sequences += ((module,) for module in _public_modules(context, python))
    return [replace(bare.steps, imports=modules) for modules in dict.fromkeys(sequences)]


def _public_modules(context: ScanContext, python: PythonSetup) -> list[str]:
    modules = [m for site in python.own_sites for m in python.finder.top_level_modules(site)]
    if not context.files.is_from_the_store:
        modules += _edited_modules(context, python)
    scripts = [script for each in own_distributions(context) for script in each.scripts]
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


def _extension_of(python: PythonSetup, steps: Reproducer) -> str | None:
    """Return the file, if the steps import nothing but one top-level extension."""
    spec = python.finder.find(",".join(steps.imports or ()), tuple(python.own_sites))
    if spec and spec.form is Form.EXTENSION and not spec.locations:
        return spec.file
    return None


def _is_helper(
    context: ScanContext,
    python: PythonSetup,
    observer: Observer,
    file: str,
    alone: Reproducer,
    seen: list[tuple[Reproducer, Observation]],
) -> bool:
    """Whether an extension that fails alone is meant to be reached through another module."""
    (name,) = alone.imports or ()
    if context.options.imports or normalised(name) in _project_names(context):
        return False
    by_itself = observer.observe(alone.python_steps)
    failure = by_itself.failure
    if name.startswith("_") and failure and failure.kind is Kind.MISSING_MODULE:
        # The package that it serves depends on it, and so cannot be in its closure.
        message = f"{name} loads, and is meant to be reached through {failure.soname}"
        context.note(NoteKind.OPTIONAL_IMPORT, message, path=file)
        context.bases.add(by_itself.trace.basis)
        return True
    listed = (each.top_level_names for each in own_distributions(context))
    fellows = next((names for names in listed if name in names), None)
    for steps, observation in seen:
        module = (steps.imports or ("",))[0]
        if _extension_of(python, steps) or (fellows and module.partition(".")[0] not in fellows):
            continue
        after = replace(steps, imports=(*(steps.imports or ()), name))
        if observation.failure and observation.failure.required_by == file:
            return True  # That import has the failure that counts.
        if observation.works and (through := observer.observe(after.python_steps)).works:
            context.record(after, through, f"import {module}, {name}")
            message = f"{name} cannot be imported alone, and works after {module}"
            context.note(NoteKind.OPTIONAL_IMPORT, message, path=file)
            return True
    return False
