"""Scans of caches that real `nix copy` has written, with nothing in the local store."""

import base64
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import zstandard

from examples.private_store import CUDA
from tests.support.selection import long
from tests.support.server import serving

TARGETS = (
    "python3Packages.autodiff",
    "cases.onSplit",
    "cases.script",
    "cases.unversioned",
    "programs.binaryWrapped",
    "documented",
)
QUICK = ("--option", "download-attempts", "2")


@dataclass
class Cache:
    world: object
    folder: Path
    trust: tuple
    expected: dict

    def scan(self, url, *flags, targets=TARGETS, env=None):
        flags = ("--from-cache", url, *self.trust, *flags) if url else (*self.trust, *flags)
        return self.world.cli(
            *targets, *CUDA, *flags, "--json", prefix=self.world.with_empty_store, env=env
        ).without_cache_flags()

    def narinfo(self, name):
        (file,) = (
            f
            for f in self.folder.glob("*.narinfo")
            if f.read_text().partition("\n")[0].endswith(name)
        )
        return file

    def archive(self, name):
        return self.folder / re.search(r"URL: (.*)", self.narinfo(name).read_text())[1]


@pytest.fixture(scope="module")
def original(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    paths = world.build(*TARGETS, arguments=CUDA)
    env = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("facts"))}
    expected = world.cli(*TARGETS, *CUDA, "--json", env=env).json
    return Cache(world, folder, world.copy_to_cache(folder, paths), expected)


@pytest.fixture
def cache(original, tmp_path):
    return Cache(
        **vars(original) | {"folder": shutil.copytree(original.folder, tmp_path / "cache")}
    )


def test_the_same_json_each_archive_once_and_then_none(cache):
    with serving(cache.folder) as server:
        assert cache.scan(server.url).json == cache.expected
        assert set(Counter(server.archives_fetched).values()) == {1}
        assert len(server.connections) < len(server.requests) / 2
        server.requests.clear()
        assert cache.scan(server.url, "--symbols").verdicts["autodiff"] == "broken"
        assert server.archives_fetched == []


def test_the_configured_substituters_are_read_and_nothing_is_installed(cache):
    ran = cache.scan(None, "--option", "substituters", f"file://{cache.folder}")
    assert (ran.json, ran.stderr) == (cache.expected, "")


@pytest.mark.parametrize("compression", ["xz", "bzip2", "gzip", long("br"), "none", "zstd"])
def test_each_compression_with_no_nix_at_all(world, tmp_path, compression):
    path = world.path("programs.tree")
    trust = world.copy_to_cache(tmp_path, [path], compression)
    for file in tmp_path.glob("nar/*.zst"):  # in many frames, as newer Nix writes it
        data = zstandard.open(file).read()
        frames = (zstandard.compress(data[at : at + 5000]) for at in range(0, len(data), 5000))
        file.write_bytes(b"".join(frames))
    for file in tmp_path.glob("*.narinfo"):  # as old caches leave it out
        file.write_text(file.read_text().replace("Compression: bzip2\n", ""))
    env = {"PATH": "/nonexistent", "NIX_CONFIG": f"extra-trusted-public-keys = {trust[2]}"}
    prefix = (shutil.which("bwrap"), *world.with_empty_store[1:])
    ran = world.cli(path, "--from-cache", f"file://{tmp_path}", "--json", env=env, prefix=prefix)
    assert ran.finding["symbol"].startswith("std::condition_variable::wait")


def test_packages_for_another_system(world, tmp_path):
    foreign = (
        "--argstr",
        "system",
        "aarch64-linux",
        "--option",
        "extra-platforms",
        "aarch64-linux",
    )
    path = world.path("programs.tree", foreign)
    flags = ("--from-cache", f"file://{tmp_path}", *world.copy_to_cache(tmp_path, [path]), "--json")
    ran = world.cli(
        "programs.tree", "--system", "aarch64-linux", *flags, prefix=world.with_empty_store
    )
    assert (ran.verdict, ran.package["outputs"]) == ("broken", [str(path)])


def drop_signature(cache):
    file = cache.narinfo("gcc-11.3.0-lib")
    file.write_text(re.sub("Sig: .*\n", "", file.read_text()))


def change_references(cache):
    file = cache.narinfo("gcc-11.3.0-lib")
    file.write_text(re.sub("References: .*", "References: ", file.read_text()))


