"""Which runs are one series, and what of them may be published."""

from dataclasses import replace

import pytest

from closurescan.history.public import Publisher
from closurescan.history.upgrades import upgraded_info
from closurescan.model.runs import Run, RunInfo
from closurescan.nix.installable import nix_value
from tests.support.cli import closurescan_cli
from tests.support.runs import by_run, store_path

TABLE = nix_value({"cudaSupport": True, "allowUnfree": True})
SECRET = "s3cret"
LEAKY_SET = """
{ config ? { }, overlays ? [ ], apiToken ? "", system ? builtins.currentSystem }:
let
  given = builtins.foldl' (all: overlay: all // overlay { } { }) { } overlays;
  value = given.key or config.key or apiToken;
in {
  set.fine = derivation { name = "fine"; inherit system; builder = "/bin/sh"; };
  set.typed = if value == "" then derivation { name = "typed"; inherit system; builder = "/bin/sh"; }
    else value.attribute.of (throw "it has ${value}");
  set.thrown = if value == "" then null else throw "it has ${value}";
}
"""


def given(arguments, **fields):
    """A run as formats before 6 stored it, with its arguments in one text."""
    return upgraded_info(RunInfo("", "", configuration={"arg": arguments}, **fields))


@pytest.mark.parametrize(
    ("one", "other", "is_one_series"),
    [
        (f"config {TABLE}", "config {allowUnfree=true; # why\n cudaSupport = true;}", True),
        ("config { a = 1; } overlays [ ./o.nix ]", "overlays [./o.nix] config { a = 1; }", True),
        ("config { }", "", True),
        ("config { cudaSupport = true; }", "", False),
        ('config { key = "a"; }', 'config { key = "b"; }', False),
    ],
)
def test_a_series_goes_by_what_the_arguments_say(one, other, is_one_series):
    assert (given(one).series == given(other).series) == is_one_series


@pytest.mark.parametrize(
    ("arguments", "public"),
    [
        (f"config {TABLE}", "config { allowUnfree = true; cudaSupport = true; }"),
        ("config " + nix_value({"tool": {"key": 's3"cret'}}), "config { tool = …; }"),
        ('config { cudaCapabilities = [ "8.6" "9.0a" ]; }', None),
        ('config { cudaSupport = check "s3cret"; }', "config { cudaSupport = …; }"),
        ("config { key = ''a; s3cret = b;''; }", "config { key = …; }"),
        ("config import /home/s3cret/config.nix", "config …"),
        ('config { pkgs }: { key = "s3cret"; }', "config …"),
        ('key "s3cret" overlays [ (import /home/me/cuda.nix) ]', "key … overlays …"),
    ],
)
def test_only_harmless_values_are_published(arguments, public):
    assert Publisher().info(given(arguments)).configuration == {"arg": public or arguments}


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("/home/me/np/pkgs/a.nix:3", "pkgs/a.nix:3"),
        ("/home/me/np#python3Packages.a", ".#python3Packages.a"),
        ("path '/home/me/np' is odd", "path '.' is odd"),
        ("/home/me/npm/lib", None),
        (f"nix-store --realise /home/me/np{store_path('a-1')}", None),
        (f"{store_path('source')}/pkgs/a.nix:3", None),
    ],
)
def test_the_source_is_named_from_its_top(text, public):
    info = given("", source_root="/home/me/np", failure=text)
    assert Publisher().info(info).failure == (public or text)


@pytest.mark.parametrize(
    ("error", "public"),
    [
        (f"ValueError: bad key {SECRET}", "ValueError; its text is private"),
        ("ModuleNotFoundError: No module named 'six'", None),
    ],
)
def test_an_imports_error_is_withheld_unless_it_can_hold_only_names(error, public):
    run = Run(given('config { key = "x"; }'), (by_run("a", "broken", error=error),))
    assert Publisher().run(run).packages[0].findings[0].reproduction.error == (public or error)
    assert (
        Publisher(publishes_errors=True).run(run).packages[0].findings[0].reproduction.error
        == error
    )


@pytest.mark.parametrize(
    "flags",
    [
        ("--arg", "overlays", "[ (import @/private/overlay.nix) ]"),
        ("--arg", "config", "{ key = builtins.readFile @/private/key; }"),
        ("--arg", "config", "import @/private/config.nix"),
        ("--arg", "config", f'{{ key = "{SECRET}\\"{"x" * 300}"; }}'),
        ("--argstr", "apiToken", SECRET),
    ],
    ids=["overlay", "readFile", "imported", "quoted", "named like a secret"],
)
def test_what_nix_prints_of_a_private_value_reaches_no_report(world, tmp_path, flags):
    private = tmp_path / "private"
    private.mkdir()
    (private / "overlay.nix").write_text(f'_: _: {{ key = "{SECRET}"; }}')
    (private / "config.nix").write_text(f'{{ key = "{SECRET}"; }}')
    (private / "key").write_text(SECRET)
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/default.nix").write_text(LEAKY_SET)
    sweep = ("sweep", "set", "-f", tmp_path / "tree")
    world.cli(*sweep, "--label", "plain")
    world.cli(*sweep, *(flag.replace("@", str(tmp_path)) for flag in flags), "--label", "given")

    def published(*options):
        closurescan_cli("report", "given", "-o", tmp_path / "site", *options)
        files = [file for file in (tmp_path / "site").rglob("*") if file.is_file()]
        texts = [file.read_text() for file in files]
        for form in ("markdown", "junit"):
            texts.append(
                closurescan_cli("diff", "plain", "given", "--format", form, *options).stdout
            )
        return "".join(texts)

    text = published()
    assert "set.typed" in text
    assert SECRET not in text
    assert str(private) not in text
    assert SECRET in published("--publish-errors")


def test_sweeps_that_differ_only_in_a_secret_are_two_series(world, tmp_path):
    (tmp_path / "default.nix").write_text(LEAKY_SET)
    for token in ("one", "two"):
        world.cli("sweep", "set", "-f", tmp_path, "--argstr", "apiToken", token * 4)
    closurescan_cli("history", "prune", "--keep", "1")
    listing = closurescan_cli("history", "list", "--json")
    assert len(listing.json["runs"]) == 2
    assert "oneone" not in listing.stdout


def test_a_variable_and_the_files_that_it_names_stay_private():
    info = RunInfo("", "", configuration={"env": f"LD_PRELOAD /home/{SECRET}/a.so"})
    failing = by_run("a", "broken", is_clash=True, provider=f"/home/{SECRET}/a.so", error=SECRET)
    public = Publisher().run(Run(upgraded_info(info), (failing,)))
    assert SECRET not in repr(replace(public, digest=""))
    assert public.packages[0].findings[0].failure.provider == "…/a.so"
