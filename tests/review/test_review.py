"""Reviews of a git copy of the example set."""

import shutil
import subprocess

import pytest

from tests.support.world import World

PIN = ("config.cudaSupport or false", "true")


class Checkout(World):
    def git(self, *arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@localhost")
        return self.run("git", "-C", self.pkgs, *identity, *arguments).stdout.strip()

    def edit(self, old, new, file="default.nix"):
        text = (self.pkgs / file).read_text()
        assert old in text
        (self.pkgs / file).write_text(text.replace(old, new))

    def review(self, *arguments):
        ran = self.cli(
            "review", *arguments, "-C", self.pkgs, env={"TMPDIR": str(self.root / "tmp")}
        )
        assert list((self.root / "tmp").iterdir()) == []
        return ran


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path)
    checkout.install_example_set()
    (tmp_path / "tmp").mkdir()
    checkout.git("init", "-q")
    checkout.git("add", "-A")
    checkout.git("commit", "-qm", "base")
    return checkout


def names(packages):
    return sorted(package["target"].rpartition(".")[2] for package in packages)


def test_each_package_is_judged_on_the_best_evidence(checkout):
    checkout.edit(*PIN)
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, names(ran.json["newly_exposed"])) == (1, ["autodiff", "tensors", "vision"])
    assert ran.json["coverage"] == {
        "changed": 3,
        "scanned": 0,
        "ran": 0,
        "rehearsed": 0,
        "forecast": 3,
        "unchecked": 0,
    }

    checkout.git("stash", "-q")
    checkout.build("python3Packages")
    checkout.git("stash", "pop", "-q")
    ran = checkout.review("HEAD", "--json")
    assert (names(ran.json["newly_exposed"]), ran.json["coverage"]["rehearsed"]) == (
        ["autodiff", "vision"],
        3,
    )
    comment = checkout.review("HEAD", "--format", "markdown").stdout
    for words in (
        "import autodiff will fail",
        "@cuda-team",
        "3 rehearsed",
        "default configuration",
    ):
        assert words in comment

    built = checkout.review("HEAD", "--build", "--json")
    assert names(built.json["newly_failing"]) == ["autodiff", "vision"]
    foreseen = [p["forecast"]["findings"][0]["fingerprint"] for p in ran.json["newly_exposed"]]
    assert foreseen == [p["findings"][0]["fingerprint"] for p in built.json["newly_failing"]]
    assert checkout.git("status", "--short") == "M default.nix"
    checkout.cli("history", "list").assert_refused("no history")


@pytest.mark.parametrize(
    ("symbol", "words"), [("newSymbol", "will fail"), ("oldSymbol", "may fail")]
)
def test_a_bump_past_a_pin_says_will_only_where_the_binary_proves_it(checkout, symbol, words):
    checkout.edit(*PIN)
    checkout.edit("stdenvWith { cc = gcc12; }", "stdenvWith { cc = gcc11; }", "toolkit.nix")
    checkout.edit(
        "defines = [ oldSymbol ] ++ (if isNew then [ newSymbol ] else [ ])",
        "defines = [ oldSymbol newSymbol ]",
        "toolkit.nix",
    )
    checkout.edit("newSymbol else oldSymbol", f"newSymbol else {symbol}", "toolkit.nix")
    checkout.build("python3Packages")
    checkout.cli("sweep", "python3Packages", "--label", "before")
    checkout.edit("stdenvWith { cc = gcc11; }", "stdenvWith { cc = gcc12; }", "toolkit.nix")
    ran = checkout.cli("forecast", "python3Packages.autodiff", "--like", "before")
    assert (ran.status, f"import autodiff {words}" in ran.stdout) == (1, True), ran.stdout
    assert ("autodiff: likely" in ran.stdout) == (words == "will fail")
    assert (
        "GLIBCXX_3.4.30" in checkout.really_import("python3Packages.autodiff", ["autodiff"]).stderr
    )


def test_a_change_to_no_derivation_scans_nothing(checkout):
    checkout.edit("# A package set", "# The package set")
    checkout.git("commit", "-qam", "reword")
    ran = checkout.review("HEAD~1..HEAD", "--json")
    assert (ran.status, set(ran.json["coverage"].values())) == (0, {0})


