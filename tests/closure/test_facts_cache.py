import os
import sqlite3
from pathlib import Path

import pytest

from closurescan.closure.store import mounts
from closurescan.closure.store.cache import FactsCache, default_location
from closurescan.errors import UnreadableError
from examples.private_store import CUDA


def scan(world, *flags):
    return world.scan("python3Packages.autodiff", *flags, arguments=CUDA)


def test_each_store_path_is_read_once(world, monkeypatch):
    path, cache = str(world.path("gcc11-lib")), FactsCache(default_location(), pytest.fail)
    first = mounts.FolderMount(path, cache, "hash")
    cache.close()
    monkeypatch.delattr(mounts, "index_files")
    assert mounts.FolderMount(path, cache, "hash").index == first.index


def test_a_path_that_is_being_collected_is_not_remembered(tmp_path, monkeypatch):
    cache, index_files = FactsCache(default_location(), pytest.fail), mounts.index_files
    (tmp_path / "file").touch()
    tmp_path.chmod(0o555)

    def collected_meanwhile(location):
        tmp_path.chmod(0o755)
        (tmp_path / "file").unlink()
        return index_files(location)

    monkeypatch.setattr(mounts, "index_files", collected_meanwhile)
    with pytest.raises(UnreadableError, match="changed while"):
        mounts.FolderMount(str(tmp_path), cache, "hash")
    assert cache.get("hash", mounts.INDEX) is None


def test_a_damaged_file_is_replaced(world):
    expected = scan(world).json
    for file in Path(default_location()).parent.iterdir():
        file.write_bytes(b"junk" * 5000)
    ran = scan(world)
    assert (ran.json, ran.stderr.count("damaged")) == (expected, 1)
    assert scan(world).stderr == ""


def test_damaged_rows_are_worked_out_again(world):
    expected = scan(world).json
    with sqlite3.connect(default_location()) as database:
        database.execute("UPDATE facts SET data = substr(data, 1, length(data) - 3)")
    assert scan(world).json == expected


def test_a_read_only_cache_is_one_warning(world):
    expected = scan(world).json
    home = os.environ["XDG_CACHE_HOME"]
    read_only = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", home, home)
    ran = world.cli("python3Packages.autodiff", *CUDA, "--json", "--symbols", prefix=read_only)
    assert (ran.json, len(ran.stderr.splitlines())) == (expected, 1)


def test_a_remembered_result_yields_to_a_change_outside_the_store(world, tmp_path):
    flags = ("programs.modern", "--env", f"LD_LIBRARY_PATH={tmp_path}")
    assert world.scan(*flags).verdict == "ok"
    (tmp_path / "libstdc++.so.6").symlink_to(world.path("gcc11-lib") / "lib/libstdc++.so.6")
    assert world.scan(*flags).verdict == "broken"
