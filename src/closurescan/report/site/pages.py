"""The site's pages, from a run and what is known of the nights before it."""

import base64
import hashlib
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from closurescan.history.causes import cause_id
from closurescan.history.diff import Change, Diff
from closurescan.history.exchange import diff_document, exported
from closurescan.history.exposures import count_outlooks, exposures_among
from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known
from closurescan.history.reasons import grouped_reasons
from closurescan.history.timeline import Timeline, timeline_of
from closurescan.history.triage import Mute, Triage
from closurescan.model.codec import json_text
from closurescan.model.paths import name_of, without_hashes
from closurescan.model.results import PackageResult, Verdict
from closurescan.model.runs import Run, RunInfo, attribute_of
from closurescan.model.text import clipped, counted, printable
from closurescan.report import forecasts, wording
from closurescan.report.addresses import Addresses, cause_page, package_page
from closurescan.report.runs import configuration_words, reach
from closurescan.report.site import charts, summary


@dataclass(frozen=True)
class Report:
    diff: Diff | None  # None until some run has finished
    addresses: Addresses = field(default_factory=Addresses)
    timeline: Timeline = field(default_factory=Timeline)
    failed: RunInfo | None = None  # a later run, which did not finish
    claims: dict[str, str] = field(default_factory=dict)
    mutes: dict[str, Mute] = field(default_factory=dict)
    configurations: tuple[str, ...] = ()  # all that share the site

    @classmethod
    def from_history(
        cls, history: History, run: RunInfo | None, against: RunInfo | None, addresses: Addresses
    ) -> "Report":
        failed = history.failed_since(run)
        if run is None:
            return cls(None, addresses, failed=failed)
        new, before = history.load(run), against or history.before(run)
        diff = diff_with_last_known(history, before, new)
        triage = Triage(history.database)
        return cls(
            diff, addresses, timeline_of(history, new), failed, triage.claims(), triage.mutes()
        )


class Tab(NamedTuple):
    id: str
    title: str
    packages: list[PackageResult]


def pages_of_all(reports: Mapping[str | None, Report]) -> Iterator[tuple[str, str]]:
    """Make one site of several named configurations, each in a folder of its own."""
    names = tuple(filter(None, reports))
    for name, report in reports.items():
        pages = pages_of(replace(report, configurations=names))
        yield from ((f"{name}/{page}" if name else page, text) for page, text in pages)
    if names:
        yield (
            "index.html",
            _render(_environment(Report(None)), "overview.html.jinja", root="", reports=reports),
        )


def pages_of(report: Report) -> Iterator[tuple[str, str]]:
    render = partial(_render, _environment(report))
    diff, timeline = report.diff, report.timeline
    if diff is None:
        yield "index.html", render("empty.html.jinja", root="")
        return
    run = diff.new
    culprits = summary.causes_by_culprit(diff.causes)
    paged = [
        p
        for p in run.packages
        if p.verdict.failing
        or p.is_exposed
        or p.target in culprits
        or attribute_of(p.target) in timeline.once_failing
    ]
    linked = {package.target for package in paged}
    handles = {m.handle for package in run.packages for m in package.maintainers}
    front = {"tabs": _tabs(diff), "maintainers": sorted(handles, key=str.lower), "linked": linked}
    foreseen = {
        "exposures": exposures_among(run.packages),
        "outlooks": count_outlooks(run.packages),
    }
    yield "index.html", render("index.html.jinja", root="", **front, **foreseen)
    current = {cause.id: cause for cause in diff.causes}
    for key, cause in current.items():
        yield cause_page(key), render("cause.html.jinja", root="../", cause=cause, linked=linked)
    for key, (night, cause) in timeline.last_seen.items():
        if key not in current:
            yield cause_page(key), render("gone.html.jinja", root="../", cause=cause, night=night)
    for package in paged:
        page = render("package.html.jinja", root="../", package=package, causes=current)
        yield package_page(package.target), page
    yield "feed.xml", render("feed.xml.jinja")
    yield "run.json", json_text(**exported(run))
    yield "diff.json", json_text(**diff_document(diff))


def _tabs(diff: Diff) -> list[Tab]:
    packages = diff.new.packages
    unknown = [package for package in packages if package.verdict is Verdict.UNKNOWN]
    # On a first night everything is new, which is no news.
    lists = diff.packages | {
        Change.NEW: diff.packages[Change.NEW] if diff.old else diff.regressions
    }
    changes = (
        change
        for change in Change
        if change not in (Change.NO_LONGER_CHECKED, Change.NEWLY_EXPOSED, Change.FURTHER_BEHIND)
        and (lists[change] or change not in (Change.FIRST_SEEN_BY_RUN, Change.EVALUATION_BROKEN))
    )
    return [
        *(
            Tab(change.replace("_", "-"), change.words.capitalize(), lists[change])
            for change in changes
        ),
        Tab("exposed", "Exposed (forecast)", [p for p in packages if p.is_exposed]),
        Tab("not-checked", "Not checked", diff.unchecked),
        Tab("evaluation-errors", "Evaluation errors", [p for p in unknown if not p.outputs]),
        Tab("all", "All", list(packages)),
    ]


def _render(environment: jinja2.Environment, template: str, **values: object) -> str:
    return environment.get_template(template).render(values)


def _environment(report: Report) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("closurescan.report.site"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    assets = files("closurescan.report.site") / "templates"
    script = "".join(
        (assets / name).read_text(encoding="utf-8") for name in ("copy.js", "filters.js")
    )
    run: Run | None = report.diff.new if report.diff else None
    environment.globals |= vars(report) | {
        "run": run,
        "style": Markup((assets / "style.css").read_text(encoding="utf-8")),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "charts": charts,
        "summary": summary,
        "breaks": summary.causes_by_culprit(report.diff.causes if report.diff else ()),
        "wording": wording,
        "forecasts": forecasts,
        "verdicts": list(Verdict),
    }
    helpers = (
        attribute_of,
        cause_id,
        cause_page,
        clipped,
        configuration_words,
        counted,
        grouped_reasons,
        name_of,
        package_page,
        reach,
        without_hashes,
    )
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.tests["in_regressions"] = lambda p: report.diff and report.diff.is_regression(p)
    environment.filters["urn"] = lambda name: uuid.uuid5(uuid.NAMESPACE_URL, ascii(name)).urn
    return environment
