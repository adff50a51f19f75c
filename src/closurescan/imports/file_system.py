"""What scanned code learns when it asks about files."""

import fnmatch
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from closurescan.imports.natives import text_of
from closurescan.imports.state import Call, State
from closurescan.imports.values import ENVIRON, UNKNOWN
from closurescan.launch.environment import EMPTY_HOME
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import short
from closurescan.store.view import View

_LIBRARY_NAME = re.compile(r"\.so(?:[.*][^/]*)?\Z")
_TESTS: dict[str, Callable[[View, str], bool]] = {
    "exists": View.exists,
    **dict.fromkeys(("isfile", "is_file", "access"), View.is_file),
    **dict.fromkeys(("isdir", "is_dir"), View.is_folder),
}


def ask(call: Call, question: str, subject: object) -> object:
    """Answer a function of `os` or `glob`, or a method of a path."""
    state, path = call.state, text_of(subject)
    kind = PurePosixPath if isinstance(subject, PurePosixPath) else str
    if path is None:
        return UNKNOWN
    if question in ("glob", "iglob", "rglob"):
        pattern = path if kind is str else f"{path}/{'**/' * (question == 'rglob')}{call.get(0)}"
        is_known = kind is str or isinstance(call.get(0), str)
        return _matching(call, pattern, kind) if is_known else UNKNOWN
    if question == "expanduser":
        home = text_of(state.heap.read(ENVIRON).get("HOME")) or EMPTY_HOME
        return kind(home + path[1:]) if path.partition("/")[0] == "~" else kind(path)
    if not _may_look_at(state, path):
        return UNKNOWN
    match question:
        case test if test in _TESTS:
            is_there = path.startswith("/") and _TESTS[test](state.view, path)
            _note_search(call, path, is_found=is_there)
            return is_there
        case "realpath" | "resolve" if path.startswith("/"):
            real = posixpath.normpath(state.view.real_path(path))
            return real if question == "realpath" else PurePosixPath(real)
        case "absolute" | "locate" if path.startswith("/"):
            return subject
        case "listdir" | "iterdir" if not state.view.is_folder(path):
            return state.raise_if_caught("FileNotFoundError", "OSError", "IOError")
        case "listdir":
            return state.heap.items(list(state.view.listdir(path)))
        case "iterdir":
            return _matching(call, f"{path}/*", kind)
    return UNKNOWN


def _may_look_at(state: State, path: str) -> bool:
    """Whether a file is a library or in the closure. Others may come and go before the real run."""
    prefixes = (state.installation.prefix, state.installation.base_prefix)
    is_pythons = any(prefix and f"{path}/".startswith(f"{prefix}/lib/") for prefix in prefixes)
    is_in_home = path.startswith(f"{EMPTY_HOME}/")
    return (
        is_pythons
        or is_in_home
        or state.view.is_mounted(path)
        or _LIBRARY_NAME.search(path) is not None
    )


def _note_search(call: Call, path: str, *, is_found: bool) -> None:
    if not _LIBRARY_NAME.search(path):
        return
    if is_found:
        call.state.miss = None
    elif file := call.frame.module.spec.file:
        detail = f"it looks for the file in {short(posixpath.dirname(path))}"
        failure = Failure(Kind.MISSING_LIBRARY, file, posixpath.basename(path), detail=detail)
        call.state.record_miss(failure)


def _matching(call: Call, pattern: str, kind: Callable[[str], object]) -> object:
    """Expand a glob. The result is sorted, though the real order is the file system's."""
    view, paths = call.state.view, [""]
    fixed = re.split(r"[*?\[]", pattern)[0]
    is_visible = view.is_mounted(fixed) or (
        _may_look_at(call.state, pattern) and "**" not in pattern
    )
    if not pattern.startswith("/") or not is_visible:
        return UNKNOWN
    for part in filter(None, pattern.split("/")):
        if part == "**":
            for folder in paths:  # It grows as it goes.
                inside = (f"{folder}/{name}" for name in view.listdir(folder))
                paths += [
                    p
                    for p in inside
                    if view.is_folder(p) and view.real_path(p).endswith(p[len(fixed) :])
                ]
                call.state.spend(0)
        elif re.search(r"[*?\[]", part):
            paths = [f"{f}/{name}" for f in paths for name in fnmatch.filter(view.listdir(f), part)]
        else:
            paths = [f"{folder}/{part}" for folder in paths if view.exists(f"{folder}/{part}")]
    _note_search(call, pattern, is_found=bool(paths))
    return call.state.heap.items(list(map(kind, paths)))
