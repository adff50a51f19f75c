"""Follows a shell script without running it: the variables that it sets, and what it starts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from closurescan import limits
from closurescan.errors import FormatError
from closurescan.launch import shell_syntax as syntax
from closurescan.launch.environment import DECISIVE_VARIABLES
from closurescan.launch.launchers import past_launchers
from closurescan.launch.shell_conditions import Conditions, Truth, all_of, any_of, negated
from closurescan.launch.shell_state import ASSIGNMENT, DECLARATIONS, ShellState
from closurescan.launch.shell_words import ALL_ARGUMENTS, UNKNOWN, expand, fields
from closurescan.launch.wrappers import Unwrapped
from closurescan.model.text import clipped
from closurescan.store.view import View

_SUCCEED = frozenset({":", "true", "echo", "printf", "shopt", "umask", "trap", "alias", "ulimit"})
_OTHER_BUILTINS = frozenset({"exit", "wait", "hash", "type", "kill", "let", "unalias"})
_MOST_STEPS = 200_000  # With loops, calls and sourced files, a short script can run long.


def read_shell_wrapper(
    script: str,
    env: Mapping[str, str],
    argv0: str,
    arguments: Sequence[str],
    view: View | None = None,
) -> Unwrapped:
    """Find the program that a script hands over to, and those that it calls on the way."""
    try:
        shell = _Shell(ShellState(env, argv0, arguments), view)
        shell.run_script(script)
        return shell.handed_over()
    except FormatError as error:
        return _unread(script, env, error)


def read_shell_settings(
    script: str, env: Mapping[str, str], view: View, folder: str | None = None
) -> Unwrapped:
    """Find the variables that a shell has after sourcing a script, while it is in `folder`."""
    state = ShellState(env, "bash", ())
    state.variables["PWD"] = folder or UNKNOWN
    try:
        shell = _Shell(state, view, folder)
        shell.run_script(script)
        return shell.described(Unwrapped(None, (shell.executed or shell.as_it_stands).env))
    except FormatError as error:
        return _unread(script, env, error)


def _unread(script: str, env: Mapping[str, str], error: FormatError) -> Unwrapped:
    named = tuple(name for name in DECISIVE_VARIABLES if name in script)
    return Unwrapped(None, dict(env), doubt=str(error), unknown_variables=named)


class _Leave(Exception):  # noqa: N818 - It is no error.
    """A `return`, `break`, `continue` or `exec` that is known to run."""

    def __init__(self, how: str) -> None:
        self.how = how


class _Shell:
    def __init__(self, state: ShellState, view: View | None, folder: str | None = None) -> None:
        self._state = state
        self._variables = state.variables
        self._view = view
        if view:
            self._variables.real_path = view.real_path
        self._conditions = Conditions(state.variables, view, folder)
        self._functions: dict[str, syntax.Node] = {}
        self._may_have_left: set[str] = set()  # by `return`, `break` or `continue`
        self._is_tested = False  # whether the command at hand may fail without harm
        self._calls: list[Unwrapped] = []
        self._last_call: Unwrapped | None = None  # if it is the last command so far
        self._unseen: list[str] = []
        self._steps = 0
        self._depth = 0
        self.executed: Unwrapped | None = None

    def run_script(self, script: str) -> None:
        self._run_within(syntax.parse(script), "return", "break", "continue", "exec")

    @property
    def as_it_stands(self) -> Unwrapped:
        return Unwrapped(None, self._state.exported)

    def handed_over(self) -> Unwrapped:
        """A script that ends by calling a program wraps that program."""
        final = self.executed or self._last_call or self.as_it_stands
        calls = (self.described(call) for call in self._calls if call is not final)
        return self.described(final)._replace(calls=tuple(call for call in calls if call.target))

    def described(self, call: Unwrapped) -> Unwrapped:
        """Leave out what is not known of a command, and say so."""
        env = {
            name: ":".join(part for part in value.split(":") if UNKNOWN not in part)
            for name, value in call.env.items()
        }
        unknown = tuple(n for n in DECISIVE_VARIABLES if env.get(n) != call.env.get(n))
        doubts = [*self._unseen, *(f"its {name} is worked out as it runs" for name in unknown)]
        if call.target and UNKNOWN in call.target:
            call = Unwrapped(None, env)
            doubts.insert(0, "the program that it starts is worked out as it runs")
        return call._replace(
            env=env,
            doubt=next(iter(doubts), None),
            unknown_variables=DECISIVE_VARIABLES if self._unseen else unknown,
        )

    # Control flow

    def _run(self, node: syntax.Node) -> Truth:
        """Returns whether it succeeds."""
        match node:
            case syntax.Command(words):
                return self._command(words)
            case syntax.Group(steps):
                return [True, *map(self._run, steps)][-1]
            case syntax.Chain():
                return self._chain(node)
            case syntax.Negation(inner):
                return negated(self._test(inner, True))
            case syntax.Subshells(parts):
                for part in parts:
                    self._in_subshell(part)
            case syntax.If(branches):
                untaken: Truth = True
                for condition, body in branches:
                    holds = True if condition is None else self._test(condition, untaken)
                    untaken = self._branch(body, holds, untaken)
            case syntax.Case(subject, arms):
                untaken, value = True, expand(subject, self._variables)
                for patterns, body in arms:
                    holds = any_of(self._conditions.matches(value, each) for each in patterns)
                    untaken = self._branch(body, holds, untaken)
            case syntax.Loop():
                self._loop(node)
            case syntax.Definition(name, body):
                self._functions[name] = body
        return None

    def _run_if(self, node: syntax.Node, reached: Truth) -> Truth:
        if reached is False:
            return None
        with self._certain_if(reached):
            return self._run(node)

    @contextmanager
    def _certain_if(self, reached: Truth) -> Iterator[None]:
        outer = self._state.is_certain
        self._state.is_certain = outer and bool(reached)
        try:
            yield
        finally:
            self._state.is_certain = outer

    def _test(self, node: syntax.Node, reached: Truth) -> Truth:
        outer, self._is_tested = self._is_tested, True
        try:
            return self._run_if(node, reached)
        finally:
            self._is_tested = outer

    def _branch(self, body: syntax.Node, holds: Truth, untaken: Truth) -> Truth:
        """Returns whether still no branch has been taken."""
        self._run_if(body, all_of((untaken, holds)))
        return all_of((untaken, negated(holds)))

    def _chain(self, chain: syntax.Chain) -> Truth:
        status: Truth = True
        steps = [("&&", chain.first), *chain.rest]
        for place, (operator, node) in enumerate(steps, 1):
            has_fallback = place < len(steps) and steps[-1][0] == "||"
            run = self._test if has_fallback else self._run_if
            if operator == "&&":
                status = all_of((status, run(node, status)))
            else:
                status = any_of((status, run(node, negated(status))))
        return status

    def _in_subshell(self, node: syntax.Node) -> None:
        with self._state.subshell():
            self._run_within(node, "return", "break", "continue", "exec")
        self.executed = self._last_call = None

    def _loop(self, loop: syntax.Loop) -> None:
        items = [item for word in loop.items or () for item in fields(word, self._variables)]
        is_known = loop.variable and not re.search(r"[\0*?\[{]", "".join(items))
        with self._ended_by("break"), self._certain_if(bool(is_known)):
            for item in items if is_known else [UNKNOWN]:
                self._state.set(loop.variable or "_", item)
                self._run_within(loop.body, "continue")

    def _run_within(self, node: syntax.Node, *ends: str) -> None:
        with self._ended_by(*ends):
            self._run(node)

    @contextmanager
    def _ended_by(self, *ends: str) -> Iterator[None]:
        self._depth += 1
        if self._depth > limits.SHELL_NESTING:
            raise FormatError("its calls and loops are nested too deeply")
        outer = self._may_have_left.copy()
        try:
            yield
        except _Leave as leave:
            if leave.how not in ends:
                raise
        finally:
            self._depth -= 1
            self._may_have_left = outer | self._may_have_left.difference(ends)

    # Commands

    def _command(self, words: list[str]) -> Truth:
        self._steps += 1 + sum(len(word) // 64 + 1 for word in words)
        if self._steps > _MOST_STEPS:
            raise FormatError("it runs too long for a wrapper")
        start = next((n for n, word in enumerate(words) if not ASSIGNMENT.fullmatch(word)), None)
        if words[:1] not in (["exit"], []):
            self._last_call = None
        with self._certain_if(not self._may_have_left):
            if start is None:
                for word in words:
                    self._state.assign(word)
                return None if re.search(r"\$\(|`", "".join(words)) else True
            if words[start] in ("[[", "[", "test"):
                return self._conditions.test(words[start:])
            if words[start] in DECLARATIONS:
                if not self._state.declare(words[start], words[start + 1 :]):
                    self._cannot_follow(words)
                return True
            argv = [field for word in words[start:] for field in fields(word, self._variables)]
            with self._state.scope():
                for word in words[:start]:
                    self._state.make_local(re.split(r"\+?=", word)[0])
                    self._state.assign(word, exported=True)
                return self._dispatch(argv, words)

    def _dispatch(self, argv: list[str], words: list[str]) -> Truth:
        match argv:
            case [name, *arguments] if name in self._functions:
                with self._state.with_arguments(arguments), self._state.scope():
                    self._run_within(self._functions[name], "return")
            case ["return" | "break" | "continue" as how, *_]:
                self._leave(how)
            case ["source" | ".", file, *_]:
                self._source(self._conditions.absolute(file), words)
            case ["eval", *parts] if UNKNOWN not in "".join(parts):
                self._run_within(syntax.parse(" ".join(parts)))
            case ["eval", *_]:
                self._cannot_follow(words)
            case ["false", *_]:
                return False
            case _ if not argv or self._state.run_builtin(argv) or argv[0] in _SUCCEED:
                return True
            case [name, *_] if name not in _OTHER_BUILTINS and not name.startswith("(("):
                return self._start(argv, passes_arguments=not ALL_ARGUMENTS.isdisjoint(words))
        return None

    def _leave(self, how: str) -> None:
        if self._state.is_certain:
            raise _Leave(how)
        self._may_have_left.add(how)

    def _source(self, path: str, words: list[str]) -> None:
        if not (self._view and self._conditions.is_known(path) and self._view.is_file(path)):
            self._cannot_follow(words)
            return
        outer, self._variables["BASH_SOURCE"] = self._variables.get("BASH_SOURCE", ""), path
        self._run_within(syntax.parse(self._view.text(path)), "return")
        self._variables["BASH_SOURCE"] = outer

    def _cannot_follow(self, words: list[str]) -> None:
        self._unseen.append(f"it runs `{clipped(' '.join(words), 60)}`")

    def _start(self, argv: list[str], *, passes_arguments: bool) -> Truth:
        is_certain = self._state.is_certain
        call = past_launchers(argv[argv[0] == "command" :], self._state.exported)
        self._steps += len(call.env) // 16
        if not (program := call.target) or program.startswith("-"):
            return None
        call = call._replace(may_fail=self._is_tested or not is_certain)
        self._calls.append(call)
        if is_certain and argv[0] == "exec":
            self.executed = call
            raise _Leave("exec")
        if is_certain and (passes_arguments or self._conditions.is_in_closure(program)):
            self._last_call = call
        return program.endswith("mkdir") or None  # Scripts chain it with && as a matter of course.
