from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.matrix_options import TokenFile
from closurescan.cli.night_config import load_config
from closurescan.cli.options import Db, Json, NoRun, PublishErrors
from closurescan.history.exchange import diff_document
from closurescan.history.history import History
from closurescan.history.nights import Nights
from closurescan.history.public import Publisher
from closurescan.report.lines import plain
from closurescan.report.runs import diff_lines


@subcommand("nightly", "nightly.toml")
def command(
    *,
    file: Annotated[str, Argument(metavar="CONFIG")],
    check: Annotated[bool, Option("--check", help="Only check the file.")] = False,
    exit_zero: Annotated[
        bool, Option("--exit-zero", help="Fail only if a step does, whatever is found.")
    ] = False,
    no_run: NoRun = False,
    publish_errors: PublishErrors = False,
    token_file: TokenFile = None,
    db: Db = None,
    as_json: Json = False,
) -> int:
    """Sweep, diff, report and notify, as the TOML file CONFIG says."""
    from closurescan.cli.night_steps import Night, run_night

    config = load_config(file)
    if config.matrix and token_file:
        config = replace(config, matrix=replace(config.matrix, token_file=token_file))
    if no_run:
        config = replace(config, options=replace(config.options, run=False))
    if publish_errors:
        config = replace(config, publisher=Publisher(publishes_errors=True))
    night = Night()
    if not check:
        with output.progress() as progress, History(db or config.history, create=True) as history:
            night = run_night(config, history, progress)
    if as_json:
        documents = {name: diff_document(diff) for name, diff in night.diffs.items()}
        named = {name: document for name, document in documents.items() if name}
        output.show_json(errors=night.errors, **documents.get(None, {}), configurations=named)
    elif check:
        output.show([plain(f"{file} is sound")])
    else:
        for diff in night.diffs.values():
            output.show(diff_lines(diff))
    for error in night.errors:
        output.say(f"error: {error}")
    if reported := night.reported_runs(exit_zero=exit_zero):
        with History(db or config.history) as history:
            for run in reported:
                Nights(history).mark_reported(run)
    if exit_zero and not night.errors:
        return 0
    return night.exit_status
