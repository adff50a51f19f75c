"""A run sees more than the model, so a change from one to the other is neither a fix nor a break."""

from dataclasses import replace

import pytest

from closurescan.history.history import History
from closurescan.history.last_known import holding_open_failures
from closurescan.history.public import Publisher
from closurescan.history.timeline import timeline_of
from closurescan.model.parts import Part, Tried
from tests.support.cli import closurescan_cli
from tests.support.runs import by_run, package, record, run

RAISES, WORKS, MODELLED = by_run("a", "broken"), by_run("a"), package("a")


def last_change(*nights):
    record(*(run(night, package("other")) for night in nights))
    diff = closurescan_cli("diff", "previous", "latest", "--json")
    lists = {name: found for name, found in diff.json.items() if isinstance(found, list)}
    changes = [
        name for name, found in lists.items() if found and name not in ("causes", "problems")
    ]
    return *changes, diff.status


@pytest.mark.parametrize(
    ("nights", "expected"),
    [
        ((RAISES, MODELLED), ("no_longer_checked", 3)),
        ((RAISES, MODELLED, MODELLED), (0,)),
        ((RAISES, MODELLED, MODELLED, RAISES), ("still_failing", 0)),
        ((RAISES, MODELLED, WORKS), ("newly_fixed", 0)),
        ((RAISES, WORKS), ("newly_fixed", 0)),
        ((WORKS, RAISES), ("newly_failing", 1)),
        ((WORKS, MODELLED, RAISES), ("newly_failing", 1)),
        ((MODELLED, RAISES), ("first_seen_by_run", 0)),
        ((MODELLED, by_run("a", "broken", salt="rebuilt")), ("newly_failing", 1)),
        ((package("a", "at-risk"), RAISES), ("first_seen_by_run", 0)),
        ((MODELLED, by_run("a", "broken", is_clash=True)), ("first_seen_by_run", 0)),
        ((MODELLED, by_run("a", "broken", is_clash=True, salt="rebuilt")), ("newly_failing", 1)),
        ((package("a", "broken"), WORKS), ("newly_fixed", 0)),
    ],
)
def test_what_diff_says_of_the_last_night(nights, expected):
    assert last_change(*nights) == expected


@pytest.mark.parametrize(
    ("before", "change"),
    [
        (None, "first_seen_by_run"),
        (Tried(1, quick=True), "first_seen_by_run"),
        (Tried(9), "newly_failing"),
    ],
)
def test_what_only_the_whole_scan_sees_is_no_news_on_its_first_night(before, change):
    deep = by_run("a", "at-risk", salt="rebuilt", part=Part.SUBMODULE)
    assert last_change(replace(WORKS, tried=before), deep)[0] == change


def test_a_failure_stays_open_while_it_is_only_modelled():
    first, _, last = record(run(RAISES), run(MODELLED), run(MODELLED))
    with History(None) as history:
        assert holding_open_failures(history, last.series) == [first]
        assert timeline_of(history, last, Publisher()).failing_since[RAISES.target].id == first.id


def test_the_feed_has_no_regression_for_what_a_first_run_shows():
    *_, last = record(run(MODELLED), run(RAISES))
    with History(None) as history:
        assert timeline_of(history, last, Publisher()).news == []


def test_the_comment_and_the_site_say_what_results_rest_on(tmp_path):
    record(run(WORKS, package("b")), run(RAISES, package("b")))
    assert closurescan_cli("diff", "previous", "latest", "--json").json["coverage"]["ran"] == 1
    comment = closurescan_cli("diff", "previous", "latest", "--format", "markdown").stdout
    assert "A real run shows it." in comment
    assert "2 scanned (1 by running their imports)" in comment
    closurescan_cli("report", "-o", tmp_path / "site")
    assert (
        "1 by running their imports, and 1 by the model"
        in (tmp_path / "site/index.html").read_text()
    )
    (page,) = (tmp_path / "site/packages").iterdir()
    assert "based on a run" in page.read_text()
