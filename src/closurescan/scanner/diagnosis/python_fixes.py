"""Words the fix for a failure in which the loader has no say: a missing module, an error or a crash."""

import os
import re
import sys

from closurescan.closure.runtimes.pythons import release_that_dropped
from closurescan.model.findings import DescribedFailure, Finding
from closurescan.model.loading import Kind
from closurescan.model.packages import ModuleProvider, Role
from closurescan.model.paths import StorePath, package_name_of, top_module_of
from closurescan.scanner.diagnosis.python_errors import belongs_to

_NOT_EXECUTABLE = r"is not executable|status 126, .*Permission denied"


def fix_for_error(failure: DescribedFailure, victim: str, cause: str) -> str:
    other_package = failure.clues.other_package or ""
    other = package_name_of(other_package)
    if failure.kind is Kind.BUILD_ERROR:
        return f"mend or update {cause}; nix log shows the whole of its failed build"
    if failure.kind is Kind.START_ERROR and re.search(_NOT_EXECUTABLE, failure.detail or ""):
        return f"install that file of {cause} as executable (chmod +x), so that its program starts"
    if failure.kind is Kind.START_ERROR:
        return f"mend or update {cause}, so that its program starts"
    if failure.kind is Kind.CRASH and other_package:
        return f"build {victim} against the same releases of its libraries as {other}"
    if failure.kind is Kind.CRASH:
        return (
            f"rebuild {cause} against the libraries that it gets; if it still crashes, debug it"
            " with gdb"
        )
    if other_package in sys.stdlib_module_names or other_package.lower() == "python":
        return fix_for_other_python(victim)
    if other_package:
        return (
            f"{victim} was made for another release of {other}: update or rebuild {victim}, or give"
            f" it the release of {other} that it expects"
        )
    return f"mend or update {cause}, whose own code raises the error"


def fix_for_other_python(victim: str) -> str:
    return (
        f"{victim} uses something that this Python does not have: update or patch it, or take it"
        " from the package set of the Python that it was made for"
    )


def fix_for_missing_module(
    finding: Finding, victim: str, provider: ModuleProvider | None, *, has_derivation: bool
) -> str:
    module, file = finding.failure.soname or "", finding.failure.required_by or ""
    top, is_submodule, _ = module.partition(".")
    supplier = provider.attribute if provider else f"the package that has {module}"
    add_it = f"add {supplier} to the dependencies of {victim}"

    if release := release_that_dropped(top, file):
        return (
            f"Python {release} has dropped {module} from its standard library: update or patch"
            f" {victim}, or add {supplier} to its dependencies"
        )
    match provider.role if provider else None:
        case Role.STRANGER:
            return add_it
        case Role.BUILD_INPUT:
            return f"{add_it}: it is only among the build and test inputs, which is why the build passed"
        case Role.HOST:
            return (
                f"{victim} expects its users to bring {supplier}: add that to the dependencies of"
                f" the package that imports {victim}"
            )
        case Role.DEPENDENCY if finding.reproduction.program:
            return (
                f"{supplier} is a dependency of {victim} already, but its programs are not given it:"
                " a dev output hides the dependencies from wrapPythonPrograms, so list them in"
                " pythonPath too"
            )
        case Role.DEPENDENCY:
            return (
                f"{supplier} is a dependency of {victim} already, but this build of it has no"
                f" {module}: update {victim}, or give it the release that it expects"
            )

    is_own_module = _is_named_for_its_package(top, file)
    is_installed = bool(top_module_of(file))
    if is_own_module and "No package metadata" in (finding.reproduction.error or ""):
        return f"{victim} reads its own metadata: see that its build installs its .dist-info folder"
    if _is_named_for_its_program(top, file) or (
        is_own_module and (is_installed or not is_submodule)
    ):
        return (
            f"{victim} does not install its own {module}: see that its build makes that module or"
            " extension, and installs it"
        )
    if is_own_module:
        return (
            f"the source tree lacks the built {module}, and may hide the installed package: remove"
            " its folder in preCheck, or run the tests from elsewhere"
        )
    no_code_has_run = not file or (StorePath.containing(file) and file == finding.failure.victim)
    if no_code_has_run:
        return (
            f"nothing installs {module}: correct that name where it is asked for"
            " (pythonImportsCheck), or see that the build installs it"
        )
    if not is_installed and os.path.basename(file) == "setup.py":
        return f"add {supplier} to build-system"
    if not is_installed and re.fullmatch(r"(?:conftest|test_\w*)\.py", os.path.basename(file)):
        return f"add {supplier} to nativeCheckInputs"
    if is_submodule and top in sys.stdlib_module_names:
        return fix_for_other_python(victim)
    if is_submodule:
        return f"{add_it}; if that should be {top}, then {victim} was made for another release of {top}"
    if has_derivation:
        return add_it
    return f"{victim} needs {module}: install the package that has it"


def _is_named_for_its_package(module: str, file: str) -> bool:
    """A package `foo` calls its extensions `_foo`, `foo_ext` and the like."""
    stem = re.fullmatch(r"_*(\w+?)(?:_?(?:c|ext|native|core))?", module)
    return belongs_to(file, module) or (stem is not None and belongs_to(file, stem[1]))


def _is_named_for_its_program(module: str, file: str) -> bool:
    program = os.path.basename(file).removesuffix("-wrapped").lstrip(".")
    names = [name.replace("-", "_") for name in (package_name_of(file), program)]
    return "/bin/" in file and module in names
