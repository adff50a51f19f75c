"""`trace` against the real loader."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from closurescan.model.loading import Dlopen, Scenario
from closurescan.scanner.queries.trace import trace_program
from tests.support import loader_cases
from tests.support import loader_harness as harness
from tests.support.cli import REPOSITORY, closurescan_cli, without_nix
from tests.support.selection import seeds

NAMES = [f"{case.scenario}.{case.variant}" for case in harness.CASES]
assert loader_cases.baseline  # Importing it is what registers the cases.


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    command = [sys.executable, "-m", "tests.support.loader_cases", folder]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    return {case["name"]: case for case in json.loads((folder / "cases.json").read_text())["cases"]}


def assert_agrees(program, dlopens, env, cwd, observed):
    requests = tuple(
        Dlopen(
            str(d["file"]), "RTLD_LAZY" in d["flags"], "RTLD_GLOBAL" in d["flags"], d["optional"]
        )
        for d in dlopens
    )
    trace, findings, notes = trace_program(Scenario(str(program), env, requests, str(cwd)), None)
    if observed["outcome"] == "ok" or observed["phase"] == "call":
        assert findings == []
        assert observed["phase"] != "call" or any(observed["symbol"] in n.message for n in notes)
    elif observed["outcome"] == "loader-crash":
        assert findings
        return
    else:
        # At start-up the loader lists every missing version, and the harness keeps the last.
        finding = findings[-1 if observed["phase"] == "startup" else 0].failure
        assert finding.kind == observed["outcome"]
        assert (finding.version, os.path.realpath(finding.required_by)) == (
            observed["version"],
            observed["requirer"],
        )
        if observed["provider"]:
            assert os.path.realpath(finding.provider) == observed["provider"]
    if observed["outcome"] == "ok":
        real = [
            (x["name"], x["path"]) for x in observed["loads"] if x["path"] and not x["rolled_back"]
        ]
        ours = [x for x in trace.loaded if x.via not in ("program", "interpreter")]
        resolved = [os.path.realpath(Path(cwd, path)) for _, path in real]
        assert [os.path.realpath(load.path) for load in ours] == resolved


@pytest.mark.parametrize("name", NAMES)
def test_each_rule(cases, name):
    case = cases[name]
    assert_agrees(case["program"], case["dlopens"], case["env"], case["cwd"], case["observed"])


@pytest.fixture(scope="session")
def compiled_objects(tmp_path_factory):
    return tmp_path_factory.mktemp("objects"), {}


def random_run(box, chance):
    """Libraries in a random graph, with two runtimes, random search paths and random dlopens."""
    runtimes = [box.old(), box.new()]
    libraries = []
    for number in range(chance.randint(2, 6)):
        needs = chance.sample(libraries, chance.randint(0, min(3, len(libraries))))
        uses = [f"f{libraries.index(need)}" for need in needs if chance.random() < 0.5]
        if chance.random() < 0.6:
            runtime = chance.choice(runtimes)
            needs.insert(chance.randint(0, len(needs)), runtime)
            uses.append("rt_new" if runtime == runtimes[1] and chance.random() < 0.7 else "rt_old")
        if chance.random() < 0.1:
            uses.append(f"f{chance.randrange(7)}")
        folders = [need for need in needs if chance.random() < 0.93]
        folders += [other for other in libraries + runtimes if chance.random() < 0.05]
        path = [chance.choice([harness.runpath, harness.rpath])(*folders)] if folders else []
        now = [harness.BIND_NOW] * (chance.random() < 0.2)
        uses = " ".join(dict.fromkeys(use for use in uses if use != f"f{number}"))
        libraries.append(
            box.lib(f"l{number}", *needs, *path, *now, defines=f"f{number}", uses=uses)
        )
    linked = chance.sample(libraries, chance.randint(0, 2))
    tag = chance.choice([harness.runpath, harness.rpath])
    env = (
        {"LD_LIBRARY_PATH": harness.search_path(chance.choice(runtimes))}
        if chance.random() < 0.2
        else {}
    )
    modes = [harness.NOW, harness.LAZY, harness.GLOBAL]
    dlopens = [
        harness.Dlopen(file, chance.choice(modes), optional=chance.random() < 0.4)
        for file in chance.sample(libraries, chance.randint(1, len(libraries)))
    ]
    return harness.Run(box.program(*linked, *[tag(*linked)] * bool(linked)), dlopens, env)


@pytest.mark.parametrize("seed", seeds(int(os.environ.get("LOADER_SEEDS", "150"))))
def test_random_library_graphs(tmp_path_factory, compiled_objects, monkeypatch, seed):
    # Under a name of its own, so that this machine's libstdc++ cannot answer for it.
    monkeypatch.setattr(harness, "CXX", "libcs_runtime.so.6")
    box = harness.Box(tmp_path_factory.mktemp("graph"), "random", *compiled_objects)
    run = random_run(box, random.Random(seed))
    observed = harness.observe(run, box)
    assert_agrees(run.program, map(vars, run.dlopens), run.env, box.root, observed)


def test_the_command_needs_no_nix_and_says_why_each_file_was_chosen(cases):
    case = cases["dlopen-order.old-first"]
    first, second = (step["file"] for step in case["dlopens"])
    trace = ("trace", case["program"], "--json", "--dlopen", first, "--dlopen")
    ran = closurescan_cli(*trace, second, env=without_nix())
    assert (ran.status, ran.json["verdict"], ran.finding["loaded_by"]) == (1, "broken", first)
    loaded = {load["name"]: load for load in ran.json["loaded"]}
    assert loaded["libstdc++.so.6"]["requested_by"] == first
    assert (loaded["libstdc++.so.6"]["via"], loaded["libc.so.6"]["via"]) == ("RUNPATH", "cache")
    assert closurescan_cli(*trace, f"{second}:lazy,optional").status == 0
    closurescan_cli(*trace, f"{second}:lasy").assert_refused("unknown flag 'lasy'")


def test_the_callers_variables_count_only_if_inherited(cases):
    case = cases["precedence.runpath-new"]
    env = os.environ | case["env"]
    assert closurescan_cli("trace", case["program"], env=env).status == 0
    assert closurescan_cli("trace", case["program"], "--inherit-env", env=env).status == 1


def test_nixs_loader_looks_in_no_folder_of_this_machine(world):
    program = world.path("programs.modern") / "bin/modern"
    assert closurescan_cli("trace", "/bin/sh", "--dlopen", "libz.so.1").status == 0
    ran = closurescan_cli("trace", program, "--dlopen", "libz.so.1", "--json")
    assert ran.finding["kind"] == "missing-library"
