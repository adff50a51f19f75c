"""Follows a shell wrapper up to its exec, without running it."""

import re
from collections.abc import Mapping, Sequence

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.launch.environment import DECISIVE_VARIABLES
from closurescan.launch.shell_words import UNKNOWN, commands, expand
from closurescan.launch.wrappers import Unwrapped
from closurescan.model.text import clipped

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_ALL_ARGUMENTS = ('"$@"', "$@", '"${@}"', "$*")
_OPENS_BLOCK = frozenset({"for", "while", "until", "case", "select", "function"})
_CLOSES_BLOCK = frozenset({"fi", "done", "esac", "}"})
_RUNS_UNSEEN_CODE = frozenset({"source", ".", "eval"})
_HARMLESS = frozenset({"set", "shopt", "echo", "printf", "cd", "mkdir", "true", ":", "umask"})


def read_shell_wrapper(
    script: str, env: Mapping[str, str], argv0: str, arguments: Sequence[str]
) -> Unwrapped:
    shell = _Shell(env, argv0, arguments)
    try:
        if len(script) > limits.SCRIPT_BYTES:
            raise FormatError("it is too long for a wrapper")
        return shell.run(script)
    except FormatError as error:
        return Unwrapped(None, dict(env), doubt=str(error))


class _Shell:
    def __init__(self, env: Mapping[str, str], argv0: str, arguments: Sequence[str]) -> None:
        self._variables = {**env, "0": argv0} | {str(n): a for n, a in enumerate(arguments, 1)}
        self._exported = set(env)
        self._arguments = arguments
        # For each open block: whether it runs, or None if that cannot be known.
        self._blocks: list[bool | None] = []
        self._taken: list[bool | None] = []  # whether one of its earlier branches ran
        self._doubts: list[str] = []
        self._size = 0

    def run(self, script: str) -> Unwrapped:
        last: list[str] = []
        joined = False
        for command, operator in commands(script):
            words = self._after_keywords(command, compound=operator in ("&&", "||", "|"))
            certain = all(self._blocks) and not joined
            joined = operator in ("&&", "||", "|")
            if not words or False in self._blocks:
                continue
            if launched := self._command(words, certain=certain):
                return launched
            last = words if certain else []
        # A script that ends by calling a program with its own arguments wraps that program.
        if any(word in _ALL_ARGUMENTS for word in last):
            return self._exec(last)
        return Unwrapped(None, self._environment(), doubt=next(iter(self._doubts), None))

    def _after_keywords(self, words: list[str], *, compound: bool) -> list[str]:
        """Keep track of blocks, and return the command that is left."""
        while words and words[0] in ("then", "do", "else"):
            if words[0] == "else" and self._blocks:
                self._enter_branch(True)
            words = words[1:]
        first = words[0] if words else ""
        if first in _CLOSES_BLOCK and self._blocks:
            self._blocks.pop()
            self._taken.pop()
        elif first == "if" or first in _OPENS_BLOCK or first == "{" or "()" in "".join(words[:2]):
            if len(self._blocks) > limits.SHELL_NESTING:
                raise FormatError("its blocks are nested too deeply")
            if first in ("if", "{") or first in _OPENS_BLOCK - {"function"} or "{" in words[-1]:
                self._blocks.append(None)
                self._taken.append(False)
            if first == "if":
                self._enter_branch(None if compound else self._test(words[1:]))
        elif first == "elif" and self._blocks:
            self._enter_branch(None if compound else self._test(words[1:]))
        else:
            return words
        return []

    def _enter_branch(self, condition: bool | None) -> None:
        taken = self._taken[-1]
        runs = False if taken or condition is False else None if taken is None else condition
        self._blocks[-1] = runs
        self._taken[-1] = taken if runs is False else runs

    def _test(self, words: list[str]) -> bool | None:
        if len(words) < 4 or words[0] not in ("[[", "["):
            return None
        operands = [expand(word, self._variables) for word in words[1:-1]]
        if UNKNOWN in "".join(operands):
            return None
        match operands:
            case ["-z" | "-n" as operator, value]:
                return bool(value) == (operator == "-n")
            case [left, "=" | "==" | "!=" as operator, right]:
                contains = words[0] == "[[" and words[3][0] == words[3][-1] == "*"
                if not contains and "*" in right:
                    return None
                return (right[1:-1] in left if contains else left == right) == (operator != "!=")
        return None

    def _command(self, words: list[str], *, certain: bool) -> Unwrapped | None:
        assignments = []
        while words and _ASSIGNMENT.fullmatch(words[0]):
            assignments.append(words[0])
            words = words[1:]
        name = words[0] if words else ""
        if name == "exec" and len(words) > 1 and certain:
            return self._exec([*assignments, *words[1:]])
        if name in ("", "export", "declare", "readonly"):
            exported = name == "export" or "-x" in words
            for word in assignments + words[1:]:
                self._assign(word, certain=certain, exported=exported)
        elif name == "unset":
            for variable in words[1:]:
                self._assign(f"{variable}=", certain=certain, exported=False)
                if certain:
                    self._variables.pop(variable, None)
        elif name in _RUNS_UNSEEN_CODE or name == "exec":
            self._doubts.append(f"it runs `{clipped(' '.join(words), 60)}`")
        return None

    def _assign(self, word: str, *, certain: bool, exported: bool) -> None:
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
            if _ASSIGNMENT.fullmatch(words[0]):
                self._assign(words[0], certain=True, exported=True)
            elif words[0] == "-a" and len(words) > 1:
                argv0, words = expand(words[1], self._variables), words[1:]
            elif words[0].strip("'\"").rpartition("/")[2] not in ("env", "--"):
                break
            words = words[1:]
        argv: list[str] = []
        for word in words:
            if word in _ALL_ARGUMENTS:
                argv += self._arguments
            else:
                argv += filter(None, [expand(word, self._variables)])
        env = self._environment()
        if not argv or UNKNOWN in argv[0] or argv[0] in _HARMLESS:
            return Unwrapped(None, env, doubt="the program that it starts is worked out as it runs")
        return Unwrapped(argv[0], env, tuple(argv[1:]), argv0, next(iter(self._doubts), None))

    def _environment(self) -> dict[str, str]:
        env = {}
        for name in sorted(self._exported & self._variables.keys()):
            elements = self._variables[name].split(":")
            known = [element for element in elements if UNKNOWN not in element]
            if known != elements and name in DECISIVE_VARIABLES:
                self._doubts.append(f"its {name} is worked out as it runs")
            env[name] = ":".join(known)
        return env
