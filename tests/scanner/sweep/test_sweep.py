import json
import os
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from closurescan.scanner.workers import ProcessWorkers
from examples.private_store import CUDA
from tests.support.cli import COMMAND
from tests.support.waiting import is_running, wait_until
from tests.support.world import loader_message

NOT_PACKAGES = ("recurseForDerivations", "buildPythonPackage", "sitePackages", "enum34", "removed")
SOUND = ("autodiff", "messaging", "old-tensors", "solvers", "tensors", "vision")


def sweep(world, *arguments, **options):
    return world.cli("sweep", *arguments, "--json", **options)


def build_set(world, arguments=()):
    world.build(*(f"python3Packages.{name}" for name in SOUND), arguments=arguments)


def by_name(ran):
    return {p["target"].rpartition(".")[2]: p for p in ran.json["packages"]}


def test_every_attribute_ends_with_a_verdict(each_world):
    build_set(each_world)
    ran = sweep(each_world, "python3Packages")
    expected = dict.fromkeys(SOUND, "ok") | dict.fromkeys(NOT_PACKAGES, "skipped")
    assert ran.verdicts == expected | {"aborts": "unknown", "missingInput": "unknown"}
    assert (ran.status, ran.json["conflicts"], ran.json["causes"]) == (3, [], [])
    packages = by_name(ran)
    assert packages["removed"]["reason"] == "'removed' has been removed"
    assert "aborts evaluation" in packages["aborts"]["reason"]
    assert packages["old-tensors"]["alias_of"] == "python3Packages.tensors"


def test_conflicts_causes_and_stale_runtimes(world):
    build_set(world, CUDA)
    ran = sweep(world, "python3Packages.*", *CUDA)
    conflicts = {tuple(conflict["imports"]): conflict for conflict in ran.json["conflicts"]}
    assert list(conflicts) == [("tensors", "messaging"), ("tensors", "solvers.fft")]
    paths = world.build("python3Packages.tensors", "python3Packages.messaging", arguments=CUDA)
    sites = ":".join(str(site) for path in paths for site in path.glob("lib/*/site-packages"))
    python = world.path("python3") / "bin/python3"
    real = world.really(python, "-Bc", "import tensors, messaging", env={"PYTHONPATH": sites})
    assert loader_message(conflicts["tensors", "messaging"]) in real.stderr

    (cause,) = ran.json["causes"]
    assert cause["packages"] == ["python3Packages.autodiff", "python3Packages.vision"]
    (culprit,) = cause["brought_by"]
    assert (culprit["target"], culprit["position"][-13:]) == (
        "python3Packages.tensors",
        "default.nix:1",
    )
    assert cause["maintainers"][0]["github"] == "cuda-team"
    assert [note["kind"] for note in by_name(ran)["tensors"]["notes"]] == ["stale-runtime"]


def test_conflicts_do_not_change_the_exit_status(world):
    build_set(world, CUDA)
    sets = ("python3Packages.t*", "python3Packages.messaging")
    ran = sweep(world, *sets, *CUDA)
    assert (ran.status, list(ran.verdicts), len(ran.json["conflicts"])) == (
        0,
        ["tensors", "messaging"],
        1,
    )
    assert sweep(world, *sets, *CUDA, "--fail-on", "stale-runtime").status == 1


def test_a_flakes_packages_and_its_legacy_ones(each_world):
    build_set(each_world)
    each_world.build("named")
    flake = f"path:{each_world.pkgs}"
    targets = [package["target"] for package in sweep(each_world, flake).json["packages"]]
    assert targets == [
        f"{flake}#packages.x86_64-linux.{n}" for n in ("autodiff", "default", "solvers")
    ]
    ran = sweep(each_world, f"{flake}#python3Packages.re*")
    assert by_name(ran)["removed"]["reason"] == "'removed' has been removed"


