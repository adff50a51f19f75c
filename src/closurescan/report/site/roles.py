"""The part that each package has in each cause, so that all that is involved can link to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from closurescan.history.causes import Cause
from closurescan.history.exposures import Exposure
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, attribute_of
from closurescan.model.text import counted, listed
from closurescan.report.forecasts import fix_words
from closurescan.report.runs import reach
from closurescan.report.site.summary import harm


class Role(NamedTuple):
    cause: str  # its id
    title: str
    words: str | None = None  # None if the package's own verdict or forecast says it
    fix: str | None = None  # if the package is the one to change


class Roles:
    def __init__(
        self, run: Run, causes: Iterable[Cause], exposures: Mapping[str, Exposure]
    ) -> None:
        self._packages = {package.target: package for package in run.packages}
        self._by_output = {o: p.target for p in run.packages if not p.alias_of for o in p.outputs}
        self._roles: dict[str, dict[str, Role]] = defaultdict(dict)
        found = (pair for cause in causes for pair in self._in_cause(cause))
        foreseen = (pair for each in exposures.values() for pair in _in_exposure(each))
        for target, role in (*found, *foreseen):
            self._roles[target].setdefault(role.cause, role)

    def of(self, package: PackageResult) -> list[Role]:
        return list(self._roles.get(package.alias_of or package.target, {}).values())

    def _in_cause(self, cause: Cause) -> Iterator[tuple[str, Role]]:
        """Of several parts that one package has, the first is told."""
        plain = Role(cause.id, cause.title)
        for culprit in cause.culprits:
            if package := self._packages.get(culprit.target or ""):
                part = cause.through(package)
                breaks = f"breaks {reach(part)}{harm(part.packages)}"
                words = breaks if reach(part) else f"also links {cause.title}"
                yield package.target, plain._replace(words=words, fix=culprit.fix)
        yield from ((package.target, plain) for package in cause.packages)
        after, before = defaultdict(list), defaultdict(list)
        for conflict in (each for each in cause.conflicts if each.between):
            first, second = conflict.between[0], conflict.between[-1]
            after[second].append((conflict.imports or [attribute_of(first)])[0])
            before[first].append(attribute_of(second))
        for target, modules in after.items():
            yield target, plain._replace(words=f"fails after import {modules[0]}")
        for target, others in before.items():
            yield (
                target,
                plain._replace(words=f"breaks {listed(others, 2)} if it is imported first"),
            )
        for finding in cause.findings():
            if victim := self._by_output.get(finding.victim or ""):
                yield victim, plain._replace(words=f"fails where it meets {cause.title}")


def _in_exposure(exposure: Exposure) -> Iterator[tuple[str, Role]]:
    cause = exposure.cause
    plain = Role(exposure.id, f"{attribute_of(cause.attribute or cause.name)} on {cause.links}")
    if cause.attribute:
        words = f"is on {cause.links}, which exposes {counted(len(exposure.packages), 'package')}"
        yield cause.attribute, plain._replace(words=words, fix=fix_words(cause))
    yield from ((package.target, plain) for package in exposure.packages)
