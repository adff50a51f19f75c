"""A change is a stranger's code."""

import pytest

from tests.support.checkout import Checkout
from tests.support.selection import long
from tests.support.world import nix_folder

SECRET = "hunter2-of-the-reviewer"
READS = {
    "variable": 'builtins.getEnv "TOKEN"',
    "file": "builtins.readFile @file@",
    "link": "builtins.readFile ./link",
    "download": 'builtins.readFile (builtins.fetchurl "file://${toString ./link}")',
    "flake": 'builtins.readFile "${builtins.getFlake "path:@folder@"}/token"',
    "tree": 'builtins.readFile "${builtins.fetchTree { type = "path"; path = "@folder@"; }}/token"',
    "environment": "builtins.readFile /proc/self/environ",
    "original": "builtins.readFile @checkout@/ignored",
}


@pytest.mark.parametrize("version", ["system", long("trixie"), "sid"])
def test_it_reaches_neither_variables_nor_files(tmp_path, version):
    checkout = Checkout.of_example_set(tmp_path, nix_folder(version))
    private = tmp_path / "private"
    private.mkdir()
    (private / "flake.nix").write_text("{ outputs = _: { }; }")
    for file in (private / "token", checkout.pkgs / "ignored"):
        file.write_text(SECRET)
    (checkout.pkgs / ".gitignore").write_text("ignored")
    (checkout.pkgs / "link").symlink_to(private / "token")
    places = {"@file@": private / "token", "@folder@": private, "@checkout@": checkout.pkgs}
    for name, text in READS.items():
        checkout.add_package(f'{name} = throw "got: ${{{text}}}";')
    for mark, place in places.items():
        checkout.edit(mark, str(place))
    ran = checkout.review("HEAD", "--arg", "config", "{ }", "--json", env={"TOKEN": SECRET})
    assert (ran.status, len(ran.json["new"])) == (3, len(READS))
    assert SECRET not in ran.stdout + ran.stderr


def test_it_reads_the_files_that_the_flags_name(checkout, tmp_path):
    (tmp_path / "config.nix").write_text("{ cudaSupport = true; }")
    checkout.edit('"tensors-1.11"', '"tensors-1.12"')
    ran = checkout.review("HEAD", "--arg", "config", f"import {tmp_path}/config.nix", "--json")
    assert (ran.status, ran.json["coverage"]["forecast"]) == (0, 3)


def test_it_builds_nothing_unless_asked(checkout, tmp_path):
    script = f"echo >{tmp_path}/built; echo 1 >$out"
    built = f'derivation {{ name = "n"; inherit system; builder = "/bin/sh"; args = [ "-c" "{script}" ]; }}'
    checkout.add_package(f"importing = builtins.seq (import ({built})) self.solvers;")
    assert checkout.review("HEAD").status == 3
    assert not (tmp_path / "built").exists()


def test_bisect_is_confined_too(checkout):
    checkout.build("python3Packages.solvers")
    checkout.edit('"solvers-1.9"', """(throw "got: ${builtins.getEnv "TOKEN"}.")""")
    checkout.commit("read")
    revisions = ("--good", "HEAD~1", "--bad", "HEAD", "-C", checkout.pkgs)
    ran = checkout.cli("bisect", "python3Packages.solvers", *revisions, env={"TOKEN": SECRET})
    ran.assert_refused("got: .", status=3)


@pytest.mark.parametrize("command", ["review", "bisect"])
def test_without_a_sandbox_only_a_trusted_change_is_evaluated(checkout, tmp_path, command):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: not permitted' >&2; exit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:{checkout.env['PATH']}"}
    checkout.edit('"solvers-1.9"', '(throw "it was evaluated")')
    checkout.commit("throw")
    arguments = ("review", "HEAD~1", "-C", checkout.pkgs)
    if command == "bisect":
        revisions = ("--good", "HEAD~1", "--bad", "HEAD")
        arguments = ("bisect", "python3Packages.solvers", *revisions, "-C", checkout.pkgs)
    refused = checkout.cli(*arguments, env=env)
    assert (refused.status, refused.stdout) == (2, "")
    assert "--trusted" in refused.stderr
    trusted = checkout.cli(*arguments, "--trusted", env=env)
    assert "--trusted" not in trusted.stderr
    assert "solvers" in trusted.stdout + trusted.stderr