def test_several_systems(world):
    build_set(world)
    ran = sweep(
        world, "python3Packages.solvers", "--system", "x86_64-linux", "--system", "aarch64-linux"
    )
    assert ran.verdicts == {"x86_64-linux": "ok", "aarch64-linux": "unknown"}


def test_a_hang_a_recursion_and_a_glutton_each_cost_one_attribute(each_world, tmp_path):
    each_world.build("named")
    os.mkfifo(tmp_path / "never")
    (tmp_path / "set.nix").write_text(
        """let pkgs = import <nixpkgs> { }; good = pkgs.named; in rec {
          a = good; b-hangs = builtins.readFile ./never; c = good; d-loops = d-loops; e = good;
          f-eats = let grow = s: if builtins.stringLength s < 0 then s else grow (s + s); in grow "x";
          "g.with dots" = good; h-overflows = let f = n: 1 + f (n + 1); in f 0;
          i-asserts = assert 1 == 2; good; j = pkgs.unfree; k = good;
        }"""
    )
    ran = sweep(
        each_world, "-f", tmp_path / "set.nix", "--eval-timeout", "3", "--eval-memory", "300"
    )
    results = {p["target"]: (p["verdict"], p["reason"] or "") for p in ran.json["packages"]}
    assert [t for t, (verdict, _) in results.items() if verdict == "ok"] == [
        "a",
        "c",
        "e",
        '"g.with dots"',
        "k",
    ]
    expected = {
        "b-hangs": "within 3 s",
        "d-loops": "infinite recursion",
        "f-eats": "300 MiB",
        "j": "unfree",
    }
    for name, words in expected.items():
        assert (results[name][0], words in results[name][1]) == ("unknown", True), results[name]
    assert (results["h-overflows"][0], results["i-asserts"][0]) == ("unknown", "skipped")


def test_a_set_that_is_not_there(world):
    world.cli("sweep", "python3Package").assert_refused("did you mean python3Packages?")
    world.cli("sweep", "python3Packages.zz*").assert_refused("no attributes")


def runs(world, *flags):
    return world.cli("history", "list", "--json", *flags).json["runs"]


def test_a_killed_run_never_counts_and_resumes(world, tmp_path):
    build_set(world)
    db = tmp_path / "history.sqlite"
    # Importing this one takes as long as --run-timeout lets it.
    world.build("stalls")
    first = sweep(world, "python3Packages.solvers", "--db", db, "--label", "night")
    arguments = ("python3Packages.solvers", "stalls", "--db", db, "--label", "night")
    arguments += ("--run-timeout", "6")

    command = [*COMMAND, "sweep", "--verbose", *arguments]
    piped = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=world.environment(), **piped) as doomed:
        assert any("solvers is ok" in line for line in doomed.stderr)
        doomed.kill()
    assert [bool(run["finished"]) for run in runs(world, "--db", db)] == [True, False]
    world.cli("diff", "1", "2", "--db", db).assert_refused("did not finish")
    assert (
        world.cli("history", "export", "night", "--db", db).json["packages"]
        == first.json["packages"]
    )

    resumed = sweep(world, "--verbose", *arguments)
    assert "resuming an unfinished run" in resumed.stderr
    assert "solvers: its closure is unchanged" in resumed.stderr
    assert resumed.verdicts == {"solvers": "ok", "stalls": "at-risk"}
    assert [(run["id"], bool(run["finished"])) for run in runs(world, "--db", db)] == [
        (1, True),
        (2, True),
    ]


def test_a_full_disk_leaves_earlier_runs_whole(world, tmp_path):
    build_set(world, CUDA)
    sweep(world, "python3Packages", *CUDA, "--db", tmp_path / "h", "--label", "first")
    before = world.cli("history", "export", "--db", tmp_path / "h").json
    (tmp_path / "small").mkdir()
    small = (
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--size",
        (tmp_path / "h").stat().st_size + 20_000,
        "--tmpfs",
        tmp_path / "small",
    )
    copying = (
        "sh",
        "-c",
        f'cd {tmp_path}; cp h small; "$@"; status=$?; cp small/h* .; exit $status',
        "sh",
    )
    ran = sweep(
        world, "python3Packages", *CUDA, "--db", tmp_path / "small/h", prefix=(*small, *copying)
    )
    ran.assert_refused("full", status=3)
    assert world.cli("history", "export", "--db", tmp_path / "h").json == before


