"""Reviews of a git copy of the example set."""

import shutil

import pytest

from tests.support.checkout import PIN, names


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


def test_what_cannot_be_reviewed_gets_one_message(checkout):
    checkout.review("nonesuch").assert_refused("no revision nonesuch")
    checkout.edit("let\n  toolkit", "assert false; let\n  toolkit")
    checkout.git("commit", "-qam", "break")
    checkout.review("HEAD", "HEAD~1").assert_refused("HEAD does not evaluate", status=3)


def test_a_set_in_which_nothing_is_a_package_any_more_does_not_pass(checkout):
    checkout.edit("    derivation ({", "    assert false; derivation ({", "toolkit.nix")
    assert checkout.review("HEAD").status == 1
    assert checkout.cli("sweep", "python3Packages").status == 3


@pytest.mark.parametrize("lost", ["self.misspelt", '(throw "tensors has been removed")'])
def test_a_package_that_stops_evaluating_does_not_pass_on_an_unbuilt_base(checkout, lost):
    checkout.edit("self.tensors", lost)
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, names(ran.json["evaluation_broken"])) == (1, ["autodiff", "vision"])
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
    (package,) = ran.json["newly_failing"]
    assert (ran.status, package["reason_kind"]) == (1, "build-failed")
    assert "the build of its input" in package["reason"]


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
    (checkout.pkgs / "default.nix").write_text("import ./pkgs.nix")
    (checkout.pkgs / "pkgs.nix").write_text("import <nixpkgs> { config = { }; }")
    checkout.commit("extend")
    checkout.edit("{ }", "{ cudaSupport = true; }", "pkgs.nix")
    ran = checkout.review("HEAD", "-f", ".", "-I", f"nixpkgs={base}", "--json")
    assert names(ran.json["newly_exposed"]) == ["autodiff", "tensors", "vision"]


def test_a_syntax_error_names_its_line_in_the_checkout(checkout):
    checkout.edit("let\n  toolkit", "let ]\n  toolkit")
    checkout.review("HEAD").assert_refused("default.nix:", status=3)


@pytest.mark.parametrize("named", [(), ("--set", "python3Packages.vision", "--set", "gcc11Stdenv")])
def test_a_removal_that_breaks_others_names_them_the_reason_and_the_line(checkout, named):
    checkout.edit("gcc11Stdenv overrideCC;", "overrideCC;\n  gcc11Stdenv = toolkit.gcc11Stdenv;")
    checkout.commit("name it")
    checkout.edit("# A package set", "# The package set")
    checkout.edit("= toolkit.gcc11Stdenv;", '= throw "gcc11Stdenv has been removed";')
    ran = checkout.review("HEAD", *named, "--json")
    (problem,) = ran.json["problems"]
    assert (ran.status, problem["error"]) == (1, "gcc11Stdenv has been removed")
    assert "vision" in names(ran.json["evaluation_broken"])
    assert {each["configuration"] for each in ran.json["evaluation_broken"]} == {"cuda"}
    assert problem["line"]["text"] == 'gcc11Stdenv = throw "gcc11Stdenv has been removed";'
    assert [each["target"] for each in ran.json["removed"]] == ["gcc11Stdenv"] * bool(named)


@pytest.mark.parametrize(
    ("text", "listed", "status"),
    [
        ('throw "messaging has been removed"', "removed", 0),
        ("throw \"'messaging' has been superseded by 'chat'\"", "removed", 0),
        ('throw "Package messaging is marked as broken"', "marked_broken", 0),
    ],
)
def test_what_is_done_on_purpose_is_no_broken_evaluation(checkout, text, listed, status):
    checkout.edit("messaging = callPackage", f"messaging = {text}; unused = _: callPackage")
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, names(ran.json[listed])) == (status, ["messaging"])


