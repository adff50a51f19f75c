"""portability and inspect on real wheels and on the replay's files."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.cli import REPOSITORY, closurescan_cli

WHEELS = REPOSITORY / ".work/wheels"


def wheel(pattern):
    (found,) = WHEELS.glob(f"{pattern}.whl")
    return found


def portability(target, *flags):
    return closurescan_cli("portability", target, "--json", *flags).json


@pytest.mark.parametrize(
    "pattern",
    [
        "kiwisolver-*",
        "numpy-1.*",
        "contourpy-1.2*",
        "pyzmq-*",
        "numpy-2.*",
        "cryptography-*",
        "contourpy-*aarch64",
    ],
)
def test_the_floors_are_auditwheels(pattern):
    argv = [sys.executable, "-m", "auditwheel", "show", "--json", wheel(pattern)]
    shown = json.loads(subprocess.check_output(argv))
    theirs = {version for versions in shown["versioned_symbols"].values() for version in versions}
    ours = portability(wheel(pattern))
    for family in ("GLIBC", "GLIBCXX", "CXXABI"):
        numbered = [version for version in theirs if re.fullmatch(rf"{family}_[\d.]+", version)]
        numbered.sort(key=lambda version: [*map(int, re.findall(r"\d+", version))])
        assert [f["version"] for f in ours["floors"] if f["family"] == family] == numbered[-1:]
    assert shown["overall_tag"].startswith(ours["oldest_systems"][-1] + "_")


def test_a_scan_of_a_wheel_that_this_python_cannot_load():
    other_python = (wheel("kiwisolver-*"), "--python", sys.executable)
    for arguments, words in ((other_python, "Python 3.6"), ([wheel("*aarch64")], "processor")):
        package = closurescan_cli(*arguments, "--json").package
        assert (package["verdict"], words in package["reason"]) == ("unknown", True)
    assert "built for musl" in closurescan_cli(wheel("*musllinux*"), "--json").finding["fix"]


def test_a_wheel_for_musl():
    result = portability(wheel("*musllinux*"), "--on", "debian-13")
    assert result["verdict"] == "broken"
    assert result["findings"][0]["soname"] == "libc.musl-x86_64.so.1"


@pytest.mark.parametrize(
    ("cuda", "verdict", "machine_code", "ptx"),
    [
        ("cu11", "ok", "35 37 50 52 60 61 70 75 80 86 89 90", "90"),
        ("cu12", "broken", "50 52 60 61 70 75 80 86 89 90 100 101 103 120 121", "121"),
    ],
)
def test_an_old_card_in_an_old_cluster(cuda, verdict, machine_code, ptx):
    nvjpeg = wheel(f"*nvjpeg_{cuda}-*")
    assert portability(nvjpeg, "--on", "ubuntu-14.04", "--gpu", "sm_35")["verdict"] == verdict
    (file,) = closurescan_cli("inspect", nvjpeg, "--json").json["files"]
    assert file["gpu_machine_code"] == [f"sm_{number}" for number in machine_code.split()]
    assert file["gpu_ptx"] == [f"compute_{ptx}"]


def test_one_module_of_scipy_alone(replay):
    (module,) = replay.path("python3Packages.scipy").rglob("_highs_wrapper*.so")
    for system, status in (("ubuntu-20.04", 1), ("ubuntu-22.04", 0)):
        assert replay.cli("portability", module, "--on", system).status == status
    assert replay.cli("portability", "python3Packages.scipy", "--on", "ubuntu-20.04").status == 0


def test_real_blas(replay):
    def makers(ran):
        return {file["blas"]["name"] for file in ran.json["files"] if file["blas"]}

    assert makers(closurescan_cli("inspect", wheel("numpy-2.*"), "--json")) == {"OpenBLAS"}
    assert makers(replay.cli("inspect", "python3Packages.torch", "--json")) == {"MKL"}
