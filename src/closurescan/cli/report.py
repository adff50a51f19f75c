import os
from typing import Annotated

from typer import Option

from closurescan.cli import output
from closurescan.cli.command import subcommand
from closurescan.cli.options import Against, Db, Json, PublishErrors, RunName, SiteUrl, web_address
from closurescan.history.history import History
from closurescan.history.nights import Nights
from closurescan.history.public import Publisher
from closurescan.model.runs import RunInfo
from closurescan.report.addresses import Addresses
from closurescan.report.lines import plain


@subcommand("report", "-o site")
def command(
    *,
    run: RunName = None,
    folder: Annotated[str, Option("-o", "--output", metavar="DIR", help="Where the site goes.")],
    against: Against = None,
    site_url: SiteUrl = None,
    source_url: Annotated[
        str | None,
        Option("--source-url", metavar="URL", help="For source links: {revision}, {path}, {line}."),
    ] = None,
    publish_errors: PublishErrors = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a static site about a recorded run.

    RUN is a run's label or id; by default it is the latest.
    """
    from closurescan.report.site.pages import write_site
    from closurescan.report.site.report import Report

    addresses = Addresses(
        web_address("--site-url", site_url), web_address("--source-url", source_url)
    )
    publisher = Publisher(publish_errors)
    with History(db) as history:
        before = history.find(against) if against else None
        chosen = history.find(run)
        runs: dict[str | None, RunInfo] = {}
        if chosen.configuration_name:
            # Named configurations share one site, so each is written, from its latest run.
            runs = {name: history.latest_of(name) for name in history.configurations() if name}
        runs[chosen.configuration_name] = chosen
        reports = {}
        for name, info in runs.items():
            diff = Nights(history).diff_to_report(info, before if info is chosen else None)
            reports[name] = Report.of(history, info.series, diff, addresses.within(name), publisher)
    front_page = os.path.join(os.path.abspath(folder), "index.html")
    files = write_site(folder, reports)
    if as_json:
        output.show_json(index=front_page, files=files)
    else:
        output.show([plain(front_page)])
