import os
import socket

import pytest

from examples.private_store import CUDA
from tests.support.cli import closurescan_cli
from tests.support.compile import defining, extension, library, linking, using


@pytest.mark.parametrize(
    "attribute",
    [
        "python3Packages.autodiff",
        "cases.split",
        "cases.hidden",
        "cases.unlinked",
        "cases.script",
        "programs.nested",
    ],
)
def test_a_true_finding_is_confirmed(world, attribute):
    predicted = world.scan(attribute, arguments=CUDA)
    ran = world.scan(attribute, "--verify", arguments=CUDA)
    assert predicted.finding["confirmed"] is None
    assert (ran.verdict, ran.finding["confirmed"]) == (predicted.verdict, True)


@pytest.fixture
def site(tmp_path):
    """`import old, new` fails."""
    site = tmp_path / "site-packages"
    old = library(tmp_path / "1/librt0.so", defining("a"), versions="RT_1 { a; };")
    new = library(
        tmp_path / "2/librt0.so", defining("a", "b"), versions="RT_1 { a; }; RT_2 { b; };"
    )
    extension(site / "old.so", *linking(old), code=using("a"))
    extension(site / "new.so", *linking(new), code=using("b"))
    return site


def test_where_the_run_disagrees_it_decides(site):
    (site / "m.py").write_text("exec('imp' + 'ort new')\nimport old, new")
    assert closurescan_cli(site, "--import", "m").status == 1
    ran = closurescan_cli(site, "--import", "m", "--verify", "--json")
    assert (ran.status, ran.verdict, ran.finding["confirmed"]) == (0, "ok", False)
    assert "the run decides" in ran.notes("verification")[0]["message"]


def test_a_guess_that_proves_true_makes_it_broken(site):
    (site / "m.py").write_text("import random\nif random.random() < 2:\n    import old\nimport new")
    assert closurescan_cli(site, "--json").verdict == "at-risk"
    assert closurescan_cli(site, "--verify", "--json").verdict == "broken"


def test_a_reproducer_has_a_time_limit(site):
    (site / "m.py").write_text("import time\ntime.sleep(600)\nimport old, new")
    ran = closurescan_cli(site, "--import", "m", "--verify", "--verify-timeout", "1", "--json")
    assert (ran.verdict, ran.finding["confirmed"]) == ("broken", None)


def test_only_verify_runs_code_and_then_with_no_network_or_writing(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (site / "m.py").write_text(
            "import socket\n"
            f"socket.socket().connect_ex({server.getsockname()})\n"
            f"try: open('{tmp_path}/ran', 'w')\nexcept OSError: pass\nimport old, new"
        )
        assert closurescan_cli(site, "--import", "m").status == 1
        assert closurescan_cli(site, "--import", "m", "--verify", "--json").finding["confirmed"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert not (tmp_path / "ran").exists()
        bare = closurescan_cli(
            site, "--import", "m", "--verify", env={**os.environ, "PATH": "/none"}
        )
    assert "without a sandbox" in bare.stdout
    assert (tmp_path / "ran").exists()


def test_it_runs_the_imports_that_were_predicted_to_work(tmp_path):
    (tmp_path / "m.py").write_text("raise RuntimeError('compiled against\\nanother NumPy')")
    assert closurescan_cli(tmp_path, "--import", "m").status == 0
    ran = closurescan_cli(tmp_path, "--import", "m", "--verify")
    assert (ran.status, "RuntimeError: compiled against another NumPy" in ran.stdout) == (1, True)
    (tmp_path / "m.py").write_text("")
    assert "ran, and worked" in closurescan_cli(tmp_path, "--import", "m", "--verify").stdout
