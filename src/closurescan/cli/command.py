"""What all commands have in common: groups of options, an example in the help, and --verbose."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from closurescan.cli import output


def _set_verbose(_: click.Context, __: click.Parameter, asked: bool) -> None:
    if asked:
        output.show_log()


VERBOSE = click.Option(
    ["-v", "--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_set_verbose,
    help="Log each subprocess, cache request and verdict.",
)


class Command(click.Command):
    """Its function returns the exit status, or None for 0.

    A group of options is itself a Click command. The function gets what the group's function
    returns, as one argument under the group's key.
    """

    def __init__(
        self, *args: Any, groups: Mapping[str, click.Command] | None = None, **settings: Any
    ) -> None:
        super().__init__(*args, **settings)
        self._groups = groups or {}
        self._own = [*self.params, VERBOSE]
        self.params = [*self._own, *(p for group in self._groups.values() for p in group.params)]

    def invoke(self, ctx: click.Context) -> Any:
        for key, group in self._groups.items():
            values = {each.name: ctx.params.pop(each.name) for each in group.params if each.name}
            ctx.params[key] = ctx.invoke(group, **values)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [p for p in (*self._own, self.get_help_option(ctx)) if isinstance(p, click.Option)]
        sections = {"Options": own} | {g.help or "": g.params for g in self._groups.values()}
        for title, options in sections.items():
            with formatter.section(title.rstrip(".")):
                formatter.write_dl(list(filter(None, (p.get_help_record(ctx) for p in options))))


def subcommand(
    name: str, example: str, **groups: click.Command
) -> Callable[[Callable[..., int | None]], Command]:
    """`example` is what follows the command's name on a typical command line."""
    epilog = f"\b\nExample: closurescan {name} {example}"  # \b stops rewrapping.
    return click.command(name.rpartition(" ")[2], cls=Command, epilog=epilog, groups=groups)
