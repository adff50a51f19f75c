"""Has tree-sitter parse a shell script, and makes statements and words of its nodes.

The grammar is sound on what is nested in what, and that is taken from it. It often errs on where a
word or a command ends: `V=/a:$B/c:$D/e` is an assignment and a command to it. So those ends are taken
from the blanks and operators between its tokens. Whatever is then left over is refused.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from itertools import dropwhile, takewhile
from typing import TypeAlias

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.loader.launch import shell_tree as tree
from closurescan.loader.launch.shell_tree import Part, Statement, Word
from closurescan.loader.launch.shell_words import UNKNOWN, refuse_assignments
from closurescan.model.text import clipped

_BASH = Language(tree_sitter_bash.language())
_NOT_UNDERSTOOD = "its syntax is not understood"
_CHUNK_BYTES = 1024
_MOST_PIPES = 2000  # After an error, the parser's memory grows with the square of their number.

# The grammar misreads these, so it is shown something easier, of the same length and with the same
# nesting. Words are then read from the real text.
_SIMPLIFICATIONS = {
    r"[^\t\n\r -~]": "_",  # With only ASCII left, an offset in bytes is one in characters too.
    r"\\(?<!<<\\)(?<!<<[- ]\\)(?<!<<- \\)[^'\n]": "__",  # It drops `\ `, and joins lines at others.
    r"\$[@*#?$!-]": "__",
    r"\$(?![{('])": "_",  # It may end a word between `$` and a name.
    r"(\$\{\w+(?:\[[@*]\])?)[/#%]": r"\1-",  # It rejects makeWrapper's `${V/':'/':'}`.
    r"(\$\{\w+(?:\[[@*]\])?-)#": r"\1_",  # It may take this `#` for a comment.
    r"@(\w+)@": r"_\1_",  # It rejects a placeholder that was never substituted.
    r"\[(?<![^\s;&|(]\[)(?=\s)": "_",  # It takes `[` for syntax, and it is a mere command.
    r" == ": " != ",  # It reads a regular expression after `==`.
    r"\*(?=[\"'])": "_",  # It rejects the pattern `*"$a":*`.
    r" - <<": " _ <<",  # It drops this dash.
    r"(for \w+) do\b": r"\1;do",  # It insists on a semicolon.
}
_OPERATOR = re.compile(r"[;&|<>()]+-?")
_BRACE_EXPANSION = re.compile(r"\{[^{}]*(?:,|\.\.)[^{}]*\}")
_BRACED = re.compile(r"\$\{([A-Za-z_]\w*|[\d@*])(\[[@*0]\]|:?[-+=?]|##?|%%?|//?|(?=\}))")
_UNNESTED = re.compile(
    r"\\(?P<escaped>.)|\$(?P<name>[A-Za-z_]\w*|[\d@*#?$!-])|\$[({]?|[^\\$]+|\\",
    re.DOTALL | re.ASCII,
)
# The grammar takes these for commands where they are out of place.
_RESERVED = frozenset("{ } case do done elif else esac fi for if then until while".split())  # noqa: SIM905

# Of these nodes only the tokens count.
_FLATTENED = frozenset(
    """binary_expression brace_expression command command_name concatenation declaration_command
    file_redirect heredoc_redirect herestring_redirect list negated_command parenthesized_expression
    pipeline redirected_statement subscript unary_expression unset_command variable_assignment
    variable_assignments""".split()  # noqa: SIM905
)
_TEXT = frozenset({"extglob_pattern", "number", "test_operator", "variable_name", "word"})
_NESTED = frozenset(
    """ansi_c_string arithmetic_expansion array command_substitution expansion heredoc_start
    process_substitution raw_string regex string""".split()  # noqa: SIM905
)
_SKIPPED = frozenset({"comment", "file_descriptor", "heredoc_body", "heredoc_end"})

_ALL_ARGUMENTS = Word('"$@"', [tree.Quoted([tree.Parameter("@", "", [])])])

_Item: TypeAlias = "Word | Statement | str"  # A string is an operator, or the end of a line.


class _Place(Enum):
    """Text can stand in these places. Each has the signs that would show it to be misread."""

    WORD = re.compile(r"""[\s;&|<>()"'`]|\$\{""")
    OPERAND = re.compile(r"""["'`]|\$[({]""")
    DOUBLE_QUOTES = re.compile(r"""["`]|\$[({]""")


