"""A module that has no file: it is built in, supplied by a hook, for another Python, or missing."""

import sys
from typing import NamedTuple

from closurescan.imports.finder import Form, Spec
from closurescan.imports.state import ProcessState
from closurescan.imports.statements import Frame
from closurescan.imports.syntax import top_level
from closurescan.imports.values import META_PATH, MODULE_NOT_FOUND, SYS_PATH, Module, RaisedError
from closurescan.model.loading import Failure, Kind, Load, Via

_NOT_ON_LINUX = frozenset({"_overlapped", "_scproxy", "_winapi", "_wmi", "msvcrt", "nt", "winreg"})
# Written in C, so they may be built into the interpreter and have no file.
_MAY_BE_BUILT_IN = frozenset(
    """array atexit audioop binascii builtins cmath errno faulthandler fcntl gc grp itertools
    marshal math mmap posix pwd pyexpat readline resource select spwd sys syslog termios time
    unicodedata zipimport zlib __builtin__ __main__ exceptions imp signal thread""".split()  # noqa: SIM905
)


class Wanted(NamedTuple):
    name: str
    parent: Module | None
    locations: tuple[str, ...]  # where it was looked for
    by: Module


def not_found(process: ProcessState, wanted: Wanted) -> Spec | None:
    """Return a stand-in for the module if Python would import it, and else fail its import."""
    name, by, blind = wanted.name, wanted.by, process.blind
    failure = other_python(process, name.rpartition(".")[2], wanted.locations)
    if not failure and (spec := stand_in(process, wanted)):
        return spec
    process.fail_import(RaisedError(MODULE_NOT_FOUND, failure, name))
    if not process.is_guessing and not by.is_standard and name not in blind.missing:
        blind.missing[name] = by.spec.file or by.name
        if _is_surely_missing(process, wanted):
            blind.surely_missing.add(name)
    return None


def stand_in(process: ProcessState, wanted: Wanted) -> Spec | None:
    """Stand in for a module that has no file, but that Python would import all the same."""
    name, parent = wanted.name, wanted.parent
    if parent:
        exists = parent.spec.locations is None or parent.spec.form is Form.EXTENSION
        exists = exists or _may_be_hooked(process, wanted)
    elif process.installation.stdlib:
        is_private = name.startswith("_") and (
            name in sys.stdlib_module_names or wanted.by.is_standard
        )
        exists = (name in _MAY_BE_BUILT_IN or is_private) and name not in _NOT_ON_LINUX
    else:
        exists = name in sys.stdlib_module_names and name not in _NOT_ON_LINUX
    return Spec(Form.OPAQUE) if exists else None


def other_python(process: ProcessState, name: str, locations: tuple[str, ...]) -> Failure | None:
    """Explain an absent module, if a file of its name is an extension for another Python."""
    found = process.finder.for_other_python(name, locations)
    if found is None:
        return None
    file, version = found
    ours = ".".join(map(str, process.installation.version))
    entries = process.loader.process.env.get("PYTHONPATH", "").split(":")
    entry = next((e for e in entries if e and file.startswith(f"{e.rstrip('/')}/")), None)
    injection = Load(name, file, None, Via.PYTHONPATH, entry) if entry else None
    detail = f"it is built for Python {version}, and this is Python {ours}"
    return Failure(Kind.OTHER_PYTHON, file, detail=detail, injection=injection)


def _is_surely_missing(process: ProcessState, wanted: Wanted) -> bool:
    if process.aliasing or len(process.path) != len(process.heap.read(SYS_PATH)):
        return False
    if not process.wrapped_unseen.isdisjoint(process.calls):
        return False  # The decorator may put the call off until later.
    if wanted.parent is None:
        return not _may_be_hooked(process, wanted)
    # An extension can register submodules of its package, and we cannot read their names.
    return not any(
        module.spec.form is Form.EXTENSION and top_level(module.name) == top_level(wanted.name)
        for module in process.modules.values()
    )


def _may_be_hooked(process: ProcessState, wanted: Wanted) -> bool:
    """Whether a finder that the code has installed may answer to this name."""
    if wanted.parent and top_level(wanted.name) in process.aliasing:
        return True
    arguments = [wanted.name, wanted.locations if wanted.parent else None]
    frame, installed = Frame(process, wanted.by), process.heap.read(META_PATH).copy()
    process.heap.write(META_PATH).clear()  # A hook's own imports are not put to the hooks.
    try:
        for hook in installed:
            method = frame.attribute(hook, "find_spec")
            with process.guessing(lambda: "an import hook"):
                if frame.call(method, arguments) is not None:
                    return True
        return False
    except RaisedError:
        return True
    finally:
        process.heap.write(META_PATH)[:0] = installed
        process.guessed_calls.clear()
