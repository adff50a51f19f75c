"""The statements and words of a shell script, in the form in which they are followed."""

from typing import NamedTuple, TypeAlias

# A plain string is text outside any quotes.
Part: TypeAlias = "str | Quoted | Parameter | Output | Opaque"
Statement: TypeAlias = (
    "Command | Chain | Negation | Group | Subshells | If | Case | Loop | Definition"
)


class Word(NamedTuple):
    """A word has the text that was written, and the parts that are expanded in turn."""

    text: str
    parts: list[Part]


class Quoted(NamedTuple):
    """These parts are neither split at blanks nor taken for a pattern."""

    parts: list[Part]


class Parameter(NamedTuple):
    """This is `$name`, or `${name}` with perhaps an operator such as `:-` and its operand."""

    name: str
    operator: str
    operand: list[Part]


class Output(NamedTuple):
    """This part stands for what some commands print."""

    script: "Group"


class Opaque(NamedTuple):
    """The value of this part is never worked out, as for arithmetic or an array."""

    text: str


class Command(NamedTuple):
    """A simple command has its assignments among its words, and no redirections."""

    words: list[Word]


class Chain(NamedTuple):
    """Each step has the `&&` or `||` that comes before it. The first has `&&`."""

    steps: list[tuple[str, Statement]]


class Negation(NamedTuple):
    """This succeeds if its statement fails."""

    statement: Statement


class Group(NamedTuple):
    """These statements run one after another."""

    steps: list[Statement]


class Subshells(NamedTuple):
    """Each part keeps its variables to itself: in parentheses, a pipeline or the background."""

    parts: list[Statement]


class If(NamedTuple):
    """Each branch has a condition and a body. The condition of an `else` is empty."""

    branches: list[tuple[Statement, Statement]]


class Case(NamedTuple):
    """Each arm has its patterns, its body, and the `;;`, `;&` or `;;&` that ends it."""

    subject: Word
    arms: list[tuple[list[Word], Statement, str]]


class Loop(NamedTuple):
    """A loop has a variable only if it sets one, and items only if it goes through words."""

    body: Statement
    variable: str | None = None
    items: list[Word] | None = None


class Definition(NamedTuple):
    """This defines a function."""

    name: str
    body: Statement
