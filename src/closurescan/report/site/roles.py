"""The part that each package has in each cause, so that all that is involved can link to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from closurescan.history.causes import Cause, Culprit
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, attribute_of
from closurescan.model.text import counted, listed
from closurescan.report.runs import reach
from closurescan.report.site.summary import harm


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
        plain = Role(cause)
        for culprit in cause.culprits if cause.complaint is None else ():
            if package := self._packages.get(culprit.target or ""):
                yield package.target, Role(cause, _as_culprit(cause, package), culprit)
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


def _as_culprit(cause: Cause, package: PackageResult) -> str:
    if cause.pin:
        return f"is on {cause.pin.links}, which exposes {counted(len(cause.packages), 'package')}"
    part = cause.through(package)
    if not part.targets:
        return f"also links {cause.title}"
    return f"breaks {reach(part)}{harm(part.packages)}"
