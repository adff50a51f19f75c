from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

from typer import Option, Typer

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.matrix_options import MatrixOptions, matrix_options
from closurescan.cli.options import (
    Against,
    Json,
    RunName,
)
from closurescan.errors import UsageError
from closurescan.history.history import History
from closurescan.model.runs import RunInfo
from closurescan.model.text import counted
from closurescan.report.lines import plain
from closurescan.report.matrix.notify import Notifier

app = Typer(add_completion=False)


@subcommand(app, "notify", "--config nightly.toml --dry-run", matrix=matrix_options)
def command(
    matrix: MatrixOptions,
    *,
    run: RunName = None,
    against: Against = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print, and send nothing.")] = False,
    max_pings: Annotated[
        int | None,
        Option("--max-pings", min=0, metavar="N", help="For a message.", show_default="5"),
    ] = None,
    opt_out: Annotated[
        list[str],
        Option(
            "--opt-out",
            metavar="USER",
            help="Never ping them.",
            default_factory=list,
            show_default=False,
        ),
    ],
    as_json: Json = False,
) -> None:
    """Post what changed to Matrix: a summary, and a thread for each new cause.

    RUN is a run's label or id; by default it is the latest.
    """
    settings = matrix.settings
    if len(settings.rooms) > 1 or not (settings.rooms or dry_run):
        raise UsageError("name one room with --room; --route sends causes to others")
    settings = replace(
        settings,
        rooms=settings.rooms or ("the room",),
        max_pings=settings.max_pings if max_pings is None else max_pings,
        opt_out=(*settings.opt_out, *opt_out),
    )
    with History(matrix.db) as history:
        names = [None] if against else history.configurations(matrix.configurations)
        runs = [history.find(run, unfinished=True)] if run else _latest_runs(history, names)
        before = history.find(against) if against else None
        notifier = Notifier(history, settings, matrix.addresses, matrix.publisher)
        messages = (
            notifier.preview(runs, before) if dry_run else notifier.send(runs, before, output.say)
        )
    if as_json:
        output.show_json(sent=not dry_run, messages=messages)
        return
    for message in messages if dry_run else ():
        heading = plain(f"to {message.room}" + ", in a thread" * bool(message.root), "bold")
        output.show(
            [heading, *(plain(f"  {line}") for line in message.content["body"].split("\n"))]
        )
    output.say(f"{counted(len(messages), 'message')} {'to send' if dry_run else 'sent'}")


def _latest_runs(history: History, configurations: Iterable[str | None]) -> list[RunInfo]:
    """The latest finished run of each, and any later one that failed."""
    failed = history.failed_since(None)
    if failed and not any(info.finished for info in history.runs()):
        return [failed]
    finished = [history.latest_of(name) for name in configurations]
    runs = [*finished, *map(history.failed_since, finished), failed]
    return list({info.id: info for info in runs if info}.values())
