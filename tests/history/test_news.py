"""No news is lost: by the feed, by pruning, or in the words of a report."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from closurescan.model.findings import Clues, Verdict
from closurescan.model.results import PackageResult, ReasonKind
from tests.support.cli import closurescan_cli
from tests.support.runs import by_run, clash, output_of, package, record, run

ATOM = "{http://www.w3.org/2005/Atom}"
ERROR = "ImportError: cannot import name '{}' from 'web'"


def unevaluated(name):
    return PackageResult(
        f"python3Packages.{name}",
        Verdict.UNKNOWN,
        reason="it could not be evaluated: attribute 'gone' missing",
        reason_kind=ReasonKind.EVALUATION_FAILED,
    )


def unfit(name):
    error = ERROR.format(f"of_{name}")
    clues = Clues(other_package=output_of("web"))
    return by_run(name, "broken", cause=name, victim=name, error=error, detail=error, clues=clues)


def published(folder):
    """Give the front page, and the titles in the feed."""
    assert closurescan_cli("report", "-o", folder).status == 0
    entries = ElementTree.parse(folder / "feed.xml").iter(f"{ATOM}entry")
    return (folder / "index.html").read_text(), [e.findtext(f"{ATOM}title") for e in entries]


def test_a_night_of_nothing_but_conflicts_has_news(tmp_path):
    conflict = clash("zmq", "at-risk", between=("python3Packages.torch", "python3Packages.zmq"))
    both = (package("torch"), package("zmq"))
    record(run(*both), run(*both, conflicts=(conflict,)))
    page, titles = published(tmp_path)
    assert "<h1>1 new sibling conflict since" in page
    assert len(titles) == 1


def test_what_stopped_evaluating_stays_in_the_feed(tmp_path):
    evaluated = replace(package("a"), name="a-1.0")
    record(run(evaluated, package("b")), run(unevaluated("a"), package("b")))
    _, titles = published(tmp_path)
    assert len(titles) == 1
    record(run(unevaluated("a"), package("b")))
    assert published(tmp_path)[1] == titles


def test_pruning_keeps_the_last_run_that_checked_a_failing_package():
    unchecked = (package("a", "unknown"), package("b"))
    record(run(package("a", "broken"), package("b")), *(run(*unchecked) for _ in range(3)))
    closurescan_cli("history", "prune", "--keep", "2")
    record(run(package("a", "broken"), package("b")))
    diff = closurescan_cli("diff", "previous", "latest", "--json")
    assert (diff.status, len(diff.json["still_failing"])) == (0, 1)


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_packages_that_miss_names_of_one_library_are_one_cause_with_their_errors(form):
    names = ("a", "b", "c", "d")
    record(run(*map(by_run, names), by_run("web")), run(*map(unfit, names), by_run("web")))
    (cause,) = closurescan_cli("diff", "previous", "latest", "--json").json["causes"]
    assert cause["title"] == "a change in web"
    said = closurescan_cli("diff", "previous", "latest", "--format", form).stdout
    assert "cannot import name 'of_a'" in " ".join(said.replace("\\", "").split())


def test_a_package_that_stops_evaluating_keeps_its_owners():
    record(run(package("a", by=["ann"])), run(unevaluated("a")), run(unevaluated("a")))
    (stored,) = closurescan_cli("history", "export").json["packages"]
    assert [person["github"] for person in stored["maintainers"]] == ["ann"]
