"""The NixOS module's nightly command, run with only the NIX_PATH that its unit gives it."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import COMMAND


@pytest.fixture
def setting(world, tmp_path):
    program = tmp_path / "bin/closurescan"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o755)
    (tmp_path / "nightly.toml").write_text(
        'sets = ["python3Packages"]\noutput = "site"\nhistory = "history.sqlite"\n'
        "nixpkgs.config.cudaSupport = true\n"
    )
    arguments = (
        *("--argstr", "package", tmp_path),
        *("--argstr", "settingsFile", tmp_path / "nightly.toml"),
        *("--argstr", "nixPath", f"nixpkgs={world.pkgs}"),
    )
    evaluate = ("nix-instantiate", "--eval", "--strict", "--json", *arguments)
    module = Path(__file__).with_name("module.nix")
    return lambda name: json.loads(world.run(*evaluate, module, "-A", f"config.{name}").stdout)


def test_a_night_with_no_source_and_an_unchecked_package_succeeds(world, setting, tmp_path):
    world.build("python3Packages.messaging")
    unit = "systemd.services.closurescan"
    ran = subprocess.run(
        shlex.split(setting(f"{unit}.serviceConfig.ExecStart")),
        env=world.env | {"NIX_PATH": setting(f"{unit}.environment").get("NIX_PATH", "")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stderr
    packages = json.loads((tmp_path / "site/run.json").read_text())["packages"]
    assert {"ok", "unknown"} <= {package["verdict"] for package in packages}


def test_its_user_may_use_the_daemon(setting):
    user = setting("systemd.services.closurescan.serviceConfig.User")
    assert user in setting("nix.settings.extra-allowed-users")
