"""A real Dask scheduler, and two workers that see neither Nix, the store, nor each other's cache."""

import base64
import json
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest

from examples.private_store import CUDA
from tests.support.selection import long
from tests.support.server import serving
from tests.support.waiting import wait_until

DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
NAMES = ("autodiff", "messaging", "solvers", "tensors", "vision")


@contextmanager
def running(*command, env):
    with subprocess.Popen(list(map(str, command)), env=env, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def cluster(world, tmp_path):
    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:
        env = world.environment(DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING="False")
        stack.enter_context(
            running(*DASK, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file, env=env)
        )
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        isolated = (shutil.which("bwrap"), *world.with_empty_store[1:])
        worker = (*isolated, *DASK, "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", "1")
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/bwrap").symlink_to(isolated[0])
        env["NETRC"] = str(tmp_path / "netrc")
        homes = (
            env | {"PATH": str(tmp_path / "bin"), "XDG_CACHE_HOME": str(tmp_path / n)} for n in "ab"
        )
        workers = [stack.enter_context(running(*worker, env=home)) for home in homes]
        joined = f"import distributed; distributed.Client('{address}').wait_for_workers(2, 120)"
        subprocess.run([sys.executable, "-c", joined], check=True)
        yield address, workers


@pytest.mark.parametrize("kill_one", [long(False), True])
def test_the_same_result_as_a_local_sweep(world, cluster, tmp_path, kill_one):
    address, workers = cluster
    paths = world.build(*(f"python3Packages.{name}" for name in NAMES), arguments=CUDA)
    trust = world.copy_to_cache(tmp_path / "cache", paths)
    sweep = ("sweep", "python3Packages", *CUDA, "--json")
    expected = world.cli(*sweep).json
    once = threading.Lock()

    def interfere(handler, name):
        # Both workers are in the middle of a job by the time of the third archive.
        if kill_one and len(handler.server.archives_fetched) >= 3 and once.acquire(blocking=False):
            workers[0].kill()

    with serving(tmp_path / "cache", interfere) as server:
        ran = world.cli(*sweep, "--scheduler", address, "--from-cache", server.url, *trust)
    assert f"--option extra-substituters {server.url}" in ran.stdout
    assert (ran.without_cache_flags().json, once.locked()) == (expected, kill_one)
    assert server.archives_fetched


def test_without_dask(world, tmp_path):
    (tmp_path / "distributed.py").write_text("raise ImportError")
    flags = ("--scheduler", "tcp://127.0.0.1:1")
    world.cli("sweep", "python3Packages", *flags, env={"PYTHONPATH": str(tmp_path)}).assert_refused(
        "extra"
    )


def test_workers_use_their_own_netrc_and_are_sent_no_password(world, cluster, tmp_path):
    paths = world.build("python3Packages.solvers")
    trust = world.copy_to_cache(tmp_path / "cache", paths)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login worker password own\n")
    logins = set()

    def note(handler, name):
        login = base64.b64decode(handler.headers["Authorization"].split()[1]).decode()
        logins.add((name.startswith("nar/"), login))

    with serving(tmp_path / "cache", note) as server:
        url = server.url.replace("//", "//sweeper:s3cret@")
        flags = ("--scheduler", cluster[0], "--from-cache", url, *trust, "--json")
        ran = world.cli("sweep", "python3Packages.solvers", *flags, prefix=world.with_empty_store)
    assert ran.verdict == "ok"
    assert {login for is_archive, login in logins if is_archive} == {"worker:own"}
