import pytest

from examples.private_store import CUDA
from tests.support.selection import long


@pytest.mark.parametrize("imports", [["jax"], long(["torchvision", "scipy.optimize"])])
def test_the_real_import_works_under_the_overlay(replay, tmp_path, imports):
    target, file = f"python3Packages.{imports[0]}", tmp_path / "fix.nix"
    ran = replay.cli("fix", target, *CUDA, "--build", "-o", file, "--json")
    assert (ran.status, ran.json["proof"]) == (0, "built"), ran.stdout
    with_overlay = (*CUDA, "--arg", "overlays", f"[ (import {file}) ]")
    assert replay.really_import(target, imports, with_overlay).returncode == 0
