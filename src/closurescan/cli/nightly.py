from dataclasses import replace
from typing import Annotated

import typer

from closurescan.cli import output
from closurescan.cli.matrix_options import TokenFile
from closurescan.cli.options import Db, Json, NoRun, option
from closurescan.history.exchange import diff_document
from closurescan.history.history import History
from closurescan.nightly.config import load_config
from closurescan.report.lines import plain
from closurescan.report.runs import diff_lines


def command(
    file: Annotated[str, typer.Argument(metavar="CONFIG", help="A TOML file.")],
    check: Annotated[bool, option("--check", help="Only check the file.")] = False,
    exit_zero: Annotated[
        bool, option("--exit-zero", help="Fail only if a step does, whatever is found.")
    ] = False,
    no_run: NoRun = False,
    token_file: TokenFile = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Sweep, diff, report and notify, as one TOML file says."""
    from closurescan.nightly.night import Night, run_night

    config = load_config(file)
    if config.matrix and token_file:
        config = replace(config, matrix=replace(config.matrix, token_file=token_file))
    if no_run:
        config = replace(config, options=replace(config.options, run=False))
    night = Night()
    if not check:
        with output.progress() as progress, History(db or config.history, create=True) as history:
            night = run_night(config, history, progress)
    if as_json:
        documents = {name: diff_document(diff) for name, diff in night.diffs.items()}
        named = {name: document for name, document in documents.items() if name}
        output.show_json(errors=night.errors, **documents.get(None, {}), configurations=named)
    else:
        output.show([plain(f"{file} is sound")] * check)
        output.show(line for diff in night.diffs.values() for line in diff_lines(diff))
    for error in night.errors:
        output.say(f"error: {error}")
    raise typer.Exit(0 if exit_zero and not night.errors else night.exit_status)
