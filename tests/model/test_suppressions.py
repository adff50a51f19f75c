from hashlib import sha256

import pytest

from closurescan.model.findings import Acceptance, Blame, DescribedFailure, Finding
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import Kind
from closurescan.model.suppressions import Suppressions
from examples.private_store import CUDA
from tests.support.cli import closurescan_cli

TARGET = "python3Packages.autodiff"


def accepting(tmp_path, fingerprint, more="", encoding="utf-8", newline="\n"):
    text = f'[[accept]]\nfingerprint = "{fingerprint}"\nreason = "waiting for CUDA 12 ✓"\n{more}\n'
    (tmp_path / "accepted.toml").write_text(text, encoding=encoding, newline=newline)
    return "--suppressions", tmp_path / "accepted.toml"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_an_accepted_finding_stays_visible_and_passes(world, tmp_path, encoding, newline):
    fingerprint = world.scan(TARGET, arguments=CUDA).finding["fingerprint"]
    flags = accepting(tmp_path, fingerprint, "until = 2999-01-01", encoding, newline)
    ran = world.scan(TARGET, *flags, arguments=CUDA)
    assert (ran.status, ran.verdict) == (0, "broken")
    assert ran.finding["accepted"] == {"reason": "waiting for CUDA 12 ✓", "until": "2999-01-01"}
    assert "broken (accepted)" in world.cli(TARGET, *flags, *CUDA).stdout
    assert world.scan("cases.openmp", *flags).status == 1


def test_a_fingerprint_survives_a_rebuild_in_another_store(worlds):
    first, second = (
        worlds(name).scan(TARGET, arguments=CUDA).finding for name in ("system", "sid")
    )
    assert first["provider"] != second["provider"]
    assert first["fingerprint"] == second["fingerprint"]


def test_a_fingerprint_survives_a_bump_of_cuda_and_the_stored_one_still_matches():
    def finding(cuda):
        path = f"/nix/store/{'0' * 32}-cuda{cuda}-libcublas-12.9.1/lib/libcublas.so"
        return with_fingerprint(
            Finding(DescribedFailure(Kind.MISSING_LIBRARY, victim=path), Blame(path))
        )

    assert finding("12.8").fingerprint == finding("12.9").fingerprint
    stored = sha256(b"missing-library\0\0\0cuda12.9-libcublas\0cuda12.9-libcublas").hexdigest()[:16]
    assert Suppressions({stored: Acceptance("known", None)}).mark(finding("12.9")).accepted


def test_after_its_end_date_it_counts_again(world, tmp_path):
    fingerprint = world.scan(TARGET, arguments=CUDA).finding["fingerprint"]
    ran = world.scan(
        TARGET, *accepting(tmp_path, fingerprint, 'until = "2020-01-01"'), arguments=CUDA
    )
    assert (ran.status, "ended on 2020-01-01" in ran.stderr) == (1, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[accept]]\nfingerprint = "0123456789abcdef"', "'reason'"),
        ('[[accept]]\nfingerprint = "x"\nreason = "r"', "'fingerprint'"),
        (
            '[[accept]]\nfingerprint = "0123456789abcdef"\nreason = "r"\nuntil = "1/2/2027"',
            "YYYY-MM-DD",
        ),
        ('[[accept]]\nreson = "r"', "did you mean 'reason'"),
        ("[accept]", "[[accept]]"),
        ("= =", "line 1"),
    ],
)
def test_a_mistake_in_the_file(tmp_path, text, words):
    (tmp_path / "a.toml").write_text(text)
    closurescan_cli("/bin/true", "--suppressions", tmp_path / "a.toml").assert_refused(words)
