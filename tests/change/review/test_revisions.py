"""Which two revisions are compared, and what is in their copies."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from closurescan.cli import output
from tests.support.checkout import PIN, names
from tests.support.cli import COMMAND
from tests.support.waiting import wait_until

EXPOSED = ["autodiff", "tensors", "vision"]
PLAIN = ("--arg", "config", "{ }", "--json")


def exposed(ran):
    return names(ran.json["newly_exposed"])


def clone(checkout, *flags):
    checkout.git("config", "uploadpack.allowFilter", "true")
    checkout.git("clone", "-q", *flags, f"file://{checkout.pkgs}", checkout.root / "clone")
    return checkout.root / "clone"


def test_a_branch_that_is_behind_is_not_blamed_for_what_it_lacks(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    checkout.git("branch", "behind")
    checkout.git("revert", "--no-edit", "HEAD")
    checkout.git("checkout", "-q", "behind")
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    checkout.commit("bump")
    ran = checkout.review("master", *PLAIN)
    assert (ran.status, ran.json["coverage"]["changed"]) == (0, 1)
    assert exposed(checkout.review("master..behind", *PLAIN)) == EXPOSED


def test_a_partial_clone_is_reviewed_and_bisected_as_a_full_one(checkout):
    checkout.git("checkout", "-qb", "topic")
    checkout.commit("nothing")
    (checkout.pkgs / "pinned.nix").write_text("true")
    checkout.edit(PIN[0], "import ./pinned.nix")
    culprit = checkout.commit("pin")
    checkout.build("python3Packages.autodiff")
    checkout.commit("nothing more")
    checkout.git("checkout", "-q", "master")
    checkout.build("python3Packages.autodiff")
    partial = clone(checkout, "--filter=blob:none")
    ran = checkout.review("master", "origin/topic", *PLAIN, folder=partial)
    assert names(ran.json["newly_failing"]) == ["autodiff", "vision"]
    revisions = ("--good", "master", "--bad", "origin/topic")
    found = checkout.cli("bisect", "python3Packages.autodiff", *revisions, "--json", cwd=partial)
    assert found.json["commit"] == culprit


def test_a_submodule_that_moves_is_seen_or_else_refused(checkout):
    inner = checkout.root / "inner"
    checkout.git("init", "-q", inner)

    def commit_inside(text, folder):
        (folder / "pinned.nix").write_text(text)
        checkout.git("add", "-A", folder=folder)
        checkout.git("commit", "-qm", text, folder=folder)

    commit_inside("false", inner)
    checkout.git("submodule", "add", inner, "settings")
    checkout.edit(PIN[0], "import ./settings/pinned.nix")
    checkout.commit("a submodule")
    commit_inside("true", checkout.pkgs / "settings")
    checkout.commit("bump it")
    ran = checkout.review("HEAD~1..HEAD", *PLAIN)
    assert exposed(ran) == EXPOSED
    assert ran.json["problems"][0]["line"]["file"] == "settings/pinned.nix"
    without = checkout.review("HEAD~1..HEAD", folder=clone(checkout))
    without.assert_refused("moves the submodule settings", status=3)


def test_a_package_that_imports_an_ignored_file_does_not_pass(checkout):
    (checkout.pkgs / ".gitignore").write_text("local.nix")
    (checkout.pkgs / "local.nix").write_text("false")
    checkout.edit(PIN[0], "import ./local.nix")
    checkout.commit("local settings")
    checkout.edit('"tensors-1.11"', '"tensors-1.12"')
    ran = checkout.review("HEAD")
    assert (ran.status, "local.nix" in ran.stdout) == (3, True)


def test_a_folder_whose_name_only_starts_like_the_checkouts_is_outside_it(checkout):
    beside = shutil.copytree(checkout.pkgs, f"{checkout.pkgs}-old")
    checkout.edit(*PIN)
    assert exposed(checkout.review("HEAD", "-f", "default.nix", *PLAIN, cwd=beside)) == EXPOSED


@pytest.mark.parametrize("target", ["master", "staging"])
@pytest.mark.parametrize("is_merged", [False, True])
def test_a_pull_request_is_compared_with_where_it_left_its_target(checkout, target, is_merged):
    checkout.git("checkout", "-qb", "staging")
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    checkout.commit("only on staging")
    checkout.git("checkout", "-q", "master")
    local = clone(checkout)
    checkout.git("checkout", "-q", "--detach", target)
    checkout.edit(*PIN)
    checkout.git("update-ref", "refs/pull/7/head", checkout.commit("pin"))
    checkout.git("checkout", "-q", target)
    checkout.commit("meanwhile")
    if is_merged:
        checkout.git("merge", "-q", "--no-ff", "--no-edit", "refs/pull/7/head")
    checkout.git("checkout", "-q", "master")

    def files():
        return {file: file.read_bytes() for file in local.rglob("*") if file.is_file()}

    before = files()
    ran = checkout.review("--pr", "7", *PLAIN, folder=local)
    assert (exposed(ran), ran.json["coverage"]["changed"]) == (EXPOSED, 3)
    assert ran.json["old_run"]["label"].startswith(target)
    assert files() == before
    checkout.review("--pr", "8", folder=local).assert_refused("cannot fetch")


def test_the_copies_are_kept_and_what_a_killed_review_left_is_removed(checkout):
    checkouts = Path(os.environ["XDG_CACHE_HOME"], "closurescan/checkouts")
    count = "builtins.foldl' (n: _: {}) 0 (builtins.genList (x: x) 99999)"
    checkout.add_package(f"endless = {count.format(count.format('n'))};")
    argv = [*COMMAND, "review", "HEAD", "-C", checkout.pkgs]
    with subprocess.Popen(argv, env=checkout.environment()) as killed:
        wait_until(lambda: list(checkouts.glob("*/head/pkgs/.git/whole")))
        killed.send_signal(signal.SIGKILL)
    (workspace,) = checkouts.iterdir()
    (workspace / "scratch/left").touch()
    (workspace / "head/pkgs/.git/whole").unlink()
    (workspace / "head/pkgs/stray.nix").touch()
    written = (workspace / "base/pkgs/toolkit.nix").stat().st_mtime_ns
    checkout.git("checkout", "-q", ".")
    checkout.edit(*PIN)
    assert exposed(checkout.review("HEAD", *PLAIN)) == EXPOSED
    assert list(checkouts.iterdir()) == [workspace]
    assert [*workspace.glob("scratch/*"), *workspace.glob("head/pkgs/stray.nix")] == []
    assert (workspace / "base/pkgs/toolkit.nix").stat().st_mtime_ns == written


def test_a_step_that_is_slow_and_silent_is_told_of(monkeypatch, capfd):
    monkeypatch.setattr(output, "_SLOW_SECONDS", 0.5)
    with output.progress() as progress:
        progress.stage("checking out master")
        assert wait_until(lambda: "checking out master" in capfd.readouterr().err)
