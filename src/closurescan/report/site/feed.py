"""The site's Atom feed: each night's new causes, and the nights that failed."""

import uuid
from collections.abc import Iterator
from typing import NamedTuple

import jinja2

from closurescan.history.causes import Cause, name_of_pin
from closurescan.history.grouping import in_one_line
from closurescan.history.timeline import Timeline
from closurescan.model.paths import without_hashes
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import clipped, counted
from closurescan.report import wording
from closurescan.report.addresses import cause_page
from closurescan.report.causes import harm, pin_title
from closurescan.report.site.rendering import render


class Entry(NamedTuple):
    """An entry is one item of news, as a feed reader shows it."""

    night: RunInfo
    subject: str  # With the night, it makes the entry's id.
    title: str
    page: str
    summary: str


def feed(environment: jinja2.Environment, timeline: Timeline, name: str | None) -> str:
    """A feed's id is of the configuration's `name` under which people have subscribed to it."""
    entries = sorted(_entries(timeline), key=lambda entry: entry.night.time, reverse=True)
    return render(environment, "feed.xml.jinja", entries=entries, name=name, urn=_urn)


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
        title = f"Forecast: {pin_title(cause.pin, name_of_pin(cause.pin))}"
        return Entry(night, cause.id, title, page, f"It exposes {_names(cause)}.")
    if cause.packages:
        effect = f"breaks {counted(len(cause.packages), 'more package')}{harm(cause.packages)}"
    else:
        effect = f"makes {counted(len(cause.conflicts), 'new sibling conflict')}"
    title = f"{cause.title} {effect}"
    if cause.culprits:
        title = f"{', '.join(culprit.name for culprit in cause.culprits[:4])}: {title}"
    summary = f"{_names(cause)}."
    if cause.example:
        summary += f" For example, {wording.example_words(cause.example)}."
    return Entry(night, cause.id, title, page, summary)


def _of_evaluation(night: RunInfo, causes: list[Cause]) -> Entry:
    count = sum(len(cause.packages) for cause in causes)
    told = (f"{_names(cause)}: {in_one_line(cause.complaint or '')}" for cause in causes[:10])
    title = f"{counted(count, 'package')} stopped evaluating"
    return Entry(night, "evaluation", title, cause_page(causes[0].id), "; ".join(told))


def _names(cause: Cause) -> str:
    return ", ".join(map(attribute_of, cause.targets[:30]))


def _urn(*names: object) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, ascii(names)).urn