def cut(cache):
    file = cache.archive("gcc-11.3.0-lib")
    os.truncate(file, file.stat().st_size // 2)


def tamper(cache):
    file = cache.archive("gcc-11.3.0-lib")
    data = zstandard.open(file).read().replace(b"GLIBCXX_3.4.29", b"GLIBCXX_3.4.30")
    file.write_bytes(zstandard.compress(data))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (drop_signature, "not signed"),
        (change_references, "not signed"),
        (cut, "cut short"),
        (tamper, "does not match"),
        (lambda cache: cache.archive("gcc-11.3.0-lib").write_bytes(b"junk"), "damaged"),
        (lambda cache: cache.archive("gcc-11.3.0-lib").unlink(), "no such file"),
        (lambda cache: cache.narinfo("gcc-11.3.0-lib").unlink(), "has gcc-11.3.0-lib"),
    ],
)
def test_a_fault_costs_those_that_need_it_and_poisons_nothing(cache, original, damage, words):
    damage(cache)
    targets = ("python3Packages.autodiff", "documented")
    ran = cache.scan(f"file://{cache.folder}", targets=targets)
    assert (ran.status, ran.verdicts) == (3, {"autodiff": "unknown", "documented": "ok"})
    assert words in ran.json["packages"][0]["reason"]
    both = (f"file://{cache.folder}?priority=1", "--from-cache", f"file://{original.folder}")
    assert cache.scan(*both, targets=targets).json["packages"][0] == cache.expected["packages"][0]


@pytest.mark.parametrize("flags", [[], ["--no-run"]])
def test_a_listing_that_renames_a_library_hides_nothing(cache, flags):
    listing = cache.narinfo("gcc-11.3.0-lib").with_suffix(".ls")
    text = listing.read_text().replace("libstdc++.so.6", "libstdc++.tx.6")
    listing.write_text(text.replace('"executable":true', '"executable":false'))
    ran = cache.scan(f"file://{cache.folder}", *flags, targets=TARGETS[:1])
    assert ran.finding["fingerprint"] == cache.expected["packages"][0]["findings"][0]["fingerprint"]
    assert ran.package["basis"] == ("model" if flags else "run")


