from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from closurescan.history.diff import Diff
from closurescan.model.findings import Acceptance
from closurescan.model.results import Note, NoteKind
from closurescan.report.comment import comment as markdown
from closurescan.report.runs import diff_tally
from tests.support.cli import closurescan_cli
from tests.support.runs import by_run, clash, exposed, package, record, run, runtime


@pytest.mark.parametrize(
    ("old", "new", "change", "status"),
    [
        ("ok", "broken", "newly_failing", 1),
        ("ok", "at-risk", "newly_failing", 1),
        ("unknown", "broken", "newly_failing", 1),
        ("at-risk", "broken", "worsened", 1),
        ("broken", "at-risk", "still_failing", 0),
        ("broken", "broken", "still_failing", 0),
        ("broken", "ok", "newly_fixed", 0),
        ("broken", "unknown", "no_longer_checked", 3),
        ("broken", "skipped", "no_longer_checked", 3),
        ("ok", "unknown", "no_longer_checked", 3),
        ("unknown", "unknown", None, 3),
        ("unknown", "ok", None, 0),
        ("ok", "ok", None, 0),
        (None, "ok", "new", 0),
        (None, "at-risk", "new", 1),
        ("broken", None, "removed", 0),
    ],
)
def test_each_transition_even_across_a_rebuild(old, new, change, status):
    before = [package("a", old)] if old else []
    after = [package("a", new, salt="rebuilt")] if new else []
    diff = Diff(run(*before), run(*after))
    assert [name for name, found in diff.packages.items() if found] == ([change] if change else [])
    assert diff.exit_status == status


@pytest.mark.parametrize(
    ("reason", "change"),
    [("'a' has been removed", "removed"), ("a is broken", "no_longer_checked")],
)
def test_a_reason_that_an_older_format_held_as_prose_is_read_once(reason, change):
    record(
        run(package("a"), package("b")), run(package("a", "skipped", reason=reason), package("b"))
    )
    ran = closurescan_cli("diff", "previous", "latest", "--json")
    assert [p["reason_kind"] for p in ran.json[change]] == [
        "removed" if change == "removed" else "refused"
    ]


def test_an_accepted_failure_does_not_stop_a_pull_request():
    diff = Diff(run(package("a")), run(package("a", "broken", accepted=Acceptance("known"))))
    assert (len(diff.packages["newly_failing"]), diff.exit_status) == (1, 0)


def test_it_says_what_changed_and_nothing_of_a_rebuild():
    before = run(package("torch", links=12), package("scipy", links=12), package("jax"))
    changed = (
        ("torch", {"links": 11}),
        ("scipy", {"links": 12, "needs": "GLIBCXX_3.4.30"}),
        ("jax", {"verdict": "broken"}),
    )
    after, rebuilt = (run(*(package(n, salt=salt, **how) for n, how in changed)) for salt in "12")
    diff = Diff(before, after)
    assert diff.what_changed(diff.causes[0]) == [
        "torch now links GCC 11's libstdc++ (was GCC 12)",
        "scipy now needs GLIBCXX_3.4.30 (was GLIBCXX_3.4.29)",
    ]
    again = Diff(after, rebuilt)
    assert (again.what_changed(again.causes[0]), again.causes[0].id) == ([], diff.causes[0].id)


@pytest.fixture
def nights():
    hostile = "`<b>x</b>` @admin \x1b[2J"
    record(
        run(
            package(hostile), package("old", "broken"), package("lost"), package("fine"), label="a"
        ),
        run(
            package(hostile, "broken"),
            package("old", "broken"),
            package("lost", "unknown"),
            package("fine"),
            label="b",
        ),
    )


def test_json_and_text(nights):
    ran = closurescan_cli("diff", "a", "b", "--json")
    assert (ran.status, ran.json["newly_failing"][0]["previous_verdict"]) == (1, "ok")
    text = closurescan_cli("diff", "previous", "2").stdout
    assert "a → b: 1 newly failing, 1 still failing, 1 no longer checked" in text
    assert "\x1b" not in text
    closurescan_cli("diff", "a", "c").assert_refused("no run 'c'", "b and a")


def test_markdown_keeps_names_as_text(nights):
    html = MarkdownIt().render(closurescan_cli("diff", "a", "b", "--format", "markdown").stdout)
    assert "<code>python3Packages.`&lt;b&gt;x&lt;/b&gt;` @admin \\x1b[2J</code>" in html
    assert "<b>" not in html


def test_junit_fails_only_what_is_new(nights):
    (suite,) = ElementTree.fromstring(closurescan_cli("diff", "a", "b", "--format", "junit").stdout)
    assert [[child.tag for child in case] for case in suite] == [
        ["failure"],
        ["skipped"],
        ["error"],
        [],
    ]
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")


def test_a_new_exposure_fails_and_an_old_one_does_not():
    before, after = run(package("a"), package("b")), run(exposed("a"), package("b"))
    diff = Diff(before, after)
    assert ([p.target for p in diff.packages["newly_exposed"]], diff.exit_status) == (
        ["python3Packages.a"],
        1,
    )
    assert Diff(after, after).exit_status == 0


@pytest.mark.parametrize(("default", "is_news"), [(12, False), (10, True)])
def test_a_pin_that_was_scanned_is_no_news_once_unbuilt_unless_the_default_moves(default, is_news):
    stale = Note(NoteKind.STALE_RUNTIME, "it is old", "libstdc++.so.6", runtime(11))
    pinned, other = replace(package("torch", links=11), notes=(stale,)), package("b", links=default)
    diff = Diff(run(pinned, other), run(exposed("torch"), other))
    assert bool(diff.packages["newly_exposed"]) == is_news


def test_a_new_conflict_counts_in_the_heading():
    diff = Diff(run(package("a")), run(package("a"), conflicts=(clash("b"),)))
    assert diff_tally(diff) == "1 new sibling conflict"


def test_a_comment_on_a_change_to_everything_fits_and_keeps_its_coverage():
    packages = (package(f"p{n}", "broken", gcc=n, cause=f"c{n}") for n in range(2000))
    comment = markdown(Diff(run(), run(*packages)))
    assert len(comment) < 65_536
    assert "2,000 scanned" in comment


def test_a_pin_is_new_though_its_package_failed_in_another_way():
    diff = Diff(run(by_run("a", "broken")), run(exposed("a")))
    assert (len(diff.packages["newly_exposed"]), diff.exit_status) == (1, 1)
