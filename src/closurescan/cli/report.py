import os

from click import option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import (
    against_option,
    db_option,
    json_option,
    publish_errors_option,
    run_argument,
    site_url_option,
    web_address,
)
from closurescan.history.history import History
from closurescan.history.public import Publisher
from closurescan.report.addresses import Addresses
from closurescan.report.lines import plain


@subcommand("report", "-o site")
@run_argument
@option("-o", "--output", "folder", metavar="DIR", required=True, help="Where the site goes.")
@against_option
@site_url_option
@option("--source-url", metavar="URL", help="For source links: {revision}, {path}, {line}.")
@publish_errors_option
@db_option
@json_option
def command(
    run: str | None,
    folder: str,
    against: str | None,
    site_url: str | None,
    source_url: str | None,
    publish_errors: bool,
    db: str | None,
    as_json: bool,
) -> None:
    """Write a static site about a recorded run.

    RUN is a run's label or id; by default it is the latest.
    """
    from closurescan.report.site.pages import pages_of_all
    from closurescan.report.site.publish import publish, published_in
    from closurescan.report.site.report import Report, reported_diff

    addresses = Addresses(
        web_address("--site-url", site_url), web_address("--source-url", source_url)
    )
    publisher = Publisher(publish_errors)
    with History(db) as history:
        before = history.find(against) if against else None
        chosen = history.find(run)
        own = chosen.configuration_name
        # Named configurations share one site, so each is written, from its latest run.
        names = history.configurations() if own else []
        runs = {name: history.latest_of(name) for name in names if name} | {own: chosen}
        reports = {}
        for name, info in runs.items():
            diff = reported_diff(history, info, before if name == own else None)
            reports[name] = Report.of(history, info.series, diff, addresses.within(name), publisher)
    front_page = os.path.join(os.path.abspath(folder), "index.html")
    files = publish(folder, pages_of_all(reports, published_in(folder)))
    if as_json:
        output.show_json(index=front_page, files=files)
    else:
        output.show([plain(front_page)])
