"""Splits shell text into words and operators, and expands the words that wrappers use."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence

from closurescan import limits
from closurescan.errors import FormatError

# Stands for text that only running the script would give. No real word can hold a NUL.
UNKNOWN = "\0"
ALL_ARGUMENTS = frozenset({'"$@"', "$@", '"${@}"', "${@}", "$*", '${1+"$@"}'})

_SKIPPED = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"&&|\|[|&]|;;&?|;&|[\n;|&)]|\((?!\()")
_ASSIGNS = re.compile(r"\$\{!?\w+:?=")
_REDIRECTION = re.compile(r"\d?(?:<<<|<<-?|[<>]&|&>>?|>[>|]|[<>](?!\())[ \t]*")
_PLAIN = re.compile(r"""[^\s;|&<>'"\\$`(){}]+""")
_ANSI_C_STRING = re.compile(r"\$'((?>(?:[^'\\]|\\.)*))'", re.DOTALL)
_PARAMETER = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!-])")
_BRACED = re.compile(r"([A-Za-z_]\w*|[\d@*])(\[[@*0]\]|:?[-+=?]|##?|%%?|//?|\Z)(.*)", re.DOTALL)
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "{": "}"}


class Variables(dict[str, str]):
    """With the arguments, and the one question about files that expanding a word can raise."""

    arguments: Sequence[str] = ()
    real_path: Callable[[str], str | None] = staticmethod(lambda path: None)
    assign: Callable[[str, str], None] | None = None  # for `${name:=value}`

    def copy_for_subshell(self) -> "Variables":
        twin = Variables(self)
        twin.arguments, twin.real_path = self.arguments, self.real_path
        return twin

    def value(self, name: str) -> str | None:
        if name in ("@", "*", "#"):
            return str(len(self.arguments)) if name == "#" else " ".join(self.arguments)
        if name.isdecimal() and name != "0":
            given = self.arguments[: int(name)]
            return UNKNOWN if UNKNOWN in given else next(iter(given[int(name) - 1 :]), None)
        return self.get(name)


def tokens(script: str) -> Iterator[str]:
    """Its operators, and its words with their quotes. Redirections are left out."""
    here_documents: list[str] = []
    at = 0
    while (at := _end_of(_SKIPPED, script, at)) < len(script):
        if redirection := _REDIRECTION.match(script, at):
            at = _end_of_word(script, redirection.end())
            _refuse_assignments(script[redirection.end() : at])
            if redirection[0].strip() in ("<<", "<<-"):
                here_documents.append(re.sub(r"['\"\\]", "", script[redirection.end() : at]))
        elif operator := _OPERATOR.match(script, at):
            at = operator.end()
            yield operator[0].replace("|&", "|")
            while here_documents and operator[0] == "\n":
                last_line = re.compile(rf"(?m)^\t*{re.escape(here_documents.pop(0))}$|\Z")
                end = found.end() if (found := last_line.search(script, at)) else len(script)
                _refuse_assignments(script[at:end])
                at = end
        else:
            end = max(_end_of_word(script, at), at + 1)
            yield script[at:end]
            at = end


def _refuse_assignments(skipped: str) -> None:
    """An expansion can set a variable, also in text that is not followed."""
    if _ASSIGNS.search(skipped):
        raise FormatError("it sets a variable in a place that is not followed")


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _end_of_word(text: str, start: int) -> int:
    at = start
    while (at := _end_of(_PLAIN, text, at)) < len(text):
        if text.startswith(("<(", ">("), at):
            at += 1
        elif text[at].isspace() or text[at] in ";|&<>)":
            break
        elif text[at] == "(" and at > start and text[at - 1] not in "=?*+@!":
            break  # It opens no array and no extended pattern.
        at = _end_of_part(text, at, 0)
    return min(at, len(text))


def _end_of_part(text: str, at: int, depth: int) -> int:
    """Past one character, or past the quotation or substitution that starts here."""
    if depth > limits.SHELL_NESTING:
        raise FormatError("its quoting is nested too deeply")
    if text[at] == "\\":
        return at + 2
    if quoted := _ANSI_C_STRING.match(text, at):
        return quoted.end()
    if text.startswith(("${", "$("), at):
        at += 1
    elif text[at] not in "'\"`(":
        return at + 1
    opener, at = text[at], at + 1
    while at < len(text) and text[at] != _CLOSERS[opener]:
        inert = opener == "'" or (opener in '"`' and text[at] not in "\\$")
        at = at + 1 if inert else _end_of_part(text, at, depth + 1)
    if at >= len(text):
        raise FormatError(f"a {opener} in it is never closed")
    return at + 1


def expand(word: str, variables: Variables, *, quoted: bool = False) -> str:
    """The word's value, with UNKNOWN for each part that cannot be worked out."""
    return "".join(value for _, value in _parts(word, variables, quoted=quoted))


