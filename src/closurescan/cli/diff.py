from enum import StrEnum
from typing import Annotated, NoReturn

import typer

from closurescan.cli import output
from closurescan.cli.options import Db, Json, option
from closurescan.history.diff import Diff
from closurescan.history.exchange import diff_document
from closurescan.history.gaps import diff_across_gaps
from closurescan.history.history import History
from closurescan.report.pull_request import junit, markdown
from closurescan.report.runs import diff_lines


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JUNIT = "junit"


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A run's label or id, or 'previous'.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A run's label or id, or 'latest'.")],
    shape: Annotated[Format, option("--format", help="How to print it.")] = Format.TEXT,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Compare two recorded runs. Fails only on what is new or worse."""
    with History(db) as history:
        diff = diff_across_gaps(history, history.find(old), history.load(history.find(new)))
    show_diff(diff, shape, as_json=as_json)


def show_diff(diff: Diff, shape: Format, *, as_json: bool) -> NoReturn:
    if as_json:
        output.show_json(**diff_document(diff))
    elif shape is Format.TEXT:
        output.show(diff_lines(diff))
    else:
        output.write(markdown(diff) if shape is Format.MARKDOWN else junit(diff))
    raise typer.Exit(diff.exit_status)
