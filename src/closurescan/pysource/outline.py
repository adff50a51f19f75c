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
    r"""((?>(?:[^"'\#]++|\#[^\n]*+
         |"(?!"")(?>(?:[^"\\\n]++|\\.)*)"?
         |'(?!'')(?>(?:[^'\\\n]++|\\.)*)'?)*))
        (?:\"\"\"(?>(?:[^"\\]++|\\.|"(?!""))*)(?:\"\"\")?
         |'''(?>(?:[^'\\]++|\\.|'(?!''))*)(?:''')?
         |\Z)""",
    re.DOTALL | re.VERBOSE,
)
_STATEMENT_START = re.compile(
    r"\n(?<!\\\n)(?=[^\W\d]|@|[(\[]\w[\w.]*\()(?!(?:else|elif|except|finally)\b)"
)
_FIRST_WORD = re.compile(r"@|\w*")
_DEFINED_NAME = re.compile(r"(?:def|class)\s+(\w+)")
_ASSIGNED_NAME = re.compile(
    r"^[ \t]*+(?!(?:else|try|except|finally)\b)(\w++)[ \t]*+(?::[^=\n]*+)?[-+|&]?=(?!=)",
    re.MULTILINE,
)
_GLOBAL_NAMES = re.compile(r"global ([\w, ]+)")
_CALLED_NAME = re.compile(r"(?<![\w.])(\w++)\(")
_PLAIN_CALL = re.compile(r"(?:\w+ = )?[\w.]++\([\w.\"', -]{0,80}\)[ \t]*(?:#.*)?\n*")
_ONE_CALL = re.compile(r"(?:[\w, ]++= )?[\w.]++\([^\n]{0,120}\)\n*")
_PLAIN_CONSTANT = re.compile(
    r"""\w++(?:: ?\w+)? ?= ?(?:True|False|None|[01]|[(\[]?\s*+(?:["'][\w./+-]{1,80}["'],?\s*+){1,40}[)\]]?)"""
    r"[ \t]*(?:#.*)?\n*"
)
_TABLE_OF_NAMES = re.compile(
    r"""\w++(?::[^=\n]++)? ?= ?[(\[{](?>(?:[\s,:()\[\]{}]++|"[\w.]*+"|'[\w.]*+'){2,2000})"""
)
_TESTS_A_FLAG = re.compile(r"if (?:not )?\w+(?: is (?:not )?None)?:")
_COMMENT_LINES = re.compile(r"\n[ \t]*#[^\n]*")
_IMPORT = re.compile(r"import(?:[ \t(*\\]|_module|__)")
_CLASS_LEVEL_IMPORT = r"\n{0}(?:import |from \S+ import|(?:try|if [^\n]*):\n{0}\s+(?:import|from) )"

_COMPOUND = frozenset({"if", "try", "with", "for", "while", "match"})
_KEYWORDS = _COMPOUND | {"import", "from", "def", "class", "async", "@"}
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
_CONFIGURES = (
    "environ",
    "getenv",
    "find_spec",
    "os.path.",
    "Path(",
    "TYPE_CHECKING",
    "NameError",
    "ImportError",
    "__path__",
)
_BINDS_ANY_NAME = (
    "import *",
    "globals()",
    "locals()",
    "vars(",
    "setattr(",
    "exec",
    "__getattr__",
    "sys.modules",
    "__dict__",
)
_IMPORT_ERROR_CLASS = re.compile(r"class \w+\([\w., ]*(?:Import|ModuleNotFound|OS)Error[\w., ]*\):")
_CHANGED_IN_PLACE = re.compile(
    r"(\w++)(?:\[[^\n\]]*+\] ?=|\.(?:append|add|extend|update|insert)\()"
)
_HOOKS_IMPORTS = ("sys.meta_path", "sys.modules[", "__path__", "declare_namespace")
_LONGEST_ASSIGNMENT = 1000
_LONGEST_CLASS = 2500  # Those that only load something are short.
_LONGEST_JOINED = 10_000


