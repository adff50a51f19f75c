"""A night that cannot check a package changes nothing of what is known of it."""

from dataclasses import replace

import pytest

from closurescan.history.history import History
from closurescan.history.last_known import diff_with_last_known, holding_open_failures
from closurescan.history.public import Publisher
from closurescan.history.timeline import timeline_of
from closurescan.model.findings import Verdict
from closurescan.model.results import PackageResult
from tests.support.cli import closurescan_cli
from tests.support.runs import clash, package, record, run, unbuilt_at_risk

BROKEN, OTHER = package("ml.a", "broken"), package("b")
GAPS = {
    "unknown": package("ml.a", "unknown"),
    "marked as broken": package("ml.a", "skipped"),
    "its set aborts": PackageResult("python3Packages.ml", Verdict.UNKNOWN, reason="it aborts"),
    "judged by its inputs": unbuilt_at_risk("ml.a"),
}
each_gap = pytest.mark.parametrize("gap", GAPS.values(), ids=GAPS)


@each_gap
def test_an_old_failure_is_no_news_after_it(gap):
    first, *_ = record(*(run(result, OTHER) for result in (BROKEN, gap, gap, BROKEN)))
    ran = closurescan_cli("diff", "previous", "latest", "--json")
    assert (ran.status, len(ran.json["still_failing"])) == (0, 1)
    with History(None) as history:
        timeline = timeline_of(history, history.find(None), Publisher())
    assert [news.night.id for news in timeline.news] == [first.id]
    assert {name: night.id for name, night in timeline.failing_since.items()} == {BROKEN.target: 1}
    assert [night.id for night in timeline.cause_since.values()] == [first.id]


@each_gap
def test_a_new_failure_is_news_after_it(gap):
    record(*(run(result, OTHER) for result in (BROKEN, package("ml.a"), gap, BROKEN)))
    assert closurescan_cli("diff", "previous", "latest").status == 1


@each_gap
def test_what_was_last_seen_to_fail_outlives_pruning(gap):
    first, *_, last = record(*(run(result, OTHER) for result in (BROKEN, gap, gap, gap)))
    with History(None) as history:
        history.prune(1, spare=holding_open_failures(history, last.series))
        assert history.runs() == [first, last]
        assert diff_with_last_known(history, last, run(BROKEN, OTHER)).regressions == []


def test_so_does_a_conflict():
    both = (package("a"), OTHER)
    conflicts = (clash("b", between=tuple(each.target for each in both)),)
    gaps = (run(replace(both[0], verdict=Verdict.UNKNOWN), OTHER) for _ in range(3))
    first, *_, last = record(run(*both, conflicts=conflicts), *gaps)
    with History(None) as history:
        history.prune(1, spare=holding_open_failures(history, last.series))
        assert history.runs() == [first, last]
        assert (
            diff_with_last_known(history, last, run(*both, conflicts=conflicts)).new_conflicts == []
        )


def test_one_attribute_of_two_flakes_is_news_only_once():
    both = [replace(BROKEN, target=f"{flake}#{BROKEN.target}") for flake in ("one", "two")]
    first, *_, last = record(*(run(*both) for _ in range(3)))
    with History(None) as history:
        timeline = timeline_of(history, last, Publisher())
    assert [news.night.id for news in timeline.news] == [first.id]
