import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from closurescan.history.database import MIGRATIONS
from closurescan.history.exchange import document_of
from closurescan.history.history import History
from closurescan.history.nights import Nights
from closurescan.history.sweeper import Sweep
from closurescan.model.codec import json_text
from closurescan.model.packages import ScanOptions
from closurescan.model.runs import RunInfo
from closurescan.nix.options import NixOptions
from closurescan.report.matrix.outbox import Outbox
from tests.support.cli import REPOSITORY, closurescan_cli
from tests.support.runs import clash, exposed, package, record, run

DATA = REPOSITORY / "tests/data"


def labels(*flags):
    return [
        each["label"] for each in closurescan_cli("history", "list", "--json", *flags).json["runs"]
    ]


def is_within(old, new):
    """Later versions may add fields, and must keep every one that was stored."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    return (
        len(old) == len(new) and all(map(is_within, old, new))
        if isinstance(old, list)
        else old == new
    )


FORMATS = range(1, len(MIGRATIONS) + 1)  # Each needs a fixture.


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize("number", FORMATS)
def test_a_history_of_each_format_opens_whole(tmp_path, number, writable):
    db = shutil.copy(DATA / f"history-{number}.sqlite", tmp_path)
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (number,)
    prefix = () if writable else ("bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path, tmp_path)
    exported = closurescan_cli("history", "export", "cuda", "--db", db, prefix=prefix).json
    stored = json.loads((DATA / f"history-{number}.json").read_text())
    assert is_within({key: stored[key] for key in ("run", "packages", "conflicts")}, exported)
    diff = closurescan_cli("diff", "default", "cuda", "--db", db, "--json", prefix=prefix)
    assert len(diff.json["newly_failing"]) == 2


@pytest.mark.parametrize("number", FORMATS)
def test_an_export_of_each_format_imports(number):
    assert closurescan_cli("history", "import", DATA / f"history-{number}.json").status == 0
    assert labels() == ["cuda"]


def test_a_run_survives_export_and_import_once(tmp_path):
    record(run(package("é\udcff", "broken", by=["ann"]), label="night", conflicts=(clash("b"),)))
    file, other = tmp_path / "baseline.json", ("--db", tmp_path / "other")
    closurescan_cli("history", "export", "-o", file)
    for count in ("1 run", "0 runs"):
        assert f"imported {count}" in closurescan_cli("history", "import", file, *other).stdout
    assert closurescan_cli("history", "export", *other).stdout == file.read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[]", "not the JSON"),
        ('{"schema": 1, "packages": [{"target": 1}]}', "target"),
        ('{"schema": 2}', "newer closurescan"),
    ],
)
def test_a_bad_import_changes_nothing(text, words):
    record(run(label="kept"))
    closurescan_cli("history", "import", "-", input=text.encode()).assert_refused(words)
    assert labels() == ["kept"]


def with_settings(night, **settings):
    return replace(night, info=replace(night.info, **settings))


def test_pruning_keeps_the_newest_of_each_series_and_what_was_labelled_by_hand():
    first = run()
    record(
        with_settings(run(), sets=("rPackages",)),
        with_settings(run(), configuration={"arg": "config { cudaSupport = true; }"}),
        run(label="baseline"),
        with_settings(first, label=first.info.started[:10]),
        *(run() for _ in "abc"),
    )
    assert "removed 2 runs" in closurescan_cli("history", "prune", "--keep", "2").stdout
    assert labels() == [None, None, "baseline", None, None]
    closurescan_cli("history", "prune", "--keep", "2", "--labelled")
    assert labels() == [None] * 4


def test_what_format_5_has_added_is_read(tmp_path):
    with History(shutil.copy(DATA / "history-5.sqlite", tmp_path)) as history:
        *_, reported, killed, last = history.runs()
        assert (Nights(history).reported_before(last), killed.series) == ([reported], last.series)
        assert list(Nights(history).patches_of(last).values()) == ["--- a/default.nix\n"]
        told = [thread.told for thread in Outbox(history.database).threads().values()]
        assert {"python3Packages.jax": "exposed"} in told


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "newer closurescan"),
        ("PRAGMA application_id = 7", "not a closurescan"),
    ],
)
def test_a_file_that_is_not_ours_to_change_is_refused_untouched(tmp_path, statement, words):
    db = tmp_path / "history"
    record(run(), db=db)
    with closing(sqlite3.connect(db)) as connection:
        connection.execute(statement)
    before = db.read_bytes()
    closurescan_cli("sweep", "x", "--db", db).assert_refused(words)
    assert db.read_bytes() == before


def test_no_history_and_a_file_of_another_kind(tmp_path):
    closurescan_cli("history", "list").assert_refused("no history")
    (tmp_path / "notes").write_text("my notes\n" * 100)
    closurescan_cli("history", "list", "--db", tmp_path / "notes").assert_refused("not a history")


def test_the_recorded_configuration_holds_no_secret():
    nix = NixOptions(
        option=(("access-tokens", "github.com=s3cret"),), from_cache=("https://u:s3cret@host",)
    )
    assert Sweep(("x",), nix).configuration == {
        "option": "access-tokens …",
        "from_cache": "https://host",
    }


def test_nor_do_variables_and_arguments_give_one_away():
    nix = NixOptions(argstr=(("apiKey", "hidden"), ("flavour", "shown")))
    configuration = Sweep(("set",), nix, ScanOptions(env={"HF_TOKEN": "hidden"})).configuration
    assert configuration == {"argstr": "apiKey … flavour shown", "env": "HF_TOKEN …"}


def test_asking_about_a_killed_run_does_not_make_it_look_alive(tmp_path):
    db = str(tmp_path / "history")
    with History(db, create=True) as history, history.recording(RunInfo("", "", sets=("set",))):
        pass
    asks = f"from closurescan.history.history import History; assert History({db!r}).failed_since(None)"
    with History(db) as history:
        assert history.failed_since(None)
        assert subprocess.run([sys.executable, "-c", asks], check=False).returncode == 0


def test_results_that_return_are_imported_again():
    def imported(verdict):
        text = json_text(**document_of(run(package("a", verdict))))
        return len(
            closurescan_cli("history", "import", "-", "--json", input=text.encode()).json[
                "imported"
            ]
        )

    assert list(map(imported, ["broken", "ok", "broken", "broken"])) == [1, 1, 1, 0]
    assert closurescan_cli("diff", "previous", "latest").status == 1


def test_equal_results_under_a_new_label_are_another_run():
    text = json_text(**document_of(run(package("a", "broken")))).encode()
    for label in ("tuesday", "wednesday"):
        closurescan_cli("history", "import", "-", "--label", label, input=text)
    assert len(closurescan_cli("diff", "tuesday", "wednesday", "--json").json["still_failing"]) == 1


@pytest.mark.parametrize(
    ("how", "carrier"),
    [
        ("gfortran-wrapper-11.3.0 in nativeBuildInputs", "gfortran"),
        ("gcc-11.3.0 in buildInputs", "gcc-library"),
        ("gcc-wrapper-11.3.0 in nativeBuildInputs", "other"),
    ],
)
def test_a_stored_forecast_gets_the_carrier_that_its_words_name(how, carrier):
    old = exposed("jax")
    causes = (replace(old.forecast.causes[0], how=how, carrier=None),)
    record(run(replace(old, forecast=replace(old.forecast, causes=causes))))
    (stored,) = closurescan_cli("history", "export").json["packages"]
    assert stored["forecast"]["causes"][0]["carrier"] == carrier
