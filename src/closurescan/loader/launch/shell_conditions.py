"""Whether a shell's tests hold: True, False, or None where only running it would tell."""

import operator
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from closurescan.closure.store.view import View
from closurescan.loader.launch.shell_tree import Word
from closurescan.loader.launch.shell_words import UNKNOWN, Variables, as_pattern, expand
from closurescan.model.paths import StorePath

Truth = bool | None
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_ARITHMETIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Conditions:
    """Evaluates a script's tests of its variables and of files."""

    def __init__(self, variables: Variables, view: View, folder: str | None) -> None:
        """Files under `folder` count as known, as those in the closure do."""
        self._variables = variables
        self._view = view
        self._folder = folder

    def test(self, words: list[Word]) -> Truth:
        """Evaluate `test`, `[` or `[[`."""
        is_double = words[0].text == "[["
        inner = words[1:] if words[0].text == "test" else words[1:-1]
        if any(word.text.strip("\\'\"") == "(" for word in inner):
            return None
        either, both = ("||", "&&") if is_double else ("-o", "-a")
        return any_of(
            all_of(self._primary(part, is_double=is_double) for part in _split(choice, both))
            for choice in _split(inner, either)
        )

    def matches(self, value: str, word: Word) -> Truth:
        pattern = as_pattern(word, self._variables)
        if pattern == "*":
            return True
        if UNKNOWN in value + pattern:
            return None
        return fnmatchcase(value, pattern)

    def _primary(self, words: list[Word], *, is_double: bool) -> Truth:
        if len(words) > 1 and words[0].text == "!" and words[1].text != "!":
            return negated(self._primary(words[1:], is_double=is_double))
        match [expand(word.parts, self._variables) for word in words]:
            case [left, "=" | "==", _] if is_double:
                return self.matches(left, words[2])
            case [left, "!=", _] if is_double:
                return negated(self.matches(left, words[2]))
            case operands if UNKNOWN not in "".join(operands):
                return self._compare(operands)
        return None

    def _compare(self, operands: list[str]) -> Truth:
        match operands:
            case [value] | ["-n", value]:
                return bool(value)
            case ["-z", value]:
                return not value
            case ["-v", name]:
                return name in self._variables
            case ["-d" | "-f" | "-e" | "-r" | "-x" as kind, path]:
                return self._is_there(kind, self.absolute(path))
            case [left, "=" | "==", right]:
                return left == right
            case [left, "!=", right]:
                return left != right
            case [left, relation, right] if relation in _ARITHMETIC:
                if _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right):
                    return bool(_ARITHMETIC[relation](int(left), int(right)))
        return None

    def _is_there(self, kind: str, path: str) -> Truth:
        if not self.is_known(path):
            return None
        if (entry := self._view.find(path)) is None:
            return False if self.is_in_closure(path) else None  # A hook may make it first.
        is_folder = entry.is_folder
        answers = {"-d": is_folder, "-f": not is_folder, "-x": is_folder or entry.is_executable}
        return answers.get(kind, True)

    def absolute(self, path: str) -> str:
        if path.startswith("/"):
            return path
        return f"{self._variables.get('PWD', UNKNOWN)}/{path}"

    def is_known(self, path: str) -> bool:
        if self._folder and UNKNOWN not in path and path.startswith(f"{self._folder}/"):
            return True
        return self.is_in_closure(path)

    def is_in_closure(self, path: str) -> bool:
        """What the machine holds elsewhere is for the real process to find out."""
        if UNKNOWN in path:
            return False
        return self._view.is_mounted(path) or (
            StorePath.containing(path) is not None and self._view.find(path) is not None
        )


def negated(holds: Truth) -> Truth:
    return None if holds is None else not holds


def any_of(truths: Iterable[Truth]) -> Truth:
    found = set(truths)
    if True in found:
        return True
    return None if None in found else False


def all_of(truths: Iterable[Truth]) -> Truth:
    return negated(any_of(map(negated, truths)))


def _split(words: list[Word], separator: str) -> list[list[Word]]:
    stretches: list[list[Word]] = [[]]
    for word in words:
        if word.text == separator:
            stretches.append([])
        else:
            stretches[-1].append(word)
    return stretches
