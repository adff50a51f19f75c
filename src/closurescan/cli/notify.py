from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import repeatable, subcommand
from closurescan.cli.matrix_options import MatrixFlags
from closurescan.cli.options import Against, Json, RunName
from closurescan.errors import UsageError
from closurescan.history.history import History
from closurescan.model.runs import RunInfo
from closurescan.model.text import counted
from closurescan.report.lines import plain
from closurescan.report.matrix.notify import Notifier
from closurescan.report.matrix.outbox import Message


@subcommand("notify", "--config nightly.toml --dry-run")
def command(
    matrix: MatrixFlags,
    *,
    run: RunName = None,
    against: Against = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print, and send nothing.")] = False,
    max_pings: Annotated[
        int | None,
        Option("--max-pings", min=0, metavar="N", help="For a message.", show_default="5"),
    ] = None,
    opt_out: Annotated[list[str], repeatable("--opt-out", metavar="USER", help="Never ping them.")],
    as_json: Json = False,
) -> None:
    """Post what changed to Matrix: a summary, and a thread for each new cause.

    RUN is a run's label or id; by default it is the latest.
    """
    settings = matrix.settings
    if len(settings.rooms) > 1 or not (settings.rooms or dry_run):
        raise UsageError("name one room with --room; --route sends causes to others")
    rooms = settings.rooms or ("the room",)
    settings = replace(settings, rooms=rooms, opt_out=(*settings.opt_out, *opt_out))
    if max_pings is not None:
        settings = replace(settings, max_pings=max_pings)
    with History(matrix.db) as history:
        if run:
            runs = [history.find(run, unfinished=True)]
        elif against:  # Only one run can be compared with it.
            runs = _latest_runs(history, [None])
        else:
            runs = _latest_runs(history, history.configurations(matrix.configurations))
        before = history.find(against) if against else None
        notifier = Notifier(matrix.context(history, settings))
        if dry_run:
            _show_preview(notifier.preview(runs, before), as_json)
            return
        messages = notifier.send(runs, before, output.say)
    if as_json:
        output.show_json(sent=True, messages=messages)
    else:
        output.say(f"{counted(len(messages), 'message')} sent")


def _show_preview(messages: list[Message], as_json: bool) -> None:
    if as_json:
        output.show_json(sent=False, messages=messages)
        return
    for message in messages:
        thread = ", in a thread" if message.root else ""
        body = [plain(f"  {line}") for line in message.content["body"].split("\n")]
        output.show([plain(f"to {message.room}{thread}", "bold"), *body])
    output.say(f"{counted(len(messages), 'message')} to send")


def _latest_runs(history: History, configurations: Iterable[str | None]) -> list[RunInfo]:
    """The latest finished run of each, and any later one that failed."""
    failed = history.failed_since(None)
    if failed and not any(info.finished for info in history.runs()):
        return [failed]
    finished = [history.latest_of(name) for name in configurations]
    runs = [*finished, *map(history.failed_since, finished), failed]
    return list({info.id: info for info in runs if info}.values())
