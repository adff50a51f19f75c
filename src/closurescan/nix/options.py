"""Which Nix to run, and the flags to pass on to it."""

import os
from dataclasses import dataclass

from closurescan.errors import UsageError

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Confinement:
    """This says how to evaluate a stranger's code."""

    readable: tuple[str, ...]
    flags: tuple[str, ...]
    sandbox: tuple[str, ...]  # the command that Nix is run under, if there is one
    variables: Pairs


@dataclass(frozen=True)
class NixOptions:
    """This holds what the user has asked of Nix."""

    file: str | None = None  # -f
    include: tuple[str, ...] = ()  # -I
    arg: Pairs = ()
    argstr: Pairs = ()
    option: Pairs = ()
    override_input: Pairs = ()
    system: str | None = None
    store: str | None = None
    impure: bool = False
    nix: str | None = None  # the program, its folder, or the prefix above that
    from_cache: tuple[str, ...] = ()
    eval_timeout: int | None = None  # seconds for each attribute
    eval_memory: int = 4096  # MiB for each evaluator of a sweep
    build_timeout: int = 24 * 3600
    sees_insecure: bool = False  # Only a command that builds nothing may set this.
    confinement: Confinement | None = None

    def require_one_system(self) -> None:
        if "," in (self.system or ""):
            raise UsageError("only sweep takes more than one --system")

    @property
    def cache_urls(self) -> list[str]:
        """--from-cache as URLs. Nix would take a bare folder for a store, and make one in it."""
        return list(map(_as_url, self.from_cache))

    @property
    def selecting_flags(self) -> list[str]:
        """The flags with which another command would see the same packages."""
        words = []
        single = [("-f", self.file), ("--system", self.system), ("--store", self.store)]
        for flag, value in single:
            if value:
                words += [flag, value]
        for entry in self.include:
            words += ["-I", entry]
        words += flags("--arg", self.arg) + flags("--argstr", self.argstr)
        words += flags("--override-input", self.override_input)
        if self.impure:
            words.append("--impure")
        return words

    @property
    def string_arguments(self) -> Pairs:
        """--argstr, and `system` too: a package set may take it as an argument alone."""
        given = {name for name, _ in self.arg + self.argstr}
        if self.system and "system" not in given:
            return (*self.argstr, ("system", self.system))
        return self.argstr


def _as_url(cache: str) -> str:
    return f"file://{os.path.abspath(cache)}" if os.path.isdir(cache) else cache


def flags(name: str, pairs: Pairs) -> list[str]:
    return [word for pair in pairs for word in (name, *pair)]
