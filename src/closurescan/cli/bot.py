from dataclasses import replace
from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.matrix_options import MatrixFlags
from closurescan.cli.options import Json
from closurescan.errors import UsageError
from closurescan.history.history import History
from closurescan.model.text import counted


@subcommand("bot", "--config nightly.toml")
def command(
    matrix: MatrixFlags,
    *,
    mute_power_level: Annotated[
        int | None,
        Option("--mute-power-level", metavar="N", help="Needed to mute.", show_default="50"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer questions in Matrix rooms from the history, until stopped."""
    from closurescan.report.matrix.bot import Bot
    from closurescan.report.matrix.client import Client
    from closurescan.report.matrix.commands import Commands

    settings = matrix.settings
    if not settings.rooms:
        raise UsageError("name a room with --room, or with matrix.room in the --config file")
    if mute_power_level is not None:
        settings = replace(settings, mute_power_level=mute_power_level)
    with Client(settings, "bot", output.say) as client, History(matrix.db, create=True) as history:
        context = matrix.context(history, settings)
        bot = Bot(client, context, Commands(context, matrix.configurations), output.say)

        def announce() -> None:
            if as_json:
                output.show_json(listening=bot.rooms)
            output.say(f"listening in {counted(len(bot.rooms), 'room')}")

        bot.run(announce)
