"""Decides whether a failure counts, by what the package has promised about the part that fails."""

import os
import re
from collections import defaultdict

from closurescan.closure.runtimes.pythons import release_that_dropped
from closurescan.closure.runtimes.systems import is_driver_library
from closurescan.imports.distributions import (
    DeclaredScript,
    Distribution,
    Requirement,
    distributions_in,
    normalised,
)
from closurescan.imports.finder import Form
from closurescan.imports.installation import is_python
from closurescan.loader.launch.programs import programs_in
from closurescan.model.loading import Failure, Fault, Kind
from closurescan.model.parts import Part
from closurescan.model.paths import package_name_of, top_module_of
from closurescan.model.traces import Ending, Outcome
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.observer import Observation
from closurescan.scanner.diagnosis import endings
from closurescan.scanner.diagnosis.faults import fault_in

_FOR_OTHER_SYSTEMS = re.compile(
    r"(?i)(?:^|[._])(?:win(?!dow(?!s))\w*|nt|osx|mac(?:os\w*|\d*)|darwin|cocoa|ios|android|\w*bsd)"
    r"(?:$|[._])"
)
_FOR_A_GPU = re.compile(r"(?i)[._](?:cuda|gpu|hip|rocm|opencl)(?:$|[._])")
# Even at import, these may only show that a file, a variable or an argument is absent.
_FOR_WANT_OF_INPUT = {"OSError", "LookupError", "ValueError", "EOFError"}


def excuse_for(context: ScanContext, part: Part, seen: Observation, module: str = "") -> str | None:
    """Say why a failure does not count, in words that follow the name of the part."""
    failure, ending = seen.failure, seen.trace.ending
    if failure is None or part is Part.DECLARED_IMPORT:
        return None
    if want := _want_of(part, failure, ending):
        return f"needs {want}: {ending.words}"
    if part is Part.REQUESTED_IMPORT:
        return None
    if part.is_deep and _is_a_broken_dependency(context, failure, ending):
        return None
    if part is Part.SUBMODULE and (excuse := _excuse_for_submodule(context, module, failure)):
        return excuse
    if failure.kind is Kind.MISSING_MODULE:
        return _excuse_for_module(context, part, failure)
    if failure.kind is Kind.CRASH and part.is_deep:
        return f"crashes: {failure.detail}"
    if failure.kind is not Kind.IMPORT_ERROR or fault_in(ending.all_errors):
        return None
    is_refusal = _asks_for_a_set_up(failure, ending)
    if is_refusal and part is Part.TOP_LEVEL_MODULE:
        return f"needs a set-up that nothing declares, or else is broken: {ending.words}"
    if part.is_minor or is_refusal:
        return f"fails with {ending.words}"
    if part is Part.MAIN_PROGRAM and not _fails_to_import(ending):
        return f"fails with {ending.words}"
    return None


def _fails_to_import(ending: Ending) -> bool:
    """Tell an error in a script's imports from one in its work, which may be for want of input."""
    modules = [frame for frame in ending.frames if frame.function == "<module>"]
    files = {frame.file for frame in modules if not frame.file.startswith("<")}
    is_importing = len(files) > 1 or not {"ImportError", "SyntaxError"}.isdisjoint(ending.classes)
    return (is_importing or not ending.frames) and _FOR_WANT_OF_INPUT.isdisjoint(ending.classes)


def _is_a_broken_dependency(context: ScanContext, failure: Failure, ending: Ending) -> bool:
    """Whether another package is installed, and its own top-level import is what fails."""
    if failure.kind is Kind.CRASH or _asks_for_a_set_up(failure, ending):
        return False
    if failure.kind is Kind.MISSING_MODULE and _wants_its_own_extra(context, failure):
        return False
    for frame in ending.frames:
        is_top_level = re.search(r"-packages/\w+(?:/__init__)?\.py\Z", frame.file)
        if is_top_level and frame.function == "<module>" and not context.files.is_own(frame.file):
            return True
    return False


def _excuse_for_submodule(context: ScanContext, module: str, failure: Failure) -> str | None:
    """What lies deep in a package, or is named for another system, is a back end among several."""
    if failure.kind in (Kind.MISSING_VERSION, Kind.OTHER_PYTHON, Kind.CRASH):
        return None
    for script in declared_scripts(context):
        if script.module == module and script.extra:
            return f"is for the extra '{script.extra}'"
    is_backend = module.count(".") > 1 or _FOR_OTHER_SYSTEMS.search(module.partition(".")[2])
    lacked = os.path.basename(failure.soname or failure.symbol or "")
    if failure.kind is Kind.MISSING_MODULE:
        named = _requirements_for(context, failure, _distributions_behind(context, failure))
        is_demanded = "." not in lacked and any(not each.is_for_an_extra for each in named)
        # Code that uses distutils is for builds, and those have setuptools, which supplies it.
        if lacked.startswith("distutils"):
            return f"needs {lacked}"
        is_for_a_gpu = _FOR_A_GPU.search(module) and _FOR_A_GPU.search(lacked)
        if (is_for_a_gpu or _FOR_OTHER_SYSTEMS.search(lacked)) and not is_demanded:
            return f"needs {lacked}"
        if lacked.count(".") > 1:  # Large packages ship dead code in their corners.
            return f"needs {lacked}"
        if is_backend and not is_demanded:
            return _excuse_for_module(context, Part.SUBMODULE, failure) or f"needs {lacked}"
        return None
    told = fault_in(failure.detail or "")
    if told and told.fault in (Fault.STORE_WRITE, Fault.GENERATED_CODE):
        return None  # No dependency that a user adds would mend these.
    if is_backend and failure.kind is Kind.IMPORT_ERROR:
        return f"fails with {failure.detail}"
    is_for_linux = failure.weight[1]
    if is_backend or not is_for_linux:
        return f"needs {lacked}"
    return None


