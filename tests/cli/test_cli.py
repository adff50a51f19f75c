import os
import pty
import re
import subprocess
import sys
from dataclasses import fields

import jsonschema
import pytest

from closurescan.cli.program import COMMANDS, command_first
from closurescan.model.findings import FlatFinding
from closurescan.model.results import PackageResult
from tests.support.cli import COMMAND, REPOSITORY, SCHEMA, closurescan_cli
from tests.support.selection import long


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("hello", "scan hello"),
        ("graph hello", "graph hello"),
        ("-f graph hello", "scan -f graph hello"),
        ("--json --nix /x graph hello", "graph --json --nix /x hello"),
        ("hello graph", "scan hello graph"),
        ("--arg x graph hello", "scan --arg x graph hello"),
        ("-v --arg x 1 sweep a", "sweep -v --arg x 1 a"),
        ("-- graph", "scan -- graph"),
    ],
)
def test_scan_is_the_default_command(given, meant):
    assert command_first(given.split()) == meant.split()


def test_the_schema_is_sound():
    jsonschema.validators.validator_for(SCHEMA).check_schema(SCHEMA)


@pytest.mark.parametrize(("name", "shape"), [("finding", FlatFinding), ("package", PackageResult)])
def test_the_schema_has_every_field(name, shape):
    assert set(SCHEMA["$defs"][name]["properties"]) == {field.name for field in fields(shape)}


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(variables, coloured):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    subprocess.run([*COMMAND, "/bin/true"], stdout=theirs, stderr=theirs, env=env, check=True)
    assert (b"\x1b[1;32mok" in os.read(ours, 1 << 16)) == coloured


@pytest.mark.parametrize(("typed", "offered"), [("gra", "graph"), ("hello --fail", "--fail-on")])
def test_shell_completion(typed, offered):
    request = {"COMP_WORDS": f"closurescan {typed}", "COMP_CWORD": str(len(typed.split()))}
    ran = closurescan_cli(env={**os.environ, "_CLOSURESCAN_COMPLETE": "complete_bash", **request})
    assert ran.stdout.split() == [offered]


@pytest.mark.parametrize("source", ["wheel", long("git")])
def test_it_runs_when_installed_elsewhere(world, tmp_path, source):
    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout

    run("cp", "-r", *(REPOSITORY / name for name in ("src", "pyproject.toml", "README.md")), ".")
    run("sh", "-c", "rm -r src/*.egg-info; git init -q && git add -A")
    run("git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "all")
    what = f"git+file://{tmp_path}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation")
        (what,) = (tmp_path / "dist").glob("*.whl")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "installed", what)

    def files(root):
        found = (file for file in root.rglob("*") if "__pycache__" not in file.parts)
        return sorted(file.relative_to(root) for file in found)

    assert files(tmp_path / "installed/closurescan") == files(REPOSITORY / "src/closurescan")
    world.build("named")
    ran = world.cli("named", env={"PYTHONPATH": str(tmp_path / "installed")}, cwd="/")
    assert ran.stdout.startswith("named: ok\n")


def test_a_crash_has_an_exit_status_of_its_own():
    code = "import closurescan.cli.main as cli; cli._run = lambda argv: {}['x']; cli.main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, "a bug in closurescan" in done.stderr) == (70, True)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_no_python_types(command):
    text = closurescan_cli(command, "--help").stdout
    assert f"Example: closurescan {command} " in text
    assert not re.search(r"<(?:list|str|int)", text)


@pytest.mark.parametrize("rest", [["python3Packages"], ["python3Packages", "--label", "x"]])
def test_a_mistyped_command(world, rest):
    ran = world.cli("swep", *rest)
    assert (ran.status, "did you mean sweep" in ran.stderr) == (2, True)


def test_a_mistyped_subcommand_gets_one_suggestion():
    ran = closurescan_cli("history", "lst")
    ran.assert_refused("No such command 'lst'")
    assert ran.stderr.count("Did you mean") <= 1  # An older Click makes none.


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("hello --arg x", "'--arg' requires 2 arguments"),
        ("sweep a -j 0", "--jobs"),
        ("hello --fail-on never", "'never' is not one of"),
        ("graph", "name one TARGET"),
        ("a.nix b.nix -A hello", "in one file"),
        ("-A hello", "no default.nix here"),
    ],
)
def test_bad_usage_gets_one_line(words, complaint, tmp_path):
    closurescan_cli(*words.split(), cwd=tmp_path).assert_refused(complaint)


def test_installed_completion_works_in_bash(tmp_path):
    env = {**os.environ, "HOME": str(tmp_path), "SHELL": "/bin/bash"}
    env["PATH"] = f"{os.path.dirname(sys.executable)}:{env['PATH']}"
    for _ in range(2):
        subprocess.run(
            ["bash", "-c", "closurescan --install-completion; exit"], env=env, check=True
        )
    assert (tmp_path / ".bashrc").read_text().count("source") == 1
    typing = "COMP_WORDS=(closurescan fore); COMP_CWORD=1; _closurescan_completion closurescan"
    script = f"source ~/.bashrc; {typing}; echo $COMPREPLY"
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "forecast\n"
