import sys
from dataclasses import replace
from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.help import PlainHelp
from closurescan.cli.options import Db, Json, RunArgument, option
from closurescan.errors import UsageError
from closurescan.history.exchange import exported, parse_run
from closurescan.history.history import History
from closurescan.model.codec import json_text
from closurescan.model.runs import RunInfo
from closurescan.model.text import counted
from closurescan.report.files import write_whole
from closurescan.report.lines import plain
from closurescan.report.runs import history_lines

command = typer.Typer(help="List, prune, export and import recorded runs.", no_args_is_help=True)


@command.command("list", cls=PlainHelp)
def list_runs(db: Db = None, as_json: Json = False) -> None:
    """List the runs, oldest first."""
    with History(db) as history:
        runs = history.runs()
    if as_json:
        output.show_json(runs=runs)
    else:
        output.show(history_lines(runs))


@command.command(cls=PlainHelp)
def prune(
    keep: Annotated[int, option("--keep", metavar="N", min=1, help="Of each series of runs.")],
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Remove all but the newest finished runs, and the unfinished ones that came before."""
    with History(db) as history:
        _tell("removed", history.prune(keep), as_json=as_json)


@command.command(cls=PlainHelp)
def export(
    run: RunArgument = None,
    file: Annotated[
        str | None, option("-o", "--output", metavar="FILE", help="Not stdout.")
    ] = None,
    db: Db = None,
    _as_json: Annotated[bool, option("--json", help="It is JSON in any case.")] = False,
) -> None:
    """Write a run as JSON, for another machine to import."""
    with History(db) as history:
        text = json_text(**exported(history.load(history.find(run))))
    if file:
        write_whole(file, text)
    else:
        output.write(text)


@command.command("import", cls=PlainHelp)
def import_run(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="From export or sweep --json; - for stdin.")
    ],
    label: Annotated[str | None, option("--label", metavar="NAME", help="Rename the run.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Add an exported run, unless it is here already."""
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb") as source:
            run = parse_run(source.read(), file)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    with History(db, create=True) as history:
        added = history.add(replace(run, info=replace(run.info, label=label or run.info.label)))
    if added is None:
        output.say("that run is in the history already, and keeps its label")
    _tell("imported", [added] if added else [], as_json=as_json)


def _tell(verb: str, runs: list[RunInfo], *, as_json: bool) -> None:
    if as_json:
        output.show_json(**{verb: runs})
    else:
        output.show(
            [plain(f"{verb} {counted(len(runs), 'run')}"), *(history_lines(runs) if runs else [])]
        )
