"""Failures that people reported, each really run beside its repaired twin."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import closurescan_cli
from tests.support.selection import long

CASES = sorted(file.parent for file in Path(__file__).parent.glob("*/case.json"))


@pytest.mark.parametrize("flags", [[], long(["--no-run"])], ids=["run", "model"])
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_each_report(folder, flags, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("case")  # The case's name must not be in what it says.
    case = json.loads((folder / "case.json").read_text())
    subprocess.run(["bash", folder / "make", tmp_path], check=True)
    for twin in ("broken", "fixed"):
        run, scan = (
            [word.replace("{}", f"{tmp_path}/{twin}") for word in case[key]]
            for key in ("run", "scan")
        )
        assert bool(subprocess.run(run, capture_output=True, check=False).returncode) == (
            twin == "broken"
        )
        package = closurescan_cli(*scan, *flags, "--json").package
        told = json.dumps([package[field] for field in ("findings", "notes", "reason")])
        if flags and twin == "broken" and "model" in case:
            assert package["verdict"] in case["model"], told
            continue
        assert package["verdict"] in case[twin], told
        if twin == "broken":
            assert re.search(case["says"] or "", told), told
            assert not (case["never"] and re.search(case["never"], told)), told
