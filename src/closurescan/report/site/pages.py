"""The site's pages, from a run and what is known of the nights before it."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import jinja2
from markupsafe import Markup, escape

from closurescan.history.diff import Change, Diff
from closurescan.history.exchange import diff_document, exported
from closurescan.model.codec import json_text
from closurescan.model.results import PackageResult
from closurescan.model.runs import attribute_of
from closurescan.report.addresses import cause_page, package_page
from closurescan.report.forecasts import count_outlooks
from closurescan.report.site.feed import feed
from closurescan.report.site.lists import Roles, search_data, tabs_of
from closurescan.report.site.publish import publish, published_in
from closurescan.report.site.rendering import FIRST_ROWS, environment_for, render
from closurescan.report.site.report import Report

_MOST_DATA_IN_THE_PAGE = 200_000
_LASTING = ("causes/", "packages/")  # People link to these pages.
_MOVED = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={target}">
<title>Moved · closurescan</title>
<p>This page has <a href="{target}">moved</a>.</p>
</html>
"""

Page = tuple[str, str]  # its address and its text


def write_site(folder: str, reports: Mapping[str | None, Report]) -> list[str]:
    """Write one site, with a folder for each named configuration. Return the names of its files."""
    return publish(folder, _pages_of_all(reports, published_in(folder)))


def _pages_of_all(
    reports: Mapping[str | None, Report], published: Collection[str]
) -> Iterator[Page]:
    """`published` are the addresses that the site has now."""
    named = {name: report for name, report in reports.items() if name}
    in_use = {_folder(name) for name in reports}
    for name, report in reports.items():
        former_names = []
        if report.latest:
            former_names = [old for old in report.latest.former_names if _folder(old) not in in_use]
        lasting = _lasting_pages(published, {name, *former_names})
        for page, text in _pages_of(report, named, lasting):
            yield _folder(name) + page, text
            for former_name in dict.fromkeys(former_names):
                yield from _left_behind(report, page, name, former_name)
    if named:
        overview = environment_for(Report(None), {})
        yield "index.html", render(overview, "overview.html.jinja", root="", reports=named)


def _lasting_pages(published: Collection[str], names: Collection[str | None]) -> set[str]:
    """Find the pages that people may have linked to, under any of a configuration's names."""
    pages: set[str] = set()
    for folder in map(_folder, names):
        inside = (page.removeprefix(folder) for page in published if page.startswith(folder))
        pages.update(page for page in inside if page.startswith(_LASTING))
    return pages


def _pages_of(
    report: Report, configurations: Mapping[str, Report], published: Collection[str]
) -> Iterator[Page]:
    """`configurations` are all that share the site. No `published` page is given up."""
    environment = environment_for(report, configurations)
    written = set()
    if report.diff:
        for page, text in _pages_of_run(report, report.diff, environment, published):
            written.add(page)
            yield page, text
    else:
        yield "index.html", render(environment, "empty.html.jinja", root="")
    for page in sorted(set(published) - written):
        yield page, render(environment, "forgotten.html.jinja", root="../")
    if latest := report.latest:
        yield "feed.xml", feed(environment, report.timeline, latest.configuration_name)


def _folder(configuration: str | None) -> str:
    return f"{configuration}/" if configuration else ""


def _left_behind(report: Report, page: str, name: str | None, former_name: str) -> Iterator[Page]:
    """A renamed configuration keeps its feed, and its pages lead to their new addresses."""
    address = _folder(former_name) + page
    if page == "feed.xml":
        yield address, feed(environment_for(report, {}), report.timeline, former_name)
    elif page.startswith(_LASTING) or (page == "index.html" and former_name):
        target = "../" * address.count("/") + _folder(name) + page
        yield address, _MOVED.format(target=escape(target))


def _pages_of_run(
    report: Report, diff: Diff, environment: jinja2.Environment, published: Collection[str]
) -> Iterator[Page]:
    run, timeline = diff.new, report.timeline
    causes = {cause.id: cause for cause in report.causes}
    roles = Roles(run, report.causes)
    news = {each.cause.id: each for each in reversed(timeline.news)}
    seen = {key: each for key, each in timeline.last_seen.items() if each.cause.complaint is None}
    gone = {key: each for key, each in (news | seen).items() if key not in causes}
    once_involved = set(timeline.failing_since)
    for _, cause in (*timeline.news, *seen.values()):
        culprits = (culprit.target or "" for culprit in cause.culprits)
        once_involved.update(map(attribute_of, (*cause.targets, *culprits)))

    def has_page(package: PackageResult) -> bool:
        if package.verdict.failing or package.is_exposed or roles.of(package):
            return True
        if published and package_page(package.target) in published:
            return True
        return attribute_of(package.target) in once_involved

    paged = list(filter(has_page, run.packages))
    removed = {package.target for package in diff.packages[Change.REMOVED]}
    linked = {package.target for package in paged}
    environment.globals |= {"roles": roles, "linked": linked, "removed": removed}
    yield from _front_pages(diff, environment, roles, gone=gone)

    inner = partial(render, environment, root="../")
    pages: dict[str, str] = {}
    for night, cause in gone.values():
        pages |= dict.fromkeys(cause.ids, inner("gone.html.jinja", cause=cause, night=night))
    for cause in causes.values():
        pages |= dict.fromkeys(cause.ids, inner("cause.html.jinja", cause=cause))
    yield from ((cause_page(key), text) for key, text in pages.items())
    for package in paged:
        text = inner("package.html.jinja", package=package, causes=causes)
        yield package_page(package.target), text
    for attribute in sorted(once_involved - {attribute_of(p.target) for p in run.packages} - {""}):
        yield package_page(attribute), inner("forgotten.html.jinja", attribute=attribute)
    yield "run.json", json_text(**exported(run))
    yield "diff.json", json_text(**diff_document(diff))


def _front_pages(
    diff: Diff, environment: jinja2.Environment, roles: Roles, **values: object
) -> Iterator[Page]:
    tabs, packages = tabs_of(diff), diff.new.packages
    row = vars(environment.get_template("parts.jinja").module)["row"]
    data = search_data(diff, tabs, roles, lambda package: str(row(package, "")))
    if len(data) <= _MOST_DATA_IN_THE_PAGE:
        values["data"] = Markup(data)
    else:  # It is a script, because a page from file:// may not fetch JSON.
        values["data"] = None
        yield "packages.js", f"receive({data});\n"
    if any(len(tab.packages) > FIRST_ROWS for tab in tabs):
        yield "lists.html", render(environment, "lists.html.jinja", root="", tabs=tabs)
    people = (*(p.maintainers for p in packages), *(cause.maintainers for cause in diff.causes))
    handles = {person.handle for team in people for person in team}
    values |= {"maintainers": sorted(handles, key=str.lower), "outlooks": count_outlooks(packages)}
    yield "index.html", render(environment, "index.html.jinja", root="", tabs=tabs, **values)
