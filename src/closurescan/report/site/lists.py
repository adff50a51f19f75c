"""The front page's lists of packages. Only their first rows are in the page itself."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from closurescan.history.diff import Change, Diff
from closurescan.history.grouping import fails_to_evaluate
from closurescan.model.results import PackageResult, Verdict
from closurescan.model.runs import attribute_of
from closurescan.model.text import printable
from closurescan.report.site.roles import Roles

_ALWAYS_SHOWN = (
    *(Change.NEWLY_FAILING, Change.WORSENED, Change.NEWLY_FIXED),
    *(Change.STILL_FAILING, Change.NEW, Change.REMOVED),
)


class Tab(NamedTuple):
    """One list of packages on the front page."""

    id: str
    title: str
    packages: list[PackageResult]


def tabs_of(diff: Diff) -> list[Tab]:
    packages = diff.new.packages
    targets = {package.target for package in packages}
    unknown = [package for package in packages if package.verdict is Verdict.UNKNOWN]
    # On a first night everything is new, which is no news.
    lists = diff.packages | (
        {} if diff.old else {Change.NEW: diff.regressions, Change.NEWLY_EXPOSED: []}
    )
    del lists[Change.NO_LONGER_CHECKED]
    return [
        *(
            Tab(change.replace("_", "-"), change.words.capitalize(), found)
            for change, found in lists.items()
            if found or change in _ALWAYS_SHOWN
        ),
        Tab("exposed", "Exposed (forecast)", [p for p in packages if p.is_exposed]),
        *[Tab("only-forecast", "Only forecast", diff.foreseen)] * bool(diff.foreseen),
        Tab("not-checked", "Not checked", diff.unseen),
        Tab("evaluation-errors", "Evaluation errors", [p for p in unknown if not p.outputs]),
        Tab("all", "All", [*packages, *(p for p in diff.lost if p.target not in targets)]),
    ]


def search_data(
    diff: Diff, tabs: Sequence[Tab], roles: Roles, row_of: Callable[[PackageResult], str]
) -> str:
    """Write every row for filters.js, as JSON that is safe inside a script element."""
    packages = {id(package): package for tab in reversed(tabs) for package in tab.packages}
    numbers = {key: number for number, key in enumerate(packages)}
    removed = {id(package) for package in diff.packages[Change.REMOVED]}
    rows = [
        [
            row_of(package),
            printable(attribute_of(package.target)),
            printable(package.name or ""),
            "removed" if key in removed else package.verdict,
            [printable(person.handle) for person in package.maintainers],
            [role.cause.id for role in roles.of(package)],
            fails_to_evaluate(package),
        ]
        for key, package in packages.items()
    ]
    members = {tab.id: [numbers[id(package)] for package in tab.packages] for tab in tabs}
    text = json.dumps({"rows": rows, "tabs": members}, separators=(",", ":"))
    return text.replace("</script", "<\\/script").replace("<!--", "\\u003c!--")
