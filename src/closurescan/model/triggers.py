"""What sets a failure off, in a form that can be run."""

import shlex
from dataclasses import dataclass, field, replace
from enum import StrEnum


class Action(StrEnum):
    """What a trigger has its program do."""

    IMPORT = "import"
    START = "start"
    OPEN = "open"


@dataclass(frozen=True)
class Trigger:
    """A trigger has `program` import modules, start, or open a library."""

    action: Action
    program: str  # a Python, a program of the package's, or a loader
    imports: tuple[str, ...] = ()
    opens: tuple[str, ...] = ()  # libraries, opened after `imports`
    then_imports: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict, hash=False)
    sites: tuple[str, ...] = ()  # the first folders of packages on Python's path
    arguments: tuple[str, ...] = ()  # of a program that is started

    @property
    def python_code(self) -> str:
        modules = list(self.imports)
        if self.opens:
            modules.append("ctypes")
        opened = "".join(f'; ctypes.CDLL("{_escaped(file)}")' for file in self.opens)
        later = "".join(f"; import {module}" for module in self.then_imports)
        return f"import {', '.join(modules)}{opened}{later}" if modules else "pass"

    @property
    def argv(self) -> list[str]:
        if self.action is Action.IMPORT:
            return [self.program, "-c", self.python_code]
        if self.action is Action.OPEN:
            return [self.program, "--list", *self.opens[-1:]]
        return [self.program, *self.arguments]

    @property
    def variables(self) -> dict[str, str]:
        """Preloading a library is the nearest that one can come to making a program open it."""
        if self.action is not Action.START or not self.opens:
            return self.env
        preloads = filter(None, (self.env.get("LD_PRELOAD"), *self.opens))
        return {**self.env, "LD_PRELOAD": ":".join(preloads)}

    @property
    def shell_line(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        return " ".join([*settings, shlex.join(self.argv)])

    def with_any_python(self) -> "Trigger":
        """Leave the choice of Python to the reader, who has one with the package in it."""
        return replace(self, program="python") if self.action is Action.IMPORT else self

    def without_bytecode(self) -> "Trigger":
        """For root, and in a single-user store, Python could write its bytecode into the store."""
        return replace(self, env={**self.env, "PYTHONDONTWRITEBYTECODE": "1"})


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode().replace('"', '\\"')
