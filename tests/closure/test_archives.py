"""Archives that Nix would never write."""

import sys
from itertools import chain, repeat

import pytest

from closurescan import limits
from tests.support.cli import closurescan_cli, without_nix
from tests.support.compile import library
from tests.support.nars import nar, publish, tokens
from tests.support.selection import long

PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def scan(folder, chunks, prefix=(), **fields):
    path = publish(folder, chunks, **fields)
    flags = ("--from-cache", f"file://{folder}", "--option", "require-sigs", "false", "--json")
    return closurescan_cli(path, *flags, env=without_nix(), prefix=prefix, cwd=folder)


def nested(depth):
    opening = tokens("(", "type", "directory", "entry", "(", "name", "a", "node")
    return tokens("nix-archive-1") + opening * depth


@pytest.mark.parametrize(
    ("archive", "fields", "words"),
    [
        (nar({"..": {"escaped": b"x"}}), {}, "invalid"),
        (nar({"../escaped": b"x"}), {}, "invalid"),
        (nar({"b": b"", "a": b""}), {}, "out of order"),
        (nested(limits.TREE_DEPTH + 5), {}, f"nested more than {limits.TREE_DEPTH}"),
        (nar({"a": bytes(1 << 20)}), {"NarSize": 4096}, "larger than"),
        (nar({}) + b"trailing", {}, "does not match"),
        (nar({}), {"URL": "../it.nar"}, "outside the cache"),
        (nar({}), {"Compression": "rar"}, "not supported"),
        (nar({}), {"References": "../../etc"}, "not a store path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_is_refused(tmp_path, archive, fields, words):
    ran = scan(tmp_path / "cache", [archive], **fields)
    assert (ran.verdict, words in ran.package["reason"]) == ("unknown", True), ran.package["reason"]
    assert not list(tmp_path.rglob("escaped"))


def test_a_sound_one_is_not(tmp_path):
    assert scan(tmp_path, [nar({"a": {"b": b"text", "c": "b", "d": {}}, "e": b""})]).verdict == "ok"


@pytest.mark.parametrize("gib", [1, long(4)])
def test_a_huge_archive_takes_under_500_mb(tmp_path, gib):
    size, piece = gib << 30, bytes(1 << 24)
    head = library(tmp_path / "libbig.so", "", "-nostdlib").read_bytes().ljust(len(piece), b"\0")
    opening = tokens(
        "nix-archive-1", "(", "type", "directory", "entry", "(", "name", "libbig.so", "node"
    )
    opening += tokens("(", "type", "regular", "contents") + size.to_bytes(8, "little")
    chunks = chain([opening, head], repeat(piece, size // len(piece) - 1), [tokens(")", ")", ")")])
    ran = scan(tmp_path / "cache", chunks, prefix=(sys.executable, "-c", PEAK_MEMORY))
    assert ran.verdict == "ok", ran.package["reason"]
    assert int(ran.stderr.split()[-1]) < 500_000