def fields(word: str, variables: Variables) -> list[str]:
    """The arguments that a word becomes, once what is not quoted has been split at blanks."""
    if word in ALL_ARGUMENTS:
        return list(variables.arguments)
    found: list[str | None] = [None]
    for part, value in _parts(word, variables):
        is_split = part[0] in "$`" and not part.startswith("$'")
        for place, piece in enumerate(re.split(r"\s+", value) if is_split else [value]):
            if place:
                found.append(None)
            if piece or not is_split:
                found[-1] = (found[-1] or "") + piece
    return [field for field in found if field is not None]


def as_pattern(word: str, variables: Variables) -> str:
    """The word as `fnmatch` takes it: what is quoted stands for itself."""
    parts = _parts(word, variables)
    return "".join(glob.escape(value) if part[0] in "'\"\\" else value for part, value in parts)


def _parts(word: str, variables: Variables, *, quoted: bool = False) -> Iterator[tuple[str, str]]:
    at, size = 0, 0
    while at < len(word):
        if parameter := _PARAMETER.match(word, at):
            end, value = parameter.end(), variables.value(parameter[1]) or ""
        elif quoted and word[at] in "'(":
            end, value = at + 1, word[at]
        else:
            end = _end_of(_PLAIN, word, at)
            end = end if end > at else _end_of_part(word, at, 0)
            value = _expand_part(word[at:end], variables, quoted)
        if (size := size + len(value)) > limits.VALUE_CHARACTERS:
            raise FormatError("a value in it is too long")
        yield word[at:end], value
        at = end


def _expand_part(part: str, variables: Variables, quoted: bool) -> str:
    if len(part) == 1 or _PLAIN.match(part):
        return part
    if part[0] == "\\":
        return "" if part[1] == "\n" else part if quoted and part[1] not in '$`"\\' else part[1]
    if part[0] == "'":
        return part[1:-1]
    if part[0] == '"':
        return expand(part[1:-1], variables, quoted=True)
    if part.startswith("$'"):
        escapes = {"n": "\n", "t": "\t"}
        return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), part[2:-1])
    if part.startswith("${") and (braced := _BRACED.fullmatch(part[2:-1])):
        return _expand_braced(braced[1], braced[2], braced[3], variables)
    if part.startswith(("$(", "`")):
        return _output_of(part.removeprefix("$")[1:-1], variables.copy_for_subshell())
    _refuse_assignments(part)
    return UNKNOWN


def _output_of(script: str, variables: Variables) -> str:
    """Of the commands by which a script finds out where it is."""
    commands: list[list[str]] = [[]]
    for token in tokens(script):
        if _OPERATOR.fullmatch(token):
            commands.append([])
        elif token != "--":
            commands[-1].append(expand(token, variables))
    match list(filter(None, commands)):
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


def _expand_braced(name: str, operator: str, operand: str, variables: Variables) -> str:
    value = variables.value(name) or ""
    if not operator or operator[0] == "[" or operator[-1] == "?":
        return value
    if operator[-1] in "-+=":
        is_set = bool(value) if operator[0] == ":" else variables.value(name) is not None
        if operator[-1] == "=" and not is_set:
            (variables.assign or variables.__setitem__)(name, expand(operand, variables))
            return variables.get(name, "")
        if operator[-1] == "+" and not value.strip(":" + UNKNOWN) and UNKNOWN in value:
            return UNKNOWN + expand(operand, variables)  # It may be set or not.
        if operator[-1] != "+":
            return value if is_set else expand(operand, variables)
        return expand(operand, variables) if is_set else ""
    pattern, replacement = _split_at_slash(operand) if operator[0] == "/" else (operand, "")
    if (operator, pattern) == ("%", "/*") and UNKNOWN not in value:
        return value.rpartition("/")[0] if "/" in value else value
    if (operator, pattern) == ("##", "*/") and UNKNOWN not in value:
        return value.rpartition("/")[2]
    if re.search(r"[*?\[]", re.sub(r"'[^']*'|\"[^\"]*\"", "", pattern)):
        return UNKNOWN
    text = expand(pattern, variables)
    if operator[0] == "#":
        return value.removeprefix(text)
    if operator[0] == "%":
        return value.removesuffix(text)
    new = expand(replacement, variables)
    count = value.count(text) if operator == "//" else 1
    if count * len(new) > limits.VALUE_CHARACTERS:
        raise FormatError("a value in it is too long")
    return value.replace(text, new, count) if text else value


def _split_at_slash(text: str) -> tuple[str, str]:
    at = 0
    while at < len(text) and text[at] != "/":
        at = _end_of_part(text, at, 0)
    return text[:at], text[at + 1 :]