def test_the_cuda_configuration_is_judged_unless_a_config_is_given(checkout):
    checkout.edit("stdenv = pkgs.gcc11Stdenv;", "")
    checkout.commit("no pin")
    checkout.edit("then {  }", "then { stdenv = pkgs.gcc11Stdenv; }")
    ran = checkout.review("HEAD", "--json")
    covered = [(each["configuration"], each["changed"]) for each in ran.json["covered"]]
    assert (ran.status, covered) == (1, [("default", 0), ("cuda", 3)])
    assert "This is with `cudaSupport`" in checkout.review("HEAD", "--format", "markdown").stdout
    given = checkout.review("HEAD", "--arg", "config", "{ }", "--json")
    assert (given.status, given.json["covered"][0]["configuration"]) == (0, "given")


def test_a_cause_that_both_configurations_have_is_told_once(checkout):
    checkout.edit("stdenv = pkgs.gcc11Stdenv;", "stdenv = pkgs.stdenv // { cc = pkgs.gcc12; };")
    checkout.edit('"tensors-1.11"', '"tensors-1.11${toString (config.cudaSupport or 0)}"')
    checkout.commit("a variant")
    checkout.edit(
        "      }) { };\n\n      autodiff",
        "      }) { stdenv = pkgs.gcc11Stdenv; };\n\n      autodiff",
    )
    ran = checkout.review("HEAD", "--json")
    assert [each["changed"] for each in ran.json["covered"]] == [3, 2]
    assert names(ran.json["newly_exposed"]) == ["autodiff", "solvers", "vision"]
    assert len(ran.json["problems"]) == 1


def test_pins_that_the_set_moves_away_from_are_listed_and_do_not_fail(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    checkout.edit('"12.2.0"', '"13.1.0"', "toolkit.nix")
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, ran.json["problems"]) == (0, [])
    assert names(ran.json["further_behind"]) == ["autodiff", "tensors", "vision"]
    comment = checkout.review("HEAD", "--format", "markdown").stdout
    assert "stays on GCC 11.3.0 at `default.nix:21` (`@cuda-team`), and the set moves" in comment


def test_a_pin_that_was_there_is_no_news_where_only_the_base_is_built(checkout):
    checkout.edit(*PIN)
    checkout.edit("self.tensors self.solvers", "self.tensors")
    checkout.edit("from solvers import fft", "")
    checkout.build("python3Packages")
    checkout.commit("pin")
    checkout.edit('"tensors-1.11"', '"tensors-1.12"')
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, ran.json["coverage"]["changed"]) == (0, 3)


def test_a_changed_package_is_tried_beside_unchanged_ones(checkout):
    checkout.build("python3Packages")
    checkout.cli("python3Packages.solvers")
    checkout.edit(
        "(builtWith stdenv);\n      }) { };\n    };",
        "(builtWith stdenv);\n      }) { stdenv = pkgs.gcc11Stdenv; };\n    };",
    )
    ran = checkout.review("HEAD", "--build", "--json")
    assert (ran.status, ran.json["newly_failing"]) == (1, [])
    pairs = {tuple(conflict["between"]) for conflict in ran.json["new_conflicts"]}
    assert ("python3Packages.messaging", "python3Packages.solvers") in pairs
    assert ran.json["covered"][0]["neighbours"] == {"tried": 2, "from_cache": 1, "untried": 2}
    assert "useLibsFrom" in ran.json["problems"][0]["patch"]

    checkout.commit("pin")
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    again = checkout.review("HEAD", "--build")
    assert (again.status, "with 2 unchanged packages" in again.stdout) == (0, True)


def test_a_failure_that_both_revisions_share_is_counted_and_does_not_fail(checkout):
    checkout.add_package("stale = self.misspelt;")
    checkout.commit("break one")
    checkout.edit('"messaging-25.1"', '"messaging-25.2"')
    ran = checkout.review("HEAD")
    assert (ran.status, "1 other package evaluates at neither revision" in ran.stdout) == (0, True)
    checkout.edit("self.misspelt", "self.misspelt_otherwise")
    assert checkout.review("HEAD").status == 3


def test_an_attribute_that_neither_revision_has_is_a_mistake(checkout):
    checkout.edit(*PIN)
    ran = checkout.review("HEAD", "--set", "python3Packages.visoin")
    ran.assert_refused("did you mean python3Packages.vision")


