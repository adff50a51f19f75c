"""Follows a shell script without running it: the variables that it sets, and what it starts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import dropwhile, takewhile

from closurescan import limits
from closurescan.closure.store.view import View
from closurescan.errors import FormatError
from closurescan.loader.launch import shell_tree as tree
from closurescan.loader.launch.environment import DECISIVE_VARIABLES
from closurescan.loader.launch.shell_conditions import Conditions, Truth, all_of, any_of, negated
from closurescan.loader.launch.shell_state import (
    ASSIGNMENT,
    DECLARATIONS,
    NAMES_A_VARIABLE,
    ShellState,
    may_set_a_variable,
)
from closurescan.loader.launch.shell_tree import Statement, Word
from closurescan.loader.launch.shell_words import ALL_ARGUMENTS, UNKNOWN, expand, fields
from closurescan.loader.launch.wrappers import Unwrapped, past_launchers
from closurescan.model.text import clipped

_SUCCEED = frozenset({":", "true", "echo", "umask", "ulimit"})
_SET_NOTHING = frozenset(
    """bg bind caller command compgen complete compopt dirs disown exit fg hash help history jobs kill
    logout suspend times type unalias wait""".split()  # noqa: SIM905
)
_UNDECIDED = tree.Subshells([])  # It does nothing, and its status is not known.
_MOST_STEPS = 200_000  # With loops, calls and sourced files, a short script can run long.


def read_shell_wrapper(
    script: str, env: Mapping[str, str], argv0: str, arguments: Sequence[str], view: View
) -> Unwrapped:
    """Find the program that a script hands over to, and those that it calls on the way."""
    try:
        shell = _Shell(ShellState(env, argv0, arguments), view)
        shell.run_script(script)
        return shell.handed_over()
    except FormatError as error:
        return _unread(env, error)


def read_shell_settings(
    script: str, env: Mapping[str, str], view: View, folder: str | None = None
) -> Unwrapped:
    """Find the variables that a shell has after sourcing a script, while it is in `folder`."""
    state = ShellState(env, "bash", ())
    state.variables["PWD"] = folder or UNKNOWN
    try:
        shell = _Shell(state, view, folder)
        shell.run_script(script)
        final_env = shell.executed.env if shell.executed else state.exported
        return shell.described(Unwrapped(None, final_env))
    except FormatError as error:
        return _unread(env, error)


def _parse(script: str) -> Statement:
    from closurescan.loader.launch.shell_grammar import parse  # It needs tree-sitter.

    return parse(script)


def _unread(env: Mapping[str, str], error: FormatError) -> Unwrapped:
    return Unwrapped(None, dict(env), doubt=str(error), unknown_variables=DECISIVE_VARIABLES)


class _Leave(Exception):  # noqa: N818 - It is no error.
    """This is raised by a `return`, `break`, `continue` or `exec` that is known to run."""

    def __init__(self, how: str) -> None:
        self.how = how


class _Shell:
    """Follows a script without running it."""

    def __init__(self, state: ShellState, view: View, folder: str | None = None) -> None:
        self._state = state
        self._variables = state.variables
        self._view = view
        self._variables.real_path = view.real_path
        self._conditions = Conditions(state.variables, view, folder)
        self._functions: dict[str, Statement] = {}
        self._may_have_left: set[str] = set()  # by `return`, `break` or `continue`
        self._is_tested = False  # whether the command at hand may fail without harm
        self._calls: list[Unwrapped] = []
        self._last_call: Unwrapped | None = None  # if it is the last command so far
        self._unfollowed: list[str] = []
        self._steps = 0
        self._depth = 0
        self.executed: Unwrapped | None = None

    def run_script(self, script: str) -> None:
        self._run_within(_parse(script), "return", "break", "continue", "exec")

    def handed_over(self) -> Unwrapped:
        """A script that ends by calling a program wraps that program."""
        final = self.executed or self._last_call or Unwrapped(None, self._state.exported)
        calls = (self.described(call) for call in self._calls if call is not final)
        return self.described(final)._replace(calls=tuple(call for call in calls if call.target))

    def described(self, call: Unwrapped) -> Unwrapped:
        """Leave out what is not known of a command, and say so."""
        env = {
            name: ":".join(part for part in value.split(":") if UNKNOWN not in part)
            for name, value in call.env.items()
        }
        if NAMES_A_VARIABLE.search(self._variables.get("PROMPT_COMMAND", "")):
            self._unfollowed.append("its PROMPT_COMMAND sets variables")
        unknown = tuple(n for n in DECISIVE_VARIABLES if env.get(n) != call.env.get(n))
        doubts = [*self._unfollowed, *(f"its {name} is worked out as it runs" for name in unknown)]
        if call.target and UNKNOWN in call.target:
            call = Unwrapped(None, env)
            doubts.insert(0, "the program that it starts is worked out as it runs")
        return call._replace(
            env=env,
            doubt=doubts[0] if doubts else None,
            unknown_variables=DECISIVE_VARIABLES if self._unfollowed else unknown,
        )

    # Control flow

    def _run(self, node: Statement) -> Truth:
        """Returns whether it succeeds."""
        match node:
            case tree.Command(words):
                return self._command(words)
            case tree.Group(steps):
                status: Truth = True
                for step in steps:
                    status = self._run(step)
                return status
            case tree.Chain():
                return self._chain(node)
            case tree.Negation(inner):
                return negated(self._test(inner, True))
            case tree.Subshells(parts):
                for part in parts:
                    self._in_subshell(part)
            case tree.If(branches):
                untaken: Truth = True
                for condition, body in branches:
                    holds = self._test(condition, untaken)
                    self._run_if(body, all_of((untaken, holds)))
                    untaken = all_of((untaken, negated(holds)))
            case tree.Case():
                self._case(node)
            case tree.Loop():
                self._loop(node)
            case tree.Definition(name, body):
                self._define(name, body)
        return None

    def _case(self, case: tree.Case) -> None:
        value = expand(case.subject.parts, self._variables)
        goes_on: Truth = True
        falls_in: Truth = False
        for patterns, body, end in case.arms:
            holds = any_of(self._conditions.matches(value, each) for each in patterns)
            runs = any_of((falls_in, all_of((goes_on, holds))))
            self._run_if(body, runs)
            falls_in = all_of((runs, end == ";&"))
            if end == ";;&":
                goes_on = any_of((goes_on, runs))
                continue
            goes_on = all_of((goes_on, negated(runs)))

    def _define(self, name: str, body: "Statement | None") -> None:
        """A body of None removes the function."""
        earlier = self._functions.pop(name, None)
        if not self._state.is_certain or self._may_have_left:
            either: list[tuple[Statement, Statement]] = [
                (_UNDECIDED, each) for each in (body, earlier) if each
            ]
            body = tree.If(either) if either else None
        if body:
            self._functions[name] = body

    def _run_if(self, node: Statement, reached: Truth) -> Truth:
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

    def _test(self, node: Statement, reached: Truth) -> Truth:
        outer, self._is_tested = self._is_tested, True
        try:
            return self._run_if(node, reached)
        finally:
            self._is_tested = outer

    def _chain(self, chain: tree.Chain) -> Truth:
        status: Truth = True
        ends_in_fallback = chain.steps[-1][0] == "||"
        for place, (operator, node) in enumerate(chain.steps, 1):
            has_fallback = ends_in_fallback and place < len(chain.steps)
            run = self._test if has_fallback else self._run_if
            if operator == "&&":
                status = all_of((status, run(node, status)))
            else:
                status = any_of((status, run(node, negated(status))))
        return status

    def _in_subshell(self, node: Statement) -> None:
        functions = self._functions.copy()
        with self._state.subshell():
            self._run_within(node, "return", "break", "continue", "exec")
        self._functions = functions
        self.executed = self._last_call = None

    def _loop(self, loop: tree.Loop) -> None:
        items = []
        for word in loop.items or ():
            items += fields(word, self._variables)
        is_known = loop.items is not None and not re.search(r"[\0*?\[{]", "".join(items))
        if not is_known:
            items = [UNKNOWN] * 2  # A second round shows what one assignment passes on to another.
        with self._ended_by("break"), self._certain_if(is_known):
            for item in items:
                with self._certain_if(not self._may_have_left):
                    self._state.set(loop.variable or "_", item)
                self._run_within(loop.body, "continue")

    def _run_within(self, node: Statement, *ends: str) -> None:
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

    def _command(self, words: list[Word]) -> Truth:
        texts = [word.text for word in words]
        self._steps += 1 + sum(len(text) // 64 + 1 for text in texts)
        if self._steps > _MOST_STEPS:
            raise FormatError("it runs too long for a wrapper")
        if texts and texts[0] != "exit":
            self._last_call = None
        assignments = list(takewhile(lambda word: ASSIGNMENT.fullmatch(word.text), words))
        command = words[len(assignments) :]
        with self._certain_if(not self._may_have_left):
            if not command:
                for word in assignments:
                    self._state.assign(word)
                return None if re.search(r"\$\(|`", "".join(texts)) else True
            if command[0].text in ("[[", "[", "test"):
                return self._conditions.test(command)
            argv = self._arguments(command)
            with self._state.scope(is_call=False):
                for word in assignments:
                    self._state.set_for_command(word)
                return self._dispatch(argv, texts)

    def _arguments(self, words: list[Word]) -> list[str]:
        """An assignment that is given to `export` or its kin stays one word."""
        declares = words[0].text in DECLARATIONS
        argv = []
        for word in words:
            if declares and ASSIGNMENT.fullmatch(word.text):
                argv.append(expand(word.parts, self._variables))
            else:
                argv += fields(word, self._variables)
        return argv

    def _dispatch(self, argv: list[str], words: list[str]) -> Truth:
        """Run a command, whose `words` are as they were written."""
        if argv and argv[0] in self._functions:
            with self._state.with_arguments(argv[1:]), self._state.scope(is_call=True):
                self._run_within(self._functions[argv[0]], "return")
            return None
        while argv[:1] in (["builtin"], ["command"]) and argv[1:2] not in (["-v"], ["-V"]):
            argv = list(dropwhile(lambda word: word in ("-p", "--"), argv[1:]))
        match argv:
            case []:
                return True
            case ["return", *_] | ["break" | "continue"] | ["break" | "continue", "1"]:
                self._leave(argv[0])
            case ["source" | ".", file]:
                self._source(self._conditions.absolute(file), words)
            case ["source" | ".", file, *arguments]:
                with self._state.with_arguments(arguments):
                    self._source(self._conditions.absolute(file), words)
            case ["eval", *parts] if UNKNOWN not in "".join(parts):
                self._run_within(_parse(" ".join(parts)))
            case ["unset", *names] if UNKNOWN not in "".join(names):
                self._unset(names)
                return True
            case [name, *texts] if name in DECLARATIONS:
                if not self._state.declare(name, texts):
                    self._cannot_follow(words)
                return True
            case ["false", *_]:
                return False
            case [name, *_] if name in _SUCCEED or self._state.run_builtin(argv):
                return True
            case [name, *_] if name == "let" or words[0].startswith("(("):
                if may_set_a_variable(words):
                    self._cannot_follow(words)
            case [name, *_] if name in _SET_NOTHING:
                pass
            case _ if may_set_a_variable(argv):
                self._cannot_follow(words)
            case ["printf" | "shopt" | "trap" | "alias", *_]:
                return True
            case _:
                return self._start(argv, passes_arguments=not ALL_ARGUMENTS.isdisjoint(words))
        return None

    def _unset(self, words: list[str]) -> None:
        flags = "".join(word for word in words if word.startswith("-"))
        if "n" in flags:
            return
        for name in words:
            if name.startswith("-"):
                continue
            if "f" in flags or ("v" not in flags and name not in self._variables):
                self._define(name, None)
            if "f" not in flags:
                self._state.unset(name.partition("[")[0])

    def _leave(self, how: str) -> None:
        if self._state.is_certain:
            raise _Leave(how)
        self._may_have_left.add(how)

    def _source(self, path: str, words: list[str]) -> None:
        if not (self._conditions.is_known(path) and self._view.is_file(path)):
            self._cannot_follow(words)
            return
        outer = self._variables.get("BASH_SOURCE", "")
        self._variables["BASH_SOURCE"] = path
        self._run_within(_parse(self._view.text(path)), "return")
        self._variables["BASH_SOURCE"] = outer

    def _cannot_follow(self, words: list[str]) -> None:
        self._unfollowed.append(f"it runs `{clipped(' '.join(words), 60)}`")

    def _start(self, argv: list[str], *, passes_arguments: bool) -> Truth:
        is_certain = self._state.is_certain
        call = past_launchers(argv, self._state.exported)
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
        if program.endswith("mkdir"):  # Scripts chain it with && as a matter of course.
            return True
        return None
