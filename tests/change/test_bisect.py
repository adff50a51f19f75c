import subprocess

import pytest

from examples.private_store import CUDA

GOOD, BAD, UNUSABLE = "{ }", "{ cudaSupport = true; }", 'abort "work in progress"'


def git(folder, *arguments):
    identity = ("-c", "user.name=t", "-c", "user.email=t@localhost")
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def checkout(world, tmp_path):
    world.build("python3Packages.autodiff")
    world.build("python3Packages.autodiff", arguments=CUDA)

    def with_history(*configs):
        git(tmp_path, "init", "-q")
        commits = []
        for number, config in enumerate(configs):
            text = f"# {number}\nimport {world.pkgs} {{ config = {config}; }}"
            (tmp_path / "default.nix").write_text(text)
            git(tmp_path, "add", "-A")
            git(tmp_path, "commit", "-qm", f"change {number}")
            commits.append(git(tmp_path, "rev-parse", "HEAD"))
        return commits

    return with_history


def bisect(world, folder, good, bad="HEAD"):
    return world.cli(
        "bisect", "python3Packages.autodiff", "--good", good, "--bad", bad, "--json", cwd=folder
    )


def test_it_finds_the_commit_and_leaves_the_checkout_alone(world, tmp_path, checkout):
    commits = checkout(GOOD, GOOD, GOOD, GOOD, UNUSABLE, GOOD, BAD, BAD, BAD)
    (tmp_path / "default.nix").write_text("unsaved work")

    def snapshot():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = snapshot()
    ran = bisect(world, tmp_path, commits[0])
    assert (ran.status, ran.json["commit"], ran.json["result"]["verdict"]) == (
        0,
        commits[6],
        "broken",
    )
    assert "unknown" in [step["verdict"] for step in ran.json["steps"]]
    assert snapshot() == before


def test_it_finds_a_fix_too(world, tmp_path, checkout):
    commits = checkout(BAD, BAD, GOOD, GOOD)
    assert bisect(world, tmp_path, commits[0]).json["commit"] == commits[2]


def test_commits_that_cannot_be_checked_leave_several_candidates(world, tmp_path, checkout):
    commits = checkout(GOOD, UNUSABLE, BAD)
    ran = bisect(world, tmp_path, commits[0])
    assert (ran.status, ran.json["commit"]) == (3, None)
    assert {step["commit"] for step in ran.json["candidates"]} == set(commits[1:])


def test_a_run_that_gives_way_to_the_model_is_no_fix(world, tmp_path):
    def commit(source, ballast):
        files = f'files.ballast = {{ text = ""; cutAt = {ballast}; }};'
        (tmp_path / "default.nix").write_text(
            f"let kit = import {world.pkgs}/toolkit.nix {{ system = builtins.currentSystem; }};"
            f' in {{ it = kit.pythonPackage "it-1" {{ modules."it.py" = "{source}"; {files} }}; }}'
        )
        git(tmp_path, "add", "default.nix")
        git(tmp_path, "commit", "-qm", source)
        built = world.run("nix-build", tmp_path, "--no-out-link").stdout.strip()
        return git(tmp_path, "rev-parse", "HEAD"), world.copy_to_cache(tmp_path / "cache", [built])

    git(tmp_path, "init", "-q")
    # The second is too large to unpack, and the model does not see it fail.
    (first, trust), (second, _), (third, _) = (
        commit(*each) for each in (("1 / 0", 1), ("2 / 0", 200 << 20), ("2 / 1", 1))
    )
    ran = world.cli(
        *("bisect", "it", "--good", first, "--bad", third, "--json"),
        *("--from-cache", tmp_path / "cache", *trust),
        cwd=tmp_path,
        prefix=world.with_empty_store,
        env={"CLOSURESCAN_SCRATCH_MIB": "190"},
    )
    assert {step["commit"] for step in ran.json["candidates"]} == {second, third}


def test_bad_usage(world, tmp_path, checkout):
    world.cli("bisect", "a", "--good", "x", "--bad", "y", "-C", tmp_path).assert_refused(
        "not a git checkout"
    )
    commits = checkout(GOOD, GOOD)
    bisect(world, tmp_path, commits[0]).assert_refused("ok at both")
    bisect(world, tmp_path, "nonsense").assert_refused("no revision nonsense")
