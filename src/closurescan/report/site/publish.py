"""Replaces a folder's site in one step, keeping every file that is not the site's."""

import ctypes
import errno
import fcntl
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress

from closurescan.errors import ClosurescanError, UsageError

MANIFEST = ".closurescan-site.json"
_PAGE = re.compile(
    r"(?:[\w-]+/)?(?:(?:causes/.*|packages/.*|index)\.html|feed\.xml|(?:run|diff)\.json)"
)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def publish(folder: str, pages: Iterable[tuple[str, str]]) -> list[str]:
    """Returns the names of the files written."""
    live = os.path.realpath(folder)
    if os.path.exists(live) and not os.path.isdir(live):
        raise UsageError(f"{folder} is not a folder")
    lock = None
    try:
        os.makedirs(live, exist_ok=True)
        parent, name = os.path.split(live)
        lock = _locked(parent)
        _clear_leftovers(live)
        staged = tempfile.mkdtemp(prefix=f".{name}.", dir=parent)
        try:
            written = _write(staged, pages)
            _link_others(live, staged)
        except BaseException:
            shutil.rmtree(staged, ignore_errors=True)
            raise
        try:
            _exchange(staged, live)
        except OSError:
            shutil.rmtree(staged, ignore_errors=True)
            raise
        # The folder itself goes back, since a shell or a bind mount may be holding on to it.
        with suppress(OSError):
            _refresh(staged, live, written)
            _exchange(staged, live)
        _retire(staged, live)
    except OSError as error:
        beside = error.errno in (errno.EXDEV, errno.EBUSY, errno.EACCES, errno.EROFS)
        advice = "; it is built beside that folder, so name one inside a writable folder" * beside
        raise ClosurescanError(
            f"cannot write the site to {folder}: {error.strerror}{advice}"
        ) from None
    finally:
        if lock is not None:
            os.close(lock)
    return written


def _locked(folder: str) -> int:
    """Reports take turns, so that a folder which is staged beside the site is surely abandoned."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # Some network file systems lock no folders.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _clear_leftovers(live: str) -> None:
    """Remove what killed reports have left. A folder that only looks like one of those stays."""
    parent, name = os.path.split(live)
    pattern = re.compile(rf"\.{re.escape(name)}\.[a-z0-9_]{{8}}(?:\.old)?")
    for left in (f"{parent}/{each}" for each in os.listdir(parent) if pattern.fullmatch(each)):
        files = [
            os.path.relpath(f"{top}/{file}", left)
            for top, _, names in os.walk(left)
            for file in names
        ]
        if MANIFEST in files and any(_others(left)):
            _retire(left, live, replaces=False)
        elif MANIFEST in files or all(map(_PAGE.fullmatch, files)):
            shutil.rmtree(left, ignore_errors=True)


def _write(staged: str, pages: Iterable[tuple[str, str]]) -> list[str]:
    written = []
    for name, text in pages:
        os.makedirs(os.path.dirname(f"{staged}/{name}"), exist_ok=True)
        with open(f"{staged}/{name}", "w", encoding="utf-8") as file:
            file.write(text)
        written.append(name)
    with open(f"{staged}/{MANIFEST}", "w", encoding="utf-8") as file:
        json.dump(written, file)
    return written


def _others(site: str) -> Iterator[str]:
    """What somebody else has put there: files, symlinks and empty folders."""
    ours = {".", MANIFEST}
    with (
        suppress(OSError, ValueError, TypeError),
        open(f"{site}/{MANIFEST}", encoding="utf-8") as file,
    ):
        ours.update(json.load(file))

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(site, onerror=fail):
        links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
        paths = [f"{folder}/{name}" for name in files + links] if folders or files else [folder]
        yield from (name for path in paths if (name := os.path.relpath(path, site)) not in ours)


def _link_others(live: str, staged: str) -> None:
    for name in _others(live):
        source, copy = f"{live}/{name}", f"{staged}/{name}"
        if os.path.isdir(source) and not os.path.islink(source):
            os.makedirs(copy, exist_ok=True)
        elif os.path.lexists(copy):
            raise UsageError(
                f"{source} was not written by closurescan: move it, or name another folder"
            )
        else:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            os.link(source, copy, follow_symlinks=False)
    for folder, _, _ in os.walk(staged):
        with suppress(FileNotFoundError):  # so that a private folder stays private
            shutil.copymode(live + folder.removeprefix(staged), folder)


def _refresh(old: str, new: str, written: list[str]) -> None:
    others = set(_others(old))
    for folder, _, files in os.walk(old, topdown=False):
        for path in (f"{folder}/{name}" for name in files):
            if os.path.relpath(path, old) not in others:
                os.unlink(path)
        if folder != old and os.path.relpath(folder, old) not in others and not os.listdir(folder):
            os.rmdir(folder)
    for name in (MANIFEST, *written):
        os.makedirs(os.path.dirname(f"{old}/{name}"), exist_ok=True)
        os.link(f"{new}/{name}", f"{old}/{name}")


def _exchange(first: str, second: str) -> None:
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    paths = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second))
    if rename is None or rename(*paths, _RENAME_EXCHANGE):
        # Not every system can swap: there the site is absent for an instant, but never mixed.
        os.rename(second, f"{first}.old")
        os.rename(first, second)
        os.rename(f"{first}.old", first)


def _retire(old: str, live: str, *, replaces: bool = True) -> None:
    """Anything that arrived in the old folder at the last moment is moved over first."""
    for name in list(_others(old)):
        source, destination = f"{old}/{name}", f"{live}/{name}"
        is_file = not os.path.isdir(source) or os.path.islink(source)
        if is_file and (replaces or not os.path.lexists(destination)):
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.replace(source, destination)
    shutil.rmtree(old, ignore_errors=True)
