"""Which runs are one series, and what of them may be published."""

from dataclasses import replace

import pytest

from closurescan.history.privacy import Privacy
from closurescan.model.runs import Run, RunInfo
from closurescan.nix.installable import nix_value
from tests.support.runs import package, store_path

TABLE = nix_value({"cudaSupport": True, "allowUnfree": True})


def given(arguments, **fields):
    return RunInfo("", "", configuration={"arg": arguments}, **fields)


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
        (f"config {TABLE}", "config { cudaSupport = true; allowUnfree = true; }"),
        ("config " + nix_value({"tool": {"key": 's3"cret'}}), "config { tool = …; }"),
        ('config { cudaCapabilities = [ "8.6" "9.0a" ]; }', None),
        ('config { cudaSupport = check "s3cret"; }', "config { cudaSupport = …; }"),
        ("config { key = ''a; s3cret = b;''; }", "config { key = …; }"),
        ("config import /home/s3cret/config.nix", "config …"),
        ('config { pkgs }: { key = "s3cret"; }', "config …"),
        (
            'key "s3cret" other 5 overlays [ (import /home/me/cuda.nix) ]',
            "key … other … overlays [ cuda.nix ]",
        ),
        ('overlays [ (_: _: { key = "s3cret"; }) ]', "overlays …"),
    ],
)
def test_only_harmless_values_are_published(arguments, public):
    assert Privacy(()).info(given(arguments)).configuration == {"arg": public or arguments}


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("/home/me/np/pkgs/a.nix:3", "pkgs/a.nix:3"),
        ("/home/me/np#python3Packages.a", ".#python3Packages.a"),
        ("git+file:///home/me/np?ref=x#a", ".#a"),
        ("path '/home/me/np' is odd", "path '.' is odd"),
        ("in /home/me/overlays/cuda.nix:3", "in …/cuda.nix:3"),
        ("/home/me/npm/lib", None),
        (f"nix-store --realise /home/me/np{store_path('a-1')}", None),
        (f"{store_path('source')}/pkgs/a.nix:3", None),
    ],
)
def test_local_paths_are_cut_and_store_paths_are_not(text, public):
    assert Privacy([given("", source_root="/home/me/np")]).text(text) == (public or text)


def test_an_error_does_not_quote_a_value():
    info = replace(given('config { key = "ABCD-1234"; }'), failure="the key ABCD-1234 has expired")
    assert Privacy([info]).info(info).failure == "the key … has expired"


@pytest.mark.parametrize(
    ("value", "quoted"),
    [
        ("''ABCD-1234''", "ABCD-1234"),
        ("ABCD-1234", "ABCD-1234"),
        ("12345678", "12345678"),
        ('"ABCDEF\\n  123456"', "ABCDEF 123456"),
        ("/keys/acme.lic", "/keys/acme.lic"),
    ],
)
def test_nor_does_a_failed_import(value, quoted):
    info = given(f"config {{ key = {value}; }}")
    failing = package("a", "broken", error=f"bad key {quoted}")
    (public,) = Privacy([info]).run(Run(info, (failing,))).packages
    assert public.findings[0].error == "bad key …"
