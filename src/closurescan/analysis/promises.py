"""Decides whether a failure counts, by what the package has promised about the part that fails."""

import os
from enum import Enum, auto

from closurescan.analysis.context import ScanContext
from closurescan.analysis.observer import Observation
from closurescan.diagnosis import endings
from closurescan.imports.distributions import Distribution, distributions_in, normalised
from closurescan.imports.finder import Form
from closurescan.imports.installation import is_python
from closurescan.launch.programs import programs_in
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import package_name_of, top_module_of
from closurescan.model.traces import Ending, Outcome
from closurescan.runtimes.drivers import is_driver_library
from closurescan.runtimes.pythons import release_that_dropped


class Part(Enum):
    """What was tried. The more a package promises about it, the fewer excuses it has."""

    DECLARED_IMPORT = auto()  # in pythonImportsCheck
    REQUESTED_IMPORT = auto()  # by the user
    TOP_LEVEL_MODULE = auto()
    MAIN_PROGRAM = auto()
    OTHER_PROGRAM = auto()
    SUBMODULE = auto()

    @property
    def is_minor(self) -> bool:
        """Whether only a fault of packaging counts."""
        return self in (Part.OTHER_PROGRAM, Part.SUBMODULE)


def excuse_for(context: ScanContext, part: Part, seen: Observation) -> str | None:
    """Say why a failure does not count, in words that follow the name of the part."""
    failure, ending = seen.failure, seen.trace.ending
    if failure is None or part is Part.DECLARED_IMPORT:
        return None
    if want := _want_of(failure, ending):
        return f"needs {want}: {ending.words}"
    if part is Part.REQUESTED_IMPORT:
        return None
    if failure.kind is Kind.MISSING_MODULE:
        return _excuse_for_module(context, part, failure)
    if failure.kind is not Kind.IMPORT_ERROR:
        return None
    if _is_refusal(ending):
        return f"needs a set-up that nothing declares, or else is broken: {ending.words}"
    if part.is_minor:
        return f"fails with {ending.words}"
    return None


def part_of_program(context: ScanContext, program: str) -> Part:
    """The main one is `meta.mainProgram`, or is named like its package, or is the only one."""
    files, name = context.files, os.path.basename(program)
    root = next((root for root in files.roots if f"{program}/".startswith(f"{root}/")), program)
    names = {os.path.basename(path) for path in programs_in(context.view, root)}
    if context.view.is_file(f"{root}/pyvenv.cfg"):
        names = {each for each in names if not is_python(each)}
    namesakes = {each for each in names if normalised(each) == normalised(package_name_of(root))}
    if files.package.main_program:
        is_main = name == files.package.main_program
    else:
        is_main = name in namesakes or names == {name}
    return Part.MAIN_PROGRAM if is_main else Part.OTHER_PROGRAM


def own_distributions(context: ScanContext) -> list[Distribution]:
    sites = context.python.own_sites if context.python else ()
    return [each for site in sites for each in distributions_in(context.view, site)]


def _want_of(failure: Failure, ending: Ending) -> str | None:
    if failure.kind is Kind.MISSING_LIBRARY:
        is_driver = is_driver_library(os.path.basename(failure.soname or ""))
        return endings.GPU_DRIVER if is_driver else None
    if failure.kind is not Kind.IMPORT_ERROR:
        return None
    if _is_refusal(ending):
        return endings.want_in(ending.all_errors)
    if "ImportError" in ending.classes or "OSError" in ending.classes:
        return endings.want_in(ending.error)
    return None


def _is_refusal(ending: Ending) -> bool:
    """Tell whether the code has chosen not to go on, and has not called that an ImportError."""
    is_python_error = ending.outcome in (Outcome.FAILED, Outcome.EXITED)
    return is_python_error and ending.is_on_purpose and "ImportError" not in ending.classes


def _excuse_for_module(context: ScanContext, part: Part, failure: Failure) -> str | None:
    module = failure.soname or ""
    top = module.partition(".")[0]
    distributions = _distributions_behind(context, failure.required_by)
    named = [r for each in distributions for r in each.requirements if r.may_have(module)]
    if any(not requirement.is_for_an_extra for requirement in named):
        return None
    if named:
        return f"needs {module}, which only an extra brings"
    is_dropped = release_that_dropped(top, failure.required_by) is not None
    if not part.is_minor or is_dropped or _is_own(context, module, failure.required_by):
        return None
    return f"needs {module}, which it does not ask for"


def _is_own(context: ScanContext, module: str, importer: str) -> bool:
    """Whether a missing module belongs to the package, or to that of the file which imports it."""
    python, top = context.python, module.partition(".")[0]
    spec = python.finder.find(top, python.installation.path) if python else None
    if spec and spec.form is Form.NAMESPACE and module.count(".") == 1:
        return False  # Any project may add to a namespace.
    if top == top_module_of(importer):
        return True
    if python and python.finder.find(top, tuple(python.own_sites)):
        return True
    for distribution in own_distributions(context):
        scripts = (script.module.partition(".")[0] for script in distribution.scripts)
        if top in (distribution.name, *scripts):
            return True
    return normalised(top) == normalised(package_name_of(context.files.main_root))


def _distributions_behind(context: ScanContext, file: str) -> list[Distribution]:
    """List those that may have asked for what a file imports."""
    site, is_installed, _ = file.partition("-packages/")
    if not is_installed:
        return own_distributions(context)
    installed = distributions_in(context.view, site + "-packages")
    top = top_module_of(file)
    holders = [each for each in installed if top in (each.name, *each.top_level_names)]
    own = own_distributions(context)
    # An environment holds many projects, and one's demands do not bind another.
    return (holders or installed) + (own if len(own) == 1 else [])
