"""Tells from an exception or a signal, and its frames, what failed and whose code is at fault.

It reads no file, so that a real run and a pasted log come to the same answer.
"""

import os
import re
import sys
from collections.abc import Callable, Sequence

from closurescan.closure.runtimes.pythons import release_that_dropped
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import owner_of, short, top_module_of
from closurescan.model.traces import Ending, Frame, Outcome
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.log_text import QUOTES

_STANDARD_FILE = re.compile(r"/lib(?:64)?/(?:python|pypy)[\d.]+t?/(?!(?:site|dist)-packages/)")
_MODULE = r"(?P<module>(?a:[A-Za-z_][\w.]*\w|[A-Za-z_]))"
_ABSENT_MODULE = rf"No\s*module\s*named\s*{QUOTES}{_MODULE}"
_ABSENT_NAME = (
    rf"cannot\s*import\s*name\s*{QUOTES}(?P<name>(?a:\w+)){QUOTES}\s*from\s*"
    rf"(?:partially\s*initialized\s*module\s*)?{QUOTES}{_MODULE}"
)
_FILE_WITHOUT_THE_NAME = r"cannot import name .* \((/\S+/site-packages/\S+)\)"
# The ways in which code finds that a module is not the release that it was made for.
_MISFITS = (
    _ABSENT_NAME,
    rf"module {QUOTES}{_MODULE}{QUOTES} has no attribute",
    rf"`{_MODULE}\.\w+` was removed in",
    r"(?P<module>\w+)\.[\w.]+ (?:size changed, may indicate|failed to import|has wrong signature)",
    rf"{_MODULE} does not export expected C",
    r"(?i:compiled|built) (?:using|against|with|for) (?P<module>(?!version)[A-Za-z]\w+) v?\d",
    r"but this version of (?P<module>\w+) is",
    r"(?:requires|needs) (?P<module>(?!version)[A-Za-z][\w-]+) ?(?:[<>=!~]=?|version)? ?v?\d+\.\d",
    r"The installed (?P<module>[\w-]+) version .{,40} is incompatible",
)
# The code that raises these only answers a request for something that it does not have.
_OUTDATED_REQUEST = (
    r"operator \S+ does not exist|module \S+ has no attribute|(?:is|was|been) removed"
    r"|no longer supported|out of date|be created directly|Gencode/Runtime"
)
_ABSENT_DISTRIBUTION = (
    r"No package metadata was found for ([\w.-]*\w)"
    rf"|The {QUOTES}([\w.-]+)\S* distribution was not found"
)
_REFUSED_REQUEST = rf"{_OUTDATED_REQUEST}|{_ABSENT_DISTRIBUTION}|not available|typelib not found"
# Their code opens libraries, and runs setup.py, only on behalf of others.
_GO_BETWEEN = re.compile(r"/cffi/\w+\.py\Z|/pyproject_hooks/|/build_meta\.py\Z")
_ABOUT_SOMETHING_ABSENT = (
    r"^\w*(?:Import|Name|Attribute|Key|Lookup|NotImplemented)Error|(?i:NoneType|does not exist"
    r"|no such|missing|unavailable|(?:failed to|unable to|could ?n.t|cannot) (?:load|find|import)"
    r"|not (?:been )?(?:found|available|registered|loaded|built|compiled|installed))"
)


def looks_like_package_code(file: str) -> bool:
    """Tell a package's own Python file from the standard library's and from generated code."""
    is_generated = file.endswith((">", ".pyx", ".pxd", ".pxi"))
    return not (is_generated or _STANDARD_FILE.search(file) or _GO_BETWEEN.search(file))


def failure_in(
    ending: Ending, is_package_code: Callable[[str], bool] = looks_like_package_code
) -> Failure:
    """The failure's `required_by` is empty if the ending shows no code of any package."""
    frames = [frame for frame in ending.frames if is_package_code(frame.file)]
    if ending.outcome is Outcome.CRASHED:
        return _crash(ending, frames)
    before = ending.before
    # Code often turns a fault of packaging into an error of its own, such as "no GUI".
    hides_a_fault = before and fault_in(before.all_errors) and not fault_in(ending.error)
    if before and (hides_a_fault or _only_rewords(ending.error, before.error)):
        return failure_in(before, is_package_code)
    innermost = _innermost_file(ending, frames)
    at_fault = _caller_in(frames) if _only_passes_on(ending, frames) else innermost
    if name := _absent_module(ending, at_fault):
        dropped = _dropped_behind(name, before, at_fault)
        return Failure(Kind.MISSING_MODULE, at_fault, dropped or name)
    other = _misfit_in(ending.all_errors)
    if owner_of(at_fault) != owner_of(innermost) and re.search(_OUTDATED_REQUEST, ending.error):
        other = owner_of(innermost)
    elif other and belongs_to(at_fault, other):
        other = None
    elif other and (named := re.search(_FILE_WITHOUT_THE_NAME, ending.error)):
        other = owner_of(named[1])
    return Failure(Kind.IMPORT_ERROR, at_fault, detail=ending.words, other_package=other)


