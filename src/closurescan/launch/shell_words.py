"""Splits shell text into commands and words, and expands the words that wrappers use."""

import os
import re
from collections.abc import Callable, Iterator

from closurescan import limits
from closurescan.errors import FormatError

# Stands for text that only running the script would give. No real word can hold a NUL.
UNKNOWN = "\0"

_SKIPPED = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"&&|\|\||;;|[\n;|&]")
_REDIRECTION = re.compile(r"\d?(?:<<<|<<-?|[<>]&|&>|>>|[<>](?!\())[ \t]*")
_PLAIN = re.compile(r"""[^\s;|&<>'"\\$`(){}]+""")
_ANSI_C_STRING = re.compile(r"\$'((?>(?:[^'\\]|\\.)*))'", re.DOTALL)
_PARAMETER = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!-])")
_BRACED = re.compile(r"([A-Za-z_]\w*|[\d@*])(\[[@*0]\]|:?[-+=?]|##?|%%?|//?|\Z)(.*)", re.DOTALL)
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "{": "}"}


class Variables(dict[str, str]):
    """And the one question about files that expanding a word can raise."""

    real_path: Callable[[str], str | None] = staticmethod(lambda path: None)


def commands(script: str) -> Iterator[tuple[list[str], str]]:
    """Each simple command's words, still quoted, and the operator that ends it."""
    words: list[str] = []
    here_documents: list[str] = []
    at = 0
    while (at := _end_of(_SKIPPED, script, at)) < len(script):
        if redirection := _REDIRECTION.match(script, at):
            at = _end_of_word(script, redirection.end())
            if redirection[0].strip() in ("<<", "<<-"):
                here_documents.append(re.sub(r"['\"\\]", "", script[redirection.end() : at]))
        elif operator := _OPERATOR.match(script, at):
            at = operator.end()
            if words:
                yield words, operator[0]
            words = []
            while here_documents and operator[0] == "\n":
                last_line = re.compile(rf"(?m)^\t*{re.escape(here_documents.pop(0))}$|\Z")
                at = found.end() if (found := last_line.search(script, at)) else len(script)
        else:
            end = max(_end_of_word(script, at), at + 1)
            words.append(script[at:end])
            at = end
    if words:
        yield words, "\n"


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _end_of_word(text: str, at: int) -> int:
    while (at := _end_of(_PLAIN, text, at)) < len(text):
        if text[at].isspace() or text[at] in ";|&<>":
            break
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
    if text.startswith(("${", "$(", "=("), at):
        at += 1
    elif text[at] not in "'\"`" and not (text[at] == "(" and (depth or text[at - 1] == "=")):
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
    parts, at, size = [], 0, 0
    while at < len(word):
        if parameter := _PARAMETER.match(word, at):
            end, value = parameter.end(), variables.get(parameter[1], "")
        elif quoted and word[at] == "'":
            end, value = at + 1, "'"
        else:
            end = _end_of_part(word, at, 0)
            value = _expand_part(word[at:end], variables, quoted)
        if (size := size + len(value)) > limits.VALUE_CHARACTERS:
            raise FormatError("a value in it is too long")
        parts.append(value)
        at = end
    return "".join(parts)


def _expand_part(part: str, variables: Variables, quoted: bool) -> str:
    if len(part) == 1:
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
        return _output_of(part.removeprefix("$")[1:-1], variables)
    return UNKNOWN


def _output_of(script: str, variables: Variables) -> str:
    """Of the commands by which a script finds its own folder."""
    match [
        [expand(word, variables) for word in words if word != "--"] for words, _ in commands(script)
    ]:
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
    value = variables.get(name, "")
    if not operator or operator[0] == "[" or operator[-1] == "?":
        return value
    if operator[-1] in "-+=":
        is_set = bool(value) if operator[0] == ":" else name in variables
        if operator[-1] == "=" and not is_set:
            variables[name] = value = expand(operand, variables)
            return value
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
