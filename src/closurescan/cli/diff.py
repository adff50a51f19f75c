from enum import StrEnum

from click import argument

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import choice, db_option, json_option, publish_errors_option
from closurescan.history.diff import Diff
from closurescan.history.exchange import diff_document
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known
from closurescan.history.public import Publisher
from closurescan.report.comment import comment
from closurescan.report.junit import junit
from closurescan.report.runs import diff_lines


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JUNIT = "junit"


format_option = choice("--format", "shape", default=Format.TEXT, help="How to print it.")


@subcommand("diff", "previous latest --format markdown")
@argument("old")
@argument("new")
@format_option
@publish_errors_option
@db_option
@json_option
def command(
    old: str, new: str, shape: Format, publish_errors: bool, db: str | None, as_json: bool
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
