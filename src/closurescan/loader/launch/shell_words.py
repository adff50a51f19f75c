"""Expands the words that wrappers use."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.loader.launch import shell_tree as tree
from closurescan.loader.launch.shell_tree import Part, Word

# Stands for text that only running the script would give. No real word can hold a NUL.
UNKNOWN = "\0"
ALL_ARGUMENTS = frozenset({'"$@"', "$@", '"${@}"', "${@}", "$*", '${1+"$@"}'})
_ASSIGNS = re.compile(r"\$\{!?\w+:?=")


class Variables(dict[str, str]):
    """A shell's variables come with its arguments, and with a way to resolve links."""

    arguments: Sequence[str] = ()
    real_path: Callable[[str], str]
    assign: Callable[[str, str], None]  # for `${name:=value}`

    def copy_for_subshell(self) -> "Variables":
        twin = Variables(self)
        twin.arguments, twin.real_path = self.arguments, self.real_path
        twin.assign = twin.__setitem__
        return twin

    def value(self, name: str) -> str | None:
        if name == "#":
            return str(len(self.arguments))
        if name in ("@", "*"):
            return " ".join(self.arguments)
        if not name.isdecimal() or name == "0":
            return self.get(name)
        given = self.arguments[: int(name)]
        if UNKNOWN in given:
            return UNKNOWN
        return given[-1] if len(given) == int(name) else None


def refuse_assignments(skipped: str) -> None:
    """An expansion can set a variable, also in text that is not followed."""
    if _ASSIGNS.search(skipped):
        raise FormatError("it sets a variable in a place that is not followed")


def expand(parts: list[Part], variables: Variables) -> str:
    """Give the value of a word's parts, with UNKNOWN for each that cannot be worked out."""
    return "".join(value for _, value in _values(parts, variables))


def fields(word: Word, variables: Variables) -> list[str]:
    """List the arguments that a word becomes, once what is not quoted has been split at blanks."""
    if word.text in ALL_ARGUMENTS:
        return list(variables.arguments)
    found: list[list[str]] = [[]]  # the pieces of each field
    for part, value in _values(word.parts, variables):
        if isinstance(part, str | tree.Quoted):
            found[-1].append(value)
            continue
        for piece in re.findall(r"\s+|\S+", value):
            if piece.isspace():
                found.append([])
            else:
                found[-1].append(piece)
    return ["".join(pieces) for pieces in found if pieces]


def as_pattern(word: Word, variables: Variables) -> str:
    """Expand a word for `fnmatch`, so that what is quoted stands for itself."""
    pattern = ""
    for part, value in _values(word.parts, variables):
        pattern += glob.escape(value) if isinstance(part, tree.Quoted) else value
    return pattern


def _values(parts: list[Part], variables: Variables) -> Iterator[tuple[Part, str]]:
    size = 0
    for part in parts:
        value = _value_of(part, variables)
        size += len(value)
        if size > limits.VALUE_CHARACTERS:
            raise FormatError("a value in it is too long")
        yield part, value


def _value_of(part: Part, variables: Variables) -> str:
    match part:
        case str():
            return part
        case tree.Quoted(parts):
            return expand(parts, variables)
        case tree.Parameter():
            return _parameter(part, variables)
        case tree.Output(script):
            return _output_of(script, variables.copy_for_subshell())
        case tree.Opaque(text):
            refuse_assignments(text)
            return UNKNOWN


