import subprocess
from pathlib import Path

import pytest

from tests.support.compile import NEW_SYMBOL, extension, library, linking, using
from tests.support.world import World, loader_message


def scan(world, target, *flags):
    return world.cli(target, "--build", "--json", *flags)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("byVariable", 'LD_LIBRARY_PATH = "${gcc11'),
        ("byHook", "in a hook"),
        ("byHelpers", "by helpers"),
    ],
)
def test_a_shell_that_breaks_an_import_is_blamed_by_its_line(world, name, line):
    ran = scan(world, f"devShells.{name}")
    assert (ran.verdict, ran.finding["cause"]) == ("broken", "LD_LIBRARY_PATH")
    file, number = ran.finding["cause_position"].split(":")
    assert line in Path(file).read_text().splitlines()[int(number) - 1]
    pasted = world.run("bash", "-c", ran.finding["command"], check=False)
    assert loader_message(ran.finding) in pasted.stderr


@pytest.mark.parametrize(
    ("name", "verdict", "notes"),
    [
        ("repaired", "ok", 0),
        ("forOneCommand", "ok", 0),
        ("sourcing", "unknown", 1),
        ("computed", "unknown", 1),
        ("garbled", "unknown", 1),
    ],
)
def test_other_shells(world, name, verdict, notes):
    ran = scan(world, f"devShells.{name}")
    assert (ran.verdict, len(ran.notes("opaque-wrapper"))) == (verdict, notes)


def test_a_hook_sources_files_from_the_folder_where_it_is_entered(world, tmp_path):
    (tmp_path / "settings").write_text("export LD_LIBRARY_PATH=$OLD\n")
    assert world.cli("devShells.sourcing", "--build", "--json", cwd=tmp_path).verdict == "broken"


def test_a_shell_whose_inputs_are_not_built_gets_a_forecast(tmp_path):
    world = World.with_test_set(tmp_path)
    ran = world.cli("devShells.byHook", "devShells.repaired", "--json")
    assert [p["forecast"]["outlook"] for p in ran.json["packages"]] == ["exposed", "clear"]
    file, _, line = ran.json["packages"][0]["forecast"]["causes"][0]["position"].rpartition(":")
    assert "in a hook" in Path(file).read_text().splitlines()[int(line) - 1]


def test_a_shell_that_does_not_evaluate_is_named_by_its_file(world, tmp_path):
    (tmp_path / "shell.nix").write_text('abort "no"')
    (result,) = world.cli("-f", tmp_path / "shell.nix", "--json").json["packages"]
    assert (result["target"], result["verdict"]) == (str(tmp_path / "shell.nix"), "unknown")


@pytest.fixture
def venv(world, tmp_path):
    """A virtual environment on Nix's Python."""
    python = world.path("python3")
    (tmp_path / "venv/bin").mkdir(parents=True)
    (tmp_path / "venv/bin/python3").symlink_to(python / "bin/python3")
    (tmp_path / "venv/pyvenv.cfg").write_text(f"home = {python}/bin\n")
    return tmp_path / "venv", tmp_path / "venv/lib" / next(
        python.glob("lib/python*")
    ).name / "site-packages"


def test_a_virtual_environment_inside_a_shell(world, venv):
    extension(
        venv[1] / "fast.so", world.path("gcc12-lib") / "lib/libstdc++.so.6", code=using(NEW_SYMBOL)
    )
    flags = ((), ("--shell", "devShells.byHook"), ("--shell", "devShells.repaired"))
    found = [[f["kind"] for f in scan(world, venv[0], *each).package["findings"]] for each in flags]
    assert found == [["missing-library"], ["missing-version"], []]


def test_a_wheels_bundled_libraries_are_not_called_absent(world, venv):
    folder = venv[1] / "fast.libs"
    middle = library(folder / "libfortran-1a.so.5", "", library(folder / "libquad-2b.so.0"), "-lz")
    library(folder / "libz.so.1")
    extension(venv[1] / "fast/_core.so", middle, f"-Wl,--disable-new-dtags,-rpath,{folder}")
    (venv[1] / "fast/__init__.py").touch()
    ran = scan(world, venv[0])
    assert (ran.verdict, ran.package["notes"]) == ("ok", [])


