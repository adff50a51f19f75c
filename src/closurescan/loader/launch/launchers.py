"""Programs such as env and nice, which start the command that follows their own options."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from closurescan.loader.launch.wrappers import Unwrapped


class _Usage(NamedTuple):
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
            variable, _, values[variable] = words.pop(0).partition("=")
        del words[: _LAUNCHERS[name].operands]
    return Unwrapped(words[0] if words else None, values, tuple(words[1:]), argv0)
