"""Lists of changed attributes, from nixpkgs' CI, from nixpkgs-review or by hand."""

import json

import pytest

from closurescan.errors import UsageError
from closurescan.model.changed_lists import read_changed
from tests.support.checkout import PIN, names

SYSTEM = "x86_64-linux"
BOTH = ["a.b", "c"]


def attrdiff(added=(), changed=(), removed=()):
    return {"added": list(added), "changed": list(changed), "removed": list(removed)}


def read(tmp_path, content):
    text = content if isinstance(content, str) else json.dumps(content)
    (tmp_path / "changed").write_text(text)
    return read_changed(str(tmp_path / "changed"), SYSTEM, with_removed=True).names


@pytest.mark.parametrize(
    "content",
    [
        "a.b\nc\n",
        "\ufeff# mine\r\na.b  # why\r\n\r\nc\r\na.b",
        "```\n- `a.b`\n- `c`\n```",
        f"a.b.{SYSTEM} c.{SYSTEM} d.aarch64-darwin",
        BOTH,
        {"attrdiff": attrdiff(["a.b"], removed=["c"])},
        {"attrdiff": attrdiff(["d"]), "attrdiffByPlatform": {SYSTEM: attrdiff(changed=BOTH)}},
        {"rebuildsByPlatform": {SYSTEM: BOTH, "aarch64-darwin": ["d"]}},
        {"result": {SYSTEM: {"built": [{"name": "a.b"}], "failed": ["c"], "blacklisted": ["d"]}}},
    ],
)
def test_each_form_reads_alike(tmp_path, content):
    assert read(tmp_path, content) == BOTH


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n", "names no attribute"),
        ("github:someone/else#a", "not an attribute path"),
        ("a.*", "not an attribute path"),
        ('{"attrdiff": ', "not valid JSON"),
        ({"packages": []}, "is neither"),
        ({"attrdiff": {"added": "ab", "changed": [], "removed": []}}, "is neither"),
        ({"result": {"aarch64-darwin": {}}}, "is for aarch64-darwin"),
    ],
)
def test_anything_else_gets_one_message(tmp_path, content, words):
    with pytest.raises(UsageError, match=words):
        read(tmp_path, content)


def test_only_those_are_evaluated(checkout, tmp_path):
    checkout.edit(*PIN)
    checkout.add_package('loud = abort "it was evaluated";')
    checkout.edit("messaging = callPackage", "unused = _: callPackage")
    listing = tmp_path / "changed-paths.json"
    changed = attrdiff(changed=["python3Packages.vision"], removed=["python3Packages.messaging"])
    listing.write_text(json.dumps({"attrdiff": changed}))
    ran = checkout.review("HEAD", "--changed", listing, "--json")
    assert (names(ran.json["newly_exposed"]), names(ran.json["removed"])) == (
        ["vision"],
        ["messaging"],
    )
    assert ran.json["coverage"]["unchecked"] == 0
    foreseen = checkout.cli("forecast", "--changed", listing, "--json")
    assert (foreseen.status, names(foreseen.json["packages"])) == (1, ["vision"])


@pytest.mark.parametrize(("text", "status"), [(b"[]", 0), (b"stdenv\npython3Packages.visoin", 3)])
def test_an_empty_list_passes_and_an_unknown_name_does_not(checkout, text, status):
    checkout.edit(*PIN)
    assert checkout.review("HEAD", "--changed", "-", input=text).status == status
    assert checkout.cli("forecast", "--changed", "-", input=text).status == status
