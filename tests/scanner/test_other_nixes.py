"""Versions of Nix that cannot be installed here, played by a script in front of a real one."""

import shutil
import sys

import pytest

from closurescan.nix.configuration import shown_settings

STAND_IN = """#!{python}
import json, subprocess, sys
words = sys.argv[1:]
if "path-info" in words:
    if "--json-format" not in words:
        sys.exit("error: '--json' requires '--json-format'")
    words = words[:words.index("--json-format")]
done = subprocess.run(["{nix}", *words], stdout=subprocess.PIPE, text=True)
if "show-config" in words:
    shown = json.loads(done.stdout)
    {change}
    done.stdout = json.dumps(shown)
print(done.stdout)
sys.exit(done.returncode)
"""
RENAMED = (
    'shown["filetransfer-retry-attempts"] = shown.pop("download-attempts")'
    ' | {"aliases": ["download-attempts"]}'
)


@pytest.mark.parametrize(
    "change",
    [RENAMED, 'shown = {"substituters": shown["substituters"]}'],
    ids=["renamed", "absent"],
)
def test_no_setting_that_nix_omits_ends_a_scan(world, tmp_path, change):
    program = tmp_path / "nix"
    program.write_text(
        STAND_IN.format(python=sys.executable, nix=shutil.which("nix"), change=change)
    )
    program.chmod(0o755)
    world.build("named")
    ran = world.cli("named", "cases.neverBuilt", "--nix", program, "--json")
    assert ran.verdicts == {"named": "ok", "neverBuilt": "unknown"}


def test_a_renamed_setting_keeps_its_value():
    shown = {"filetransfer-retry-attempts": {"value": 2, "aliases": ["download-attempts"]}}
    assert shown_settings(shown)["download-attempts"] == 2