def _wants_its_own_extra(context: ScanContext, failure: Failure) -> bool:
    """Whether a file lacks a module that is optional for the project which the file belongs to."""
    named = _requirements_for(context, failure, _holders_of(context, failure.required_by))
    return bool(named) and all(requirement.is_for_an_extra for requirement in named)


def _demanded_extras(context: ScanContext) -> dict[str, set[str]]:
    """Give the extras that the package asks for, by project, as `uvicorn[standard]` does."""
    demanded: dict[str, set[str]] = defaultdict(set)
    for own in own_distributions(context):
        for requirement in own.requirements:
            if not requirement.is_for_an_extra:
                demanded[requirement.name] |= requirement.with_extras
    return demanded


def _requirements_for(
    context: ScanContext, failure: Failure, distributions: list[Distribution]
) -> list[Requirement]:
    """List the requirements of these distributions that may bring a missing module."""
    module, python = failure.soname or "", context.python
    demanded = _demanded_extras(context)
    named = []
    for distribution in distributions:
        for requirement in distribution.requirements:
            if not requirement.may_have(module):
                continue
            if requirement.part_of & demanded[distribution.name]:
                named.append(requirement._replace(is_for_an_extra=False))
            else:
                named.append(requirement)
    if not (named and python) or "." in module:
        return named
    # One that is installed has shown that its name only resembles the module's.
    sites = python.installation.sites
    installed = {each.name for site in sites for each in python.distributions_in(site)}
    installed.discard(normalised(module))
    return [each for each in named if each.name not in installed]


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
    python = context.python
    if python is None:
        return []
    return [each for site in python.own_sites for each in python.distributions_in(site)]


def declared_scripts(context: ScanContext) -> list[DeclaredScript]:
    return [script for each in own_distributions(context) for script in each.scripts]


def _want_of(part: Part, failure: Failure, ending: Ending) -> str | None:
    if failure.kind is Kind.MISSING_LIBRARY:
        if is_driver_library(os.path.basename(failure.soname or "")):
            return endings.GPU_DRIVER
        return None
    if failure.kind is not Kind.IMPORT_ERROR:
        return None
    if _is_refusal(ending):
        return endings.want_in(ending.all_errors)
    is_program = part in (Part.MAIN_PROGRAM, Part.OTHER_PROGRAM)
    if is_program or "ImportError" in ending.classes or "OSError" in ending.classes:
        return endings.want_in(ending.error)
    return None


def _is_refusal(ending: Ending) -> bool:
    """Tell whether the code has chosen not to go on, and has not called that an ImportError."""
    is_python_error = ending.outcome in (Outcome.FAILED, Outcome.EXITED)
    return is_python_error and ending.is_on_purpose and "ImportError" not in ending.classes


def _asks_for_a_set_up(failure: Failure, ending: Ending) -> bool:
    """Code that refuses the release of another package asks for nothing that a user could set."""
    return _is_refusal(ending) and failure.other_package is None


def _excuse_for_module(context: ScanContext, part: Part, failure: Failure) -> str | None:
    module = failure.soname or ""
    top = module.partition(".")[0]
    named = _requirements_for(context, failure, _distributions_behind(context, failure))
    if any(not requirement.is_for_an_extra for requirement in named):
        return None
    if named:
        return f"needs {module}, which only an extra brings"
    is_dropped = release_that_dropped(top, failure.required_by) is not None
    if not part.is_minor or is_dropped or _is_own(context, module, failure.required_by):
        return None
    return f"needs {module}, which no requirement names"


def _is_own(context: ScanContext, module: str, importer: str) -> bool:
    """Whether a missing module belongs to the package, or to that of the file which imports it."""
    python, top = context.python, module.partition(".")[0]
    spec = python and python.finder.find(top, python.installation.path)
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


def _distributions_behind(context: ScanContext, failure: Failure) -> list[Distribution]:
    """List those that may have asked for what the failing file imports."""
    holders, own = _holders_of(context, failure.required_by), own_distributions(context)
    # An environment holds many projects, and one's demands do not bind another.
    if len(own) > 1 and "-packages/" in failure.required_by:
        return holders
    return holders + own


def _holders_of(context: ScanContext, file: str) -> list[Distribution]:
    """List those that a file may have been installed with."""
    site, is_installed, _ = file.partition("-packages/")
    if not is_installed:
        return []
    if context.python:
        installed = context.python.distributions_in(site + "-packages")
    else:
        installed = distributions_in(context.view, site + "-packages")
    top = top_module_of(file)
    return [each for each in installed if top in (each.name, *each.top_level_names)] or installed
