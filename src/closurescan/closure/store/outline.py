"""A Python module as far as its import runs it: the top-level statements, and functions as text.

Functions and classes are most of the source, so leaving them unparsed makes reading far quicker.
"""

import ast
import re
import warnings
from dataclasses import dataclass
from functools import cached_property

# The rest of a line, and every line up to the next statement at the margin.
_STATEMENT = r"(?>.*(?:\n(?:[ \t#)\]].*|(?=\n)))*)"
_DEFINITION = re.compile(rf"\n(?:@{_STATEMENT}\n)*(?:async )?(def|class) +(\w+){_STATEMENT}")
# One that is inside a block, such as an `if`, with every line that is indented further.
_INDENTED_DEFINITION = re.compile(
    r"(\n(?> +))(def|class) +(\w+)(?>.*(?:\1[ \t)\]].*|\n[ \t]*(?:#.*|(?=\n)))*)"
)
# What a list or dict holds, where it is assigned at the margin and has lines of its own.
_TABLE = re.compile(r"(\n(?>\w+)(?:: .*)? = )[\[{](?>(?:\n(?:[ \t#].*|(?=\n)))*)\n[\]}](?=\n)")
_TYPE_ALIAS = re.compile(r"(\n *)type (\w+)(?:\[.*?\])? =")
_LAZY_IMPORT = re.compile(r"(\n[ \t]*)lazy (?=from |import )")
_BYTES_PER_CHARACTER = 12  # of a syntax tree, as measured on real packages


@dataclass(eq=False)
class FunctionSource:
    """A function, which is read only once something calls it."""

    source: str | ast.FunctionDef

    @cached_property
    def text(self) -> str:
        if isinstance(self.source, str):
            return self.source
        return ast.unparse(self.source)

    @cached_property
    def is_generator(self) -> bool:
        return "yield" in self.text and bool(re.search(r"(?m)^[^#\n]*\byield\b", self.text))

    @cached_property
    def ends_by_raising(self) -> bool:
        """Whether it has a `raise` that is inside no block, with any usual indentation."""
        return "raise" in self.text and bool(re.search(r"(?:\n {1,4}|\n\t|\): )raise\b", self.text))

    @cached_property
    def called_names(self) -> set[str]:
        """Give each name before a bracket, its own too. A search backwards is far quicker."""
        return {name[::-1] for name in re.findall(r"\( ?(\w+)", self.text[::-1])}

    @cached_property
    def syntax(self) -> ast.FunctionDef | None:
        match parsed(self.text):
            case [ast.FunctionDef() as syntax]:
                return syntax
        return None


@dataclass(frozen=True)
class Outline:
    """A module's top level is parsed, and its definitions are kept as text, by name."""

    body: list[ast.stmt] | None  # None if our Python cannot parse the module
    functions: dict[str, FunctionSource]
    classes: dict[str, str]
    indented: list[FunctionSource | str]  # the functions and classes inside blocks
    size: int  # an estimate of its memory, in bytes

    def definition_at(self, stub: ast.FunctionDef | ast.ClassDef) -> FunctionSource | str | None:
        """An indented definition leaves a stub in the body, which gives its place in the list."""
        match stub.body:
            case [ast.Expr(ast.Call(ast.Name("__set_aside__"), [ast.Constant(int(place))]))]:
                if place < len(self.indented):
                    return self.indented[place]
        return None

    @cached_property
    def may_hook_imports(self) -> bool:
        """Whether one of its functions may change how modules are found."""
        texts = (function.text for function in self.functions.values())
        return any("sys.modules" in text or "meta_path" in text for text in texts)

    @cached_property
    def imports(self) -> list[ast.stmt]:
        """Keep the statements that bear on what it imports, and whatever may set what they test."""
        kept: list[ast.stmt] = []
        is_before_a_test = False
        for statement in reversed(self.body or ()):
            may_skip_imports = bool(kept) and isinstance(statement, ast.If)
            if may_skip_imports or _has_import(statement) or _may_register_a_module(statement):
                kept.append(statement)
                is_before_a_test |= any(isinstance(each, ast.If) for each in ast.walk(statement))
            elif is_before_a_test and not isinstance(statement, ast.Expr):
                kept.append(statement)
        return kept[::-1]


def outline(source: bytes) -> Outline:
    text = source.decode("utf-8-sig", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    text = f"\n{text}\n"
    functions: dict[str, FunctionSource] = {}
    classes: dict[str, str] = {}
    indented: list[FunctionSource | str] = []

    def set_aside(found: re.Match[str]) -> str:
        whole, keyword, name = found.group(0, 1, 2)
        if _ends_in_a_string(whole):
            return whole
        if keyword == "def":
            functions[name] = FunctionSource(whole)
        else:
            classes[name] = whole
        return ""

    def leave_a_stub(found: re.Match[str]) -> str:
        whole, margin, keyword, name = found.group(0, 1, 2, 3)
        if _ends_in_a_string(whole):
            return whole
        dedented = whole.replace(margin, "\n")
        if keyword == "def":
            indented.append(FunctionSource(dedented))
        else:
            indented.append(dedented)
        return f"{margin}{keyword} {name}(): __set_aside__({len(indented) - 1})"

    rest = _DEFINITION.sub(set_aside, text)
    rest = _INDENTED_DEFINITION.sub(leave_a_stub, rest)
    rest = _TABLE.sub(_emptied, rest)
    if "lazy " in rest:  # Only running the module shows whether such an import is ever made.
        rest = _LAZY_IMPORT.sub(r"\1if __is_used__: ", rest)
    body = parsed(rest)
    if body is None:  # Our Python may be older than the `type` statement.
        body = parsed(_TYPE_ALIAS.sub(r"\1\2 = lambda:", rest))
    if body is None:
        rest, body = text, parsed(text)
    size = len(text) + _BYTES_PER_CHARACTER * len(rest)
    return Outline(body, functions, classes, indented, size)


def _ends_in_a_string(definition: str) -> bool:
    """Then the string goes on at the margin, and only the parser can tell where."""
    return bool(definition.count('"""') % 2 or definition.count("'''") % 2)


def _has_import(statement: ast.AST) -> bool:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return True
    for block in ("body", "orelse", "handlers", "finalbody", "cases"):
        if any(map(_has_import, getattr(statement, block, ()))):
            return True
    return False


def _may_register_a_module(statement: ast.stmt) -> bool:
    """`collections` has no file for `collections.abc`, and puts that into `sys.modules`."""
    return isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript)


def _emptied(table: re.Match[str]) -> str:
    """No table is looked into, but a comprehension may load something."""
    return table[0] if re.search(r"for\s", table[0]) else f"{table[1]}[]"


def parsed(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about the scanned code.
            return ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