def parse(script: str) -> Statement:
    """Raises FormatError unless all of the script is understood."""
    if len(script) > limits.SCRIPT_BYTES or script.replace("||", "").count("|") > _MOST_PIPES:
        raise FormatError("it is too long for a wrapper")
    script += "\n"
    return _Converter(script).group(_parsed(_simplified(script)).children)


def _parsed(source: bytes) -> Node:
    """After an error the parser may read the text again and again, so its reads are counted."""
    reads_left = 1000 + 64 * len(source) // _CHUNK_BYTES

    def read(offset: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _CHUNK_BYTES] if reads_left > 0 else b""

    root = Parser(_BASH).parse(read).root_node
    if root.has_error or reads_left <= 0:
        raise FormatError(_NOT_UNDERSTOOD)
    return root


def _simplified(script: str) -> bytes:
    for pattern, replacement in _SIMPLIFICATIONS.items():
        script = re.sub(pattern, replacement, script)
    return script.encode()


class _Converter:
    """Converts the nodes of one script."""

    def __init__(self, script: str) -> None:
        self._script = script
        self._depth = 0

    def group(self, nodes: Sequence[Node]) -> tree.Group:
        steps: list[Statement] = []
        for items, end in _split(self._items(nodes), ";", "\n", "&"):
            if end == "&":
                steps.append(tree.Subshells([_chain(items)]))
            elif items:
                steps.append(_chain(items))
        return tree.Group(steps)

    def _items(self, nodes: Sequence[Node]) -> list[_Item]:
        items: list[_Item] = []
        for run, ends_line in self._runs(nodes):
            kind = run[0].type
            if _is_in_word(run[0]):
                start, end = run[0].start_byte, run[-1].end_byte
                parts = self._parts(run, start, end, _Place.WORD)
                if _BRACE_EXPANSION.search("".join(p for p in parts if isinstance(p, str))):
                    parts.append(tree.Opaque("{,}"))
                items.append(Word(self._script[start:end], parts))
            elif _OPERATOR.fullmatch(kind):
                items.append(kind)
            elif kind == "heredoc_body":
                self._check_here_document(run[0].parent or run[0])
            elif kind not in _SKIPPED:
                with self._deeper("its blocks are nested too deeply"):
                    items.append(self._compound(run[0]))
            if ends_line and items and items[-1] not in ("&&", "||", "|", "|&"):
                items.append("\n")
        return items

    def _runs(self, nodes: Sequence[Node]) -> Iterator[tuple[list[Node], bool]]:
        """Give the tokens of each word together, any other alone, and whether a line ends there."""
        run: list[Node] = []
        for token in _tokens(nodes):
            if run:
                gap = self._script[run[-1].end_byte : token.start_byte].replace("\\\n", "")
                continues_word = not gap and _is_in_word(run[-1])
                if gap.strip() or (continues_word and token.type == "comment"):
                    raise _unexpected(gap.strip() or "#")
                if not (continues_word and _is_in_word(token)):
                    yield run, "\n" in gap
                    run = []
            run.append(token)
        if run:
            yield run, False

    def _check_here_document(self, redirection: Node) -> None:
        """The grammar may begin one too late, or end it at a line that only resembles its last."""
        *_, body, end = redirection.children
        refuse_assignments(self._text(body))
        head = self._script[redirection.start_byte : body.start_byte].replace("\\\n", "")
        last_line = re.compile(rf"(?m)^\t*{re.escape(self._text(end))}$")
        found = last_line.search(self._script, redirection.start_byte)
        if "\n" in head.rstrip() or found is None or found.end() != end.end_byte:
            raise _unexpected(self._text(end))

    def _compound(self, node: Node) -> Statement:
        children = node.children
        match node.type, children and children[0].type:
            case ("compound_statement", "{") | ("do_group", _):
                return self.group(children[1:-1])
            case "compound_statement", "((":
                return tree.Command([Word(self._text(node), [tree.Opaque(self._text(node))])])
            case "subshell", _:
                return tree.Subshells([self.group(children[1:-1])])
            case "test_command", "[[":
                return tree.Command(self._words(children))
            case "if_statement", _:
                return tree.If(list(self._branches(node)))
            case "case_statement", _:
                arms = [self._arm(child) for child in children if child.type == "case_item"]
                return tree.Case(self._words(_between(node, "case", "in"))[0], arms)
            case "for_statement", _:
                return self._for(node)
            case "while_statement", _:
                condition = self.group(children[1:-1])
                return tree.Loop(tree.Group([condition, self._compound(children[-1])]))
            case "c_style_for_statement", _:
                return tree.Loop(self._compound(children[-1]))
            case "function_definition", _:
                name, *body = node.named_children
                return tree.Definition(self._text(name), self.group(body))
        raise _unexpected(self._text(node))

    def _branches(self, node: Node) -> Iterator[tuple[Statement, Statement]]:
        condition = _between(node, node.children[0].type, "then")
        body = _between(node, "then", "elif_clause", "else_clause", "fi")
        yield self.group(condition), self.group(body)
        for clause in node.children:
            if clause.type == "elif_clause":
                yield from self._branches(clause)
            elif clause.type == "else_clause":
                yield tree.Group([]), self.group(clause.children[1:])

    def _arm(self, node: Node) -> tuple[list[Word], Statement, str]:
        head = list(takewhile(lambda child: child.type != ")", node.children))
        patterns = [item for item in self._items(head) if isinstance(item, Word)]
        body, end = _between(node, ")"), ";;"
        if body and body[-1].type in (";;", ";&", ";;&"):
            end = body.pop().type
        return patterns, self.group(body), end

    def _for(self, node: Node) -> tree.Loop:
        keyword, variable, *_, block = node.children
        body = self._compound(block)
        if keyword.type == "select":
            return tree.Loop(body, self._text(variable))
        items = self._words(node.children_by_field_name("value"))
        return tree.Loop(body, self._text(variable), items or [_ALL_ARGUMENTS])

    def _words(self, nodes: Sequence[Node]) -> list[Word]:
        """Read nodes among which an operator is one more word, as it is inside `[[ ]]`."""
        words = []
        for item in self._items(nodes):
            if isinstance(item, Word):
                words.append(item)
            elif not isinstance(item, str):
                raise FormatError(_NOT_UNDERSTOOD)
            elif item != "\n":
                words.append(Word(item, [item]))
        return words

    def _parts(self, nodes: Sequence[Node], start: int, end: int, place: _Place) -> list[Part]:
        """Convert the text from `start` to `end`, in which these nodes lie."""
        parts: list[Part] = []
        for node in _tokens(nodes):
            if node.start_byte < start or not self._is_nested(node, place):
                continue
            text = self._text(node).lstrip()  # In a string, a node takes in the blanks before it.
            parts += _unnested_parts(self._script[start : node.end_byte - len(text)], place)
            with self._deeper("its quoting is nested too deeply"):
                parts.append(self._nested_part(node, text, place))
            start = node.end_byte
        return parts + _unnested_parts(self._script[start:end], place)

    def _is_nested(self, token: Node, place: _Place) -> bool:
        if token.type == "extglob_pattern":
            return "(" in self._text(token)
        if token.type == "raw_string":
            return place is not _Place.DOUBLE_QUOTES
        return token.type in _NESTED

    def _nested_part(self, node: Node, text: str, place: _Place) -> Part:
        start, end = node.end_byte - len(text), node.end_byte - 1
        match node.type:
            case "raw_string":
                return tree.Quoted([text[1:-1]])
            case "ansi_c_string":
                return tree.Quoted([re.sub(r"\\(.)", _c_escape, text[2:-1])])
            case "string":
                return tree.Quoted(self._parts(node.children, start + 1, end, _Place.DOUBLE_QUOTES))
            case "command_substitution":
                return tree.Output(self.group(node.children[1:-1]))
            case "expansion" if braced := _BRACED.match(text):
                name, operator = braced.groups()
                # Quotes in a pattern are quotes, even inside double quotes.
                if place is _Place.WORD or operator.startswith(("/", "#", "%")):
                    place = _Place.OPERAND
                operand = self._parts(node.children, start + braced.end(), end, place)
                return tree.Parameter(name, operator, operand)
        return tree.Opaque(text)

    def _text(self, node: Node) -> str:
        return self._script[node.start_byte : node.end_byte]

    @contextmanager
    def _deeper(self, complaint: str) -> Iterator[None]:
        self._depth += 1
        if self._depth > limits.SHELL_NESTING:
            raise FormatError(complaint)
        yield
        self._depth -= 1