def test_each_request_may_fail_once_in_any_way(cache):
    seen = set()

    def interfere(handler, name):
        if name in seen or name.endswith(".ls"):
            return False
        seen.add(name)
        faults = [(429, b"", [("Retry-After", "1")]), (503,), (200, b"x", (), 100)]
        if name.startswith("nar/"):
            data = (cache.folder / name).read_bytes()
            faults[2] = (200, data[: len(data) // 2], (), len(data))
        return handler.reply(*faults[len(seen) % 3])

    with serving(cache.folder, interfere) as server:
        assert cache.scan(server.url, targets=TARGETS[:1]).package == cache.expected["packages"][0]


@pytest.mark.parametrize(
    ("interfere", "words"),
    [(lambda handler, _: handler.reply(500), "HTTP 500"), (lambda *_: time.sleep(5), "timed out")],
)
def test_a_cache_that_is_down(cache, interfere, words):
    with serving(cache.folder, interfere) as server:
        ran = cache.scan(
            server.url, *QUICK, "--option", "stalled-download-timeout", "1", targets=["documented"]
        )
    assert (ran.verdict, words in ran.package["reason"]) == ("unknown", True)


def test_the_cache_of_higher_priority_is_asked_first(cache, original):
    (cache.folder / "nix-cache-info").write_text("Priority: 10\n")
    with serving(original.folder) as second, serving(cache.folder) as first:
        cache.scan(second.url, "--from-cache", first.url, targets=["documented"])
    assert (second.requests, bool(first.archives_fetched)) == (["nix-cache-info"], True)


def test_credentials_are_used_and_never_printed(cache, tmp_path):
    wanted = "Basic " + base64.b64encode(b"ann:s3cret").decode()
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password s3cret\n")

    def afresh(url, *flags):
        env = {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=tmp_path)}
        return cache.scan(url, *flags, targets=["documented"], env=env)

    with serving(
        cache.folder, lambda h, _: h.headers["Authorization"] != wanted and h.reply(401)
    ) as server:
        assert afresh(server.url, "--option", "netrc-file", tmp_path / "netrc").verdict == "ok"
        assert afresh(server.url.replace("//", "//ann:s3cret@")).verdict == "ok"
        refused = afresh(server.url.replace("//", "//ann:wr0ng@"))
    assert "wants credentials" in refused.package["reason"]
    assert "wr0ng" not in refused.stdout + refused.stderr


def test_a_proxy(cache):
    with serving(cache.folder) as proxy, serving(cache.folder) as origin:
        env = {"http_proxy": proxy.url, "HTTP_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        assert cache.scan(origin.url, targets=["documented"], env=env).verdict == "ok"
    assert (origin.requests, bool(proxy.requests)) == ([], True)


def test_https_checks_the_certificate(cache, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request, *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(cache.folder, tls=tls) as server:
        assert "not trusted" in cache.scan(server.url, targets=["documented"]).package["reason"]
        trusting = {"NIX_SSL_CERT_FILE": str(certificate)}
        assert cache.scan(server.url, targets=["documented"], env=trusting).verdict == "ok"


def test_a_path_that_is_named_by_its_content_needs_no_signature(world, tmp_path):
    (tmp_path / "data").mkdir()
    path = world.run("nix-store", "--add", tmp_path / "data").stdout.strip()
    world.copy_to_cache(tmp_path / "cache", [path], signed=False)
    flags = ("--from-cache", f"file://{tmp_path}/cache", "--json")
    assert world.cli(path, *flags, prefix=world.with_empty_store).verdict == "ok"


def test_an_archive_that_was_unpacked_for_a_run_is_not_fetched_for_the_model(cache):
    with serving(cache.folder) as server:
        cache.scan(server.url, targets=TARGETS[:1])
        server.requests.clear()
        assert cache.scan(server.url, "--no-run", targets=TARGETS[:1]).verdict == "broken"
        assert server.archives_fetched == []


def test_inspect_reads_a_package_whose_closure_is_not_whole(cache):
    cache.narinfo(f"glibc-{os.confstr('CS_GNU_LIBC_VERSION').split()[-1]}").unlink()
    flags = ("--from-cache", cache.folder, *cache.trust, "--json")
    ran = cache.world.cli("inspect", "documented", *flags, prefix=cache.world.with_empty_store)
    assert [Path(file["path"]).name for file in ran.json["files"]] == ["run"]
    assert (ran.status, "glibc" in ran.json["unread"][0]) == (3, True)


@pytest.mark.parametrize(("lost", "command"), [(".narinfo", "scan"), ("nix-cache-info", "sweep")])
def test_what_an_outage_has_cost_is_asked_for_again(cache, lost, command):
    refusals = Counter()

    def outage(handler, name):
        refusals[name] += name.endswith(lost)
        return name.endswith(lost) and refusals[name] <= 2 and handler.reply(503)

    with serving(cache.folder, outage) as server:
        assert cache.scan(server.url, *QUICK, targets=[command, "documented"]).verdict == "ok"


def test_a_folder_is_a_cache_also_where_there_is_no_network(each_world, tmp_path):
    trust = each_world.copy_to_cache(tmp_path / "cache", each_world.build("documented"))
    settings = f"substituters = file://{tmp_path}/cache\nflake-registry ="
    offline = (*each_world.with_empty_store, "--unshare-net")
    ran = each_world.cli(
        "documented", *trust, "--json", prefix=offline, env={"NIX_CONFIG": settings}
    )
    assert ran.verdict == "ok"


def test_a_path_behind_a_login_is_not_called_absent(cache):
    def interfere(handler, name):
        return name.endswith(".narinfo") and handler.reply(401)

    with serving(cache.folder, interfere) as server:
        package = cache.scan(server.url, targets=["documented"]).package
    assert (package["reason_kind"], "HTTP 401" in package["reason"]) == ("unreadable", True)


def test_a_missing_module_is_found_in_a_package_that_only_a_cache_has(world, tmp_path):
    paths = world.build("python3Forgetful.lacksCached", "python3Forgetful.cached")
    flags = ("--from-cache", tmp_path / "cache", *world.copy_to_cache(tmp_path / "cache", paths))
    ran = world.cli("python3Forgetful.lacksCached", *flags, "--json", prefix=world.with_empty_store)
    assert "add python3Forgetful.cached to" in ran.finding["fix"]
    assert f"extra-substituters file://{tmp_path}/cache " in ran.finding["command"]


def test_a_build_takes_its_inputs_from_a_cache_that_is_named_by_its_folder(world, tmp_path):
    marker = tmp_path / "may-build"
    (tmp_path / "set.nix").write_text(f"""
      let make = name: script: derivation {{
        inherit name; system = builtins.currentSystem; builder = "/bin/sh"; args = [ "-c" script ];
      }};
      in rec {{
        input = make "input" "test -e {marker} && echo > $out";
        user = make "user" "echo ${{input}} > $out";
      }}""")
    marker.touch()
    built = world.run("nix-build", tmp_path / "set.nix", "-A", "input", "--no-out-link")
    trust = world.copy_to_cache(tmp_path / "cache", built.stdout.split())
    marker.unlink()
    flags = ("-f", tmp_path / "set.nix", "--from-cache", tmp_path / "cache", *trust, "--json")
    ran = world.cli("user", "--build", *flags, prefix=world.with_empty_store)
    assert (ran.verdict, (tmp_path / "cache/nix").exists()) == ("ok", False)
