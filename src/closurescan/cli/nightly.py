from dataclasses import replace
from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.matrix_options import TokenFile
from closurescan.cli.options import Db, Json, option
from closurescan.history.exchange import diff_document
from closurescan.history.history import History
from closurescan.nightly.config import load_config
from closurescan.report.lines import plain
from closurescan.report.runs import diff_lines


def command(
    file: Annotated[str, typer.Argument(metavar="CONFIG", help="A TOML file.")],
    check: Annotated[bool, option("--check", help="Only check the file.")] = False,
    token_file: TokenFile = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Sweep, diff, report and notify, as one TOML file says."""
    from closurescan.nightly.night import Night, run_night

    config = load_config(file)
    if config.matrix and token_file:
        config = replace(config, matrix=replace(config.matrix, token_file=token_file))
    night = Night()
    if not check:
        with output.progress() as progress, History(db or config.history, create=True) as history:
            night = run_night(config, history, progress)
    if as_json:
        output.show_json(errors=night.errors, **diff_document(night.diff) if night.diff else {})
    else:
        output.show(diff_lines(night.diff) if night.diff else [plain(f"{file} is sound")] * check)
    for error in night.errors:
        output.say(f"error: {error}")
    raise typer.Exit(3 if night.errors else night.diff.exit_status if night.diff else 0)
