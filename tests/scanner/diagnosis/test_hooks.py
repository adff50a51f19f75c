"""The logs of nixpkgs' own hooks, and pastes from an environment, as `explain` reads them."""

import pytest

from tests.support.cli import closurescan_cli, without_nix

STORE = f"/nix/store/{'a' * 32}-python3.13"
SITE = f"/nix/store/{'b' * 32}-python3-3.13.1-env/lib/python3.13/site-packages"
CONFLICT = f"""\
Found duplicated packages in closure for dependency 'tables':
  tables 2.0 ({STORE}-tables-2.0)
    dependency chain:
      this derivation: {STORE}-tuner-4.5
      ...depending on: {STORE}-tables-2.0
  tables 1.4 ({STORE}-tables-1.4)
    dependency chain:
      this derivation: {STORE}-tuner-4.5
      ...depending on: {STORE}-migrator-1.16
      ...depending on: {STORE}-tables-1.4

Package duplicates found in closure, see above.
"""


def checking(wheel, *errors):
    lines = [f"Checking runtime dependencies for {wheel}-1.0-py3-none-any.whl"]
    return "".join(f"{line}\n" for line in lines + [f"  - {error}" for error in errors])


def pasted(file):
    return (
        f'Traceback (most recent call last):\n  File "{SITE}/{file}", line 3, in <module>\n'
        "    import dates\nModuleNotFoundError: No module named 'dates'\n"
    )


@pytest.fixture
def explain(tmp_path):
    def run(text, *flags):
        (tmp_path / "build.log").write_text(text)
        return closurescan_cli("explain", tmp_path / "build.log", *flags, env=without_nix())

    return run


def test_each_error_belongs_to_the_wheel_before_it(explain):
    unmet = "click<8 not satisfied by version 8.3"
    log = checking("a", unmet) + checking("b", "rich not installed") + checking("c", unmet)
    findings = explain(log, "--json").json["findings"]
    told = [(each["victim"], each["soname"]) for each in findings]
    assert told == [("a", "click"), ("b", "rich"), ("c", "click")]


def test_a_long_list_loses_no_error(explain):
    errors = [f"cloud-management-part{number} not installed" for number in range(200)]
    findings = explain(checking("big", *errors), "--json").json["findings"]
    assert [each["victim"] for each in findings] == ["big"] * 200


@pytest.mark.parametrize(
    ("error", "behind"),
    [
        ("lib<2 not satisfied by version 2.5.0rc1", "app"),
        ("lib==2.9 not satisfied by version 2.10+cu128", "app"),
        ("lib!=2.2,>=1 not satisfied by version 2.2", "app"),
        ("lib<3,>=2.13 not satisfied by version 2.12.4", "lib"),
    ],
)
def test_the_one_that_is_behind_is_to_be_updated(explain, error, behind):
    (finding,) = explain(checking("app", error), "--json").json["findings"]
    assert finding["detail"].endswith(error)
    assert finding["fix"].startswith(f"update {behind};")


def test_a_duplicate_is_told_with_what_brings_it(explain):
    said = explain(CONFLICT).stdout
    assert "tuner 4.5 has two builds of tables" in said
    assert "2.0; 1.4 through migrator" in said


@pytest.mark.parametrize(
    ("file", "module"),
    [("space/tools.py", "space.tools"), ("space/cloud/blob/_inner/io.py", "space.cloud.blob")],
)
def test_a_paste_from_an_environment_names_the_module(explain, file, module):
    said = explain(pasted(file)).stdout
    assert said.startswith(f"{module} imports dates")
    assert f"to the dependencies of the package that has {module}" in said


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("space/cloud/blob/_inner/io.py", "blobs"),
        ("space/cloud/blob/acl.py", "blobs"),
        ("space/cloud/queue/__init__.py", "queues"),
        ("conf/__init__.py", "pyconf"),
        ("unchecked/tools.py", "unchecked"),
        ("space/cloud/stranger.py", None),
        ("space/tables/rows.py", "space-tables"),
        ("space/tools.py", None),
        ("forked/tools.py", None),
    ],
)
def test_a_paste_from_an_environment_names_the_attribute(world, tmp_path, file, name):
    (tmp_path / "paste.log").write_text(pasted(file))
    ran = world.cli(
        "explain", tmp_path / "paste.log", "-f", world.pkgs / "namespaced.nix", "--json"
    )
    (finding,) = ran.json["findings"]
    if name is None:
        assert finding["cause_attribute"] is None
        assert ran.json["packages"][0]["position"] is None
        return
    assert finding["cause_attribute"] == f"python3Packages.{name}"
    assert finding["cause"].endswith(f"-{name}-1")
    assert finding["victim"] == finding["cause"]
    assert finding["fix"].endswith(f"to the dependencies of {name}")


def test_a_log_of_any_name_gets_its_packages_definition(world, tmp_path):
    (tmp_path / "build.log").write_text(checking("Solvers", "rich not installed"))
    ran = world.cli("explain", tmp_path / "build.log", "-f", world.pkgs, "--json")
    assert ran.json["findings"][0]["cause_attribute"] == "python3Packages.solvers"
