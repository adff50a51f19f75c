"""Words that a reader would copy, or act on."""

from closurescan.closure.runtimes.releases import greatest_need
from closurescan.model.findings import DescribedFailure, Finding, Reproduction, Verdict
from closurescan.model.loading import Kind
from closurescan.model.paths import without_hashes
from closurescan.model.results import Note, NoteKind, PackageResult
from closurescan.report.terminal import result_lines
from closurescan.report.wording import headline


def test_a_store_path_that_is_to_be_typed_keeps_its_hash():
    path = f"/nix/store/{'a' * 32}-jax-1.drv"
    assert without_hashes(f"{path} failed: see nix log {path}") == (
        f"jax-1.drv failed: see nix log {path}"
    )


def test_the_need_that_is_shown_is_the_one_of_the_latest_release():
    assert greatest_need(["GLIBCXX_3.4.21", "CXXABI_1.3.15", "CXXABI_1.3"]) == "CXXABI_1.3.15"
    assert greatest_need(["GLIBCXX_3.4.21", "CXXABI_1.3.9"]) == "GLIBCXX_3.4.21"


def test_an_import_that_works_is_not_said_to_fail():
    finding = Finding(
        DescribedFailure(Kind.TWO_RELEASES, "libproto.so.3"),
        reproduction=Reproduction(imports=("camera",)),
    )
    assert headline(finding).startswith("after import camera, calls may fail")


def test_notes_that_nobody_acts_on_are_only_counted():
    notes = (Note(NoteKind.DRIVER_LIBRARY, "a driver"), Note(NoteKind.STALE_RUNTIME, "it is old"))
    lines = result_lines(PackageResult("torch", Verdict.OK, notes=notes))
    shown = "".join(text for line in lines for text, _ in line)
    assert ("it is old" in shown, "a driver" in shown, "1 note in" in shown) == (True, False, True)
