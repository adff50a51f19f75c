"""A shell's variables and arguments, and the built-in commands that change them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.loader.launch.environment import DECISIVE_VARIABLES, EMPTY_HOME
from closurescan.loader.launch.shell_words import UNKNOWN, Variables, expand

ASSIGNMENT = re.compile(
    r"(?P<name>[A-Za-z_]\w*)(?P<index>\[[^]]*\])?(?P<appends>\+?)=(?P<value>.*)", re.DOTALL
)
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
    """The variables of a script, as far as they can be known."""

    def __init__(self, env: Mapping[str, str], argv0: str, arguments: Sequence[str]) -> None:
        self.variables = Variables({**_SET_BY_BASH, **env, "0": argv0, "BASH_SOURCE": argv0})
        self.variables.arguments = list(arguments)
        self.variables.assign = self.set
        self.is_certain = True  # whether the command at hand is known to run
        self._exported = set(env)
        self._exports_all = False
        self._read_only: set[str] = set()
        self._locals: list[tuple[Saved, bool]] = []  # each with whether it is a function's
        self._size = 0

    @property
    def exported(self) -> dict[str, str]:
        return {n: self.variables[n] for n in sorted(self._exported & self.variables.keys())}

    @contextmanager
    def subshell(self) -> Iterator[None]:
        """Undo all changes afterwards."""
        self._spend(64 * len(self.variables))
        before = (
            dict(self.variables),
            self._exported.copy(),
            self._read_only.copy(),
            self._exports_all,
        )
        scopes, self._locals = self._locals, [({}, is_call) for _, is_call in self._locals]
        with self.with_arguments(self.variables.arguments):
            yield
        self.variables.clear()
        values, self._exported, self._read_only, self._exports_all = before
        self._locals = scopes
        self.variables.update(values)

    @contextmanager
    def with_arguments(self, arguments: Sequence[str]) -> Iterator[None]:
        outer, self.variables.arguments = self.variables.arguments, list(arguments)
        try:
            yield
        finally:
            self.variables.arguments = outer

    @contextmanager
    def scope(self, *, is_call: bool) -> Iterator[None]:
        """Restore the variables that are local to a function, or were set for one command."""
        self._locals.append(({}, is_call))
        try:
            yield
        finally:
            for name, (value, is_exported) in self._locals.pop()[0].items():
                self._remove(name)
                if value is not None:
                    self.variables[name] = value
                if is_exported:
                    self._exported.add(name)

    def set_for_command(self, word: str) -> None:
        """Do an assignment that stands before a command."""
        self._save(re.split(r"\+?=", word)[0], self._locals[-1][0])
        self.assign(word, exported=True)

    def _save(self, name: str, saved: Saved) -> None:
        saved.setdefault(name, (self.variables.get(name), name in self._exported))

    def set(self, name: str, value: str, *, exported: bool = False) -> None:
        if name in self._read_only:
            raise FormatError(f"it sets {name}, which is read-only")
        if not self.is_certain and value != (old := self.variables.get(name, "")):
            value = f"{old}:{UNKNOWN}"
        self._spend(len(value))
        self.variables[name] = value
        if exported or self._exports_all:
            self._export(name)

    def _export(self, name: str) -> None:
        if not self.is_certain and name not in self._exported and self.variables.get(name):
            self.variables[name] += f":{UNKNOWN}"
        self._exported.add(name)

    def assign(self, word: str, *, exported: bool = False) -> None:
        """Do `name=value` or `name+=value`."""
        if found := ASSIGNMENT.fullmatch(word):
            self._assign(found, expand(found["value"], self.variables), exported=exported)

    def _assign(self, found: re.Match[str], value: str, *, exported: bool = False) -> None:
        if found["name"] in DECISIVE_VARIABLES and (
            found["index"] or found["value"].startswith("(")
        ):
            raise FormatError(f"it makes {found['name']} an array")
        before = self.variables.get(found["name"], "") if found["appends"] else ""
        self.set(found["name"], UNKNOWN if found["index"] else before + value, exported=exported)

    def declare(self, command: str, texts: list[str]) -> bool:
        """Do `export` or one of its kin. Returns whether all of it was understood."""
        options = list(takewhile(lambda text: text.startswith(("-", "+")), texts))
        on, off = ("".join(text[1:] for text in options if text[0] == sign) for sign in "-+")
        if command == "export":
            on, off = (on.replace("n", ""), "x") if "n" in on else (f"{on}x", off)
        calls = [saved for saved, is_call in self._locals if is_call]
        if set(on) & set("fFp") or (command == "local" and not calls):
            return True  # It sets no variable.
        is_local = calls and command not in ("export", "readonly") and "g" not in on
        for text in texts[len(options) :]:
            found = ASSIGNMENT.fullmatch(text)
            name = found["name"] if found else text
            is_shadowed = any(name in saved for saved, _ in self._locals)
            if UNKNOWN in name or (is_shadowed and not is_local and ("g" in on or not calls)):
                return False
            if is_local and name not in calls[-1]:
                self._save(name, calls[-1])
                if not self.is_certain:
                    return name not in DECISIVE_VARIABLES
                self.variables.pop(name, None)
            if found:
                self._assign(found, found["value"])
            if "x" in on:
                self._export(name)
            elif "x" in off:
                self._unexport(name)
            if "r" in on or command == "readonly":
                self._read_only |= set() if is_local else {name}
        # The others change what later assignments do.
        return set(on + off) <= set("-xgraA")

    def _unexport(self, name: str) -> None:
        if self.is_certain:
            self._exported.discard(name)
        elif self.variables.get(name):
            self.variables[name] += f":{UNKNOWN}"

    def unset(self, name: str) -> None:
        if any(name in saved for saved, _ in self._locals) and name in DECISIVE_VARIABLES:
            raise FormatError(f"it unsets a local {name}")
        if name in self.variables:
            self.set(name, "")
        if self.is_certain:
            self._remove(name)

    def run_builtin(self, argv: list[str]) -> bool:
        """Returns whether it is one of those that only change this state."""
        match argv:
            case ["set", *words] if not re.search(
                r"(?<!\S)(?:-[a-z]*k|keyword|posix)", " ".join(takewhile("--".__ne__, words))
            ):
                self._set_options(words)
            case ["shift", *count]:
                shifted = self.variables.arguments[1:]
                self.variables.arguments = shifted if self.is_certain and not count else [UNKNOWN]
            case ["cd" | "pushd" | "popd", *words]:
                place = os.path.join(self.variables.get("PWD", UNKNOWN), *words[-1:] or ["-"])
                is_known = UNKNOWN not in place and not place.endswith(("/-", "/~"))
                self.set("PWD", os.path.normpath(place) if is_known else UNKNOWN)
            case ["addToSearchPath", name, folder] if (
                UNKNOWN not in name
            ):  # A shellHook has stdenv's functions.
                joined = ":".join(filter(None, (self.variables.get(name), folder)))
                self.set(name, joined, exported=True)
            case ["read" | "mapfile" | "readarray" | "getopts", *words] if UNKNOWN not in "".join(
                words[-1:]
            ):
                for name in filter(str.isidentifier, [*words, "REPLY", "MAPFILE", "OPTARG"]):
                    # bash never exports an array, whatever is assigned to it later.
                    fills_array = argv[0] in ("mapfile", "readarray") or "-a" in words
                    if fills_array and name in DECISIVE_VARIABLES:
                        raise FormatError(f"it makes {name} an array")
                    self.set(name, UNKNOWN)
            case ["printf", "-v", name, *_] if name.isidentifier():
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
                if not self.is_certain:
                    raise FormatError("it may or may not export all that it sets")
                self._exports_all = word[0] == "-"

    def _remove(self, name: str) -> None:
        self.variables.pop(name, None)
        self._exported.discard(name)

    def _spend(self, characters: int) -> None:
        self._size += characters
        if self._size > 256 * limits.VALUE_CHARACTERS:
            raise FormatError("its values are too long")
