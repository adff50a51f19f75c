import subprocess

import pytest

from examples.private_store import CUDA

TARGET = ("graph", "python3Packages.vision", *CUDA)


@pytest.fixture(autouse=True)
def built(world):
    world.build("python3Packages.vision", arguments=CUDA)


def name(path):
    return path.rpartition("/")[2][33:].removeprefix("python3.").partition("-")[2]


def test_each_path_has_its_runtime_and_its_newest_need(world):
    graph = world.cli(*TARGET, "--json").json
    linking = {
        name(p["path"]): (p["links"][0][-33:], p["needs"]) for p in graph["paths"] if p["links"]
    }
    assert linking == {
        "tensors-1.11": ("gcc-11.3.0-lib/lib/libstdc++.so.6", "GLIBCXX_3.4.29"),
        "solvers-1.9": ("gcc-12.2.0-lib/lib/libstdc++.so.6", "GLIBCXX_3.4.30"),
    }
    (old,) = (runtime for runtime in graph["runtimes"] if runtime["is_older"])
    assert [list(map(name, chain)) for chain in old["chains"]] == [
        ["vision-0.12", "tensors-1.11", "11.3.0-lib"]
    ]


def test_the_table_and_the_tree(world):
    assert "tensors-1.11 → gcc-11.3.0-lib" in world.cli(*TARGET).stdout
    tree = world.cli(*TARGET, "--format", "tree").stdout
    assert "tensors-1.11  links gcc-11.3.0-lib (GCC 11), needs GLIBCXX_3.4.29" in tree


def test_graphviz_draws_the_dot(world):
    dot = world.cli(*TARGET, "--format", "dot").stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, text=True, capture_output=True, check=True)
    assert svg.stdout.count('class="node"') == len(world.cli(*TARGET, "--json").json["paths"])


def test_mermaid_has_every_edge(world):
    edges = sum(len(path["references"]) for path in world.cli(*TARGET, "--json").json["paths"])
    assert world.cli(*TARGET, "--format", "mermaid").stdout.count(" --> ") == edges


def test_derivations_do_not_show_where_other_libraries_come_from(world):
    ran = world.cli("graph", "cases.neverBuilt", "--soname", "libgomp.so.1")
    ran.assert_refused("not built", status=3)
