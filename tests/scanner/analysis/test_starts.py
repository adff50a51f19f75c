"""Programs in the store that cannot start, and those that started the night before."""

import json

import pytest

USAGE = "echo 'usage: app FILE' >&2; exit 2"
HELPS = '[ "$1" = --help ] && exit 0; '
WAITS = "while :; do read -t 1 <> /dev/ptmx || :; done"
SET = """
let toolkit = import {pkgs}/toolkit.nix {{ system = builtins.currentSystem; }};
    given = builtins.fromJSON (builtins.readFile ./app.json);
    script = text: "#!${{toolkit.bash}}/bin/bash -e\\nout=${{placeholder "out"}}\\n${{text}}";
in {{
  app = toolkit.package "app-1.0" {{
    files."bin/app" = if given ? script then script given.script else given.file;
    files."libexec/plain" = "text";
  }};
}}
"""


@pytest.fixture
def sweep(world, tmp_path):
    (tmp_path / "default.nix").write_text(SET.format(pkgs=world.pkgs))

    def night(**program):
        (tmp_path / "app.json").write_text(json.dumps(program))
        flags = ("-f", tmp_path, "--build", "--db", tmp_path / "history", "--json")
        return world.cli("sweep", "app", *flags).json["packages"][0]

    return night


@pytest.mark.parametrize(
    ("program", "fix"),
    [
        ({"script": "source $out/share/lib.sh"}, "see that the build installs"),
        ({"script": "exec $out/libexec/absent"}, "see that the build installs"),
        ({"script": "exec $out/libexec/plain"}, "so that its program starts"),
        ({"file": {"symlink": "../share/absent"}}, "so that its program starts"),
        ({"file": "text"}, "so that its program starts"),
    ],
)
def test_a_program_that_leads_nowhere_is_broken(sweep, program, fix):
    package = sweep(**program)
    assert package["verdict"] == "broken"
    assert fix in package["findings"][0]["fix"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (HELPS + WAITS, HELPS + "echo 'fatal: no state' >&2; exit 1", "broken"),
        (HELPS + "exit 0", HELPS + "exit 1", "broken"),
        (USAGE, "echo 'TypeError: x is undefined'; echo 'Node.js v20'; exit 1", "broken"),
        (HELPS + "exit 0", HELPS + USAGE, "ok"),
        (WAITS, USAGE, "ok"),
        (WAITS, "echo 'cannot open display' >&2; exit 1", "ok"),
    ],
)
def test_each_way_of_starting_is_remembered(sweep, before, after, verdict):
    assert sweep(script=before)["verdict"] == "ok"
    package = sweep(script=after)
    assert package["verdict"] == verdict
    assert all(finding["worked_before"] for finding in package["findings"])
