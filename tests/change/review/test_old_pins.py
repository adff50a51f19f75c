"""A pin that the base has already is not the fault of a bump."""

import pytest

from tests.support.checkout import PIN

DEFAULT_ONLY = ("--arg", "config", "{ }")


@pytest.mark.parametrize("built", [(), ("tensors", "solvers"), ("vision", "autodiff")])
def test_a_bump_is_not_blamed_for_a_pin_that_the_base_has(checkout, built):
    checkout.edit(*PIN)
    checkout.commit("pin")
    if built:
        checkout.build(*(f"python3Packages.{name}" for name in built))
    checkout.edit('"vision-0.12"', '"vision-0.13"')
    checkout.edit('"autodiff-0.2"', '"autodiff-0.3"')
    ran = checkout.review("HEAD", *DEFAULT_ONLY, "--json")
    assert (ran.status != 1, ran.json["problems"]) == (True, [])


def test_nor_is_a_bump_of_what_the_pin_exposes(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    checkout.build("python3Packages.vision", "python3Packages.autodiff")
    checkout.edit('"solvers-1.9"', '"solvers-1.10"')
    ran = checkout.review("HEAD", *DEFAULT_ONLY, "--json")
    assert (ran.status, ran.json["problems"]) == (0, [])


@pytest.mark.parametrize(
    ("code", "flags", "verdict"),
    [
        ("import tensors, nonesuch", (), "broken"),
        (
            "import importlib, os; importlib.import_module(os.environ['X'])",
            ("--no-run",),
            "unknown",
        ),
    ],
)
def test_nor_is_one_of_a_package_whose_binaries_were_not_ok(checkout, code, flags, verdict):
    checkout.edit(*PIN)
    checkout.add_package(
        'plots = pythonPackage "plots-1.0" { dependencies = [ self.tensors ];'
        f' imports = [ "plots" ]; modules."plots.py" = "{code}"; }};'
    )
    checkout.commit("pin")
    checkout.build("python3Packages.plots")
    assert checkout.cli("python3Packages.plots", *flags, "--json").verdict == verdict
    checkout.edit("plots-1.0", "plots-1.1")
    ran = checkout.review("HEAD", *DEFAULT_ONLY, *flags, "--json")
    assert (ran.status, ran.json["problems"], ran.json["coverage"]["forecast"]) == (0, [], 1)


def test_nor_is_one_that_changes_the_name_of_the_pinned_package(checkout):
    checkout.edit("tensors-1.11", "tensors-unstable-2022-05-01")
    ran = checkout.review("HEAD", "--json")
    assert [each["changed"] for each in ran.json["covered"]] == [3, 3]
    assert (ran.status, ran.json["problems"]) == (0, [])


def test_where_only_the_head_is_built_its_failure_is_laid_to_the_pin_and_to_no_line(checkout):
    checkout.edit(*PIN)
    checkout.commit("pin")
    checkout.edit("autodiff-0.2", "autodiff-0.3")
    checkout.build("python3Packages.autodiff")
    (problem,) = checkout.review("HEAD", *DEFAULT_ONLY, "--json").json["problems"]
    assert (problem["line"], "useLibsFrom" in problem["patch"]) == (None, True)