def _output_of(script: tree.Group, variables: Variables) -> str:
    """Only the commands by which a script finds out where it is are known."""
    match list(_commands_in(script, variables)):
        case [["pwd"]]:
            return variables.get("PWD", UNKNOWN)
        case [[command]] | [[command, "-s"]] if command.endswith("uname"):
            return "Linux"
        case [[*_, path], *_] if UNKNOWN in path or not path.startswith("/"):
            return UNKNOWN
        case [[command, path]] if command.endswith("dirname"):
            return os.path.dirname(path.rstrip("/")) or "/"
        case [[command, path]] if command.endswith("basename"):
            return os.path.basename(path.rstrip("/"))
        case [["cd", path], ["pwd"]]:
            return os.path.normpath(path)
        case [["cd", "-P", path], ["pwd", *_]] | [["cd", path], ["pwd", "-P"]]:
            return variables.real_path(path) or UNKNOWN
        case [[command, "-f" | "-e", path]] if command.endswith("readlink"):
            return variables.real_path(path) or UNKNOWN
        case [[command, path]] if command.endswith("realpath"):
            return variables.real_path(path) or UNKNOWN
    return UNKNOWN


def _commands_in(statement: tree.Statement, variables: Variables) -> Iterator[list[str]]:
    match statement:
        case tree.Command(words):
            yield [expand(word.parts, variables) for word in words if word.text != "--"]
        case tree.Group(steps):
            for step in steps:
                yield from _commands_in(step, variables)
        case tree.Chain(links):
            for _, step in links:
                yield from _commands_in(step, variables)
        case _:
            yield [UNKNOWN]


def _parameter(parameter: tree.Parameter, variables: Variables) -> str:
    name, operator, operand = parameter
    value = variables.value(name) or ""
    if operator.endswith(("-", "+", "=")):
        return _alternative(parameter, variables)
    if operator in ("/", "//"):
        return _replaced(value, operator, operand, variables)
    if operator.startswith(("#", "%")):
        return _trimmed(value, operator, operand, variables)
    return value


def _alternative(parameter: tree.Parameter, variables: Variables) -> str:
    """Expand `${name:-default}`, `${name:=default}` or `${name:+other}`, with or without the colon."""
    name, operator, operand = parameter
    value = variables.value(name)
    if value is None or (not value and operator.startswith(":")):
        if operator.endswith("+"):
            return ""
        if operator.endswith("-"):
            return expand(operand, variables)
        variables.assign(name, expand(operand, variables))
        return variables.get(name, "")
    if not operator.endswith("+"):
        return value
    if UNKNOWN in value and not value.strip(":" + UNKNOWN):
        return UNKNOWN + expand(operand, variables)  # It may be set or not.
    return expand(operand, variables)


def _trimmed(value: str, operator: str, pattern: list[Part], variables: Variables) -> str:
    if (operator, pattern) == ("%", ["/*"]) and UNKNOWN not in value:
        return value.rsplit("/", 1)[0]
    if (operator, pattern) == ("##", ["*/"]) and UNKNOWN not in value:
        return value.rpartition("/")[2]
    text = _literal(pattern, variables)
    if text is None:
        return UNKNOWN
    return value.removeprefix(text) if operator.startswith("#") else value.removesuffix(text)


def _replaced(value: str, operator: str, operand: list[Part], variables: Variables) -> str:
    pattern, replacement = _split_at_slash(operand)
    old = _literal(pattern, variables)
    if old is None or old.startswith(("#", "%")):  # These tie it to one end.
        return UNKNOWN
    new = expand(replacement, variables)
    if not old:
        return value
    count = value.count(old) if operator == "//" else 1
    if count * len(new) > limits.VALUE_CHARACTERS:
        raise FormatError("a value in it is too long")
    return value.replace(old, new, count)


def _literal(pattern: list[Part], variables: Variables) -> str | None:
    """Give the one text that a pattern matches, or None if it may hold a wildcard."""
    text = ""
    for part, value in _values(pattern, variables):
        if not isinstance(part, tree.Quoted) and re.search(r"[\0*?\[]", value):
            return None
        text += value
    return text


def _split_at_slash(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    for at, part in enumerate(parts):
        if isinstance(part, str) and "/" in part:
            before, _, after = part.partition("/")
            return [*parts[:at], before], [after, *parts[at + 1 :]]
    return parts, []