def test_two_sweeps_at_once(world):
    build_set(world)
    command = [*COMMAND, "sweep", "python3Packages", "--json"]
    both = [
        subprocess.Popen(command, env=world.environment(), stdout=subprocess.PIPE) for _ in "ab"
    ]
    first, second = (json.loads(process.communicate()[0]) for process in both)
    assert first == second
    assert [run["counts"]["ok"] for run in runs(world)] == [len(SOUND)] * 2


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_their_parent(tmp_path, ending):
    script = f"""
import os, time
from closurescan.scanner.workers import ProcessWorkers
def work(job):
    open(f"{tmp_path}/{{os.getpid()}}", "w").close()
    time.sleep(600)
workers = ProcessWorkers(2)
try:
    list(workers.map(work, range(9)))
finally:
    workers.close()
"""
    with subprocess.Popen([COMMAND[0], "-c", script], stderr=subprocess.DEVNULL) as parent:
        wait_until(lambda: len(os.listdir(tmp_path)) == 2)
        parent.send_signal(ending)
    wait_until(lambda: not any(is_running(int(pid)) for pid in os.listdir(tmp_path)))


def double_or_die(number):
    return os._exit(9) if number == 5 else 2 * number


def test_a_job_that_kills_its_worker_costs_that_job_alone():
    with closing(ProcessWorkers(2)) as workers:
        results = dict(workers.map(double_or_die, range(20)))
    assert results == {number: None if number == 5 else 2 * number for number in range(20)}


def test_attributes_that_throw_do_not_cost_an_evaluator_each(each_world, tmp_path):
    names = [f"gone{number}" for number in range(30)]
    throws = "".join(f'{name} = throw "{name} has been removed"; ' for name in names)
    (tmp_path / "set.nix").write_text(f"{{ set = {{ {throws} }}; }}")
    real = shutil.which("nix", path=each_world.env["PATH"])
    (tmp_path / "nix").write_text(f'#!/bin/sh\necho >> {tmp_path}/calls\nexec {real} "$@"')
    (tmp_path / "nix").chmod(0o755)
    ran = each_world.cli("sweep", "set", "-f", tmp_path / "set.nix", "--nix", tmp_path, "--json")
    reasons = [package["reason"] for package in ran.json["packages"]]
    assert reasons == [f"{name} has been removed" for name in sorted(names)]
    assert len((tmp_path / "calls").read_text()) < 10


def test_a_subset_that_stops_evaluating_is_not_called_removed(world, tmp_path):
    world.build("python3Packages.solvers")
    for subset in ("{ inherit solvers; }", 'abort "a typo"'):
        (tmp_path / "sets.nix").write_text(
            "with (import <nixpkgs> { }).python3Packages;"
            f"{{ sets.a = {{ inherit solvers; }}; sets.b = {subset}; }}"
        )
        ran = world.cli("sweep", "sets.*.*", "-f", tmp_path / "sets.nix", "--json")
    assert (ran.status, ran.verdicts) == (3, {"solvers": "ok", "b": "unknown"})
    diff = world.cli("diff", "previous", "latest", "--json")
    (lost,) = diff.json["evaluation_broken"]
    assert (diff.status, lost["target"], diff.json["removed"]) == (1, "sets.b.solvers", [])
    assert "a typo" in lost["reason"]


def test_one_package_of_a_flake(world):
    world.build("python3Packages.solvers")
    ran = world.cli("sweep", f"path:{world.pkgs}#solvers", "--json")
    assert ran.verdicts == {"solvers": "ok"}
