"""A shell's variables and arguments, and the built-in commands that change them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.loader.launch.environment import DECISIVE_VARIABLES, EMPTY_HOME
from closurescan.loader.launch.shell_tree import Word
from closurescan.loader.launch.shell_words import UNKNOWN, Variables, expand
from closurescan.loader.launch.wrappers import is_launcher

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
# These get here only in a form that is not followed.
_MAY_SET_ANYTHING = frozenset(
    """. addToSearchPath break continue coproc enable eval fc getopts mapfile read readarray set source
    unset""".split()  # noqa: SIM905
)
# A command that is handed the name of such a variable, and not its value, may set it.
NAMES_A_VARIABLE = re.compile(rf"(?<![\w$])(?<!\$\{{)(?:{'|'.join(DECISIVE_VARIABLES)})\b")

Saved = dict[str, tuple[str | None, bool]]  # each variable's value, and whether it is exported


class ShellState:
    """Holds the variables of a script, as far as they can be known."""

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

    def set_for_command(self, word: Word) -> None:
        """Do an assignment that stands before a command."""
        self._save(re.split(r"\+?=", word.text)[0], self._locals[-1][0])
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

    def assign(self, word: Word, *, exported: bool = False) -> None:
        """Do `name=value` or `name+=value`."""
        if found := ASSIGNMENT.fullmatch(word.text):
            value = expand(word.parts, self.variables).partition("=")[2]
            self._assign(found, value, exported=exported)

    def _assign(self, found: re.Match[str], value: str, *, exported: bool = False) -> None:
        name = found["name"]
        if found["index"] or found["value"].startswith("("):
            _refuse_array(name)
        if found["index"]:
            value = UNKNOWN
        elif found["appends"]:
            value = self.variables.get(name, "") + value
        self.set(name, value, exported=exported)

    def declare(self, command: str, texts: list[str]) -> bool:
        """Do `export` or one of its kin. Returns whether all of it was understood."""
        options = list(takewhile(lambda text: text.startswith(("-", "+")), texts))
        on = "".join(option[1:] for option in options if option.startswith("-"))
        off = "".join(option[1:] for option in options if option.startswith("+"))
        if command == "export" and "n" in on:
            on, off = on.replace("n", ""), "x"
        elif command == "export":
            on += "x"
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
            if ("r" in on or command == "readonly") and not is_local:
                self._read_only.add(name)
        # The other options change what later assignments do.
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
            case ["set", *words] if not _changes_syntax(words):
                self._set_options(words)
            case ["shift"] if self.is_certain:
                self.variables.arguments = self.variables.arguments[1:]
            case ["shift", *_]:
                self.variables.arguments = [UNKNOWN]
            case ["cd" | "pushd" | "popd"]:
                self.set("PWD", UNKNOWN)
            case ["cd" | "pushd" | "popd", *_, folder]:
                place = os.path.join(self.variables.get("PWD", UNKNOWN), folder)
                is_known = UNKNOWN not in place and not place.endswith(("/-", "/~"))
                self.set("PWD", os.path.normpath(place) if is_known else UNKNOWN)
            # A shellHook has stdenv's functions.
            case ["addToSearchPath", name, folder] if UNKNOWN not in name:
                joined = ":".join(filter(None, (self.variables.get(name), folder)))
                self.set(name, joined, exported=True)
            case ["read" | "mapfile" | "readarray" | "getopts", *words] if UNKNOWN not in argv[-1]:
                for name in filter(str.isidentifier, [*words, "REPLY", "MAPFILE", "OPTARG"]):
                    if argv[0] in ("mapfile", "readarray") or "-a" in words:
                        _refuse_array(name)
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


def _refuse_array(name: str) -> None:
    """Bash never exports an array, whatever is assigned to it later."""
    if name in DECISIVE_VARIABLES:
        raise FormatError(f"it makes {name} an array")


def _changes_syntax(words: list[str]) -> bool:
    """Whether these arguments of `set` change which words are assignments, or how long they last."""
    options = " ".join(takewhile(lambda word: word != "--", words))
    return re.search(r"(?<!\S)(?:-[a-z]*k|keyword|posix)", options) is not None


def may_set_a_variable(argv: list[str]) -> bool:
    """Whether a command that is not followed could change a variable of this very shell."""
    name, rest = argv[0], " ".join(argv[1:])
    if name in _MAY_SET_ANYTHING:
        return True
    if name == "printf":
        return rest.startswith("-v")
    if name == "shopt":
        return re.search("lastpipe|nocasematch|localvar|allexport", rest) is not None
    if name == "trap" and re.search(r"\b(?:DEBUG|RETURN|ERR)\b", rest):
        return True
    if "/" in name or is_launcher(name):  # A program has a process of its own.
        return False
    return UNKNOWN in name or NAMES_A_VARIABLE.search(f"{name} {rest}") is not None
