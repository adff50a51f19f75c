"""The comment, as the author of a change reads it."""

import re

from markdown_it import MarkdownIt

from tests.support.checkout import PIN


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
