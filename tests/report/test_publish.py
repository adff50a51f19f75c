"""A new site replaces the old one, and leaves other people's files alone."""

import json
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
    served = {name: text for name, text in contents(site).items() if not name.startswith(".")}
    assert (killed.returncode, served) == (-signal.SIGKILL, before)
    publish(site, [("index.html", "next")])
    assert sorted(os.listdir(site)) == [MANIFEST, "index.html"]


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


def test_nothing_outside_the_site_is_written_or_removed(site):
    outside = site.with_name("outside")
    outside.mkdir()
    (outside / "page.html").write_text("theirs")
    (site / "packages").symlink_to(outside)
    named = ["index.html", "../outside/page.html", "packages/page.html"]
    (site / MANIFEST).write_text(json.dumps(named))
    with pytest.raises(UsageError, match="packages was not written by closurescan"):
        publish(site, [("packages/new.html", "new")])
    publish(site, [("index.html", "new")])
    assert contents(outside) == {"page.html": "theirs"}


def test_the_site_can_be_a_mount_point_in_a_read_only_folder(site):
    record(run(package("jax", "broken")))
    mounts = ("--ro-bind", site.parent, site.parent, "--bind", site, site)
    ran = closurescan_cli("report", "-o", site, prefix=("bwrap", "--dev-bind", "/", "/", *mounts))
    assert (ran.status, "jax" in contents(site)["index.html"]) == (0, True)
