"""Picks the command that a command line asks for, and runs it."""

import difflib
import os
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from closurescan import __version__
from closurescan.cli.command import value_counts
from closurescan.errors import ClosurescanError, UsageError

COMMANDS = (
    "scan", "forecast", "review", "fix", "graph", "trace", "explain", "sweep", "diff", "history",
    "bisect", "report", "check", "nightly", "notify", "bot", "portability", "inspect",
)  # fmt: skip
_DEFAULT = "scan"


# Typer does not export the class, and its newer releases have their own copy of Click.
_MISUSE: Any = typer.BadParameter.__base__


class _Program(TyperGroup):
    """Loads only the command that is asked for, which keeps start-up short."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        return _load(cmd_name)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own_flags = {flag for option in self.get_params(ctx) for flag in option.opts}
        if args and args[0].partition("=")[0] not in own_flags:
            args = command_first(args)
        return super().parse_args(ctx, args)


@cache
def _load(name: str) -> Any:
    return typer.main.get_command(import_module(f"closurescan.cli.{name}").command)


def command_first(words: list[str]) -> list[str]:
    """As with Nix, flags may come before the command. Without a command, it is a scan."""
    for place, word in enumerate(words):
        if word in COMMANDS and _are_whole_flags(words[:place], _load(word)):
            return [word, *words[:place], *words[place + 1 :]]
    return [_DEFAULT, *words]


def _are_whole_flags(words: list[str], command: Any) -> bool:
    """Whether these words are flags with all their values, and nothing else."""
    values_of = value_counts(command)
    place = 0
    while place < len(words) and words[place].startswith("-") and words[place] != "--":
        place += 1 + values_of.get(words[place], 0)
    return place == len(words)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"closurescan {__version__}")
        raise typer.Exit


app = typer.Typer(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback()
def program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Find the imports and libraries of Nix packages that will fail to load.

    Without a command it scans: closurescan python3Packages.torchvision

    Exit status: 0 nothing found, 1 something broken or at risk, 2 bad usage, 3 something unknown,
    70 a bug in closurescan.
    """


def run(argv: list[str]) -> int:
    """Return the exit status. Errors are ours to print, each in one line."""
    command = typer.main.get_command(app)
    is_idle = not argv and "_CLOSURESCAN_COMPLETE" not in os.environ
    try:
        status = command.main(argv or ["--help"], "closurescan", standalone_mode=False)
        return UsageError.exit_status if is_idle else int(status or 0)
    except _MISUSE as error:
        failure: ClosurescanError = UsageError(" ".join(error.format_message().split()))
    except ClosurescanError as error:
        failure = error
    if meant := _command_resembling(argv[0]):
        raise UsageError(f"did you mean {meant}? As a package, {argv[0]} fails: {failure}")
    raise failure


def _command_resembling(word: str) -> str | None:
    if word in COMMANDS or not word.isalpha() or os.path.lexists(word):
        return None
    return next(iter(difflib.get_close_matches(word.lower(), COMMANDS, n=1, cutoff=0.75)), None)
