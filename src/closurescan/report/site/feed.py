"""The entries of the site's feed."""

from collections.abc import Iterator
from typing import NamedTuple

from closurescan.history.diff import Change, Diff
from closurescan.history.timeline import Timeline
from closurescan.model.paths import without_hashes
from closurescan.model.results import PackageResult
from closurescan.model.runs import RunInfo, attribute_of
from closurescan.model.text import clipped, counted
from closurescan.report import wording
from closurescan.report.addresses import cause_page
from closurescan.report.problems import name_of_cause, runtime_words
from closurescan.report.site.summary import harm


class Entry(NamedTuple):
    night: RunInfo
    subject: str  # With the night, it makes the entry's id.
    title: str
    page: str
    summary: str

    @property
    def time(self) -> str:
        return self.night.time


def entries_of(timeline: Timeline, diff: Diff | None) -> list[Entry]:
    return sorted(_entries(timeline, diff), key=lambda entry: entry.time, reverse=True)


def _entries(timeline: Timeline, diff: Diff | None) -> Iterator[Entry]:
    for each in timeline.regressions:
        cause, count = each.cause, counted(len(each.packages), "more package")
        culprits = ", ".join(culprit.name for culprit in cause.culprits[:4])
        title = (
            f"{culprits}{': ' * bool(culprits)}{cause.title} breaks {count}{harm(each.packages)}"
        )
        summary = f"{_names(each.packages)}. For example, {wording.headline(cause.example)}."
        yield Entry(each.night, cause.id, title, cause_page(cause.id), summary)
    for night, pin in timeline.new_pins:
        title = f"Forecast: {name_of_cause(pin.cause)} will link {runtime_words(pin.cause)}"
        yield Entry(night, pin.id, title, cause_page(pin.id), f"It exposes {_names(pin.packages)}.")
    if diff and (broken := diff.packages[Change.EVALUATION_BROKEN]):
        title = f"{counted(len(broken), 'package')} stopped evaluating"
        yield Entry(
            diff.new.info, "evaluation", title, "index.html#evaluation-broken", _names(broken)
        )
    for night in timeline.failed:
        why = clipped(without_hashes(night.failure or "It was cut short"), 1000)
        yield Entry(night, "failed", f"The sweep of {night.name} failed", "index.html", why)


def _names(packages: list[PackageResult]) -> str:
    return ", ".join(attribute_of(package.target) for package in packages[:30])
