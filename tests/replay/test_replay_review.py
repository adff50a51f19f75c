import shutil

import pytest

from tests.support.selection import long


@pytest.mark.parametrize(("rebuild", "change"), [("", "newly_failing"), long("x", "newly_exposed")])
def test_a_commit_that_pins_three_packages(replay, tmp_path, rebuild, change):
    tree = shutil.copytree(replay.pkgs, tmp_path / "pkgs")
    git = ("git", "-C", tree, "-c", "user.name=t", "-c", "user.email=t@localhost")
    for step in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "base")):
        replay.run(*git, *step)
    text = (tree / "default.nix").read_text().replace("config.cudaSupport or false", "true")
    (tree / "default.nix").write_text(text.replace('rebuild ? ""', f'rebuild ? "{rebuild}"'))
    ran = replay.cli("review", "HEAD", "-C", tree, "--json")
    found = {p["target"].split(".")[1]: p["forecast"] for p in ran.json[change]}
    assert (ran.status, sorted(found)) == (1, ["jax", "jaxlib", "skorch", "torchvision"])
    assert {forecast and forecast["outlook"] for forecast in found.values()} == {
        "likely" if rebuild else None
    }
