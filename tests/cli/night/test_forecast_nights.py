"""Nights over a set of which nothing is built, from start to finish."""

import json
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from examples.private_store import CUDA
from tests.support.checkout import PIN, Checkout, names
from tests.support.cli import COMMAND
from tests.support.server import serving
from tests.support.waiting import wait_until

KEY = "ABCD-1234-licence"


class Nightly(Checkout):
    def configure(self, name="nightly", more="", config="cudaSupport = false"):
        file = self.root / f"{name}.toml"
        file.write_text(
            f'sets = ["python3Packages"]\noutput = "{name}"\nhistory = "history"\nkeep = 2\n'
            f'[nixpkgs]\nsource = "pkgs"\nconfig = {{ {config}, tool.key = "{KEY}" }}\n{more}'
        )
        return file

    def night(self, *arguments, **settings):
        return self.cli("nightly", self.configure(*arguments, **settings), "--json")

    def published(self):
        return {file: file.read_text() for file in (self.root / "nightly").rglob("*.*")}

    def feed(self):
        titles = ElementTree.parse(self.root / "nightly/feed.xml").iterfind("{*}entry/{*}title")
        return [title.text for title in titles]


@pytest.fixture
def nightly(tmp_path):
    nightly = Nightly.of_example_set(tmp_path)
    refusal = "Package 'ecdsa-1' in ${toString ./.}/ecdsa.nix:4 is marked as insecure"
    nightly.add_package(f'signing = throw "{refusal}";')
    nightly.add_package('licensed = abort "the key ${config.tool.key} has expired";')
    return nightly


def test_forecasts_alone_are_recorded_compared_and_published(nightly):
    first = nightly.night()
    assert (first.status, first.json["errors"]) == (0, [])
    nightly.edit(*PIN)
    second = nightly.night()
    assert (second.status, names(second.json["newly_exposed"])) == (
        1,
        ["autodiff", "tensors", "vision"],
    )
    pages = nightly.published()
    front = pages[nightly.root / "nightly/index.html"]
    for words in ("3 packages are newly exposed", "ecdsa is marked as insecure", "tool = …;"):
        assert words in front
    assert any("useLibsFrom" in text and "+++ b/default.nix" in text for text in pages.values())
    assert [file for file, text in pages.items() if KEY in text or str(nightly.pkgs) in text] == []
    assert nightly.feed()[0].startswith("Forecast: python3Packages.tensors will link")
    assert nightly.night().status == 0

    history = ("--db", nightly.root / "history")
    comment = nightly.cli("diff", "previous", "latest", *history, "--format", "markdown").stdout
    assert ("cudaSupport = false" in comment, KEY in comment) == (True, False)
    imported = nightly.cli("history", "import", nightly.root / "nightly/run.json")
    assert "imported 1 run" in imported.stdout


def test_two_files_keep_apart_and_an_edited_one_carries_on(nightly):
    cuda = {"config": "cudaSupport = true"}
    assert [nightly.night().status, nightly.night("cuda", **cuda).status] == [0, 1]
    nightly.cli("sweep", "python3Packages", "--db", nightly.root / "history", "--label", "mine")
    assert [nightly.night("cuda", **cuda).status, nightly.night().status] == [0, 0]
    edited = nightly.night(config="cudaSupport = false, allowUnfree = true")
    assert (edited.json["old_run"]["id"], "another config" in edited.stderr) == (5, True)
    assert "config or overlays have changed" in (nightly.root / "nightly/index.html").read_text()
    runs = nightly.cli("history", "list", "--db", nightly.root / "history", "--json").json["runs"]
    assert [run["id"] for run in runs] == [2, 3, 4, 5, 6]


def test_a_night_that_is_killed_after_its_sweep_fails_when_it_is_run_again(nightly):
    nightly.night()
    nightly.edit(*PIN)
    with serving(nightly.root, lambda *_: killed.send_signal(signal.SIGKILL)) as server:
        file = nightly.configure(more=f'[matrix]\nhomeserver = "{server.url}"\nroom = "#a:b"')
        env = nightly.environment(CLOSURESCAN_MATRIX_TOKEN="token")
        with subprocess.Popen([*COMMAND, "nightly", file], env=env) as killed:
            wait_until(lambda: killed.poll() == -signal.SIGKILL)
    assert [nightly.night().status, nightly.night().status] == [1, 0]


def test_a_failed_night_is_in_the_feed_and_stays_there(nightly):
    nightly.edit("let\n  toolkit", "assert false; let\n  toolkit")
    assert nightly.night().status == 3
    assert [title.split()[-1] for title in nightly.feed()] == ["failed"]
    nightly.edit("assert false; ", "")
    assert nightly.night(config="cudaSupport = false, allowUnfree = true").status == 0
    assert [title.split()[-1] for title in nightly.feed()] == ["failed"]
    assert json.loads((nightly.root / "nightly/run.json").read_text())["run"]["source_root"] is None


def test_neither_a_failed_step_nor_a_sweep_by_hand_swallows_a_regression(nightly):
    nightly.night()
    nightly.edit(*PIN)
    config = ("--arg", "config", f'{{ cudaSupport = false; tool = {{ key = "{KEY}"; }}; }}')
    nightly.cli("sweep", "python3Packages", *config, "--db", nightly.root / "history")
    without_token = nightly.night(more='[matrix]\nhomeserver = "http://127.0.0.1:1"\nroom = "#a:b"')
    assert [without_token.status, nightly.night().status, nightly.night().status] == [3, 1, 0]


def test_a_pin_is_no_news_after_a_gap_or_after_pruning(nightly):
    nightly.edit(*PIN)
    assert nightly.night().status == 1
    nightly.edit('"tensors-1.11"', "self.misspelt")
    assert (nightly.night().status, nightly.feed()[0]) == (1, "3 packages stopped evaluating")
    nightly.edit("self.misspelt", '"tensors-1.11"')
    assert ([nightly.night().status for _ in range(3)], nightly.feed()) == ([0, 0, 0], [])


def test_a_file_takes_over_only_the_earlier_runs_that_are_its_own(nightly):
    history = ("--db", nightly.root / "history")
    nightly.cli("sweep", "python3Packages", *CUDA, *history)
    nightly.cli("report", "-o", nightly.root / "cuda", *history)
    assert nightly.night().json["old_run"] is None
    edited = nightly.night("cuda", config="cudaSupport = true")
    assert (edited.status, edited.json["old_run"]["id"]) == (0, 1)
    assert nightly.night("moved", config="cudaSupport = true").json["old_run"]["id"] == 3
