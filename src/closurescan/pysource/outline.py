"""Cuts a module down to the statements that can decide what importing it loads.

Parsing whole files is the slowest part of a scan by far, and fails on syntax that is newer or
older than ours. Regular expressions find the few statements that matter; only those are parsed.
"""

import json
import re
import textwrap
from typing import NamedTuple

# Skips code, comments and one-line strings at C speed, and stops after each long string.
_UP_TO_LONG_STRING = re.compile(
    r"""((?:[^"'\#]++|\#[^\n]*+
         |"(?!"")(?:[^"\\\n]++|\\.)*+"?
         |'(?!'')(?:[^'\\\n]++|\\.)*+'?)*+)
        (?:\"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\")?
         |'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?
         |\Z)""",
    re.DOTALL | re.VERBOSE,
)
_STATEMENT_START = re.compile(r"\n(?<!\\\n)(?=[^\W\d]|@)(?!(?:else|elif|except|finally)\b)")
_FIRST_WORD = re.compile(r"@|\w*")
_DEFINED_NAME = re.compile(r"def\s+(\w+)")
_ASSIGNED_NAME = re.compile(
    r"^[ \t]*+(?!(?:else|try|except|finally)\b)(\w++)[ \t]*+(?::[^=\n]*+)?[-+|&]?=(?!=)",
    re.MULTILINE,
)
_GLOBAL_NAMES = re.compile(r"global ([\w, ]+)")
_CALLED_NAME = re.compile(r"(?<![\w.])(\w++)\(")
_PLAIN_CALL = re.compile(r"(?:\w+ = )?[\w.]++\([\w.\"', -]{0,80}\)[ \t]*(?:#.*)?\n*")
_PLAIN_CONSTANT = re.compile(
    r"""\w++(?:: ?\w+)? ?= ?(?:True|False|None|[(\[]?\s*+(?:["'][\w./+-]{1,80}["'],?\s*+){1,40}[)\]]?)"""
    r"[ \t]*(?:#.*)?\n*"
)
_COMMENT_LINES = re.compile(r"\n[ \t]*#[^\n]*")
_IMPORT = re.compile(r"import(?:[ \t(*\\]|_module|__)")
_CLASS_LEVEL_IMPORT = r"\n{0}(?:import |from \S+ import|(?:try|if [^\n]*):\n{0}\s+(?:import|from) )"

_COMPOUND = frozenset({"if", "try", "with", "for", "while"})
_LOADS = ("CDLL", "PyDLL", "LoadLibrary", "load_library", "dlopen", "sys.path", "addsitedir")
_DESCRIBES_HOST = (
    "__file__",
    ".so",
    "sys.platform",
    "sys.version",
    "os.name",
    "platform.",
    "RTLD_",
)
_CONFIGURES = ("environ", "getenv", "find_spec", "os.path.", "Path(", "TYPE_CHECKING", "NameError")
_HOOKS_IMPORTS = ("sys.meta_path", "sys.modules[", "__path__", "declare_namespace")
_LONGEST_ASSIGNMENT = 1000


