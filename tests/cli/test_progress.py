"""What a log shows of the work's stages."""

import time

import pytest

from closurescan.cli import output


@pytest.fixture
def progress(monkeypatch):
    monkeypatch.setattr(output, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(output, "_LOGGED_EVERY_SECONDS", 0.1)
    with output.progress() as logged:
        yield logged


def test_a_stage_goes_on_after_an_interlude(progress, capsys):
    analysing = progress.stage("analysing", 10)
    progress.stage("listing closures")
    progress.advance(analysing, 4)
    said = ""
    for _ in range(300):
        said += capsys.readouterr().err
        if "analysing: 4 of 10" in said:
            break
        time.sleep(0.1)
    assert "analysing: 4 of 10" in said
    assert "closurescan: listing closures\n" not in said


def test_only_a_slow_stage_is_told_at_once(capsys):
    with output.progress() as progress:
        progress.stage("evaluating")
        progress.stage("building", is_slow=True)
    assert capsys.readouterr().err == "closurescan: building\n"
