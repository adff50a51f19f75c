"""The comment, as the author of a change reads it, and the action that makes it."""

import re
import shutil
import sys

from markdown_it import MarkdownIt

from tests.support.checkout import PIN
from tests.support.cli import REPOSITORY

LINTERS = REPOSITORY / ".work/actionlint/bin"


def comment_on(checkout, *flags):
    return checkout.review("HEAD", "--format", "markdown", *flags).stdout


def apply_patch_in(comment, checkout):
    (patch,) = (token.content for token in MarkdownIt().parse(comment) if token.info == "diff")
    (checkout.root / "patch").write_text(patch)
    checkout.git("apply", checkout.root / "patch")


def test_it_says_what_fails_the_line_the_route_and_a_patch_that_cures(checkout):
    checkout.edit("# A package set", "# The package set")
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    checkout.add_package("pinned = true;")
    checkout.edit(PIN[0], "self.pinned")
    checkout.edit("pinned = true", "pinned = false")
    checkout.commit("a switch")
    checkout.edit("# The package set", "# A package set")
    checkout.edit('"messaging-25.2"', '"messaging-25.3"')
    checkout.edit("pinned = false", "pinned = true")
    (checkout.pkgs / "README").write_text("about tensors")
    comment = comment_on(checkout)
    for words in (
        "3 packages may fail to load",
        "only one libstdc++",
        "**Your line:** `default.nix:23`: `pinned = true;`",
        "**Pinned at:** `default.nix:21`",
        "**Route:** `autodiff -> tensors`",
        "`useLibsFrom` keeps the pinned compiler",
        "4 forecast from derivations",
    ):
        assert words in comment
    assert str(checkout.root) not in comment
    assert len(comment) < 2500
    apply_patch_in(comment, checkout)
    assert checkout.review("HEAD").status == 0


def test_a_failure_of_another_kind_is_traced_to_its_line(checkout):
    checkout.edit('"import tensors\\nfrom', '"import messaging, tensors\\nfrom')
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    comment = comment_on(checkout, "--build", "--set", "python3Packages.autodiff")
    assert "there is no such module`. A real run shows it." in comment
    assert re.search(r"Your line:.*import messaging", comment)


def test_a_harmless_change_gets_one_line(checkout):
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    (line,) = comment_on(checkout).splitlines()
    assert "the default configuration and the CUDA configuration: 1 package changed" in line


def test_what_failed_before_is_folded_away(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    checkout.edit('"solvers-1.9"', '"solvers-1.10"')
    comment = comment_on(checkout, "--build")
    assert comment.startswith("### closurescan: no new import or library failure was found")
    assert "<summary>Failing before this change too: 2 packages</summary>" in comment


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
