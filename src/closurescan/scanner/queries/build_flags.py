"""Reads the flags with which a target was built, from its derivation and its build log."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from closurescan import limits
from closurescan.model.answers import BuildFlag, Inspection
from closurescan.model.text import without_colour
from closurescan.nix.command import Nix, NixError, NixMissingError
from closurescan.nix.derivations import Derivation, read_derivation
from closurescan.nix.paths import build_log

_LONGEST_LOG_LINE = 1 << 16
_FLAG_LIST = re.compile(r"\w*(?:Flags|FlagsArray|Features)")
_SCRIPT = re.compile(r"(?:pre|post)[A-Z]\w*|\w+Phase|buildCommand|args")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;"'])*"""
_EXPORT = re.compile(rf"\bexport((?:[ \t]+[A-Z][A-Z0-9_]*={_VALUE})+)")
_ASSIGNMENT = re.compile(rf"([A-Z][A-Z0-9_]*)=({_VALUE})")
_OPTION = re.compile(r"(?:-D([\w.-]+)(?::[A-Z]+)?|(-{0,2}[\w.-]+))=(.*)", re.DOTALL)
# What stdenv's hooks, and build scripts that call CMake themselves, print.
_LOGGED_COMMAND = re.compile(r"(?:(?:configure|cmake|meson\w*|build) flags:|cmake(?= -))(.*)")
_CMAKE_SUMMARY = re.compile(r"--\s+([A-Z][A-Z0-9]+(?:_\w+)?)\s*:\s*(\S.*)")
_INSTALL_FOLDER = re.compile(r"CMAKE_INSTALL_\w+|--(?:prefix|\w+dir)")


def with_build_flags(result: Inspection, nix: Nix, drv_path: str | None) -> Inspection:
    if drv_path is None:
        return replace(result, unread=(*result.unread, "no derivation is known to have built it"))
    unread = list(result.unread)
    flags: list[BuildFlag] = []
    try:
        flags += _flags_of_derivation(read_derivation(nix, drv_path))
    except (NixError, NixMissingError):
        unread.append("its derivation is not in this store: name it by its attribute")
    logged = _logged_flags(nix, drv_path)
    if logged is None:
        unread.append("there is no build log for it")
    else:
        stated = {(flag.name, flag.value) for flag in flags}
        flags += [flag for flag in logged if (flag.name, flag.value) not in stated]
    return replace(result, build_flags=tuple(flags), unread=tuple(unread))


def _logged_flags(nix: Nix, drv_path: str) -> list[BuildFlag] | None:
    if not nix.available:
        return None
    with build_log(nix, drv_path) as log:
        if log is None:
            return None
        lines = iter(partial(log.readline, _LONGEST_LOG_LINE), b"")
        return flags_of_log(line.decode(errors="replace") for line in lines)


def _flags_of_derivation(derivation: Derivation) -> Iterator[BuildFlag]:
    attributes = dict(derivation.attributes)
    if isinstance(env := attributes.get("env"), dict):  # Structured attributes keep them there.
        attributes |= env
    for name, value in sorted(attributes.items()):
        if _FLAG_LIST.fullmatch(name):
            is_flat = isinstance(value, list) and all(isinstance(word, str) for word in value)
            yield from _options(value if is_flat else derivation.words(name), name)
        elif _VARIABLE.fullmatch(name) and isinstance(value, str | int):
            yield BuildFlag(name, _as_nix_exports(value), "environment")
        elif _SCRIPT.fullmatch(name) and isinstance(value, str):
            for exports in _EXPORT.findall(value):
                for variable, text in _ASSIGNMENT.findall(exports):
                    yield BuildFlag(variable, _unquoted(text), name)


def flags_of_log(lines: Iterable[str]) -> list[BuildFlag]:
    """List the flags in a log, and those in CMake's summary, which may differ from what was asked."""
    found: dict[BuildFlag, None] = {}
    for line in lines:
        text = without_colour(line).strip()
        if summary := _CMAKE_SUMMARY.fullmatch(text):
            found[BuildFlag(summary[1], summary[2], "log")] = None
        elif command := _LOGGED_COMMAND.match(text):
            words = (word for word in _words(command[1]) if word.startswith("-") or "=" in word)
            found |= dict.fromkeys(_options(words, "log"))
        if len(found) >= limits.BUILD_FLAGS:
            break
    return [flag for flag in found if not _INSTALL_FOLDER.fullmatch(flag.name)]


def _options(words: Iterable[str], source: str) -> Iterator[BuildFlag]:
    for word in filter(None, words):
        if found := _OPTION.fullmatch(word):
            yield BuildFlag(found[1] or found[2], found[3], source)
        else:
            yield BuildFlag(word, None, source)


def _as_nix_exports(value: str | int) -> str:
    if isinstance(value, bool):
        return "1" if value else ""
    return str(value)


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1]
    return text


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # It was printed without its quoting.
        return command.split()
