"""A shell's variables and arguments, and the built-in commands that change them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.launch.environment import EMPTY_HOME
from closurescan.launch.shell_words import UNKNOWN, Variables, expand, fields

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
DECLARATIONS = frozenset({"export", "declare", "typeset", "readonly", "local"})
_SET_BY_BASH = {
    "HOME": EMPTY_HOME,
    "OSTYPE": "linux-gnu",
    "BASH_VERSION": "5",
    **dict.fromkeys("PWD OLDPWD UID EUID HOSTNAME HOSTTYPE MACHTYPE".split(), UNKNOWN),  # noqa: SIM905
    **dict.fromkeys(("RANDOM", "SHLVL", "?", "$", "!", "-"), UNKNOWN),
}

Saved = dict[str, tuple[str | None, bool]]  # each variable's value, and whether it is exported


class ShellState:
    def __init__(self, env: Mapping[str, str], argv0: str, arguments: Sequence[str]) -> None:
        self.variables = Variables({**_SET_BY_BASH, **env, "0": argv0, "BASH_SOURCE": argv0})
        self.variables.arguments = list(arguments)
        self.is_certain = True  # whether the command at hand is known to run
        self._exported = set(env)
        self._exports_all = False
        self._locals: list[Saved] = []
        self._size = 0

    @property
    def exported(self) -> dict[str, str]:
        return {n: self.variables[n] for n in sorted(self._exported & self.variables.keys())}

    @contextmanager
    def subshell(self) -> Iterator[None]:
        """Undo all changes afterwards."""
        self._spend(64 * len(self.variables))
        before = dict(self.variables), self._exported.copy(), self._exports_all
        with self.with_arguments(self.variables.arguments):
            yield
        self.variables.clear()
        values, self._exported, self._exports_all = before
        self.variables.update(values)

    @contextmanager
    def with_arguments(self, arguments: Sequence[str]) -> Iterator[None]:
        outer, self.variables.arguments = self.variables.arguments, list(arguments)
        try:
            yield
        finally:
            self.variables.arguments = outer

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Restore the variables that have been made local meanwhile."""
        self._locals.append({})
        try:
            yield
        finally:
            for name, (value, is_exported) in self._locals.pop().items():
                self._remove(name)
                if value is not None:
                    self.variables[name] = value
                if is_exported:
                    self._exported.add(name)

    def make_local(self, name: str) -> None:
        if self._locals:
            self._locals[-1].setdefault(name, (self.variables.get(name), name in self._exported))

    def set(self, name: str, value: str, *, exported: bool = False) -> None:
        if not self.is_certain and value != (old := self.variables.get(name, "")):
            value = f"{old}:{UNKNOWN}"
        self._spend(len(value))
        self.variables[name] = value
        if exported or self._exports_all:
            self._exported.add(name)

    def assign(self, word: str, *, exported: bool = False) -> None:
        """Do `name=value` or `name+=value`."""
        if found := ASSIGNMENT.fullmatch(word):
            before = self.variables.get(found[1], "") if found[2] else ""
            self.set(found[1], before + expand(found[3], self.variables), exported=exported)

    def declare(self, command: str, words: list[str]) -> bool:
        """Do `export` or one of its kin. Returns whether all the names were known."""
        flags = "".join(word for word in words if word.startswith("-"))
        texts = [
            text
            for word in words
            for text in (
                [expand(word, self.variables)]
                if ASSIGNMENT.fullmatch(word)
                else fields(word, self.variables)
            )
        ]
        for text in (text for text in texts if not text.startswith("-") and "f" not in flags):
            found = ASSIGNMENT.fullmatch(text)
            name = found[1] if found else text
            if command in ("local", "declare", "typeset") and "g" not in flags:
                self.make_local(name)
            if found:
                self.set(name, (self.variables.get(name, "") if found[2] else "") + found[3])
            if command == "export" and "n" in flags and self.is_certain:
                self._exported.discard(name)
            elif command == "export" or "x" in flags:
                self._exported.add(name)
        return not any(UNKNOWN in text.partition("=")[0] for text in texts)

    def run_builtin(self, argv: list[str]) -> bool:
        """Returns whether it is one of those that only change this state."""
        match argv:
            case ["unset", *names]:
                for name in (name for name in names if name in self.variables):
                    self.set(name, "")
                    if self.is_certain:
                        self._remove(name)
            case ["set", *words]:
                self._set_options(words)
            case ["shift", *count]:
                shifted = self.variables.arguments[1:]
                self.variables.arguments = shifted if self.is_certain and not count else [UNKNOWN]
            case ["cd" | "pushd" | "popd", *words]:
                place = os.path.join(self.variables.get("PWD", UNKNOWN), *words[-1:] or ["-"])
                is_known = UNKNOWN not in place and not place.endswith(("/-", "/~"))
                self.set("PWD", os.path.normpath(place) if is_known else UNKNOWN)
            case ["addToSearchPath", name, folder]:  # A shellHook has stdenv's functions.
                joined = ":".join(filter(None, (self.variables.get(name), folder)))
                self.set(name, joined, exported=True)
            case ["read" | "mapfile" | "readarray" | "getopts", *words] | ["printf", "-v", *words]:
                for name in filter(str.isidentifier, words):
                    self.set(name, UNKNOWN)
            case _:
                return False
        return True

    def _set_options(self, words: list[str]) -> None:
        if "--" in words:
            given = words[words.index("--") + 1 :]
            self.variables.arguments = given if self.is_certain else [UNKNOWN]
            return
        for word, value in zip(words, [*words[1:], ""], strict=False):
            if re.fullmatch(r"[-+][a-z]*a[a-z]*", word) or value == "allexport":
                self._exports_all = word[0] == "-"

    def _remove(self, name: str) -> None:
        self.variables.pop(name, None)
        self._exported.discard(name)

    def _spend(self, characters: int) -> None:
        self._size += characters
        if self._size > 256 * limits.VALUE_CHARACTERS:
            raise FormatError("its values are too long")