def test_a_pull_request_is_fetched_without_touching_the_checkout(checkout, tmp_path):
    base = checkout.git("rev-parse", "HEAD")
    subprocess.run(["git", "clone", "-q", checkout.pkgs, tmp_path / "clone"], check=True)
    checkout.edit(*PIN)
    checkout.git("commit", "-qam", "pin")
    checkout.git("update-ref", "refs/pull/7/head", "HEAD")
    checkout.git("reset", "-q", "--hard", base)
    ran = checkout.cli("review", "--pr", "7", "--json", cwd=tmp_path / "clone")
    assert names(ran.json["newly_exposed"]) == ["autodiff", "tensors", "vision"]
    assert not (tmp_path / "clone/.git/FETCH_HEAD").exists()
    checkout.cli("review", "--pr", "8", cwd=tmp_path / "clone").assert_refused("cannot fetch")


def test_what_cannot_be_reviewed_gets_one_message(checkout):
    checkout.review("nonesuch").assert_refused("no revision nonesuch")
    checkout.edit("let\n  toolkit", "assert false; let\n  toolkit")
    checkout.git("commit", "-qam", "break")
    checkout.review("HEAD", "HEAD~1").assert_refused("HEAD does not evaluate", status=3)


def test_a_set_in_which_nothing_is_a_package_any_more_does_not_pass(checkout):
    checkout.edit("    derivation ({", "    assert false; derivation ({", "toolkit.nix")
    assert checkout.review("HEAD").status == 3
    assert checkout.cli("sweep", "python3Packages").status == 3


@pytest.mark.parametrize("lost", ["self.misspelt", '(throw "tensors has been removed")'])
def test_a_package_that_stops_evaluating_does_not_pass_on_an_unbuilt_base(checkout, lost):
    checkout.edit("self.tensors", lost)
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, names(ran.json["no_longer_checked"])) == (3, ["autodiff", "vision"])
    assert ran.json["coverage"]["unchecked"] == 2


def test_a_new_package_that_does_not_evaluate_does_not_pass(checkout):
    checkout.edit(*PIN)
    checkout.git("commit", "-qam", "pin")
    checkout.edit("    solvers = ", "    novel = self.misspelt;\n    solvers = ")
    ran = checkout.review("HEAD", "--format", "markdown")
    assert (ran.status, "misspelt" in ran.stdout) == (3, True)


def test_a_build_that_fails_does_not_pass(checkout):
    checkout.build("python3Packages")
    checkout.edit("import sys\n", "import sys\nsys.exit(1)\n", "build.py")
    ran = checkout.review("HEAD", "--build", "--set", "python3Packages.solvers", "--json")
    assert (ran.status, ran.json["no_longer_checked"][0]["reason_kind"]) == (3, "build-failed")


def test_each_side_reads_its_own_copy_of_a_file_that_an_argument_names(checkout):
    (checkout.pkgs / "docs").mkdir()
    (checkout.pkgs / "config.nix").write_text("{ }")
    checkout.git("add", "-A")
    checkout.git("commit", "-qm", "configure")
    (checkout.pkgs / "config.nix").write_text("{ cudaSupport = true; }")
    flags = ("--arg", "config", 'import ../config.nix // { unused = "a/b"; }', "--json")
    ran = checkout.cli("review", "HEAD", *flags, cwd=checkout.pkgs / "docs")
    assert names(ran.json["newly_exposed"]) == ["autodiff", "tensors", "vision"]


def test_a_repository_that_builds_on_nixpkgs(checkout, tmp_path):
    base = shutil.copytree(checkout.pkgs, tmp_path / "nixpkgs")
    (checkout.pkgs / "default.nix").write_text("import <nixpkgs> { config = { }; }")
    checkout.git("commit", "-qam", "extend")
    checkout.edit("{ }", "{ cudaSupport = true; }")
    ran = checkout.review("HEAD", "-f", ".", "-I", f"nixpkgs={base}", "--json")
    assert names(ran.json["newly_exposed"]) == ["autodiff", "tensors", "vision"]


def test_a_change_that_is_behind_its_base_is_told_so(checkout):
    checkout.git("commit", "-qm", "later", "--allow-empty")
    assert "HEAD...HEAD~1" in checkout.review("HEAD", "HEAD~1").stderr
    assert "lacks" not in checkout.review("HEAD...HEAD~1").stderr


def test_a_syntax_error_names_its_line_in_the_checkout(checkout):
    checkout.edit("let\n  toolkit", "let ]\n  toolkit")
    checkout.review("HEAD").assert_refused("default.nix:", status=3)
