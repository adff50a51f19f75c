"""A diff as a pull-request comment, and as JUnit for a CI system."""

import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from closurescan.history.causes import Cause
from closurescan.history.diff import Change, Diff
from closurescan.history.exposures import Exposure, exposures_among
from closurescan.history.reasons import why_unchecked
from closurescan.model.packages import Maintainer
from closurescan.model.paths import short_position
from closurescan.model.results import Finding, PackageResult, Verdict
from closurescan.model.text import clipped, printable
from closurescan.report import wording
from closurescan.report.forecasts import cause_words, route_words
from closurescan.report.runs import configuration_words, coverage_words, diff_tally, reach

_NAMES_SHOWN = 30
_LONGEST_COMMENT = 60_000  # GitHub refuses more than 65,536 characters.


def markdown(diff: Diff) -> str:
    sections = [f"### closurescan: {diff_tally(diff)}"]
    new_first = sorted(diff.causes, key=lambda c: not any(map(diff.is_regression, c.packages)))
    sections += ("\n".join(_cause_section(diff, cause)) for cause in new_first)
    exposed = diff.packages[Change.NEWLY_EXPOSED]
    sections += ("\n".join(_exposure_section(each)) for each in exposures_among(exposed))
    listed_changes = (
        Change.NEWLY_EXPOSED,
        Change.NEWLY_FIXED,
        Change.NO_LONGER_CHECKED,
        Change.NEW,
        Change.REMOVED,
    )
    for change in listed_changes:
        if diff.packages[change]:
            sections.append(f"**{change.words.capitalize()}:** {_names(diff.packages[change])}")
    unchecked = [*diff.packages[Change.NO_LONGER_CHECKED], *diff.new_and_unchecked]
    reasons = (f"- {_code(p.target)}: {_code(why_unchecked(p))}" for p in unchecked[:_NAMES_SHOWN])
    sections += filter(None, ["\n".join(reasons)])
    footer = f"{coverage_words(diff)}\n\nFor {_code(configuration_words(diff.new.info))}.\n"
    text = ""
    for section in sections:
        if len(text) + len(section) > _LONGEST_COMMENT:
            text += "There is more than fits in a comment: see `--json`.\n\n"
            break
        text += f"{section}\n\n"
    return text + footer


def _exposure_section(exposure: Exposure) -> Iterator[str]:
    cause = exposure.cause
    yield f"#### Forecast: {_code(cause_words(cause))}, and the set {_code(cause.set_links)}\n"
    position = cause.line_to_change
    yield f"- To fix: {_defined(cause.attribute or cause.name, position, cause.maintainers)}"
    if route := route_words(cause):
        yield f"- Route: {_code(route)}"
    yield f"- **Not built yet:** {_names(exposure.packages)}"
    findings = (
        f for package in exposure.packages if package.forecast for f in package.forecast.findings
    )
    if finding := next(findings, None):
        yield f"- For example: {_code(wording.headline(finding, is_rehearsed=True))}"


def _defined(name: str, position: str | None, maintainers: Sequence[Maintainer]) -> str:
    where = f" at {_code(short_position(position))}" if position else ""
    return f"{_code(name)}{where} ({_code(wording.handles(maintainers))})"


def _cause_section(diff: Diff, cause: Cause) -> Iterator[str]:
    yield f"#### {_code(cause.title)}: {reach(cause)}\n"
    for change in Change:
        if packages := [p for p in cause.packages if diff.change_of(p) is change]:
            yield f"- **{change.words.capitalize()}:** {_names(packages)}"
    yield from (f"- Changed: {_code(text)}" for text in diff.what_changed(cause)[:_NAMES_SHOWN])
    for each in cause.culprits[:_NAMES_SHOWN]:
        yield f"- Brought by: {_defined(each.target or each.name, each.position, each.maintainers)}"
    yield "\nFor example:\n"
    yield from (f"    {line}" for line in _plain(cause.example))


def _names(packages: Sequence[PackageResult]) -> str:
    more = f", and {len(packages) - _NAMES_SHOWN:,} more" if len(packages) > _NAMES_SHOWN else ""
    return ", ".join(f"{_code(p.target)} ({_state(p)})" for p in packages[:_NAMES_SHOWN]) + more


def _state(package: PackageResult) -> str:
    is_foreseen = package.verdict is Verdict.UNKNOWN and package.is_exposed
    if package.forecast and is_foreseen:
        return package.forecast.outlook
    return f"{package.verdict}, by {package.basis}" if package.basis else package.verdict


def _code(text: str) -> str:
    """A code span, in which no markup works and no @name pings."""
    text = clipped(printable(text), 300)
    longest = max(map(len, re.findall("`+", text)), default=0)
    return f"{'`' * (longest + 1)} {text} {'`' * (longest + 1)}" if longest else f"`{text}`"


def _plain(finding: Finding) -> list[str]:
    rows = (f"  {label:<7} {text}" for label, text in wording.rows(finding))
    return [clipped(printable(line), 2000) for line in (wording.headline(finding), *rows)]


def junit(diff: Diff) -> str:
    """Only what would stop a pull request fails: an old failure is skipped."""
    suite = ElementTree.Element("testsuite", name="closurescan")
    counts = dict.fromkeys(("failure", "error", "skipped"), 0)
    for package in diff.new.packages:
        change = diff.change_of(package)
        names = {"classname": "closurescan", "name": printable(package.target)}
        case = ElementTree.SubElement(suite, "testcase", names)
        if diff.is_regression(package) or change is Change.NEWLY_EXPOSED:
            outcome = "failure"
        elif change is Change.NO_LONGER_CHECKED:
            outcome = "error"
        elif package.verdict is not Verdict.OK:
            outcome = "skipped"
        else:
            continue
        counts[outcome] += 1
        summary = wording.headline(package.findings[0]) if package.findings else package.reason
        message = printable(f"{change.words if change else package.verdict}: {summary}")
        element = ElementTree.SubElement(case, outcome, message=message)
        element.text = "\n".join(line for finding in package.findings for line in _plain(finding))
    suite.set("tests", str(len(diff.new.packages)))
    for outcome, name in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(name, str(counts[outcome]))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode() + "\n"
