import os
from typing import Annotated

from closurescan.cli import output
from closurescan.cli.options import Against, Db, Json, RunArgument, SiteUrl, option, web_address
from closurescan.history.history import History
from closurescan.report.addresses import Addresses
from closurescan.report.lines import plain


def command(
    folder: Annotated[str, option("-o", "--output", metavar="DIR", help="Where the site goes.")],
    run: RunArgument = None,
    against: Against = None,
    site_url: SiteUrl = None,
    source_url: Annotated[
        str | None,
        option("--source-url", metavar="URL", help="For source links: {revision}, {path}, {line}."),
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write a static site about a recorded run."""
    from closurescan.report.site.pages import Report, pages_of_all
    from closurescan.report.site.publish import publish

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
            name: Report.from_history(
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
