"""Runs the real command in a process of its own."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import jsonschema

import closurescan

REPOSITORY = Path(__file__).parents[2]
SCHEMA = json.loads(Path(closurescan.__file__).with_name("schema.json").read_text())
_VALIDATOR = jsonschema.validators.validator_for(SCHEMA)(SCHEMA)
COMMAND = (sys.executable, "-m", "closurescan")
_TIMEOUT = 600


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @cached_property
    def json(self):
        assert self.stdout, self.stderr
        document = json.loads(self.stdout)
        if "packages" in document:
            _VALIDATOR.validate(document)
        return document

    def without_cache_flags(self):
        """A finding's command names the caches that were given, and so differs from a local one."""
        flag = r" --option extra-substituters (?:'[^']*'|\S+)"
        return Ran(self.status, re.sub(flag, "", self.stdout), self.stderr)

    @property
    def package(self):
        (package,) = self.json["packages"]
        return package

    @property
    def verdict(self):
        return self.package["verdict"]

    @property
    def finding(self):
        return (self.package if "packages" in self.json else self.json)["findings"][0]

    @property
    def verdicts(self):
        return {p["target"].rpartition(".")[2]: p["verdict"] for p in self.json["packages"]}

    def notes(self, kind):
        return [note for note in self.package["notes"] if note["kind"] == kind]

    def assert_refused(self, *words, status=2):
        assert (self.status, self.stdout) == (status, ""), self.stderr
        assert len(self.stderr.splitlines()) == 1, self.stderr
        for word in words:
            assert word in self.stderr


warm_pythons = []  # conftest.py puts one here, unless pytest is given --cold-starts.


def closurescan_cli(*arguments, env=None, prefix=(), **options):
    arguments, env = list(map(str, arguments)), os.environ if env is None else env
    is_plain = not prefix and options.keys() <= {"cwd"}
    if warm := next((each for each in warm_pythons if is_plain and each.can_stand_in(env)), None):
        done = warm.run(arguments, env, _TIMEOUT, **options)
    else:
        argv = [*map(str, prefix), *COMMAND, *arguments]
        done = subprocess.run(
            argv, env=env, capture_output=True, check=False, timeout=_TIMEOUT, **options
        )
    ran = Ran(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback" not in ran.stderr, ran.stderr
    return ran


def without_nix():
    return {**os.environ, "PATH": "/nonexistent"}
