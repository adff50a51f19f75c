"""A finding before it is worded: the failure, and the steps that lead to it."""

import shlex
from dataclasses import dataclass

from closurescan.launch.programs import Launch
from closurescan.model.loading import Failure
from closurescan.model.results import Verdict


@dataclass(frozen=True)
class Reproducer:
    """What to do in order to meet a failure."""

    launch: Launch | None = None  # None for a library that no program loads
    imports: tuple[str, ...] | None = None  # None unless the program is a bare Python
    dlopens: tuple[str, ...] = ()
    then_imports: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    loader: str | None = None

    @property
    def python_code(self) -> str:
        modules = [*(self.imports or ()), *["ctypes"] * bool(self.dlopens)]
        opened = "".join(f'; ctypes.CDLL("{_escaped(file)}")' for file in self.dlopens)
        later = "".join(f"; import {module}" for module in self.then_imports)
        return f"import {', '.join(modules)}{opened}{later}" if modules else "pass"

    def command(self, env: dict[str, str], *, python: str) -> str:
        """For a person to paste into a shell."""
        if self.launch is None:
            words = [self.loader or "ld.so", "--list", *self.dlopens[-1:]]
        elif self.imports is not None:
            words = [python, "-c", self.python_code]
        else:
            words = [self.launch.started]
            env = self.with_plugins_preloaded(env)
        settings = [f"{name}={shlex.quote(value)}" for name, value in env.items()]
        return " ".join([*settings, shlex.join(words)])

    def with_plugins_preloaded(self, env: dict[str, str]) -> dict[str, str]:
        """The nearest that one can come to making a program call dlopen."""
        preloads = filter(None, (env.get("LD_PRELOAD"), *self.dlopens))
        return {**env, "LD_PRELOAD": ":".join(preloads)} if self.dlopens else env


@dataclass(frozen=True)
class Evidence:
    failure: Failure
    severity: Verdict
    steps: Reproducer
    uncertain: str | None = None
    plugin: str | None = None
    workaround: tuple[str, ...] | None = None
    also_affects: tuple[str, ...] = ()
    is_own_import: bool = False  # the steps are just the package's own imports
    confirmed: bool | None = None


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode().replace('"', '\\"')
