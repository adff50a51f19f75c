import re

import pytest

from closurescan.cli.program import COMMANDS
from examples.private_store import CUDA
from tests.support.cli import closurescan_cli
from tests.support.server import serving


@pytest.mark.parametrize("command", [*COMMANDS, "history list"])
def test_every_command_takes_it(command):
    assert "--verbose" in closurescan_cli(*command.split(), "--help").stdout


def test_it_logs_subprocesses_and_the_grounds_of_a_verdict(world):
    ran = world.scan("python3Packages.vision", "--verbose", arguments=CUDA)
    assert re.search(r"ran for \d+\.\d\d s, status 0: \S*nix .* eval ", ran.stderr)
    assert re.search(r"ran for .*bwrap", ran.stderr)
    assert "vision is at-risk: its basis is the run; missing-version" in ran.stderr
    assert world.scan("python3Packages.vision", arguments=CUDA).stderr == ""


def test_it_logs_cache_requests_and_no_secret(world, tmp_path):
    path = world.path("named")
    trust = world.copy_to_cache(tmp_path, [path])
    secrets = ("--argstr", "licence", "hunter2", "--option", "access-tokens", "a.example=hunter2")
    with serving(tmp_path) as server:
        cache = server.url.replace("://", "://me:hunter2@")
        flags = ("-v", "--from-cache", cache, "--env", "TOKEN=hunter2", *trust, *secrets)
        ran = world.cli("named", *flags, prefix=world.with_empty_store)
    assert re.search(rf"asked {server.url} for \w+\.narinfo in .* s: done", ran.stderr)
    assert "hunter2" not in ran.stderr
