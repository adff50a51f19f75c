"""What a wrapper does: one of nixpkgs' binary wrappers, or a launcher such as env and nice."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_ARITY = {
    "--set": 2, "--set-default": 2, "--unset": 1, "--prefix": 3, "--suffix": 3, "--chdir": 1,
    "--add-flags": 1, "--add-flag": 1, "--append-flags": 1, "--append-flag": 1, "--argv0": 1,
    "--inherit-argv0": 0, "--resolve-argv0": 0,
}  # fmt: skip


class Unwrapped(NamedTuple):
    """This says what a wrapper starts, and with which variables."""

    target: str | None  # None if it hands over to no other program
    env: dict[str, str]
    arguments: tuple[str, ...] = ()
    argv0: str | None = None
    doubt: str | None = None  # what in it could not be understood
    unknown_variables: tuple[str, ...] = ()  # those of the loader and of Python
    calls: tuple["Unwrapped", ...] = ()  # the other programs that a script starts
    may_fail: bool = False  # Such a call may not be made, or the script sees to its failure.


def read_binary_wrapper(
    command: str, env: Mapping[str, str], argv0: str, arguments: Sequence[str]
) -> Unwrapped:
    """`command` is the `makeCWrapper ...` text that the wrapper carries."""
    values = dict(env)
    try:
        _, target, *words = shlex.split(command.partition("\n# ")[0].replace("\\\n", " "))
    except ValueError:
        return Unwrapped(None, values, doubt="the command that it embeds is damaged")
    name, before, after = None, [], []
    while words:
        option = words.pop(0)
        if option not in _ARITY or len(words) < _ARITY[option]:
            return Unwrapped(target, values, doubt=f"it has the unknown option {option}")
        given, words = words[: _ARITY[option]], words[_ARITY[option] :]
        match option:
            case "--set":
                values[given[0]] = given[1]
            case "--set-default":
                values.setdefault(*given)
            case "--unset":
                values.pop(given[0], None)
            case "--prefix" | "--suffix" if not values.get(given[0]):
                values[given[0]] = given[2]
            case "--prefix":
                variable, separator, value = given
                values[variable] = value + separator + values[variable]
            case "--suffix":
                variable, separator, value = given
                values[variable] += separator + value
            case "--add-flag":
                before += given
            case "--add-flags":
                before += given[0].split()
            case "--append-flag":
                after += given
            case "--append-flags":
                after += given[0].split()
            case "--argv0":
                name = given[0]
            case "--inherit-argv0":
                name = argv0
    return Unwrapped(target, values, (*before, *arguments, *after), name)


class _Usage(NamedTuple):
    """This says which of a launcher's arguments are its own."""

    with_value: tuple[str, ...] = ()  # options whose value is the next word
    operands: int = 0  # before the command


_LAUNCHERS = {
    "chrt": _Usage(operands=1),
    "env": _Usage(("-u", "--unset", "-C", "--chdir", "-a", "--argv0")),
    "exec": _Usage(("-a",)),
    "flock": _Usage(("-w", "--wait", "--timeout", "-E"), operands=1),
    "ionice": _Usage(("-c", "--class", "-n", "--classdata")),
    "nice": _Usage(("-n", "--adjustment")),
    "nohup": _Usage(),
    "setsid": _Usage(),
    "stdbuf": _Usage(("-i", "-o", "-e")),
    "taskset": _Usage(operands=1),
    "time": _Usage(("-f", "--format", "-o", "--output")),
    "timeout": _Usage(("-s", "--signal", "-k", "--kill-after"), operands=1),
}
_CLEAR_ENVIRONMENT = {("env", "-"), ("env", "-i"), ("env", "--ignore-environment"), ("exec", "-c")}


def is_launcher(program: str) -> bool:
    return os.path.basename(program) in _LAUNCHERS


def past_launchers(argv: Sequence[str], env: Mapping[str, str]) -> Unwrapped:
    """Find the command that is started in the end, and the variables that it gets."""
    words, values, argv0 = list(argv), dict(env), None
    while words and is_launcher(words[0]):
        name = os.path.basename(words.pop(0))
        while words and words[0].startswith("-"):
            option, _, value = words.pop(0).partition("=")
            if option in _LAUNCHERS[name].with_value and words and not value:
                value = words.pop(0)
            if (name, option) in _CLEAR_ENVIRONMENT:
                values.clear()
            elif name == "env" and option in ("-u", "--unset"):
                values.pop(value, None)
            elif name in ("env", "exec") and option in ("-a", "--argv0"):
                argv0 = value
        while name == "env" and words and "=" in words[0]:
            variable, _, value = words.pop(0).partition("=")
            values[variable] = value
        del words[: _LAUNCHERS[name].operands]
    return Unwrapped(words[0] if words else None, values, tuple(words[1:]), argv0)
