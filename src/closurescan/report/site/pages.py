"""The site's pages, from a run and what is known of the nights before it."""

import uuid
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from closurescan.history.causes import Cause, name_of_pin
from closurescan.history.diff import Change, Diff
from closurescan.history.exchange import diff_document, exported
from closurescan.history.grouping import in_one_line
from closurescan.history.pins import count_outlooks
from closurescan.history.timeline import Timeline
from closurescan.model.codec import json_text
from closurescan.model.paths import without_hashes
from closurescan.model.results import PackageResult
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import clipped, counted
from closurescan.report import wording
from closurescan.report.addresses import cause_page, package_page
from closurescan.report.problems import runtime_words
from closurescan.report.site.lists import Roles, search_data, tabs_of
from closurescan.report.site.rendering import FIRST_ROWS, environment_for, render
from closurescan.report.site.report import Report
from closurescan.report.site.summary import harm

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


class Entry(NamedTuple):
    """One item of news, as a feed reader shows it."""

    night: RunInfo
    subject: str  # With the night, it makes the entry's id.
    title: str
    page: str
    summary: str

    @property
    def time(self) -> str:
        return self.night.time


def entries_of(timeline: Timeline) -> list[Entry]:
    return sorted(_entries(timeline), key=lambda entry: entry.time, reverse=True)


def _entries(timeline: Timeline) -> Iterator[Entry]:
    for night in timeline.nights:
        causes = [cause for its_night, cause in timeline.news if its_night is night]
        yield from (_of_cause(night, cause) for cause in causes if cause.complaint is None)
        if unevaluated := [cause for cause in causes if cause.complaint is not None]:
            yield _of_evaluation(night, unevaluated)
    for night in timeline.failed:
        why = clipped(without_hashes(night.failure or "It was cut short"), 1000)
        yield Entry(night, "failed", f"The sweep of {night.name} failed", "index.html", why)


def _of_cause(night: RunInfo, cause: Cause) -> Entry:
    page = cause_page(cause.id)
    if cause.pin:
        title = f"Forecast: {name_of_pin(cause.pin)} will link {runtime_words(cause.pin)}"
        return Entry(night, cause.id, title, page, f"It exposes {_names(cause)}.")
    if cause.packages:
        effect = f"breaks {counted(len(cause.packages), 'more package')}{harm(cause.packages)}"
    else:
        effect = f"makes {counted(len(cause.conflicts), 'new sibling conflict')}"
    title = f"{cause.title} {effect}"
    if cause.culprits:
        title = f"{', '.join(culprit.name for culprit in cause.culprits[:4])}: {title}"
    example = f" For example, {wording.example_words(cause.example)}." if cause.example else ""
    return Entry(night, cause.id, title, page, f"{_names(cause)}.{example}")


def _of_evaluation(night: RunInfo, causes: list[Cause]) -> Entry:
    count = sum(len(cause.packages) for cause in causes)
    told = (f"{_names(cause)}: {in_one_line(cause.complaint or '')}" for cause in causes[:10])
    title = f"{counted(count, 'package')} stopped evaluating"
    return Entry(night, "evaluation", title, cause_page(causes[0].id), "; ".join(told))


def _names(cause: Cause) -> str:
    return ", ".join(map(attribute_of, cause.targets[:30]))


def pages_of_all(
    reports: Mapping[str | None, Report], published: Collection[str] = ()
) -> Iterator[Page]:
    """Make one site of several named configurations, each in a folder of its own.

    `published` are the addresses that the site has now.
    """
    named = {name: report for name, report in reports.items() if name}
    in_use = {_folder(name) for name in reports}
    for name, report in reports.items():
        former_names = report.latest.former_names if report.latest else ()
        folder = _folder(name)
        former = {_folder(each): each for each in former_names if _folder(each) not in in_use}
        had = {
            page.removeprefix(each)
            for page in published
            for each in (folder, *former)
            if page.startswith(tuple(each + kind for kind in _LASTING))
        }
        for page, text in pages_of(report, named, had):
            yield folder + page, text
            for each, former_name in former.items():
                yield from _left_behind(report, page, folder, each, former_name)
    if named:
        overview = environment_for(Report(None), {})
        yield "index.html", render(overview, "overview.html.jinja", root="", reports=named)


def pages_of(
    report: Report, configurations: Mapping[str, Report] = {}, published: Collection[str] = ()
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
        yield "feed.xml", _feed(report, environment, latest.configuration_name)


def _folder(configuration: str | None) -> str:
    return f"{configuration}/" if configuration else ""


def _left_behind(
    report: Report, page: str, folder: str, former_folder: str, former_name: str
) -> Iterator[Page]:
    """A renamed configuration keeps its feed, and its pages lead to their new addresses."""
    address = former_folder + page
    if page == "feed.xml":
        yield address, _feed(report, environment_for(report, {}), former_name)
    elif page.startswith(_LASTING) or (page == "index.html" and former_folder):
        target = "../" * address.count("/") + folder + page
        yield address, _MOVED.format(target=escape(target))


def _feed(report: Report, environment: jinja2.Environment, name: str | None) -> str:
    """A feed's id is of the name under which people have subscribed to it."""
    entries = entries_of(report.timeline)
    return render(environment, "feed.xml.jinja", entries=entries, name=name, urn=_urn)


def _pages_of_run(
    report: Report, diff: Diff, environment: jinja2.Environment, published: Collection[str]
) -> Iterator[Page]:
    run, timeline = diff.new, report.timeline
    causes = {cause.id: cause for cause in report.causes}
    roles = Roles(run, report.causes)
    news = {each.cause.id: each for each in reversed(timeline.news)}
    lasting = {
        key: each for key, each in timeline.last_seen.items() if each.cause.complaint is None
    }
    gone = {key: each for key, each in (news | lasting).items() if key not in causes}
    once_involved = set(timeline.failing_since)
    for _, cause in (*timeline.news, *lasting.values()):
        culprits = (culprit.target or "" for culprit in cause.culprits)
        once_involved.update(map(attribute_of, (*cause.targets, *culprits)))

    def has_page(package: PackageResult) -> bool:
        if package.verdict.failing or package.is_exposed or roles.of(package):
            return True
        had_one = bool(published) and package_page(package.target) in published
        return had_one or attribute_of(package.target) in once_involved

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
    is_inline = len(data) <= _MOST_DATA_IN_THE_PAGE
    if not is_inline:  # It is a script, because a page from file:// may not fetch JSON.
        yield "packages.js", f"receive({data});\n"
    if any(len(tab.packages) > FIRST_ROWS for tab in tabs):
        yield "lists.html", render(environment, "lists.html.jinja", root="", tabs=tabs)
    people = (*(p.maintainers for p in packages), *(cause.maintainers for cause in diff.causes))
    handles = {person.handle for team in people for person in team}
    values |= {"maintainers": sorted(handles, key=str.lower), "outlooks": count_outlooks(packages)}
    inline = Markup(data) if is_inline else None
    yield (
        "index.html",
        render(environment, "index.html.jinja", root="", tabs=tabs, data=inline, **values),
    )


def _urn(*names: object) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, ascii(names)).urn
