"""The site's lists of packages, with the part that each package has in each cause."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from closurescan.history.causes import Cause, Culprit
from closurescan.history.diff import Change, Diff, Gap
from closurescan.history.grouping import fails_to_evaluate
from closurescan.model.findings import Verdict
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, attribute_of
from closurescan.model.text import counted, listed, printable
from closurescan.report.causes import harm, reach

_ALWAYS_SHOWN = (
    *(Change.NEWLY_FAILING, Change.WORSENED, Change.NEWLY_FIXED),
    *(Change.STILL_FAILING, Change.NEW, Change.REMOVED),
)


class Role(NamedTuple):
    """What one package has to do with one cause."""

    cause: Cause
    words: str | None = None  # None if the package's own verdict or forecast says it
    culprit: Culprit | None = None  # if the package is the one to change


class Roles:
    """The roles of all the packages of a run."""

    def __init__(self, run: Run, causes: Iterable[Cause]) -> None:
        self._packages = {package.target: package for package in run.packages}
        self._by_output = {o: p.target for p in run.packages if not p.alias_of for o in p.outputs}
        self._roles: dict[str, dict[str, Role]] = defaultdict(dict)
        for cause in causes:
            for target, role in self._in_cause(cause):
                self._roles[target].setdefault(cause.id, role)

    def of(self, package: PackageResult) -> list[Role]:
        return list(self._roles.get(package.alias_of or package.target, {}).values())

    def _in_cause(self, cause: Cause) -> Iterator[tuple[str, Role]]:
        """Of several parts that one package has, the first is told."""
        if cause.complaint is None:
            for culprit in cause.culprits:
                if package := self._packages.get(culprit.target or ""):
                    yield package.target, Role(cause, _as_culprit(cause, package), culprit)
        for package in cause.packages:
            yield package.target, Role(cause)
        broken_by: dict[str, list[str]] = defaultdict(list)
        for conflict in cause.conflicts:
            pair, imports = conflict.reproduction.between, conflict.reproduction.imports
            if pair:
                first_import = imports[0] if imports else attribute_of(pair[0])
                yield pair[-1], Role(cause, f"fails after import {first_import}")
                broken_by[pair[0]].append(attribute_of(pair[-1]))
        for target, others in broken_by.items():
            yield target, Role(cause, f"breaks {listed(others, 2)} if it is imported first")
        for finding in cause.findings():
            if victim := self._by_output.get(finding.failure.victim or ""):
                yield victim, Role(cause, f"fails where it meets {cause.title}")


def _as_culprit(cause: Cause, package: PackageResult) -> str:
    if cause.pin:
        return f"is on {cause.pin.links}, which exposes {counted(len(cause.packages), 'package')}"
    part = cause.through(package)
    if not part.targets:
        return f"also links {cause.title}"
    return f"breaks {reach(part)}{harm(part.packages)}"


class Tab(NamedTuple):
    """One list of packages on the front page."""

    id: str
    title: str
    packages: list[PackageResult]


def tabs_of(diff: Diff) -> list[Tab]:
    changes = dict(diff.packages)
    del changes[Change.NO_LONGER_CHECKED]
    if not diff.old:  # On a first night everything is new, which is no news.
        changes |= {Change.NEW: diff.regressions, Change.NEWLY_EXPOSED: []}
    tabs = [
        Tab(change.replace("_", "-"), change.words.capitalize(), found)
        for change, found in changes.items()
        if found or change in _ALWAYS_SHOWN
    ]
    packages = diff.new.packages
    tabs.append(Tab("exposed", "Exposed (forecast)", [p for p in packages if p.is_exposed]))
    if foreseen := diff.unchecked(Gap.FORECAST):
        tabs.append(Tab("only-forecast", "Only forecast", foreseen))
    unevaluated = [p for p in packages if p.verdict is Verdict.UNKNOWN and not p.outputs]
    targets = {package.target for package in packages}
    lost_with_their_set = [p for p in diff.unchecked(Gap.LOST) if p.target not in targets]
    tabs.append(Tab("not-checked", "Not checked", diff.unchecked(Gap.WITHOUT_FORECAST)))
    tabs.append(Tab("evaluation-errors", "Evaluation errors", unevaluated))
    tabs.append(Tab("all", "All", [*packages, *lost_with_their_set]))
    return tabs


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
