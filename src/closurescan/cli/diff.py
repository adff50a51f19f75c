from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Db, Json, PublishErrors
from closurescan.history.diff import Diff
from closurescan.history.exchange import diff_document
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known
from closurescan.history.public import Publisher
from closurescan.report.comment import comment
from closurescan.report.junit import junit
from closurescan.report.runs import diff_lines


class Format(StrEnum):
    """How a diff is printed."""

    TEXT = "text"
    MARKDOWN = "markdown"
    JUNIT = "junit"


FormatOption = Annotated[Format, Option("--format", help="How to print it.")]


@subcommand("diff", "previous latest --format markdown")
def command(
    *,
    old: Annotated[str, Argument()],
    new: Annotated[str, Argument()],
    shape: FormatOption = Format.TEXT,
    publish_errors: PublishErrors = False,
    db: Db = None,
    as_json: Json = False,
) -> int:
    """Compare two recorded runs. Fails only on what is new or worse.

    OLD and NEW are each a run's label or id, or 'previous' or 'latest'.
    """
    with History(db) as history:
        diff = diff_with_last_known(history, history.find(old), history.load(history.find(new)))
    return show_diff(diff, shape, Publisher(publish_errors), as_json=as_json)


def show_diff(diff: Diff, shape: Format, publisher: Publisher, *, as_json: bool) -> int:
    if as_json:
        output.show_json(**diff_document(diff))
    elif shape is Format.TEXT:
        output.show(diff_lines(diff))
    elif shape is Format.MARKDOWN:
        output.write(comment(publisher.diff(diff)))
    else:
        output.write(junit(publisher.diff(diff)))
    return diff.exit_status
