"""Follows a shell wrapper up to its exec, without running it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.launch.environment import DECISIVE_VARIABLES
from closurescan.launch.shell_conditions import HARMLESS, Conditions, negated
from closurescan.launch.shell_words import UNKNOWN, Variables, commands, expand
from closurescan.launch.wrappers import Unwrapped
from closurescan.model.text import clipped
from closurescan.store.view import View

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_ALL_ARGUMENTS = ('"$@"', "$@", '"${@}"', "$*", '${1+"$@"}')
_OPENS_BLOCK = frozenset({"for", "while", "until", "case", "select"})
_CLOSES_BLOCK = frozenset({"fi", "done", "esac", "}"})
_RUNS_UNSEEN_CODE = frozenset({"source", ".", "eval"})
# These start their argument in the same environment.
_PASSES_ON = frozenset({"chrt", "ionice", "nice", "nohup", "setsid", "taskset", "timeout"})
_OWN_ARGUMENT = re.compile(r"-[\w=-]+|\d[\w.,-]*")
_MOST_COMMANDS = 200_000  # with loops, calls and sourced files, a short script can run long

Command = tuple[list[str], str]


def read_shell_wrapper(
    script: str,
    env: Mapping[str, str],
    argv0: str,
    arguments: Sequence[str],
    view: View | None = None,
) -> Unwrapped:
    shell = _Shell(env, argv0, arguments, view)
    try:
        return shell.run(script)._replace(unknown_variables=tuple(shell.unknown_variables))
    except FormatError as error:
        named = tuple(name for name in DECISIVE_VARIABLES if name in script)
        return Unwrapped(None, dict(env), doubt=str(error), unknown_variables=named)


@dataclass
class _Block:
    runs: bool | None  # None if that cannot be known
    taken: bool | None = False  # whether one of its earlier branches ran


class _Shell:
    def __init__(
        self, env: Mapping[str, str], argv0: str, arguments: Sequence[str], view: View | None
    ) -> None:
        numbered = {str(n): argument for n, argument in enumerate([argv0, *arguments])}
        self._variables = Variables({**env, **numbered, "BASH_SOURCE": argv0})
        if view:
            self._variables.real_path = view.real_path
        self._view = view
        self._conditions = Conditions(self._variables, view)
        self._exported = set(env)
        self._exports_all = False
        self._arguments = arguments
        self._pending: list[Command] = []  # the next one last
        self._functions: dict[str, list[Command]] = {}
        self._blocks: list[_Block] = []
        self._status: bool | None = None  # whether the last command succeeded
        self._doubts: list[str] = []
        self.unknown_variables: list[str] = []
        self._size = 0
        self._queued = 0

    def run(self, script: str) -> Unwrapped:
        self._read(script)
        last: list[str] = []
        joiner = ""
        while self._pending:
            command, operator = self._pending.pop()
            # Whether && or || lets this command run.
            reached = {"&&": self._status, "||": negated(self._status), "|": None}.get(joiner, True)
            joiner = operator
            words = self._after_keywords(command, reached)
            states = [reached, *(block.runs for block in self._blocks)]
            if not words or False in states:
                continue
            certain = all(states)
            if words[0] == "exit":
                continue  # often for want of arguments, which a user would give
            self._status = self._conditions.test(words) if reached else None
            if launched := self._command(words, certain=certain):
                return launched
            last = words if certain and words[0] not in self._functions else []
        # A script that ends by calling a program wraps that program.
        program = next((word for word in last if not _ASSIGNMENT.fullmatch(word)), "")
        if any(word in _ALL_ARGUMENTS for word in last) or self._conditions.is_in_closure(
            expand(program, self._variables)
        ):
            return self._exec(last)
        env = self._environment()
        return Unwrapped(None, env, doubt=next(iter(self._doubts), None))

    def _read(self, script: str) -> None:
        if len(script) > limits.SCRIPT_BYTES:
            raise FormatError("it is too long for a wrapper")
        self._queue(list(commands(script)))

    def _queue(self, block: list[Command]) -> None:
        self._queued += sum(len(word) // 64 + 1 for words, _ in block for word in words)
        if self._queued > _MOST_COMMANDS:
            raise FormatError("it runs too long for a wrapper")
        self._pending += reversed(block)

    def _after_keywords(self, words: list[str], reached: bool | None) -> list[str]:
        """Keep track of blocks, and return the command that is left."""
        while words:
            first = words[0]
            if first in ("then", "else") and self._blocks:
                self._enter_branch(self._status if first == "then" else True)
            elif first == "elif" and self._blocks:
                self._blocks[-1].runs = negated(self._blocks[-1].taken)
            elif first in ("if", "{"):
                self._open(reached)
                self._blocks[-1].taken = negated(reached)
            elif first == "(" and words[-1] != ")":
                self._skip_subshell()
                return []
            elif first in _CLOSES_BLOCK and self._blocks:
                self._blocks.pop()
                self._status = None
                return []
            elif first in _OPENS_BLOCK:
                if not (reached and self._unroll(words)):
                    self._open(None)
                return []
            elif first == "function" or re.fullmatch(
                r"[\w.:-]+\(\)\{?", "".join(words[:2]).removesuffix("{")
            ):
                self._define(words[1:] if first == "function" else words)
                return []
            elif first != "do":
                break
            words = words[1:]
        return words

    def _open(self, runs: bool | None) -> None:
        if len(self._blocks) > limits.SHELL_NESTING:
            raise FormatError("its blocks are nested too deeply")
        self._blocks.append(_Block(runs))

    def _skip_subshell(self) -> None:
        """Its variables end with it."""
        self._status = None
        while self._pending and not self._pending.pop()[0][-1].endswith(")"):
            pass

    def _take_block(self, opens: frozenset[str], closer: str) -> list[Command]:
        """The commands up to the end of the block just begun."""
        block, depth = [], 1
        while self._pending:
            command = self._pending.pop()
            first = next((word for word in command[0] if word not in ("do", "then", "else")), "")
            is_function = closer == "}" and command[0][-1].endswith("{")
            depth += (first in opens or is_function) - (first == closer)
            if not depth:
                break
            block.append(command)
        return block

    def _unroll(self, words: list[str]) -> bool:
        items = [expand(word, self._variables) for word in words[3:]]
        if (
            words[0] != "for"
            or not items
            or re.search(r"[\0*?\[{\s]", "".join(items))
            or "$@" in "".join(words)
        ):
            return False
        body = self._take_block(_OPENS_BLOCK - {"case"}, "done")
        if any(word in ("break", "continue") for command, _ in body for word in command[:2]):
            self._queue([*body, (["done"], "\n")])
            return False
        for word, item in reversed(list(zip(words[3:], items, strict=True))):
            self._queue([([f"{words[1]}={word}"], "\n"), *body] if item else [])
        return True

    def _define(self, words: list[str]) -> None:
        opening = next((n for n, word in enumerate(words) if word.endswith("{")), None)
        if opening is None and self._pending and self._pending[-1][0][0] == "{":
            words, opening = [*words[:1], *self._pending.pop()[0]], 1
        if opening is not None:
            if rest := words[opening + 1 :]:
                self._pending.append((rest, "\n"))
            self._functions[words[0].partition("(")[0]] = self._take_block(frozenset("{"), "}")

    def _enter_branch(self, condition: bool | None) -> None:
        block = self._blocks[-1]
        taken = block.taken
        block.runs = False if taken or condition is False else None if taken is None else condition
        block.taken = taken if block.runs is False else block.runs

    def _command(self, words: list[str], *, certain: bool) -> Unwrapped | None:
        assignments = []
        while words and _ASSIGNMENT.fullmatch(words[0]):
            assignments.append(words[0])
            words = words[1:]
        name = words[0] if words else ""
        if name == "exec" and len(words) > 1 and certain:
            return self._exec([*assignments, *words[1:]])
        if name in ("", "export", "declare", "readonly", "local"):
            exported = name == "export" or "-x" in words or self._exports_all
            for word in assignments + words[1:]:
                self._assign(word, certain=certain, exported=exported)
            if "-n" in words and name == "export" and certain:
                self._exported -= set(words)
        elif name == "unset":
            for variable in words[1:]:
                self._assign(f"{variable}=", certain=certain, exported=False)
                if certain:
                    self._variables.pop(variable, None)
                    self._exported.discard(variable)
        elif name == "set" and certain:
            for word in words[1:]:
                if re.fullmatch(r"[-+][a-z]*a[a-z]*", word):
                    self._exports_all = word[0] == "-"
        elif name == ":" and certain:
            expand("".join(words), self._variables)  # for the sake of ${name:=default}
        elif name in self._functions:
            self._call(name, words[1:], certain=certain)
        elif name in ("source", ".") and len(words) == 2 and certain and self._source(words[1]):
            pass
        elif name in _RUNS_UNSEEN_CODE or (name == "exec" and len(words) > 1):
            self._doubts.append(f"it runs `{clipped(' '.join(words), 60)}`")
        return None

    def _call(self, name: str, arguments: list[str], *, certain: bool) -> None:
        """For sure only if the function sees our own arguments, and runs to its end."""
        body = self._functions[name]
        words = [word for command, _ in body for word in command]
        own_arguments = [word in _ALL_ARGUMENTS for word in arguments] == [True]
        is_plain = "return" not in words and (
            own_arguments or not re.search(r"\$\{?[1-9@*]", " ".join(words))
        )
        if name in words:
            raise FormatError("a function in it calls itself")
        self._open(True if certain and is_plain else None)
        self._queue([*body, (["}"], "\n")])

    def _source(self, word: str) -> bool:
        path = expand(word, self._variables)
        if not (self._view and self._conditions.is_in_closure(path) and self._view.is_file(path)):
            return False
        script = self._view.text(path)
        if re.search(r"\breturn\b|BASH_SOURCE", script):
            return False
        self._read(script)
        return True

    def _assign(self, word: str, *, certain: bool, exported: bool) -> None:
        word = re.sub(r"""^(["'])(\w+=)""", r"\2\1", word)  # export "name=value"
        assignment = _ASSIGNMENT.fullmatch(word)
        name = assignment[1] if assignment else word
        if exported:
            self._exported.add(name)
        if assignment is None:
            return
        old = self._variables.get(name, "")
        if certain:
            value = (old if assignment[2] else "") + expand(assignment[3], self._variables)
        else:
            value = f"{old}:{UNKNOWN}"
        self._variables[name] = value
        self._size += len(value)
        if self._size > 256 * limits.VALUE_CHARACTERS:
            raise FormatError("its values are too long")

    def _exec(self, words: list[str]) -> Unwrapped:
        argv0 = None
        while words:
            if _ASSIGNMENT.fullmatch(words[0].lstrip("'\"")):
                self._assign(words[0], certain=True, exported=True)
            elif words[0] in ("-i", "-c"):
                self._exported.clear()
            elif words[0] in ("-u", "--unset") and len(words) > 1:
                self._exported.discard(expand(words[1], self._variables))
                words = words[1:]
            elif words[0] == "-a" and len(words) > 1:
                argv0, words = expand(words[1], self._variables), words[1:]
            elif (name := words[0].strip("'\"").rpartition("/")[2]) in _PASSES_ON:
                while words[1:] and _OWN_ARGUMENT.fullmatch(words[1]):
                    words = words[1:]
            elif name not in ("env", "--"):
                break
            words = words[1:]
        argv: list[str] = []
        for word in words:
            if word in _ALL_ARGUMENTS:
                argv += self._arguments
            elif re.fullmatch(r"\$\w+|\$\{\w+\}", word):
                argv += expand(word, self._variables).split()
            else:
                argv += filter(None, [expand(word, self._variables)])
        env = self._environment()
        if not argv or UNKNOWN in argv[0] or argv[0].startswith("(") or argv[0] in HARMLESS:
            return Unwrapped(None, env, doubt="the program that it starts is worked out as it runs")
        return Unwrapped(argv[0], env, tuple(argv[1:]), argv0, next(iter(self._doubts), None))

    def _environment(self) -> dict[str, str]:
        env = {}
        for name in sorted(self._exported & self._variables.keys()):
            elements = self._variables[name].split(":")
            known = [element for element in elements if UNKNOWN not in element]
            if known != elements and name in DECISIVE_VARIABLES:
                self.unknown_variables.append(name)
                self._doubts.append(f"its {name} is worked out as it runs")
            env[name] = ":".join(known)
        return env
