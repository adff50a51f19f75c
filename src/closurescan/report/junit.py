"""A diff as JUnit, for a CI system."""

from collections import Counter
from xml.etree import ElementTree

from closurescan.history.diff import Change, Gap
from closurescan.history.news import news_in
from closurescan.history.public import PublicDiff
from closurescan.model.findings import Finding, Verdict
from closurescan.model.results import PackageResult
from closurescan.model.text import clipped, printable
from closurescan.report import wording
from closurescan.report.forecasts import forecast_headline


def junit(diff: PublicDiff) -> str:
    """Only what would stop a pull request fails: an old failure is skipped."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="closurescan")
    counts: Counter[str] = Counter()
    failing = {target for cause in news_in(diff) for target in cause.targets}
    unchecked = {package.target for package in diff.unchecked(Gap.NEW)}
    # The members of a set that no longer evaluates are not among the newer run's packages.
    packages = {p.target: p for p in (*diff.new.packages, *diff.unchecked(Gap.LOST))}.values()
    for package in packages:
        name = printable(package.target)
        case = ElementTree.SubElement(suite, "testcase", classname="closurescan", name=name)
        if package.target in failing or package.alias_of in failing:
            outcome = "failure"
        elif package.target in unchecked:
            outcome = "error"
        elif package.verdict is not Verdict.OK:
            outcome = "skipped"
        else:
            continue
        counts[outcome] += 1
        message = _message(package, diff.change_of(package))
        element = ElementTree.SubElement(case, outcome, message=message)
        element.text = "\n".join(map(_details, package.findings))
    suite.set("tests", str(len(packages)))
    for outcome, name in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(name, str(counts[outcome]))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _message(package: PackageResult, change: Change | None) -> str:
    summary = package.reason
    if package.findings:
        summary = wording.example_words(package.findings[0])
    elif package.forecast and package.is_exposed:
        summary = forecast_headline(package.forecast)
    state = change.words if change else package.verdict
    return printable(f"{state}: {summary or 'it cannot share a process with another'}")


def _details(finding: Finding) -> str:
    rows = [f"  {label:<7} {text}" for label, text in wording.rows(finding)]
    return "\n".join(clipped(printable(line), 2000) for line in (wording.headline(finding), *rows))
