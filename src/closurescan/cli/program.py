"""Picks the command that a command line asks for, and runs it."""

import difflib
import os
from importlib import import_module

import click

from closurescan import __version__
from closurescan.cli import completion
from closurescan.errors import ClosurescanError, UsageError

COMMANDS = (
    "scan", "forecast", "review", "fix", "graph", "trace", "explain", "sweep", "diff", "history",
    "bisect", "report", "check", "nightly", "notify", "bot", "portability", "inspect",
)  # fmt: skip
_DEFAULT = "scan"


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_flags = {flag for option in self.get_params(ctx) for flag in option.opts}
        is_about_the_program = not args or args[0].partition("=")[0] in own_flags
        return super().parse_args(ctx, args if is_about_the_program else command_first(args))


def _load(name: str) -> click.Command:
    """Loading only the command that is asked for keeps start-up short."""
    command: click.Command = import_module(f"closurescan.cli.{name}").command
    return command


def command_first(words: list[str]) -> list[str]:
    """As with Nix, flags may come before the command. Without a command, it is a scan."""
    for place, word in enumerate(words):
        if word in COMMANDS and _are_whole_flags(words[:place], _load(word)):
            return [word, *words[:place], *words[place + 1 :]]
    return [_DEFAULT, *words]


def _are_whole_flags(words: list[str], command: click.Command) -> bool:
    """Whether these words are flags with all their values, and nothing else."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    values_of = {flag: each.nargs for each in options if not each.is_flag for flag in each.opts}
    place = 0
    while place < len(words) and words[place].startswith("-") and words[place] != "--":
        place += 1 + values_of.get(words[place], 0)
    return place == len(words)


@click.group(
    "closurescan",
    cls=_Program,
    params=completion.OPTIONS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="closurescan %(version)s")
def program() -> None:
    """Find the imports and libraries of Nix packages that will fail to load.

    Without a command it scans: closurescan python3Packages.torchvision

    Exit status: 0 nothing found, 1 something broken or at risk, 2 bad usage, 3 something unknown,
    70 a bug in closurescan.
    """


def run(argv: list[str]) -> int:
    """Return the exit status. Click's own `main` would give Ctrl-C the status of a finding."""
    if completion.is_asked_for():
        return completion.answer(program)
    try:
        with program.make_context(program.name, list(argv)) as context:
            status: int | None = program.invoke(context)
        return status or 0
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        message = error.format_message()
        if error.ctx and message == error.ctx.get_help():  # Nothing at all was asked for.
            click.echo(message, err=True)
            return error.exit_code
        failure: ClosurescanError = UsageError(" ".join(message.split()))
    except ClosurescanError as error:
        failure = error
    if meant := _command_resembling(argv[0]):
        raise UsageError(f"did you mean {meant}? As a package, {argv[0]} fails: {failure}")
    raise failure


def _command_resembling(word: str) -> str | None:
    if word in COMMANDS or not word.isalpha() or os.path.lexists(word):
        return None
    return next(iter(difflib.get_close_matches(word.lower(), COMMANDS, n=1, cutoff=0.75)), None)
