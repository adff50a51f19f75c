"""What a wrapper does, and how to read that from one of nixpkgs' binary wrappers."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_ARITY = {
    "--set": 2, "--set-default": 2, "--unset": 1, "--prefix": 3, "--suffix": 3, "--chdir": 1,
    "--add-flags": 1, "--add-flag": 1, "--append-flags": 1, "--append-flag": 1, "--argv0": 1,
    "--inherit-argv0": 0, "--resolve-argv0": 0,
}  # fmt: skip


class Unwrapped(NamedTuple):
    """What a wrapper starts, and with which variables."""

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
            case "--prefix" | "--suffix":
                variable, separator, value = given
                parts = [value, *filter(None, [values.get(variable)])]
                values[variable] = separator.join(parts if option == "--prefix" else parts[::-1])
            case "--add-flags" | "--add-flag":
                before += given[0].split() if option.endswith("s") else given
            case "--append-flags" | "--append-flag":
                after += given[0].split() if option.endswith("s") else given
            case "--argv0":
                name = given[0]
            case "--inherit-argv0":
                name = argv0
    return Unwrapped(target, values, (*before, *arguments, *after), name)