def test_a_service_that_cannot_start_names_its_unit(world):
    finding = scan(world, "nixosConfigurations.broken").finding
    assert (finding["severity"], finding["units"]) == ("broken", ["web.service"])
    assert (
        loader_message(finding) in world.run("bash", "-c", finding["command"], check=False).stderr
    )
    assert scan(world, "nixosConfigurations.repaired").verdict == "ok"
    garbled = scan(world, "nixosConfigurations.garbled")
    assert (garbled.verdict, len(garbled.notes("opaque-wrapper"))) == ("unknown", 1)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *(
            (name, "broken")
            for name in ("firstOfScript", "onItsPath", "throughEnv", "throughShell")
        ),
        *((name, "broken") for name in ("second", "fromFile", "instance", "byDefault")),
        ("tolerated", "at-risk"),
        ("unset", "ok"),
        ("masked", "ok"),
    ],
)
def test_each_way_in_which_a_unit_starts_a_program(world, name, verdict):
    ran = scan(world, f"services.{name}")
    assert ran.verdict == verdict
    for finding in ran.package["findings"]:
        pasted = world.run("bash", "-c", finding["command"], check=False)
        assert f"version `{finding['version']}' not found" in pasted.stderr


def test_a_systems_drivers_are_plugins_of_its_programs(world):
    finding = scan(world, "nixosConfigurations.oldViewer").finding
    assert finding["plugin"] == "/run/opengl-driver/lib/dri/swrast.so"


@pytest.mark.parametrize(
    ("name", "verdict", "kinds"),
    [
        ("generic", "broken", ["stub-loader"]),
        ("genericHelper", "ok", []),
        ("onHostShell", "ok", []),
        ("niced", "broken", ["missing-version"]),
        ("throughEnv", "broken", ["missing-version"]),
        ("sandboxed", "unknown", []),
    ],
)
def test_loaders_and_launchers(world, name, verdict, kinds):
    ran = world.scan(f"launchers.{name}")
    assert (ran.verdict, [finding["kind"] for finding in ran.package["findings"]]) == (
        verdict,
        kinds,
    )


def test_a_flakes_other_outputs_go_by_the_names_that_nix_takes(each_world, tmp_path):
    (tmp_path / "flake.nix").write_text(
        f"""{{ outputs = _: let set = import {each_world.pkgs} {{ }}; system = builtins.currentSystem; in {{
          packages.${{system}} = {{ fine = set.programs.modern; both = set.programs.modern; }};
          checks.${{system}}.tree = set.programs.tree;
          devShells.${{system}} = {{ default = set.devShells.byVariable; both = set.devShells.byHook; }};
          nixosConfigurations.web = set.nixosConfigurations.broken;
        }}; }}"""
    )

    def sweep(*sets):
        return each_world.cli("sweep", *sets, "--impure", "--build", "--json", cwd=tmp_path)

    ran = sweep(".#checks", ".#devShells", ".#nixosConfigurations")
    assert ran.verdicts == dict.fromkeys(("tree", "default", "both", "web"), "broken")
    whole = sweep(".")
    assert (whole.verdicts, ".#checks .#devShells .#nixosConfigurations" in whole.stderr) == (
        {"fine": "ok", "both": "ok"},
        True,
    )
    assert each_world.cli(".#default", "--impure", "--json", cwd=tmp_path).verdict == "broken"
    inside = each_world.cli(".#fine", "--shell", ".#both", "--impure", "--json", cwd=tmp_path)
    assert inside.verdict == "broken"


def test_a_host_library_whose_own_needs_are_out_of_reach(world, tmp_path):
    host = library(tmp_path / "usr/libgl.so.1", "", library(tmp_path / "usr/libdispatch.so.0"))
    extension(tmp_path / "site/gl.so", *linking(host))
    finding = world.cli(
        tmp_path / "site", "--python", world.path("python3") / "bin/python3", "--json"
    ).finding
    assert "RUNPATH is not inherited" in finding["detail"]
    pasted = subprocess.run(
        ["bash", "-c", finding["command"]], capture_output=True, text=True, check=False
    )
    assert "libdispatch.so.0: cannot open" in pasted.stderr
