"""Odd names, closed pipes, interrupts, the garbage collector, and no home to write to."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from examples.private_store import CUDA
from tests.support.cli import COMMAND, closurescan_cli
from tests.support.compile import NEW_SYMBOL, OLD_SYMBOL, cc, defining, library, linking, using
from tests.support.selection import long
from tests.support.waiting import is_running, wait_until
from tests.support.world import World

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
TARGET = "python3Packages.autodiff"
ODD_NAMES = ("a b", "new\nline", "\x1b]0;title\x07\x1b[2J", os.fsdecode(b"\xff\xfe"), "\u202e[red]")


@pytest.mark.parametrize(
    "name",
    ["".join(ODD_NAMES), *map(long, ODD_NAMES)],
)
def test_odd_names_are_scanned_and_stay_off_the_terminal(tmp_path, name):
    folder = tmp_path / name
    runtime = library(
        folder / "libstdc++.so.6", defining(NEW_SYMBOL), versions="GLIBCXX_3.4.99 { *; };"
    )
    victim = library(folder / f"{name}.so", using(NEW_SYMBOL), runtime, "-Wl,-rpath,$ORIGIN")
    library(runtime, defining(OLD_SYMBOL), versions="GLIBCXX_3.4 { *; };")
    assert closurescan_cli(folder, "--json").finding["required_by"] == str(victim)
    for command, status in (
        ("scan", 1),
        ("trace", 1),
        ("portability", 1),
        ("inspect", 0),
        ("graph", 0),
    ):
        for encoding in ({}, {"PYTHONIOENCODING": "ascii"})[: 1 if name.isascii() else 2]:
            ran = closurescan_cli(command, victim, env=os.environ | encoding)
            assert ran.status == status, ran.stderr
            assert not CONTROL.search(ran.stdout + ran.stderr)
    for arguments in (
        [folder / "absent"],
        [folder, "--import", name],
    ):
        ran = closurescan_cli(*arguments)
        assert ran.status == 2
        assert not CONTROL.search(ran.stderr)


@pytest.mark.parametrize("arguments", [[TARGET], [TARGET, "--json"]])
def test_a_closed_pipe_is_no_error(world, arguments):
    world.build(TARGET)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*COMMAND, *arguments],
        env=world.environment(),
        stdout=writing,
        stderr=subprocess.PIPE,
        check=False,
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def in_session(session):
    def session_of(pid):
        try:
            return os.getsid(pid)
        except ProcessLookupError:
            return None

    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return [pid for pid in pids if session_of(pid) == session and is_running(pid)]


@pytest.mark.parametrize("command", [[TARGET], ["sweep", "python3Packages"]])
@pytest.mark.parametrize("moments", [4, long(12)])
def test_ctrl_c_at_any_moment(world, tmp_path, command, moments):
    world.build(TARGET, "python3Packages.vision", arguments=CUDA)
    arguments = [*command, *CUDA, "--json"]
    began = time.monotonic()
    expected = world.cli(*arguments).json["packages"]
    whole = time.monotonic() - began
    statuses = set()
    for step in range(moments):
        env = {"XDG_CACHE_HOME": str(tmp_path / str(step))}
        with subprocess.Popen(
            [*COMMAND, *arguments],
            env=world.environment(**env),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            # Until our first line has run, an interrupt is Python's own affair.
            wait_until(lambda: process.poll() is not None or has_set_its_handlers(process.pid))
            time.sleep(whole * step / moments)
            os.killpg(process.pid, signal.SIGINT)
            assert b"Traceback" not in process.communicate(timeout=120)[1]
        statuses.add(process.returncode)
        wait_until(lambda: not in_session(process.pid))
        if step % 4 == 3:
            assert world.cli(*arguments, env=env).json["packages"] == expected
    assert 130 in statuses
    assert statuses <= {130, 1, -signal.SIGINT}


# Python drops or wraps an exception that is raised in these places.
AWKWARD_MOMENTS = {
    "a fork": "os.register_at_fork(after_in_parent=send, after_in_child=send); "
    "list(workers.map(time.sleep, [0.1]))",
    "a finalizer": "type('A', (), {'__del__': send})()",
    "a class definition": "type('A', (), {'x': type('B', (), {'__set_name__': send})()})",
}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", AWKWARD_MOMENTS)
def test_a_signal_is_not_lost_at_an_awkward_moment(moment, number):
    code = f"""import contextlib, os, signal, time
from closurescan.cli.main import ending_on_signals
from closurescan.scanner.workers import ProcessWorkers
signal.signal(signal.SIGINT, signal.default_int_handler)
send = lambda *_: signal.raise_signal({number:d})
with ending_on_signals(), contextlib.closing(ProcessWorkers(2)) as workers:
    {AWKWARD_MOMENTS[moment]}
    time.sleep(30)
    print("went on")
"""
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, "", "")


def has_set_its_handlers(pid):
    with open(f"/proc/{pid}/status") as status:
        masks = [int(mask, 16) for mask in re.findall(r"SigCgt:\s*(\w+)", status.read())]
    return masks[0] >> (signal.SIGTERM - 1) & 1


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_path_that_is_collected_during_a_scan(tmp_path, is_indexed):
    world = World.with_test_set(tmp_path / "nix")
    world.build(TARGET)
    solvers = world.path("python3Packages.solvers")
    if is_indexed:
        assert world.cli("graph", TARGET).status == 0
    # Nix has listed the closure by the time that the path goes.
    collecting = tmp_path / "collecting-nix"
    collecting.write_text(f"""#!/bin/sh
        {shutil.which("nix")} "$@" || exit
        case "$*" in *path-info*) chmod -R u+w {solvers}; rm -rf {solvers};; esac""")
    collecting.chmod(0o755)
    ran = world.cli(TARGET, "--json", "--nix", collecting)
    assert (ran.status, ran.verdict) == (3, "unknown")
    assert solvers.name in ran.package["reason"]


def test_an_ordinary_user_with_a_read_only_home(world, tmp_path):
    world.build(TARGET, arguments=CUDA)
    home = tmp_path / "home"
    home.mkdir()
    user = ("--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL")
    prefix = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", home, home, *user)
    env = {"HOME": str(home), "XDG_CACHE_HOME": "", "XDG_DATA_HOME": ""}
    ran = world.cli(TARGET, *CUDA, "--json", env=env, prefix=prefix)
    assert ran.verdict == "broken"
    assert len(ran.stderr.splitlines()) == 1
    assert "going on without it" in ran.stderr
    world.cli("sweep", "python3Packages", env=env, prefix=prefix).assert_refused(
        "history", status=3
    )


@pytest.mark.long
def test_a_chain_of_libraries_longer_than_the_recursion_limit(tmp_path):
    length = sys.getrecursionlimit() + 500
    end = library(tmp_path / "lib/libBBBB.so")
    template = library(tmp_path / "libAAAA.so", "", end, "-Wl,-rpath,$ORIGIN").read_bytes()
    for number in range(length):
        data = template.replace(b"AAAA", b"%04d" % number).replace(b"BBBB", b"%04d" % (number + 1))
        (end.parent / f"lib{number:04}.so").write_bytes(data)
    first = library(tmp_path / "lib0000.so")
    program = cc(tmp_path / "program", "int main() {}", first, *linking(end))
    ran = closurescan_cli("trace", program, "--json")
    assert (ran.finding["soname"], len(ran.json["loaded"]) > length) == (f"lib{length:04}.so", True)
    assert closurescan_cli("portability", end.parent, "--json").json["verdict"] == "ok"
