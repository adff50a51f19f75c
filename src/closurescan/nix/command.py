"""Finds the Nix programs and builds their command lines."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from closurescan import limits
from closurescan.errors import ClosurescanError, UsageError
from closurescan.model.text import clipped, without_colour, without_credentials
from closurescan.nix import subprocesses
from closurescan.nix.configuration import read_settings, shown_settings
from closurescan.nix.options import NixOptions, flags

QUERY_TIMEOUT = 300
_NO_BUILDS = ("--option", "max-jobs", "0", "--option", "builders", "")
_EVALUATING = ("eval", "repl", "flake")
_ERROR_LINE = re.compile(r"^\s*error(?: \(ignored\))?:", re.MULTILINE)
_POSITION_LINE = re.compile(r"\n\s*(?:at [/«<]|\(use '--show-trace'|\d+\|)")


class NixMissingError(ClosurescanError):
    """There is no Nix to run."""


class NixError(ClosurescanError):
    """Nix ran and failed. The message is Nix's own."""


class Nix:
    """Runs Nix's commands with the user's options."""

    def __init__(self, options: NixOptions, *, may_build: bool = False) -> None:
        self.options = options
        self.may_build = may_build

    @cached_property
    def _program(self) -> str | None:
        chosen = self.options.nix
        if chosen is None:
            return shutil.which("nix")
        for candidate in (chosen, f"{chosen}/nix", f"{chosen}/bin/nix"):
            if found := shutil.which(candidate):
                return os.path.abspath(found)
        raise UsageError(f"--nix {chosen}: there is no nix program there")

    @property
    def available(self) -> bool:
        return self._program is not None

    def argv(self, tool: str, *arguments: str) -> list[str]:
        """A command line for `nix` or `nix-store`, with the user's settings."""
        if self._program is None:
            raise NixMissingError("nix is not on PATH: install Nix, or name it with --nix PATH")
        program = self._program if tool == "nix" else _beside(self._program, tool)
        settings = ["--extra-experimental-features", "nix-command flakes"]
        if self.options.store:
            settings += ["--store", self.options.store]
        settings += flags("--option", self.options.option)
        if not self.may_build:  # Later settings win, so --option cannot turn building on.
            settings += _NO_BUILDS
        return [program, *settings, *arguments]

    @cached_property
    def system(self) -> str:
        return self.options.system or self.run(
            "nix", "eval", "--impure", "--raw", "--expr", "builtins.currentSystem"
        )

    def evaluation_timeout(self, default: int) -> int:
        """An evaluation that may build what it imports takes as long as a build."""
        if self.options.eval_timeout:
            return self.options.eval_timeout
        return self.options.build_timeout if self.may_build else default

    def execute(self, tool: str, *arguments: str, **settings: Any) -> subprocesses.Completed:
        """Run it, with the settings that `subprocesses.run` takes, and let it fail."""
        argv, confinement = self.argv(tool, *arguments), self.options.confinement
        if confinement is None or arguments[0] not in _EVALUATING:
            env = subprocesses.clean_environment()
            if self.options.sees_insecure:
                env["NIXPKGS_ALLOW_INSECURE"] = "1"
            return subprocesses.run(argv, env=env, **settings)
        argv += confinement.flags
        return subprocesses.run(
            argv, env=dict(confinement.variables), wrapper=confinement.sandbox, **settings
        )

    def run(
        self, tool: str, *arguments: str, timeout: float = QUERY_TIMEOUT, **settings: Any
    ) -> str:
        done = self.execute(tool, *arguments, timeout=timeout, **settings)
        if done.status:
            raise NixError(error_message(done.stderr, done.status))
        return done.stdout

    def json(self, *arguments: str, **settings: Any) -> Any:
        try:
            return json.loads(self.run("nix", *arguments, **settings))
        except ValueError:
            raise NixError(f"nix {arguments[0]} did not print JSON") from None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Nix's configuration, with every file and variable that it reads applied."""
        if not self.available:
            return read_settings(self.options.option)
        settings = shown_settings(self.json("show-config", "--json"))
        # With no network, `nix` turns this off by itself, although a file:// cache still works.
        if not settings["substitute"] and read_settings(self.options.option)["substitute"]:
            local = [url for url in settings["substituters"] if url.startswith(("file:", "/"))]
            settings |= {"substitute": True, "substituters": local}
        return settings


def _beside(program: str, tool: str) -> str:
    for neighbour in (program, os.path.realpath(program)):
        if found := shutil.which(os.path.join(os.path.dirname(neighbour), tool)):
            return found
    return shutil.which(tool) or tool


def error_message(stderr: str, status: int = 1) -> str:
    """The last error that Nix printed, on one line and without its trace."""
    text = without_colour(stderr)
    if starts := list(_ERROR_LINE.finditer(text)):
        last = text[starts[-1].end() :]
        text = _POSITION_LINE.split(last, maxsplit=1)[0]
        # Other messages name what they are about, and are grouped by their text.
        place = re.search(r"\bat (/.*?:\d+):\d+", last[len(text) :])
        if place and "syntax error" in text:
            text += f" at {place[1]}"
    elif status < 0:
        return f"nix was killed by signal {-status}"
    else:
        text = text.strip().rpartition("\n")[2]
    text = without_credentials(" ".join(text.split()))
    return clipped(text, limits.ERROR_CHARACTERS) or f"nix ended with status {status}"


def error_position(stderr: str) -> str | None:
    """The innermost place in a file that Nix's error names."""
    places = re.findall(r"(?m)^\s*at (/.*?:\d+):\d+:?$", without_colour(stderr))
    return places[-1] if places else None


def batches(items: Sequence[str], size: int = 2000) -> list[Sequence[str]]:
    """Few enough words at a time for one command line."""
    return [items[start : start + size] for start in range(0, len(items), size)]
