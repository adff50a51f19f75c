"""A closure's binds are gathered under one folder by whoever may mount, and look the same inside."""

import json
import subprocess
import sys

import pytest

from closurescan.imports.running import sandbox
from tests.support.sites import write_files

AS_USER = ("--uid", "1000", "--gid", "1000")
# Under systemd every mount is shared, so that a careless namespace would pass its own on.
AS_ROOT = ("--uid", "0", "--cap-add", "ALL", "sh", "-c", 'mount --make-rshared / && exec "$@"', "-")
STARTS_A_SANDBOX = """
import json, sys
from pathlib import Path
from closurescan.imports.running import sandbox
from closurescan.scanner.workers import ProcessWorkers, Workers

who, folder, script, mounts = json.load(sys.stdin)
if who == "confined user":
    sys.executable = f"{folder}/python"

def start(_):
    command = sandbox.Command(["/usr/bin/sh", "-c", f"({script}) >&2"], {}, 60, bool, {}, {})
    done = sandbox.run_confined(command, sandbox.SandboxMounts(*mounts), Path(folder), {})
    assert folder not in Path("/proc/thread-self/mountinfo").read_text()
    return done.stderr

((_, printed),) = (ProcessWorkers(1) if who == "worker" else Workers()).map(start, [None])
print(printed)
"""


@pytest.mark.parametrize(
    ("who", "count", "is_staged"),
    [
        ("root", 20, True),
        ("worker", 20, True),
        ("user", 20, False),
        ("user", 200, True),
        ("confined user", 200, False),
    ],
)
def test_a_closure_is_seen_whole_read_only_and_alone(tmp_path, who, count, is_staged):
    # AppArmor refuses namespaces to all but bubblewrap.
    confined = f"bwrap --unshare-user --disable-userns --dev-bind / / {sys.executable}"
    own = write_files(tmp_path / "own", {"python": f'#!/bin/sh\nexec {confined} "$@"'})
    file, folder, *others, link = (f"/nix/store/{number:032}-p" for number in range(count + 1))
    real = write_files(tmp_path / "store", {"file": "a store path may be a file", "p/file": "x"})
    binds = dict.fromkeys([folder, *others], f"{real}/p") | {file: f"{real}/file", "/usr": "/usr"}
    links = {"/lib": "usr/lib", "/lib64": "usr/lib64", link: folder}
    script = f"""ls /nix/store | wc -l; cat {link}/file; echo
        grep -c ' /nix/store ' /proc/self/mountinfo; touch {folder}/new /nix/store/new"""

    identity = AS_ROOT if who == "root" else AS_USER
    prefix = ["bwrap", "--unshare-user", "--dev-bind", "/", "/", *identity]
    done = subprocess.run(
        [*prefix, sys.executable, "-c", STARTS_A_SANDBOX],
        input=json.dumps([who, str(own), script, [binds, links]]),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.split()[:3] == [str(count + 1), "x", str(int(is_staged))], done.stderr
    assert done.stdout.count("Read-only file system") == 2
    assert not list(real.rglob("new"))


def test_a_worker_that_may_make_no_namespace_stays_as_it_is():
    code = """from closurescan.imports.running.staging import gain_right_to_mount
before = open("/proc/self/uid_map").read()
gain_right_to_mount()
print(open("/proc/self/uid_map").read() == before)"""
    prefix = ["bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/", *AS_USER]
    assert subprocess.check_output([*prefix, sys.executable, "-c", code]) == b"True\n"


def test_a_worker_reads_no_more_than_its_user_whatever_signals_are_ignored(tmp_path):
    (tmp_path / "closed").touch(mode=0)
    code = f"""import signal
from closurescan.scanner.workers import ProcessWorkers
def read(path):
    try:
        open(path)
    except PermissionError:
        return "refused"
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(*dict(ProcessWorkers(1).map(read, [{str(tmp_path / "closed")!r}])).values())"""
    prefix = ["bwrap", "--unshare-user", "--dev-bind", "/", "/", *AS_USER]
    assert subprocess.check_output([*prefix, sys.executable, "-c", code]) == b"refused\n"


def test_folders_at_the_root_are_not_taken_for_a_store(tmp_path):
    binds = {folder: folder for folder in ("/bin", "/lib", "/lib64", "/usr")}
    command = sandbox.Command(["/bin/true"], {}, 60, bool, {}, {})
    assert sandbox.run_confined(command, sandbox.SandboxMounts(binds, {}), tmp_path, {}).status == 0
