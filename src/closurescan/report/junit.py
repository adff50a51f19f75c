"""A diff as JUnit, for a CI system."""

from xml.etree import ElementTree

from closurescan.history.news import news_in
from closurescan.history.public import PublicDiff
from closurescan.model.findings import Finding, Verdict
from closurescan.model.text import clipped, printable
from closurescan.report import wording
from closurescan.report.forecasts import forecast_headline


def _plain(finding: Finding) -> list[str]:
    rows = (f"  {label:<7} {text}" for label, text in wording.rows(finding))
    return [clipped(printable(line), 2000) for line in (wording.headline(finding), *rows)]


def junit(diff: PublicDiff) -> str:
    """Only what would stop a pull request fails: an old failure is skipped."""
    suite = ElementTree.Element("testsuite", name="closurescan")
    counts = dict.fromkeys(("failure", "error", "skipped"), 0)
    failing = {target for cause in news_in(diff) for target in cause.targets}
    unchecked = {package.target for package in (*diff.lost, *diff.changed_and_unchecked)}
    # The members of a set that no longer evaluates are not among the newer run's packages.
    packages = {p.target: p for p in (*diff.new.packages, *diff.lost)}.values()
    for package in packages:
        change = diff.change_of(package)
        names = {"classname": "closurescan", "name": printable(package.target)}
        case = ElementTree.SubElement(suite, "testcase", names)
        if not failing.isdisjoint((package.target, package.alias_of)):
            outcome = "failure"
        elif package.target in unchecked:
            outcome = "error"
        elif package.verdict is not Verdict.OK:
            outcome = "skipped"
        else:
            continue
        counts[outcome] += 1
        summary = wording.example_words(package.findings[0]) if package.findings else package.reason
        if package.forecast and not package.findings and package.is_exposed:
            summary = forecast_headline(package.forecast)
        state = change.words if change else package.verdict
        message = printable(f"{state}: {summary or 'it cannot share a process with another'}")
        element = ElementTree.SubElement(case, outcome, message=message)
        element.text = "\n".join(line for finding in package.findings for line in _plain(finding))
    suite.set("tests", str(len(packages)))
    for outcome, name in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(name, str(counts[outcome]))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode() + "\n"
