"""What all commands have in common: groups of options, an example in the help, and --verbose."""

import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, get_args

from typer import Option, Typer
from typer.core import TyperCommand, TyperOption

from closurescan.cli import output
from closurescan.errors import UsageError

Function = Callable[..., Any]
_JOINT = "\0"  # No word of a command line can hold it.


def common_options(
    *,
    verbose: Annotated[
        bool, Option("-v", "--verbose", help="Log each subprocess, cache request and verdict.")
    ] = False,
) -> None:
    if verbose:
        output.show_log()


class Command(TyperCommand):
    """Lets an option take two words again and again, as Nix's `--arg NAME VALUE` does.

    nixpkgs' Typer has no such options, so each pair goes through it as one word.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        counts = value_counts(self)
        rest, words = list(args), []
        while rest and rest[0] != "--":
            word = rest.pop(0)
            flag, has_value, value = word.partition("=")
            if has_value and counts.get(flag) == 2:
                word, rest = flag, [value, *rest]
            count = counts.get(word, 0)
            values, rest = rest[:count], rest[count:]
            if count == 2 and len(values) < 2 and not ctx.resilient_parsing:
                raise UsageError(f"Option '{word}' requires 2 arguments.")
            words.append(word)
            if values:
                words.append(_JOINT.join(values))
        return super().parse_args(ctx, [*words, *rest])


def value_counts(command: Any) -> dict[str, int]:
    """Say how many words follow each flag: as many as its metavar has."""
    counts: dict[str, int] = {}
    for option in command.params:
        if isinstance(option, TyperOption) and not option.is_flag:
            counts |= dict.fromkeys(option.opts, len((option.metavar or "VALUE").split()))
    return counts


def repeatable(*flags: str, **settings: Any) -> Any:
    """Declare an option that may be given any number of times."""
    return Option(*flags, default_factory=list, **{"show_default": False, **settings})


def pairs_in(words: Sequence[str]) -> tuple[tuple[str, str], ...]:
    parts = (word.partition(_JOINT) for word in words)
    return tuple((name, value) for name, _, value in parts)


def subcommand(name: str, example: str) -> Callable[[Function], Typer]:
    """Make a command of a function that returns the exit status, or None for 0.

    `example` is what follows the command's name on a typical command line. A parameter of the type
    `Annotated[Result, group]` stands for all the options of the function `group`, and gets its result.
    """

    def make(function: Function) -> Typer:
        parameters: list[inspect.Parameter] = []
        groups: dict[str, Function] = {}
        for parameter in parameters_of(function):
            _, declaration = get_args(parameter.annotation)
            if inspect.isfunction(declaration):
                groups[parameter.name] = declaration
            else:
                parameters.append(parameter)
        parameters += parameters_of(common_options)
        for group in groups.values():
            title = (group.__doc__ or "").rstrip(".")
            parameters += [_in_panel(each, title) for each in parameters_of(group)]

        def run(**given: Any) -> Any:
            common_options(verbose=given.pop("verbose"))
            results = {}
            for key, group in groups.items():
                results[key] = group(**{p.name: given.pop(p.name) for p in parameters_of(group)})
            return function(**given, **results)

        declare(run, parameters, function.__doc__)
        app = Typer(add_completion=False)
        epilog = f"Example: closurescan {name} {example}"
        app.command(name.rpartition(" ")[2], cls=Command, epilog=epilog)(run)
        return app

    return make


def parameters_of(function: Function) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]


def declare(function: Any, parameters: Iterable[inspect.Parameter], text: str | None) -> None:
    """Give a function the signature and the help from which Typer makes a command."""
    function.__signature__ = signature = inspect.Signature(list(parameters))
    function.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    function.__doc__ = text


def _in_panel(parameter: inspect.Parameter, title: str) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    option = copy.copy(option)
    option.rich_help_panel = title
    return parameter.replace(annotation=Annotated[kind, option])
