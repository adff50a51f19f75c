"""The site's pages, from a run and what is known of the nights before it."""

import uuid
from collections.abc import Iterator, Mapping
from functools import partial

import jinja2
from markupsafe import Markup

from closurescan.history.diff import Diff
from closurescan.history.exchange import diff_document, exported
from closurescan.history.exposures import count_outlooks, exposures_by_id
from closurescan.model.codec import json_text
from closurescan.model.runs import attribute_of
from closurescan.report.addresses import cause_page, package_page
from closurescan.report.site.feed import entries_of
from closurescan.report.site.lists import search_data, tabs_of
from closurescan.report.site.rendering import FIRST_ROWS, environment_for, render
from closurescan.report.site.report import Report
from closurescan.report.site.roles import Roles

_MOST_DATA_IN_THE_PAGE = 200_000


def pages_of_all(reports: Mapping[str | None, Report]) -> Iterator[tuple[str, str]]:
    """Make one site of several named configurations, each in a folder of its own."""
    named = {name: report for name, report in reports.items() if name}
    for name, report in reports.items():
        pages = pages_of(report, named)
        yield from ((f"{name}/{page}" if name else page, text) for page, text in pages)
    if named:
        overview = environment_for(Report(None), {})
        yield "index.html", render(overview, "overview.html.jinja", root="", reports=named)


def pages_of(
    report: Report, configurations: Mapping[str, Report] = {}
) -> Iterator[tuple[str, str]]:
    """`configurations` are all that share the site."""
    environment = environment_for(report, configurations)
    if report.diff:
        yield from _pages_of_run(report, report.diff, environment)
    else:
        yield "index.html", render(environment, "empty.html.jinja", root="")
    if latest := report.failed or (report.private_diff and report.private_diff.new.info):
        values = {
            "series": latest.named_subject,
            "latest": report.privacy.info(latest),
            "urn": _urn,
        }
        entries = entries_of(report.timeline, report.diff)
        yield "feed.xml", render(environment, "feed.xml.jinja", entries=entries, **values)


def _pages_of_run(
    report: Report, diff: Diff, environment: jinja2.Environment
) -> Iterator[tuple[str, str]]:
    run, timeline = diff.new, report.timeline
    causes, exposures = {cause.id: cause for cause in diff.causes}, exposures_by_id(run.packages)
    roles = Roles(run, diff.causes, exposures)
    paged = [
        package
        for package in run.packages
        if package.verdict.failing
        or package.is_exposed
        or roles.of(package)
        or attribute_of(package.target) in timeline.once_failing
    ]
    environment.globals |= {"roles": roles, "linked": {package.target for package in paged}}
    gone = {key: seen for key, seen in timeline.last_seen.items() if key not in causes}
    yield from _front_pages(diff, environment, roles, exposures=exposures, gone=gone)
    inner = partial(render, environment, root="../")
    for key, cause in causes.items():
        yield cause_page(key), inner("cause.html.jinja", cause=cause)
    for key, (night, cause) in gone.items():
        yield cause_page(key), inner("gone.html.jinja", cause=cause, night=night)
    since = {pin.id: night for night, pin in timeline.new_pins}
    for key, exposure in ({pin.id: pin for _, pin in timeline.new_pins} | exposures).items():
        values = {"exposure": exposure, "since": since.get(key), "is_gone": key not in exposures}
        yield cause_page(key), inner("forecast.html.jinja", **values)
    for package in paged:
        yield (
            package_page(package.target),
            inner("package.html.jinja", package=package, causes=causes),
        )
    yield "run.json", json_text(**exported(run))
    yield "diff.json", json_text(**diff_document(diff))


def _front_pages(
    diff: Diff, environment: jinja2.Environment, roles: Roles, **values: object
) -> Iterator[tuple[str, str]]:
    tabs, packages = tabs_of(diff), diff.new.packages
    row = vars(environment.get_template("parts.jinja").module)["row"]
    data = search_data(tabs, roles, lambda package: str(row(package, "")))
    is_inline = len(data) <= _MOST_DATA_IN_THE_PAGE
    if not is_inline:  # It is a script, because a page from file:// may not fetch JSON.
        yield "packages.js", f"receive({data});\n"
    if any(len(tab.packages) > FIRST_ROWS for tab in tabs):
        yield "lists.html", render(environment, "lists.html.jinja", root="", tabs=tabs)
    causes = diff.causes
    people = (*(p.maintainers for p in packages), *(cause.maintainers for cause in causes))
    pins = (c.maintainers for p in packages if p.forecast for c in p.forecast.causes)
    handles = {person.handle for team in (*people, *pins) for person in team}
    values |= {"maintainers": sorted(handles, key=str.lower), "outlooks": count_outlooks(packages)}
    inline = Markup(data) if is_inline else None
    yield (
        "index.html",
        render(environment, "index.html.jinja", root="", tabs=tabs, data=inline, **values),
    )


def _urn(*names: object) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, ascii(names)).urn
