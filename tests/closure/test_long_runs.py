"""What keeps a sweep cheap from night to night, and bounded when a cache is in trouble."""

import os
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from closurescan.closure.store.cache import FactsCache
from closurescan.closure.store.remote import binary_cache, transport
from closurescan.closure.store.remote.settings import CacheSettings
from closurescan.closure.store.remote.transport import fetch
from closurescan.errors import TransientError
from tests.support.selection import long
from tests.support.server import serving


def test_the_same_packages_from_a_new_folder_are_not_analysed_again(world, tmp_path):
    def analyses():
        (file,) = Path(os.environ["XDG_CACHE_HOME"]).glob("closurescan/*.sqlite")
        with closing(sqlite3.connect(file)) as cache:
            return cache.execute("SELECT rowid FROM facts WHERE kind = 'analysis'").fetchall()

    world.scan("python3Packages.vision")
    before, moved = analyses(), shutil.copytree(world.pkgs, tmp_path / "pkgs")
    ran = world.cli("-f", moved, "python3Packages.vision", "--json")
    assert (analyses(), ran.package["position"].startswith(str(moved))) == (before, True)


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOSURESCAN_CACHE_MIB", "1")
    cache = FactsCache(str(tmp_path / "facts"), pytest.fail)
    for number in range(30):
        monkeypatch.setattr("time.time", lambda now=number: now)
        cache.put(str(number), "index", "", os.urandom(100_000))
        cache.flush()
    cache.prune()
    assert (cache.has("0", "index"), cache.has("29", "index")) == (False, True)
    assert (tmp_path / "facts").stat().st_size < 1 << 20


def test_narinfos_are_remembered_under_the_same_trust(world, tmp_path):
    path = world.path("programs.modern")
    trust = world.copy_to_cache(tmp_path, [path])
    with serving(tmp_path) as server:

        def scan(*flags):
            server.requests.clear()
            return world.cli(
                path, "--from-cache", server.url, *flags, "--json", prefix=world.with_empty_store
            )

        assert [scan(*trust).verdict for _ in range(2)] == ["ok", "ok"]
        assert server.requests == []
        assert scan().verdict == "unknown"


def test_a_cache_that_is_down_is_left_alone_and_used_again_once_back(monkeypatch):
    clock = Mock(return_value=0)
    monkeypatch.setattr(binary_cache.time, "monotonic", clock)
    guard, attempt = binary_cache.Breaker(3), Mock(side_effect=TransientError("HTTP 503"))
    for _ in range(100):
        with pytest.raises(TransientError):
            guard.guarded(attempt, 1)
    clock.return_value = 60
    assert (attempt.call_count, guard.guarded(lambda: 1, 1), guard.guarded(lambda: 2, 1)) == (
        3,
        1,
        2,
    )


def test_a_cut_download_resumes_by_range(tmp_path):
    data = os.urandom(300_000)

    def in_thirds(handler, name):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        headers = [("Accept-Ranges", "bytes"), ("Content-Range", f"bytes {start}-299999/300000")]
        return handler.reply(
            206 if start else 200, data[start : start + 100_000], headers, len(data) - start
        )

    with (
        serving(tmp_path, in_thirds) as server,
        fetch(server.url, "nar/a", CacheSettings()) as chunks,
    ):
        assert (b"".join(chunks), len(server.requests)) == (data, 3)


def test_a_fast_start_buys_no_time_for_a_drip(monkeypatch):
    monkeypatch.setattr(transport.time, "monotonic", Mock(side_effect=range(0, 10_000, 5)))
    with pytest.raises(TransientError, match="too slow"):
        list(transport._steadily(iter([bytes(10_000_000), *[b"x"] * 20]), 10))


def test_headers_that_drip_end_at_a_deadline(tmp_path):
    def drip(handler, name):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Padding: ")
        for _ in range(100):
            handler.wfile.write(b"a")
            time.sleep(0.1)
        return True

    with (
        serving(tmp_path, drip) as server,
        pytest.raises(TransientError, match="too slow"),
        fetch(server.url, "nar/a", CacheSettings(timeout=1)),
    ):
        pytest.fail("the headers never ended")


@pytest.mark.parametrize(("refusals", "verdict"), [(3, "ok"), long(1000, "unknown")])
def test_archives_that_an_outage_cost_are_asked_for_again(world, tmp_path, refusals, verdict):
    path = world.path("python3Packages.vision")
    trust, asked = world.copy_to_cache(tmp_path, [path]), Counter()

    def outage(handler, name):
        asked[name.partition("/")[0]] += 1
        return name.startswith("nar/") and asked["nar"] <= refusals and handler.reply(503)

    with serving(tmp_path, outage) as server:
        flags = ("--from-cache", server.url, *trust, "--option", "download-attempts", "1")
        ran = world.cli(path, *flags, "--json", prefix=world.with_empty_store)
    assert (ran.verdict, "going on without" in ran.stderr) == (verdict, verdict == "unknown")


def test_a_bad_size_limit_is_refused_before_any_work(world):
    ran = world.cli("no-such-attribute", env={"CLOSURESCAN_CACHE_MIB": "4G"})
    ran.assert_refused("CLOSURESCAN_CACHE_MIB must be a whole number")