def _tokens(nodes: Sequence[Node]) -> Iterator[Node]:
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if node.type in _FLATTENED:
            pending += reversed(node.children)
        else:
            yield node


def _is_in_word(token: Node) -> bool:
    if token.is_named:
        return token.type in _TEXT or token.type in _NESTED
    return not _OPERATOR.fullmatch(token.type)


def _between(node: Node, first: str, *ends: str) -> list[Node]:
    """List the children after the one of the type `first`, up to one of the types `ends`."""
    after = list(dropwhile(lambda child: child.type != first, node.children))[1:]
    return list(takewhile(lambda child: child.type not in ends, after))


def _split(items: list[_Item], *operators: str) -> Iterator[tuple[list[_Item], str]]:
    """Give each stretch with the operator that ends it, which is empty for the last."""
    start = 0
    for at, item in enumerate(items):
        if isinstance(item, str) and item in operators:
            yield items[start:at], item
            start = at + 1
    yield items[start:], ""


def _chain(items: list[_Item]) -> Statement:
    steps, before = [], "&&"
    for pipeline, after in _split(items, "&&", "||"):
        steps.append((before, _pipeline(pipeline)))
        before = after
    return tree.Chain(steps) if len(steps) > 1 else steps[0][1]


def _pipeline(items: list[_Item]) -> Statement:
    is_negated = False
    while items and isinstance(items[0], Word) and items[0].text in ("!", "time", "-p"):
        if items[0].text == "!":
            is_negated = not is_negated
        del items[0]
    commands = [_command(command) for command, _ in _split(items, "|", "|&")]
    pipeline = tree.Subshells(commands) if len(commands) > 1 else commands[0]
    return tree.Negation(pipeline) if is_negated else pipeline


