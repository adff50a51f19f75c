"""A new site replaces the old one whole, and leaves other people's files alone."""

import os
import signal
import subprocess
import sys

import pytest

from closurescan.errors import UsageError
from closurescan.report.site.publish import MANIFEST, publish
from tests.support.cli import closurescan_cli
from tests.support.runs import package, record, run


def contents(site):
    files = (file for file in site.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {str(file.relative_to(site)): file.read_text() for file in files}


@pytest.fixture
def site(tmp_path):
    publish(tmp_path / "site", [("index.html", "old"), ("causes/gone.html", "old")])
    return tmp_path / "site"


def test_our_old_files_go_and_the_others_stay(site):
    (site / "CNAME").write_text("theirs")
    (site / "causes/notes.txt").write_text("theirs")
    (site / "empty").mkdir()
    (site / "elsewhere").symlink_to("/nonexistent")
    publish(site, [("index.html", "new")])
    assert contents(site) == {"index.html": "new", "CNAME": "theirs", "causes/notes.txt": "theirs"}
    assert (site / "empty").is_dir()
    assert os.readlink(site / "elsewhere") == "/nonexistent"
    assert os.listdir(site.parent) == ["site"]


def test_a_file_of_somebody_else_is_not_overwritten(site):
    (site / "feed.xml").write_text("theirs")
    before = contents(site)
    with pytest.raises(UsageError, match=r"feed\.xml was not written by closurescan"):
        publish(site, [("index.html", "new"), ("feed.xml", "new")])
    assert (contents(site), os.listdir(site.parent)) == (before, ["site"])


def test_a_kill_half_way_leaves_the_old_site(site):
    before = contents(site)
    code = """
import os, sys
from closurescan.report.site.publish import publish
def pages():
    yield "index.html", "new"
    os.kill(os.getpid(), 9)
publish(sys.argv[1], pages())
"""
    killed = subprocess.run([sys.executable, "-c", code, site], check=False)
    assert (killed.returncode, contents(site)) == (-signal.SIGKILL, before)


def test_a_full_disk_leaves_the_old_site(site):
    record(run(package("jax", "broken")))
    before = contents(site)
    ran = closurescan_cli("report", "-o", site, prefix=("prlimit", "--fsize=2000"))
    ran.assert_refused("cannot write the site", status=3)
    assert (contents(site), os.listdir(site.parent)) == (before, ["site"])


def test_a_symlink_to_the_site_stays_one(site):
    link = site.with_name("www")
    link.symlink_to(site)
    publish(link, [("index.html", "new")])
    assert (link.is_symlink(), contents(site)) == (True, {"index.html": "new"})


def test_a_shell_inside_the_folder_sees_the_new_site(site, monkeypatch):
    monkeypatch.chdir(site)
    publish(".", [("index.html", "newer")])
    with open("index.html") as page:
        assert page.read() == "newer"


def test_what_a_killed_report_left_is_cleared_and_nothing_else(tmp_path):
    for name, file in ((".site.abcd1234", "index.html"), (".site.mybackup", "notes.txt")):
        (tmp_path / name).mkdir()
        (tmp_path / name / file).touch()
    publish(str(tmp_path / "site"), [("index.html", "new")])
    assert sorted(path.name for path in tmp_path.iterdir()) == [".site.mybackup", "site"]