class Outline(NamedTuple):
    body: str
    functions: dict[str, str]  # parsed only if something calls them
    hooks_imports: bool  # it may supply modules that have no file
    unseen_names: list[str] | None = None  # of a package: all that dropped code may bind, if known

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
    functions = _relevant_functions(statements, describes, loads)
    kept: list[str] = []
    assigned: set[str] = set()
    # Tables of module names matter only where something imports by name.
    by_name = "import_module" in text or "__import__" in text or "def __getattr__(name" in text
    for word, statement in statements:
        if word in ("import", "from"):
            kept.append(statement)
        elif word == "class":
            kept += _class_level_imports(statement)
            if header := _IMPORT_ERROR_CLASS.match(statement):
                kept.append(f"{header[0]} pass")
        elif word in ("def", "async", "@"):
            continue
        elif (
            (is_package and (word == "__all__" or _ONE_CALL.fullmatch(statement)))
            or _matters(word, statement, configures, functions)
            or (by_name and _TABLE_OF_NAMES.fullmatch(statement))
        ):
            kept.append(statement)
            assigned.update(_ASSIGNED_NAME.findall(statement))
        elif assigned:
            # A constant that dropped code changes is a constant no longer.
            changed = [word]
            if word in _COMPOUND:
                changed = _ASSIGNED_NAME.findall(statement)
                changed += _CHANGED_IN_PLACE.findall(statement) if by_name else []
            kept += [f"{name} = ..." for name in changed if name in assigned]
    body = "\n".join(kept) + "\n"
    for name in _changed_by_dropped_functions(statements, functions) & assigned:
        body = re.sub(rf"(?m)^{name}\b[^=\n]*=.*[^(\[{{,\\\n]$", f"{name} = ...", body)
    is_closed = is_package and not any(word in text for word in _BINDS_ANY_NAME)
    unseen = _unseen_names(statements, set(kept)) if is_closed else None
    return Outline(body, functions, any(word in text for word in _HOOKS_IMPORTS), unseen)


def _unseen_names(statements: list[tuple[str, str]], kept: set[str]) -> list[str]:
    texts = []
    for word, statement in statements:
        texts += _GLOBAL_NAMES.findall(statement)
        if statement not in kept:
            is_definition = word in ("def", "async", "class")
            texts.append(statement.partition("\n")[0] if is_definition else statement)
    return sorted(set(re.findall(r"\w+", " ".join(texts))))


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
        last_word, last = statements[-1] if statements else ("", "")
        is_open = last.endswith(("(", "[", "{", ",")) and len(last) < _LONGEST_JOINED
        if is_open and word not in _KEYWORDS and "#" not in last[last.rfind("\n") + 1 :]:
            statements[-1] = (last_word, f"{last}\n{piece}")  # continued at the margin
        elif word == "from" and "(" in piece.partition("#")[0] and ")" not in piece:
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


def _relevant_functions(
    statements: list[tuple[str, str]], words: list[str], loads: list[str]
) -> dict[str, str]:
    handles = any(word == "try" for word, _ in statements)
    relevant: dict[str, str] = {}
    others: dict[str, str] = {}
    for word, statement in statements:
        if word == "class" and len(statement) < _LONGEST_CLASS and "def " in statement:
            may_swallow = (
                "def __exit__" in statement and "return" in statement.partition("__exit__")[2]
            )
            if (may_swallow or _mentions(statement, loads)) and (
                name := _DEFINED_NAME.match(statement)
            ):
                relevant[name[1]] = statement
        elif word == "def" and (name := _DEFINED_NAME.match(statement)):
            swallows = "ImportError" in statement and "yield" in statement
            only_raises = handles and len(statement) < 300 and "\n    raise " in statement
            if swallows or only_raises or _mentions(statement, words):
                relevant[name[1]] = statement
            else:
                others[name[1]] = statement
    callees = list(relevant)
    for _ in range(3):  # callers of callers: deeper chains of helpers are rare
        calls = [f"{name}(" for name in callees[:100]]
        callees = [name for name, text in others.items() if any(call in text for call in calls)]
        relevant |= {name: others.pop(name) for name in callees}
    return relevant


def _matters(word: str, statement: str, words: list[str], functions: dict[str, str]) -> bool:
    if word not in _COMPOUND and len(statement) > _LONGEST_ASSIGNMENT:
        return "import_module" in statement
    if (
        word == "raise"
        or (word == "assert" and len(statement) < 100)
        or _mentions(statement, words)
    ):
        return True
    if functions and not functions.keys().isdisjoint(_CALLED_NAME.findall(statement)):
        return True
    if word in _COMPOUND:  # It may call into another module.
        if "def " in statement:
            return False
        if word == "if" and len(statement) < 600 and _TESTS_A_FLAG.match(statement):
            return "raise" in statement or "exit(" in statement or "()" in statement
        return len(statement) < 200 and ("()" in statement or word == "try")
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
