import sys
from dataclasses import replace

import click
from click import argument, option

from closurescan.cli import output
from closurescan.cli.command import VERBOSE, subcommand
from closurescan.cli.options import db_option, json_option, number, run_argument, switch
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


@click.group(
    "history",
    params=[VERBOSE],
    epilog="\b\nExample: closurescan history export latest -o baseline.json",
)
def command() -> None:
    """List, prune, export and import recorded runs."""


@subcommand("history list", "--json")
@db_option
@json_option
def list_runs(db: str | None, as_json: bool) -> None:
    """List the runs, oldest first."""
    with History(db) as history:
        runs = history.runs()
    if as_json:
        output.show_json(runs=runs)
    else:
        output.show(history_lines(runs))


@subcommand("history prune", "--keep 30")
@number("--keep", required=True, help="Of each series of runs.")
@switch("--labelled", help="Count and remove those that were labelled by hand too.")
@db_option
@json_option
def prune(keep: int, labelled: bool, db: str | None, as_json: bool) -> None:
    """Remove all but the newest finished runs, and the unfinished ones that came before."""
    with History(db) as history:
        spare = []
        for series in {info.series for info in history.runs()}:
            spare += holding_open_failures(history, series)
        _tell("removed", history.prune(keep, spare=spare, labelled_too=labelled), as_json=as_json)


@subcommand("history export", "latest -o baseline.json")
@run_argument
@option("-o", "--output", "file", metavar="FILE", help="Write it there, and not to stdout.")
@db_option
@option("--json", is_flag=True, expose_value=False, help="It is JSON in any case.")
def export(run: str | None, file: str | None, db: str | None) -> None:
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
@argument("file")
@option("--label", metavar="NAME", help="Rename the run.")
@db_option
@json_option
def import_run(file: str, label: str | None, db: str | None, as_json: bool) -> None:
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


for each in (list_runs, prune, export, import_run):
    command.add_command(each)


def _tell(verb: str, runs: list[RunInfo], *, as_json: bool) -> None:
    if as_json:
        output.show_json(**{verb: runs})
    else:
        output.show(
            [plain(f"{verb} {counted(len(runs), 'run')}"), *(history_lines(runs) if runs else [])]
        )
