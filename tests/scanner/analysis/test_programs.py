"""Programs, wrappers, the shell and drivers: each fixture is run, and so is its repair."""

import pytest

from tests.support.world import loader_message


def only_program(world, attribute):
    (program,) = (world.path(attribute) / "bin").iterdir()
    return program


@pytest.mark.parametrize(
    ("broken", "repaired", "cause_kind", "fix"),
    [
        ("tree", "treeRepaired", "package", "link tree against the set's libstdc++"),
        ("shellWrapped", "shellRepaired", "wrapper", "take gcc-11.3.0-lib out of the wrapper"),
        ("binaryWrapped", "binaryRepaired", "wrapper", "take gcc-11.3.0-lib out of the wrapper"),
        ("nested", "nestedRepaired", "wrapper", "take gcc-11.3.0-lib out of the wrapper"),
        ("preloading", "modern", "wrapper", "take gcc-11.3.0-lib out of the wrapper"),
    ],
)
def test_a_program_that_does_not_start(world, broken, repaired, cause_kind, fix):
    ran = world.scan(f"programs.{broken}")
    finding = ran.finding
    assert (ran.verdict, finding["cause_kind"]) == ("broken", cause_kind)
    # The loader calls a program by its argv[0], which a shell wrapper leaves as its own.
    real = world.really(finding["program"]).stderr
    argv0 = real.partition(": ")[0] if finding["required_by"].endswith("/modern") else None
    assert loader_message(finding | {"required_by": argv0 or finding["required_by"]}) in real
    assert fix in finding["fix"]
    assert world.really(only_program(world, f"programs.{repaired}")).returncode == 0
    assert world.scan(f"programs.{repaired}").verdict == "ok"


def test_of_nested_wrappers_the_one_that_adds_the_folder_is_the_cause(world):
    inner = str(only_program(world, "programs.shellWrapped"))
    finding = world.scan("programs.nested").finding
    assert (finding["cause"], finding["loaded_by"]) == (inner, inner)


def test_a_wrapper_that_cannot_be_understood_is_a_note(world):
    ran = world.scan("programs.opaque")
    assert ran.verdict == "ok"
    assert "LD_LIBRARY_PATH is worked out as it runs" in ran.notes("opaque-wrapper")[0]["message"]


def test_a_wrapped_python_script(world):
    ran = world.scan("cases.script")
    assert (ran.verdict, ran.finding["program"][-11:]) == ("broken", "/bin/script")
    assert loader_message(ran.finding) in world.really(ran.finding["program"]).stderr


def test_a_python_environment(world):
    ran = world.scan("cases.clashingEnv")
    assert (ran.verdict, ran.finding["imports"]) == ("at-risk", ["held", "solvers.fft"])
    assert ran.finding["cause"] == str(world.path("cases.held"))
    python = world.path("cases.clashingEnv") / "bin/python3"
    real = world.really(python, "-Bc", "import held, solvers.fft")
    assert loader_message(ran.finding) in real.stderr
    assert world.scan("cases.soundEnv").verdict == "ok"


@pytest.mark.parametrize("tree", ["profile", "system"])
def test_profiles_and_systems(world, tree):
    ran = world.cli(world.path(f"programs.{tree}"), "--json")
    assert [finding["program"][-8:] for finding in ran.package["findings"]] == ["/bin/run"]


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_variable(world, variable):
    old = world.path("gcc11-lib") / ("lib/libstdc++.so.6" if variable == "LD_PRELOAD" else "lib")
    finding = world.scan("programs.modern", "--env", f"{variable}={old}").finding
    assert (finding["cause"], finding["cause_kind"]) == (variable, "variable")
    assert f"take gcc-11.3.0-lib out of {variable}" in finding["fix"]
    assert loader_message(finding) in world.really(finding["program"], env={variable: old}).stderr


def test_the_shells_variables_count_only_if_inherited_and_never_reach_nix(world):
    world.build("programs.modern")
    bad = {"LD_LIBRARY_PATH": str(world.path("gcc11-lib") / "lib")}
    assert world.run(
        "env", f"LD_LIBRARY_PATH={bad['LD_LIBRARY_PATH']}", "nix", "--version", check=False
    ).returncode
    assert world.cli("programs.modern", "--json", env=bad).verdict == "ok"
    assert world.cli("programs.modern", "--json", "--inherit-env", env=bad).verdict == "broken"


def test_nixs_preload_file(world, tmp_path):
    program = only_program(world, "programs.modern")
    listing = tmp_path / "ld-nix.so.preload"
    listing.write_text(f"# hardening\n{world.path('gcc11-lib')}/lib/libstdc++.so.6\n")
    with_etc = ("bwrap", "--dev-bind", "/", "/", "--bind", tmp_path, "/etc")
    finding = world.cli("programs.modern", "--json", prefix=with_etc, env={"USER": "test"}).finding
    assert (finding["cause"], finding["cause_kind"]) == ("/etc/ld-nix.so.preload", "preload-file")
    # The fixture's glibc is a copy of this machine's, which reads the usual name.
    real = world.really(program, binds=("--ro-bind", listing, "/etc/ld.so.preload"))
    assert loader_message(finding) in real.stderr
    assert world.cli("programs.modern", "--preload-file", listing).status == 1


def test_a_driver_that_is_newer_than_its_host(world):
    drivers = world.path("programs.drivers") / "lib"
    ran = world.scan("programs.antique", "--plugins", drivers, "--verify")
    (finding,) = ran.package["findings"]  # and none for the absent libcuda
    assert (ran.verdict, finding["plugin"]) == ("at-risk", f"{drivers}/dri/swrast.so")
    assert (finding["cause"], finding["confirmed"]) == (str(world.path("programs.antique")), True)
    assert "build icu with the stdenv of antique" in finding["fix"]
    assert world.scan("programs.modern", "--plugins", drivers).verdict == "ok"
    assert world.scan("cases.held", "--plugins", drivers).verdict == "at-risk"


def test_the_interpreter_decides_glibc(world):
    finding = world.scan("programs.futureModule").finding
    assert (finding["version"], finding["cause"]) == ("GLIBC_2.99", str(world.path("python3")))
    assert "inputs.nixpkgs.follows" in finding["fix"]


def test_a_newer_runtime_that_needs_a_newer_glibc_blames_the_variable(world):
    folder = world.path("programs.futureRuntime") / "lib"
    finding = world.scan("programs.antique", "--env", f"LD_LIBRARY_PATH={folder}").finding
    assert (finding["version"], finding["cause"]) == ("GLIBC_2.99", "LD_LIBRARY_PATH")
    assert "take gcc-99.1.0-lib out of" in finding["fix"]
    real = world.really(finding["program"], env={"LD_LIBRARY_PATH": folder})
    assert loader_message(finding) in real.stderr
