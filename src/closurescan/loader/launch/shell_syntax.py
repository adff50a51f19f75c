"""Parses shell text into a tree. Words stay as they were written, and redirections are dropped."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.loader.launch.shell_words import tokens

Node: TypeAlias = "Command | Chain | Negation | Group | Subshells | If | Case | Loop | Definition"


class Command(NamedTuple):
    words: list[str]


class Chain(NamedTuple):
    first: Node
    rest: list[tuple[str, Node]]  # each with the && or || before it


class Negation(NamedTuple):
    of: Node


class Group(NamedTuple):
    steps: list[Node]


class Subshells(NamedTuple):
    """Parentheses, a pipeline or a job in the background. Each part's variables end with it."""

    parts: list[Node]


class If(NamedTuple):
    branches: "Sequence[tuple[Node | None, Node]]"  # The condition of an `else` is None.


class Case(NamedTuple):
    subject: str
    arms: list[tuple[list[str], Node, str]]  # each with the ;; or ;& or ;;& that ends it


class Loop(NamedTuple):
    body: Node
    variable: str | None = None  # None for any loop but one over words
    items: list[str] | None = None


class Definition(NamedTuple):
    name: str
    body: Node


_END = ""
_ENDS_ARM = (";;", ";&", ";;&")
_ENDS_COMMAND = frozenset({_END, "\n", ";", "&", "&&", "||", "|", "(", ")", *_ENDS_ARM})
_ENDS_GROUP = frozenset(
    {_END, ")", "}", "then", "elif", "else", "fi", "do", "done", "esac", *_ENDS_ARM}
)


def parse(script: str) -> Node:
    """Raises FormatError where the shell would refuse it."""
    if len(script) > limits.SCRIPT_BYTES:
        raise FormatError("it is too long for a wrapper")
    return _Parser(script).group_before(_END)


class _Parser:
    """Parses the part of the shell's language that wrappers and hooks use."""

    def __init__(self, script: str) -> None:
        self._tokens = deque(tokens(script))
        self._depth = 0

    def group_before(self, closer: str) -> Group:
        group = self._group()
        self._expect(closer)
        return group

    @property
    def _next(self) -> str:
        return self._tokens[0] if self._tokens else _END

    def _take(self) -> str:
        return self._tokens.popleft() if self._tokens else _END

    def _accept(self, *choices: str) -> str | None:
        return self._take() if self._next in choices else None

    def _expect(self, token: str) -> None:
        if self._accept(token) is None:
            found = f"`{self._next.strip() or 'the end of a line'}`" if self._next else "its end"
            raise FormatError(f"{found} comes where the shell does not expect it")

    def _skip(self, *separators: str) -> None:
        while self._accept("\n", *separators):
            pass

    def _words(self) -> list[str]:
        words = []
        while self._next not in _ENDS_COMMAND:
            words.append(self._take())
        return words

    def _group(self) -> Group:
        steps: list[Node] = []
        self._skip(";")
        while self._next not in _ENDS_GROUP:
            first, rest = self._pipeline(), []
            while operator := self._accept("&&", "||"):
                self._skip()
                rest.append((operator, self._pipeline()))
            step = Chain(first, rest) if rest else first
            steps.append(Subshells([step]) if self._accept("&") else step)
            self._skip(";")
        return Group(steps)

    def _pipeline(self) -> Node:
        is_negated = False
        while word := self._accept("!", "time"):
            is_negated ^= word == "!"
            self._accept("-p")
        parts = [self._command()]
        while self._accept("|"):
            self._skip()
            parts.append(self._command())
        pipeline = Subshells(parts) if parts[1:] else parts[0]
        return Negation(pipeline) if is_negated else pipeline

    def _command(self) -> Node:
        self._depth += 1
        if self._depth > limits.SHELL_NESTING:
            raise FormatError("its blocks are nested too deeply")
        node = self._compound() or self._simple()
        self._depth -= 1
        return node

    def _compound(self) -> "Node | None":
        match self._accept("(", "{", "if", "case", "for", "select", "while", "until", "function"):
            case "(":
                return Subshells([self.group_before(")")])
            case "{":
                return self.group_before("}")
            case "if":
                return self._if()
            case "case":
                return self._case()
            case "for":
                return self._for()
            case "select":
                return self._for()._replace(items=["$RANDOM"])
            case "while" | "until":
                return Loop(Group([self.group_before("do"), self.group_before("done")]))
            case "function":
                return self._definition(self._take())
        return None

    def _simple(self) -> Node:
        if self._next == "[[":  # Its operators are its own.
            words = [self._take()]
            while self._next not in ("]]", _END):
                words.append(self._take())
            self._expect("]]")
            return Command([word for word in (*words, "]]") if word != "\n"])
        words = self._words()
        return self._definition(words[0]) if words and self._next == "(" else Command(words)

    def _definition(self, name: str) -> Definition:
        if self._accept("("):
            self._expect(")")
        self._skip()
        return Definition(name, self._command())

    def _if(self) -> If:
        branches: list[tuple[Node | None, Node]] = [(self.group_before("then"), self._group())]
        while self._accept("elif"):
            branches.append((self.group_before("then"), self._group()))
        if self._accept("else"):
            branches.append((None, self._group()))
        self._expect("fi")
        return If(branches)

    def _case(self) -> Case:
        subject = self._take()
        arms: list[tuple[list[str], Node, str]] = []
        self._skip()
        self._expect("in")
        self._skip()
        while not self._accept("esac"):
            self._accept("(")
            patterns = [self._take()]
            while self._accept("|"):
                patterns.append(self._take())
            self._expect(")")
            arms.append((patterns, self._group(), self._accept(*_ENDS_ARM) or ";;"))
            self._skip()
        return Case(subject, arms)

    def _for(self) -> Loop:
        variable = self._take()
        items = self._words() if self._accept("in") else ['"$@"']
        self._skip(";")
        self._expect("do")
        body = self.group_before("done")
        return Loop(body, variable, items) if variable.isidentifier() else Loop(body)
