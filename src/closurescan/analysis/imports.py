"""Does importing the package work?"""

from collections.abc import Iterator
from dataclasses import replace

from closurescan.analysis.context import ScanContext
from closurescan.analysis.evidence import Reproducer
from closurescan.analysis.observer import Observation, Observer
from closurescan.imports.distributions import Distribution, distributions_in, normalised
from closurescan.imports.finder import Form
from closurescan.imports.installation import read_site
from closurescan.imports.setup import PythonSetup
from closurescan.model.loading import Kind
from closurescan.model.paths import package_name_of
from closurescan.model.results import NoteKind

# What a careless build installs beside the package. Nobody imports these.
_STRAY_NAMES = frozenset(
    """bench benchmark benchmarks bin build ci conftest demo demos doc docs etc example examples
    include noxfile sample samples script scripts setup share test testing tests tools""".split()  # noqa: SIM905
)


def start_own_imports(context: ScanContext) -> None:
    """Start the runs, so that other work can be done while they last."""
    if context.observer:
        context.observer.expect(steps.python_steps for steps in _own_imports(context))


def check_own_imports(context: ScanContext) -> None:
    if not (context.python and (observer := context.observer)):
        return
    own = _own_imports(context)
    seen = [(steps, observer.make_sure(steps.python_steps)) for steps in own]
    for steps, observation in seen:
        file = observation.failure and _extension_of(context.python, steps)
        if not (file and _is_helper(context, context.python, observer, file, steps, seen)):
            context.record(steps, observation, f"import {', '.join(steps.imports or ())}")


def _own_imports(context: ScanContext) -> list[Reproducer]:
    """A sequence for each process. Top-level modules have no order, so each gets its own."""
    python, bare, package = context.python, context.bare_python, context.files.package
    if not (python and bare and context.files.built):
        return []
    if given := context.options.imports or package.import_checks:
        return [replace(bare.steps, imports=given)]
    of_inputs = package.shell.import_checks if package.shell and package.is_shell else ()
    sequences = dict.fromkeys([*of_inputs, *((m,) for m in _public_modules(context, python))])
    return [replace(bare.steps, imports=modules) for modules in sequences]


def _public_modules(context: ScanContext, python: PythonSetup) -> list[str]:
    modules = [m for site in python.own_sites for m in python.finder.top_level_modules(site)]
    modules += _edited_modules(context, python) if not context.files.is_from_the_store else ()
    scripts = [script for each in _distributions(context, python) for script in each.scripts]
    for_extras = {script.module.partition(".")[0] for script in scripts if script.extra}
    for_extras -= {script.module.partition(".")[0] for script in scripts if not script.extra}
    left_out = (_STRAY_NAMES | for_extras) - _project_names(context, python)
    meant = [
        m for m in modules if m.partition(".")[0] not in left_out and not m.startswith("test_")
    ]
    return meant or modules


def _edited_modules(context: ScanContext, python: PythonSetup) -> Iterator[str]:
    """List the modules of editable installs. Their folders also hold a project's own scripts."""
    names = _project_names(context, python)
    for distribution in _distributions(context, python):
        yield from distribution.declared_modules if distribution.editable_source else ()
    for site in python.own_sites:
        for folder in read_site(context.view, site)[0][1:]:
            for module in python.finder.top_level_modules(folder):
                is_package = context.view.is_file(
                    f"{folder}/{module.replace('.', '/')}/__init__.py"
                )
                if is_package or normalised(module) in names:
                    yield module


def _distributions(context: ScanContext, python: PythonSetup) -> list[Distribution]:
    return [each for site in python.own_sites for each in distributions_in(context.view, site)]


def _project_names(context: ScanContext, python: PythonSetup) -> set[str]:
    own = normalised(package_name_of(context.files.main_root))
    return {own, *(each.name for each in _distributions(context, python))}


def _extension_of(python: PythonSetup, steps: Reproducer) -> str | None:
    """Return the file, if the steps import nothing but one top-level extension."""
    spec = python.finder.find(",".join(steps.imports or ()), tuple(python.own_sites))
    return spec.file if spec and spec.form is Form.EXTENSION and not spec.locations else None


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
    if context.options.imports or normalised(name) in _project_names(context, python):
        return False
    by_itself = observer.observe(alone.python_steps)
    if (
        name.startswith("_")
        and (failure := by_itself.failure)
        and failure.kind is Kind.MISSING_MODULE
    ):
        # The package that it serves depends on it, and so cannot be in its closure.
        message = f"{name} loads, and is meant to be reached through {failure.soname}"
        context.note(NoteKind.OPTIONAL_IMPORT, message, path=file)
        context.bases.add(by_itself.trace.basis)
        return True
    listed = (each.top_level_names for each in _distributions(context, python))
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