def _dropped_behind(fallback: str, before: Ending | None, file: str) -> str | None:
    """Name the dropped standard module that was tried first, if the fallback is named after it."""
    first_choice = before and _absent_module(before, file)
    if (
        first_choice
        and fallback.endswith(first_choice)
        and release_that_dropped(first_choice, file)
    ):
        return first_choice
    return None


def _innermost_file(ending: Ending, frames: Sequence[Frame]) -> str:
    if ending.library and not re.search(_ABSENT_NAME, ending.error):
        return ending.library  # An extension has no frame of its own.
    if frames:
        return frames[0].file
    if any("/pyproject_hooks/" in frame.file for frame in ending.frames):
        return "setup.py"
    return ""


def _misfit_in(errors: str) -> str | None:
    """Name the package that is not the release which the failing code was made for."""
    for pattern in _MISFITS:
        if found := re.search(pattern, errors):
            return found["module"].partition(".")[0]
    return None


def may_follow_from(later: Failure, file: str) -> bool:
    """Whether an error is what comes of a file's having failed to load, which `except` has hidden."""
    if later.kind is Kind.MISSING_MODULE:
        return belongs_to(file, (later.soname or "").partition(".")[0])
    is_in_its_package = owner_of(file) == owner_of(later.required_by)
    is_about_its_package = belongs_to(file, later.other_package or "")
    return (is_in_its_package or is_about_its_package) and finds_something_absent(later)


def finds_something_absent(failure: Failure) -> bool:
    is_error = failure.kind is Kind.IMPORT_ERROR
    return is_error and re.search(_ABOUT_SOMETHING_ABSENT, failure.detail or "") is not None


def belongs_to(file: str, package: str) -> bool:
    """`package` is a path or a module's name. In a source tree, any folder may be the package."""
    if not file or not package:
        return False
    if module := top_module_of(file):
        names = [owner_of(file), module]
    else:
        names = [owner_of(file), *file.split("/")]
    return package.lower() in map(str.lower, names)


def _only_rewords(error: str, earlier: str) -> bool:
    """Code often catches an error only to give it in words of its own."""
    if (message := earlier.partition(": ")[2]) and message in error:
        return True
    absent = re.match(rf"ModuleNotFoundError: {_ABSENT_MODULE}", earlier)
    if not absent or re.search(_ABSENT_MODULE, error) or re.search(_ABSENT_NAME, error):
        return False
    is_named = re.search(rf"(?i)\b{re.escape(absent['module'])}\b", error)
    return bool(is_named) or error.startswith(("ImportError", "ModuleNotFoundError", "SystemExit"))


def _crash(ending: Ending, frames: Sequence[Frame]) -> Failure:
    library = ending.library or ""
    words = f"it ended with {ending.error}"
    if frames and frames[0].line:
        words += f" at {short(frames[0].file)}:{frames[0].line}"
    elif frames:
        words += f" in import {frames[0].file}"
    if library:
        words += f", in {short(library)}"
    elif ending.frames and ending.frames[0].file.startswith("<frozen importlib"):
        words += ", in an extension that it imports there"
    at_fault = library if "/" in library or not frames else frames[0].file
    return Failure(Kind.CRASH, at_fault, os.path.basename(library) or None, detail=words)


def _only_passes_on(ending: Ending, frames: Sequence[Frame]) -> bool:
    """Whether the innermost function merely failed to supply what its caller had named."""
    if not frames or frames[0].function == "<module>":
        return False
    inner = ending.frames[: ending.frames.index(frames[0])]
    imports_by_name = any(frame.function == "import_module" for frame in inner)
    if imports_by_name and (absent := re.search(_ABSENT_MODULE, ending.error)):
        return not belongs_to(frames[0].file, absent["module"].partition(".")[0])
    is_refusal = re.search(_REFUSED_REQUEST, ending.error)
    about = re.search(rf"module {QUOTES}(\w+)", ending.error)
    return bool(is_refusal) and (not about or belongs_to(frames[0].file, about[1]))


def _caller_in(frames: Sequence[Frame]) -> str:
    """Find the code that called into the innermost package."""
    innermost = frames[0].file
    importers = [frame.file for frame in frames if frame.function == "<module>"]
    if importers and owner_of(importers[0]) == owner_of(innermost):
        return innermost  # The package has failed in its own import.
    for frame in frames:
        if owner_of(frame.file) != owner_of(innermost):
            return frame.file
    return innermost


def _absent_module(ending: Ending, at_fault: str) -> str | None:
    if found := re.match(rf"(?s)(?:ModuleNotFound|Import)Error:.*?{_ABSENT_MODULE}", ending.error):
        return found["module"]
    if found := re.search(_ABSENT_DISTRIBUTION, ending.error):
        return found[1] or found[2]
    found = re.match(rf"ImportError: {_ABSENT_NAME}", ending.error)
    if found is None or not found["name"].islower():
        return None
    # `from package import name` fails so where no such submodule is installed.
    package = found["module"]
    is_inside = f"/{package.replace('.', '/')}/" in f"/{at_fault}"
    is_namespace = "(unknown location)" in ending.error
    is_standard = package.partition(".")[0] in sys.stdlib_module_names
    if (is_inside or is_namespace) and not is_standard:
        return f"{package}.{found['name']}"
    return None
