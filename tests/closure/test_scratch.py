"""Packages that are only in a binary cache are unpacked into a folder of limited size, and run."""

import os
import threading
from contextlib import nullcontext
from io import BytesIO
from pathlib import Path

import pytest

from closurescan.closure.store.archives import Member
from closurescan.closure.store.scratch import Parcel, Scratch
from closurescan.errors import FormatError
from tests.support.server import serving

MIB = 1 << 20


def parcel(name, size=10, members=None):
    members = members or [Member(""), Member("file", content=BytesIO(name.encode()))]
    return Parcel(name, size, lambda reader: reader(lambda: nullcontext(members)))


def use(scratch, *parcels):
    with scratch.reserved(parcels):
        return [Path(scratch.unpacked(each)) for each in parcels]


def test_what_was_used_longest_ago_makes_room(tmp_path):
    scratch = Scratch(str(tmp_path), 25)
    first, second = use(scratch, parcel("a"), parcel("b"))
    os.utime(second.parent, (1, 1))
    (third,) = use(scratch, parcel("c"))
    assert [each.exists() for each in (first, second, third)] == [True, False, True]


def test_what_is_in_use_stays_and_the_next_user_waits(tmp_path):
    scratch, held = Scratch(str(tmp_path), 15), parcel("a")
    waiting = threading.Thread(target=use, args=(scratch, parcel("b")))
    with scratch.reserved([held]):
        tree = Path(scratch.unpacked(held))
        waiting.start()
        waiting.join(0.5)
        assert (waiting.is_alive(), (tree / "file").read_text()) == (True, "a")
    waiting.join()
    assert not tree.exists()


def test_an_archive_that_fails_its_check_leaves_nothing(tmp_path):
    def members():
        yield from (Member(""), Member("file", content=BytesIO(b"forged")))
        raise FormatError("the hash differs")

    with pytest.raises(FormatError):
        use(Scratch(str(tmp_path), 15), parcel("a", members=members()))
    assert not list(tmp_path.rglob("file"))


@pytest.fixture
def bulky(world, tmp_path):
    """Sweeps three packages of 3 MiB from a cache, with room for Python and this many MiB more."""
    paths = world.build("bulky")
    trust = world.copy_to_cache(tmp_path / "cache", paths)
    shared = world.run("nix-store", "-qR", world.path("python3")).stdout.split()
    base = sum(map(int, world.run("nix-store", "-q", "--size", *shared).stdout.split())) // MIB

    def sweep(room):
        with serving(tmp_path / "cache") as server:
            ran = world.cli(
                *("sweep", "bulky", "--from-cache", server.url, *trust, "--json"),
                prefix=world.with_empty_store,
                env={"CLOSURESCAN_SCRATCH_MIB": str(base + room)},
            )
        assert len(server.archives_fetched) == len(set(server.archives_fetched))
        return ran.json["packages"]

    return sweep


def test_a_sweep_that_exceeds_the_limit_still_runs_every_package(bulky):
    assert [(p["verdict"], p["basis"]) for p in bulky(5)] == [("ok", "run")] * 3
    unpacked = Path(os.environ["XDG_CACHE_HOME"], "closurescan/unpacked")
    assert len(list(unpacked.rglob("ballast"))) == 1


def test_a_closure_that_exceeds_it_is_modelled_and_says_so(bulky):
    for package in bulky(1):
        assert (package["verdict"], package["basis"]) == ("ok", "model")
        assert "CLOSURESCAN_SCRATCH_MIB" in package["notes"][0]["message"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 0)])
def test_a_tree_that_a_cleaner_has_been_at_is_unpacked_again(tmp_path, damage):
    scratch = Scratch(str(tmp_path), 15)
    (tree,) = use(scratch, parcel("a"))
    for later in (Scratch(str(tmp_path), 15), scratch):
        (tree / "file").chmod(0o644)
        damage(tree / "file")
        assert later.finds_damage([parcel("a")]) is (later is scratch)
        use(later, parcel("a"))
        assert (tree / "file").read_text() == "a"
