import sys
from dataclasses import replace
from typing import Annotated

from typer import Argument, Option, Typer

from closurescan.cli import output
from closurescan.cli.command import common_options, subcommand
from closurescan.cli.options import Db, Json, RunName
from closurescan.errors import UsageError
from closurescan.history.exchange import exported, parse_run
from closurescan.history.history import History
from closurescan.history.last_known import holding_open_failures
from closurescan.model.codec import json_text
from closurescan.model.runs import RunInfo
from closurescan.model.text import counted
from closurescan.report.files import write_whole
from closurescan.report.lines import plain
from closurescan.report.runs import history_lines


@subcommand("history list", "--json")
def list_runs(*, db: Db = None, as_json: Json = False) -> None:
    """List the runs, oldest first."""
    with History(db) as history:
        runs = history.runs()
    if as_json:
        output.show_json(runs=runs)
    else:
        output.show(history_lines(runs))


@subcommand("history prune", "--keep 30")
def prune(
    *,
    keep: Annotated[int, Option("--keep", min=1, metavar="N", help="Of each series of runs.")],
    labelled: Annotated[
        bool, Option("--labelled", help="Count and remove those that were labelled by hand too.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Remove all but the newest finished runs, and the unfinished ones that came before."""
    with History(db) as history:
        spare = []
        for series in {info.series for info in history.runs()}:
            spare += holding_open_failures(history, series)
        _tell("removed", history.prune(keep, spare=spare, labelled_too=labelled), as_json=as_json)


@subcommand("history export", "latest -o baseline.json")
def export(
    *,
    run: RunName = None,
    file: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write it there, and not to stdout."),
    ] = None,
    db: Db = None,
    as_json: Annotated[bool, Option("--json", help="It is JSON in any case.")] = False,
) -> None:
    """Write a run as JSON, for another machine to import.

    RUN is a run's label or id; by default it is the latest.
    """
    with History(db) as history:
        text = json_text(**exported(history.load(history.find(run))))
    if file:
        write_whole(file, text)
    else:
        output.write(text)


@subcommand("history import", "baseline.json --label baseline")
def import_run(
    *,
    file: Annotated[str, Argument()],
    label: Annotated[str | None, Option("--label", metavar="NAME", help="Rename the run.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Add an exported run, unless it is here already.

    FILE comes from `history export` or `sweep --json`; - is standard input.
    """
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
        return
    output.show([plain(f"{verb} {counted(len(runs), 'run')}")])
    if runs:
        output.show(history_lines(runs))


command = Typer(
    name="history",
    help="List, prune, export and import recorded runs.",
    epilog="Example: closurescan history export latest -o baseline.json",
    add_completion=False,
    suggest_commands=False,  # Click does that too.
)
command.callback()(common_options)
for each in (list_runs, prune, export, import_run):
    command.add_typer(each)
