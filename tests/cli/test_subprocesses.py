import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from closurescan.errors import MemoryLimitError, TimeLimitError
from closurescan.nix import subprocesses
from tests.support.cli import COMMAND
from tests.support.waiting import is_running, wait_until


def test_a_time_out_ends_the_whole_group(tmp_path):
    script = f"trap '' TERM; sleep 300 & echo $! > {tmp_path}/pid; wait"
    with pytest.raises(TimeLimitError):
        subprocesses.run(["sh", "-c", script], timeout=0.5)
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_something_left_behind_neither_blocks_nor_survives():
    done = subprocesses.run(["sh", "-c", "sleep 300 & echo $!; printf oops >&2"], timeout=60)
    assert done.stderr == "oops"
    wait_until(lambda: not is_running(int(done.stdout)))


def test_memory_is_limited():
    hog = "import time; x = b'x' * (200 << 20); time.sleep(60)"
    with pytest.raises(MemoryLimitError):
        subprocesses.run([COMMAND[0], "-c", hog], timeout=60, max_memory=100 << 20)


def test_the_loaders_variables_are_not_passed_on(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/nonexistent")
    assert "LD_LIBRARY_PATH" not in subprocesses.run(["env"], timeout=60).stdout


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_ends_a_hanging_nix(world, tmp_path, number, status):
    os.mkfifo(tmp_path / "never")
    (tmp_path / "hang.nix").write_text(f'{{ it = builtins.readFile "{tmp_path}/never"; }}')
    command = [*COMMAND, "-f", tmp_path / "hang.nix", "it"]
    with subprocess.Popen(command, env=world.environment(), stderr=subprocess.PIPE) as scan:
        children = Path(f"/proc/{scan.pid}/task/{scan.pid}/children")
        nix = int(wait_until(children.read_text))
        time.sleep(0.1)
        scan.send_signal(number)
        assert (scan.wait(), scan.stderr.read()) == (status, b"")
    wait_until(lambda: not is_running(nix))


def test_a_hanging_evaluation_is_unknown(world, tmp_path):
    os.mkfifo(tmp_path / "never")
    (tmp_path / "hang.nix").write_text(f'{{ it = builtins.readFile "{tmp_path}/never"; }}')
    ran = world.cli("-f", tmp_path / "hang.nix", "it", "--eval-timeout", "1", "--json")
    assert (ran.status, "within 1 s" in ran.package["reason"]) == (3, True)
