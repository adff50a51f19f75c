"""The GitHub action: what linters say of it, and its last step for real."""

import shutil
import sys

from tests.support.checkout import PIN
from tests.support.cli import REPOSITORY

LINTERS = REPOSITORY / ".work/actionlint/bin"


def test_the_action_passes_its_linters(checkout, tmp_path):
    (checkout.pkgs / ".github/workflows").mkdir(parents=True)
    shutil.copy(REPOSITORY / "examples/review.yml", checkout.pkgs / ".github/workflows")
    (checkout.pkgs / "closurescan").symlink_to(REPOSITORY)
    workflow = checkout.pkgs / ".github/workflows/review.yml"
    lint = (LINTERS / "actionlint", f"-shellcheck={LINTERS / 'shellcheck'}", workflow)
    assert checkout.run(*lint, check=False).stdout == ""
    assert checkout.run(LINTERS / "shellcheck", REPOSITORY / "scripts/review-action").stdout == ""
    workflow.write_text(workflow.read_text().replace("checkout: ", "chekcout: "))
    assert 'input "chekcout" is not defined' in checkout.run(*lint, check=False).stdout


def test_the_action_reviews_the_merge_commit_and_hands_on_the_comment(checkout, tmp_path):
    checkout.edit(*PIN)
    checkout.commit("pin")
    program = tmp_path / "closurescan"
    program.write_text(f'#!/bin/sh\nexec {sys.executable} -m closurescan "$@"\n')
    program.chmod(0o755)
    checkout.env |= {
        "CLOSURESCAN": str(program),
        "CHECKOUT": str(checkout.pkgs),
        "REVISIONS": "HEAD^1..HEAD",
        "ARGUMENTS": "--set python3Packages.vision --arg config '{ }'",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
    }
    assert checkout.run(REPOSITORY / "scripts/review-action", check=False).returncode == 1
    outputs = dict(line.split("=") for line in (tmp_path / "output").read_text().splitlines())
    assert outputs["status"] == "1"
    summary = (tmp_path / "summary").read_text()
    assert "1 package may fail to load" in summary
    assert (tmp_path / outputs["comment"]).read_text() == summary
