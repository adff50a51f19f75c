"""A module that has no file: it is built in, supplied by a hook, for another Python, or missing."""

import sys
from typing import NamedTuple

from closurescan.imports.finder import Form, Spec
from closurescan.imports.state import State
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


def not_found(state: State, wanted: Wanted) -> Spec | None:
    """Return a stand-in for the module if Python would import it, and else fail its import."""
    name, by, blind = wanted.name, wanted.by, state.blind
    failure = other_python(state, name.rpartition(".")[2], wanted.locations)
    if not failure and (spec := stand_in(state, wanted)):
        return spec
    state.fail_import(RaisedError(MODULE_NOT_FOUND, failure, name))
    if not state.is_guessing and not by.is_standard and name not in blind.missing:
        (blind.missed_later if state.may_be_put_off else blind.missing)[name] = (
            by.spec.file or by.name
        )
        if not state.may_be_put_off and _is_surely_missing(state, wanted):
            blind.surely_missing.add(name)
    return None


def stand_in(state: State, wanted: Wanted) -> Spec | None:
    """Stand in for a module that has no file, but that Python would import all the same."""
    name, parent = wanted.name, wanted.parent
    if parent:
        exists = parent.spec.locations is None or parent.spec.form is Form.EXTENSION
        exists = exists or _may_be_hooked(state, wanted)
    elif state.installation.stdlib:
        is_private = name.startswith("_") and (
            name in sys.stdlib_module_names or wanted.by.is_standard
        )
        exists = (name in _MAY_BE_BUILT_IN or is_private) and name not in _NOT_ON_LINUX
    else:
        exists = name in sys.stdlib_module_names and name not in _NOT_ON_LINUX
    return Spec(Form.OPAQUE) if exists else None


def other_python(state: State, name: str, locations: tuple[str, ...]) -> Failure | None:
    """Explain an absent module, if a file of its name is an extension for another Python."""
    found = state.finder.for_other_python(name, locations)
    if found is None:
        return None
    file, version = found
    ours = ".".join(map(str, state.installation.version))
    entries = state.loader.process.env.get("PYTHONPATH", "").split(":")
    entry = next((e for e in entries if e and file.startswith(f"{e.rstrip('/')}/")), None)
    injection = Load(name, file, None, Via.PYTHONPATH, entry) if entry else None
    detail = f"it is built for Python {version}, and this is Python {ours}"
    return Failure(Kind.OTHER_PYTHON, file, detail=detail, injection=injection)


def _is_surely_missing(state: State, wanted: Wanted) -> bool:
    if state.aliasing or len(state.path) != len(state.heap.read(SYS_PATH)):
        return False
    if wanted.parent is None:
        return not _may_be_hooked(state, wanted)
    # An extension can register submodules of its package, and we cannot read their names.
    return not any(
        module.spec.form is Form.EXTENSION and top_level(module.name) == top_level(wanted.name)
        for module in state.modules.values()
    )


def _may_be_hooked(state: State, wanted: Wanted) -> bool:
    """Whether a finder that the code has installed may answer to this name."""
    if wanted.parent and top_level(wanted.name) in state.aliasing:
        return True
    arguments = [wanted.name, wanted.locations if wanted.parent else None]
    frame, installed = Frame(state, wanted.by), state.heap.read(META_PATH).copy()
    state.heap.write(META_PATH).clear()  # A hook's own imports are not put to the hooks.
    try:
        for hook in installed:
            method = frame.attribute(hook, "find_spec")
            with state.guessing(lambda: "an import hook"):
                if frame.call(method, arguments) is not None:
                    return True
        return False
    except RaisedError:
        return True
    finally:
        state.heap.write(META_PATH)[:0] = installed
        state.guessed_calls.clear()
