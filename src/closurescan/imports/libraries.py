"""Libraries that Python code opens by hand, through ctypes or cffi."""

import os
import re
from collections.abc import Callable

from closurescan.imports.natives import text_of
from closurescan.imports.state import Call, State, folders_among
from closurescan.imports.values import (
    ATTRIBUTE_ERROR,
    ENVIRON,
    OS_ERROR,
    RTLD_GLOBAL,
    UNKNOWN,
    Function,
    Library,
    NotFound,
    RaisedError,
)
from closurescan.model.loading import Dlopen, Failure, Kind
from closurescan.model.traces import Opening
from closurescan.runtimes.drivers import is_driver_library


def open_library(
    state: State, request: Dlopen, caught_by: frozenset[str], source: str | None = None
) -> None:
    """Have the loader open a file, and raise what Python would if it refuses."""
    state.loading_calls += 1
    guess = state.guesses[-1]() if state.guesses else None
    opening = Opening(request, source, guess=guess)
    if failure := state.loader.open(opening):
        raise RaisedError(caught_by, failure, os.path.basename(request.file).partition(".")[0])


def open_with_ctypes(call: Call) -> object:
    return _open_by_hand(call, call.get(0, "name"), call.get(1, "mode", 0), "_ctypes")


def open_with_cffi(call: Call) -> object:
    """cffi tries the name as it is, and then as `find_library` would complete it."""
    name, flags = call.get(0, "name"), call.get(1, "flags", 0)
    try:
        return _open_by_hand(call, name, flags, "_cffi_backend")
    except RaisedError:
        is_bare = isinstance(name, str) and not re.search(r"/|\.so", name)
        found = find_library(call._replace(arguments=[name])) if is_bare else None
        if found is None or isinstance(found, NotFound):
            raise
        return _open_by_hand(call, found, flags, "_cffi_backend")


def _open_by_hand(call: Call, name: object, mode: object, extension: str) -> object:
    state, source = call.state, call.frame.module.spec.file
    if name is None or isinstance(name, NotFound):
        return Library(name.failure if name else None)
    file = text_of(name)
    if not file:
        state.saw_unseen_load = True
        state.loading_calls += 1
        state.miss = None  # This may be the one that its search ends with.
        state.record_unfollowed(call.frame.module, "opens a library", OS_ERROR)
        state.guess_count += 1
        return Library()
    is_global = not isinstance(mode, int) or bool(mode & RTLD_GLOBAL)
    caller = state.modules.get(extension)  # The loader searches on behalf of that extension.
    request = Dlopen(file, is_global=is_global, caller=caller.spec.file if caller else None)
    try:
        open_library(state, request, OS_ERROR, source)
    except RaisedError as error:
        is_absent = error.failure and error.failure.kind is Kind.MISSING_LIBRARY
        if not (is_absent and is_driver_library(os.path.basename(file))):
            raise
        state.blind.drivers[os.path.basename(file)] = source or ""
    state.miss = None
    return Library()


def symbol_of(state: State, library: Library, name: str) -> object:
    """A function of the library that was not found is an error, unless the program has it."""
    failure = library.in_place_of
    if failure and not name.startswith("_") and not state.loader.process.defines(name):
        raise RaisedError(ATTRIBUTE_ERROR, failure)
    return UNKNOWN


def find_library(call: Call) -> object:
    """Run the scanned Python's own `find_library`, since distributions patch it."""
    state, name = call.state, call.get(0, "name")
    state.require("ctypes.util", call.frame.module)
    module = state.modules.get("ctypes.util")
    function = state.heap.read(module.names).get("find_library") if module else None
    if not isinstance(name, str) or not isinstance(function, Function):
        return UNKNOWN
    miss = state.miss
    found = call.frame.call(function, [name])
    state.miss = miss
    if found is not None:
        state.miss = None
        return found
    if is_driver_library(soname := f"lib{name}.so"):
        return soname
    detail = f"ctypes.util.find_library({name!r}) finds nothing"
    failure = Failure(
        Kind.MISSING_LIBRARY, call.frame.module.spec.file or "", soname, detail=detail
    )
    state.record_miss(failure)
    return NotFound(failure)


def _ask_ldconfig(state: State, name: str) -> str | None:
    listed = state.loader.process.search.cached_names()
    return next((soname for soname in listed if soname.startswith(f"lib{name}.")), None)


def _ask_gcc(state: State, name: str) -> str | None:
    return _linkable(state, name, "LIBRARY_PATH")


def _ask_ld(state: State, name: str) -> str | None:
    return _linkable(state, name, "LD_LIBRARY_PATH")


def _linkable(state: State, name: str, variable: str) -> str | None:
    """Find what -lNAME would link. Nix's tools search no folder of their own accord."""
    folders = folders_among((text_of(state.heap.read(ENVIRON).get(variable)) or "").split(":"))
    defaults = () if state.system.is_nix else state.system.default_folders
    files = (f"{folder}/lib{name}.so" for folder in (*folders, *defaults))
    return next(filter(state.view.is_file, files), None)


def _ask_objdump(state: State, file: str) -> str | None:
    facts = state.view.facts(file)
    return facts.soname if facts else None


# The helpers of ctypes.util that start a program, and what that program would answer.
PROGRAM_HELPERS: dict[str, Callable[[State, str], str | None]] = {
    "_findSoname_ldconfig": _ask_ldconfig,
    "_findLib_gcc": _ask_gcc,
    "_findLib_ld": _ask_ld,
    "_get_soname": _ask_objdump,
}