def test_a_flake(checkout):
    (checkout.pkgs / "default.nix").rename(checkout.pkgs / "set.nix")
    (checkout.pkgs / "flake.nix").write_text(
        """{ outputs = _: { packages.x86_64-linux =
          (import ./set.nix { system = "x86_64-linux"; }).python3Packages; }; }"""
    )
    checkout.commit("a flake")
    checkout.edit(*PIN, "set.nix")
    for named, exposed in (("vision", 1), (".#", 3)):
        ran = checkout.review("HEAD", "--set", named, "--json")
        assert (ran.status, len(ran.json["newly_exposed"])) == (1, exposed), ran.stderr
        assert ran.json["problems"][0]["line"]["file"] == "set.nix"


def test_a_compiler_that_falls_behind_is_listed_though_it_links_the_sets_runtime(checkout):
    checkout.edit("= pkgs.gcc11Stdenv;", "= toolkit.useLibsFrom pkgs.stdenv pkgs.gcc11Stdenv;")
    checkout.commit("keep only the compiler")
    checkout.edit('"12.2.0"', '"13.1.0"', "toolkit.nix")
    ran = checkout.review("HEAD")
    assert (ran.status, "gcc-11.3.0 still builds python3Packages.tensors" in ran.stdout) == (
        0,
        True,
    )


def unfree(package):
    refusal = "throw \"Package 'it-1' in x has an unfree license\""
    return f"if config.allowUnfree or false then {package} else {refusal}"


def test_an_unfree_package_is_judged_without_cuda_too(checkout):
    dependencies = "if config.cudaSupport or false then [ ] else [ self.messaging ]"
    package = f'pythonPackage "closed-1" {{ dependencies = {dependencies}; modules = {{ }}; }}'
    checkout.add_package(f"closed = {unfree(package)};")
    checkout.commit("unfree")
    checkout.edit("[ self.messaging ]", "[ self.misspelt ]")
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, names(ran.json["evaluation_broken"])) == (1, ["closed"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("messaging = callPackage", f"messaging = {unfree('self.was')}; was = callPackage"),
        ("python3Packages = fixWith", "renamed = fixWith"),
    ],
)
def test_what_goes_out_of_sight_does_not_pass(checkout, old, new):
    checkout.edit(old, new)
    ran = checkout.review("HEAD", "--json")
    assert (ran.status, "messaging" in names(ran.json["no_longer_checked"])) == (3, True)


def test_a_new_cause_in_a_failing_package_is_new(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    checkout.edit('"import tensors\\nfrom', '"import nonesuch, tensors\\nfrom')
    ran = checkout.review("HEAD", "--build", "--set", "python3Packages.autodiff", "--json")
    assert (ran.status, ran.json["problems"][0]["finding"]["soname"]) == (1, "nonesuch")


def test_another_name_for_an_exposed_package_is_no_news(checkout):
    checkout.edit(*PIN)
    checkout.add_package("plugins = { };")
    checkout.commit("pin")
    checkout.edit("vision = callPackage", "sight = callPackage")
    ran = checkout.review("HEAD", "--format", "markdown")
    assert ran.status == 0
    assert "The review leaves out 1 nested set. The change removes 1 package." in ran.stdout


def test_the_line_is_the_one_that_brings_the_pin_and_not_the_pins_own(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    novel = '"novel-1" { dependencies = [ self.vision ]; modules = { }; }'
    checkout.edit("gcc11Stdenv; } else { });", "gcc11Stdenv; } else { }); # keep")
    checkout.edit(
        "    };\nin",
        f"      novel = pythonPackage {novel};\n    }};\nin",
    )
    (checkout.pkgs / "docs").mkdir()
    ran = checkout.review(
        "HEAD", "--set", "python3Packages.nov*", "--json", folder=checkout.pkgs / "docs"
    )
    line = ran.json["problems"][0]["line"]
    assert (line["text"].split()[0], line["is_certain"]) == ("novel", True)