def _command(items: list[_Item]) -> Statement:
    words: list[Word] = []
    compounds: list[Statement] = []
    is_redirected = False
    for item in items:
        if isinstance(item, str):
            if "<" not in item and ">" not in item:
                raise _unexpected(item)
            is_redirected = item not in ("<&-", ">&-")
        elif not isinstance(item, Word):
            compounds.append(item)
        elif is_redirected:
            refuse_assignments(item.text)
            is_redirected = False
        else:
            words.append(item)
    if words and (compounds or words[0].text in _RESERVED):
        raise _unexpected(words[0].text)
    if len(compounds) > 1:
        raise FormatError(_NOT_UNDERSTOOD)
    return compounds[0] if compounds else tree.Command(words)


def _unnested_parts(text: str, place: _Place) -> list[Part]:
    """Find the escapes and the parameters that `_simplified` has hidden from the grammar."""
    parts: list[Part] = []
    is_quoted = place is _Place.DOUBLE_QUOTES
    for found in _UNNESTED.finditer(text):
        escaped = found["escaped"]
        if escaped == "\n":
            continue
        if found["name"]:
            parts.append(tree.Parameter(found["name"], "", []))
        elif escaped and (not is_quoted or escaped in '$`"\\'):
            parts.append(tree.Quoted([escaped]))
        elif place.value.search(found[0]):
            raise _unexpected(found[0])
        elif found[0] == "$" and not is_quoted:  # It may begin `$"text"` or `$[1 + 1]`.
            parts.append(tree.Opaque("$"))
        else:
            parts.append(found[0])
    return parts


def _c_escape(found: re.Match[str]) -> str:
    if found[1] in "\\'\"":
        return found[1]
    return {"n": "\n", "t": "\t"}.get(found[1], UNKNOWN)


def _unexpected(text: str) -> FormatError:
    return FormatError(f"`{clipped(text, 60)}` comes where it is not expected")