class Outline(NamedTuple):
    body: str
    functions: dict[str, str]  # parsed only if something calls them
    hooks_imports: bool  # it may supply modules that have no file

    def to_bytes(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Outline":
        return cls(*json.loads(data))


def outline(source: bytes, *, is_package: bool = False) -> Outline:
    text = source.decode("utf-8-sig", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if '"""' in text or "'''" in text:
        text = '""'.join(_UP_TO_LONG_STRING.findall(text)).removesuffix('""')
    # Most files have none of these words, and then no statement needs searching for them.
    loads = [word for word in _LOADS if word in text]
    describes = loads + [word for word in _DESCRIBES_HOST if word in text]
    configures = describes + [word for word in _CONFIGURES if word in text]

    statements = _statements(text)
    functions = _relevant_functions(statements, describes)
    kept: list[str] = []
    assigned: set[str] = set()
    for word, statement in statements:
        if word in ("import", "from"):
            kept.append(statement)
        elif word == "class":
            kept += _class_level_imports(statement)
        elif word in ("def", "async", "@"):
            continue
        elif (word == "__all__" and is_package) or _matters(word, statement, configures, functions):
            kept.append(statement)
            assigned.update(_ASSIGNED_NAME.findall(statement))
        elif assigned:
            # A constant that dropped code changes is a constant no longer.
            changed = _ASSIGNED_NAME.findall(statement) if word in _COMPOUND else [word]
            kept += [f"{name} = ..." for name in changed if name in assigned]
    body = "\n".join(kept) + "\n"
    for name in _changed_by_dropped_functions(statements, functions) & assigned:
        body = re.sub(rf"(?m)^{name}\b[^=\n]*=.*[^(\[{{,\\\n]$", f"{name} = ...", body)
    return Outline(body, functions, any(word in text for word in _HOOKS_IMPORTS))


def _statements(text: str) -> list[tuple[str, str]]:
    """Top-level statements, each with its first word."""
    statements: list[tuple[str, str]] = []
    unclosed: list[str] = []
    for piece in _STATEMENT_START.split("\n" + text)[1:]:
        if unclosed:  # the names of an import, continued at the margin
            unclosed.append(piece)
            if ")" in piece:
                statements.append(("from", "\n".join(unclosed)))
                unclosed = []
            continue
        word = found[0] if (found := _FIRST_WORD.match(piece)) else ""
        if word == "from" and "(" in piece.partition("#")[0] and ")" not in piece:
            unclosed = [piece]
        else:
            statements.append((word, _without_comment_lines(piece) if word != "class" else piece))
    return statements


def _without_comment_lines(statement: str) -> str:
    return _COMMENT_LINES.sub("", statement) if "#" in statement else statement


def _mentions(statement: str, words: list[str]) -> bool:
    if "import" in statement and _IMPORT.search(statement):
        return True
    return any(word in statement for word in words)


def _relevant_functions(statements: list[tuple[str, str]], words: list[str]) -> dict[str, str]:
    relevant: dict[str, str] = {}
    others: dict[str, str] = {}
    for word, statement in statements:
        if word == "def" and (name := _DEFINED_NAME.match(statement)):
            (relevant if _mentions(statement, words) else others)[name[1]] = statement
    callees = list(relevant)
    for _ in range(3):  # callers of callers: deeper chains of helpers are rare
        calls = [f"{name}(" for name in callees[:100]]
        callees = [name for name, text in others.items() if any(call in text for call in calls)]
        relevant |= {name: others.pop(name) for name in callees}
    return relevant


def _matters(word: str, statement: str, words: list[str], functions: dict[str, str]) -> bool:
    if word not in _COMPOUND and len(statement) > _LONGEST_ASSIGNMENT:
        return "import_module" in statement
    if word == "raise" or _mentions(statement, words):
        return True
    if functions and not functions.keys().isdisjoint(_CALLED_NAME.findall(statement)):
        return True
    if word in _COMPOUND:  # It may call into another module.
        return len(statement) < 200 and "()" in statement and "def " not in statement
    return bool(_PLAIN_CALL.fullmatch(statement) or _PLAIN_CONSTANT.fullmatch(statement))


def _class_level_imports(statement: str) -> list[str]:
    """A class body runs when its module does; its methods do not."""
    indent = re.search(r":[ \t]*(?:#.*)?\n+([ \t]+)", statement) if "import " in statement else None
    if not indent or not re.search(_CLASS_LEVEL_IMPORT.format(indent[1]), statement):
        return []
    body = textwrap.dedent(_without_comment_lines(statement)[indent.start(1) :])
    return [
        text
        for word, text in _statements(body)
        if word in ("import", "from", "try", "if") and _IMPORT.search(text)
    ]


def _changed_by_dropped_functions(
    statements: list[tuple[str, str]], functions: dict[str, str]
) -> set[str]:
    kept = set(functions.values())
    return {
        name
        for _, statement in statements
        if "global " in statement and statement not in kept
        for names in _GLOBAL_NAMES.findall(statement)
        for name in re.findall(r"\w+", names)
    }
