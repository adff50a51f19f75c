import os

from click import option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import (
    against_option,
    db_option,
    json_option,
    run_argument,
    site_url_option,
    web_address,
)
from closurescan.history.history import History
from closurescan.report.addresses import Addresses
from closurescan.report.lines import plain


@subcommand("report", "-o site")
@run_argument
@option("-o", "--output", "folder", metavar="DIR", required=True, help="Where the site goes.")
@against_option
@site_url_option
@option("--source-url", metavar="URL", help="For source links: {revision}, {path}, {line}.")
@db_option
@json_option
def command(
    run: str | None,
    folder: str,
    against: str | None,
    site_url: str | None,
    source_url: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write a static site about a recorded run.

    RUN is a run's label or id; by default it is the latest.
    """
    from closurescan.report.site.pages import pages_of_all
    from closurescan.report.site.publish import publish
    from closurescan.report.site.report import Report

    addresses = Addresses(
        web_address("--site-url", site_url), web_address("--source-url", source_url)
    )
    with History(db) as history:
        before = history.find(against) if against else None
        chosen = history.find(run)
        own = chosen.configuration_name
        # Named configurations share one site, so each is written, from its latest run.
        names = history.configurations() if own else []
        runs = {name: history.latest_of(name) for name in names if name} | {own: chosen}
        reports = {
            name: Report.of_run(
                history, info, before if name == own else None, addresses.within(name)
            )
            for name, info in runs.items()
        }
    front_page = os.path.join(os.path.abspath(folder), "index.html")
    files = publish(folder, pages_of_all(reports))
    if as_json:
        output.show_json(index=front_page, files=files)
    else:
        output.show([plain(front_page)])
