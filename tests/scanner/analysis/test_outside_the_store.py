"""Folders, files, wheels and virtual environments, with no Nix installed."""

import py_compile
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.cli import closurescan_cli, without_nix
from tests.support.compile import cc, defining, extension, library, linking, using
from tests.support.world import UNPACKED, loader_message

OPENER = """#include <dlfcn.h>
#include <stdio.h>
int main(int c, char **v) { return !dlopen(v[1], RTLD_NOW) && fputs(dlerror(), stderr); }"""


def scan(*arguments):
    return closurescan_cli(*arguments, "--json", env=without_nix())


def run(*command, env=None):
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.fixture
def venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return tmp_path / "venv"


def site(venv):
    return Path(sysconfig.get_path("purelib", "venv", {"base": venv}))


def really_import(venv, *modules):
    return run(venv / "bin/python", "-Bc", f"import {', '.join(modules)}")


@pytest.mark.parametrize(
    ("soname", "family"), [("libgomp.so.1", "GOMP"), ("libgfortran.so.5", "GFORTRAN")]
)
def test_a_bundled_runtime(venv, soname, family):
    versions = f"{family}_8 {{ a; }};"
    old = library(site(venv) / "early.libs" / soname, defining("a"), versions=versions)
    new = library(
        site(venv) / "late.libs" / soname,
        defining("a", "b"),
        versions=f"{versions} {family}_10 {{ b; }};",
    )
    extension(site(venv) / "early/__init__.so", *linking(old), code=using("a"), name="early")
    extension(site(venv) / "late.so", *linking(new), code=using("b"))
    ran = scan(venv)
    assert (ran.verdict, ran.finding["imports"]) == ("at-risk", ["early", "late"])
    assert loader_message(ran.finding) in really_import(venv, "early", "late").stderr
    assert "remove the copy of" in ran.finding["fix"]
    shutil.copy(new, old)
    assert (really_import(venv, "early", "late").returncode, scan(venv).verdict) == (0, "ok")


@pytest.mark.parametrize(("symbol", "verdict"), [("cuInit", "ok"), ("gone", "broken")])
def test_an_absent_driver_excuses_only_its_own_symbols(venv, tmp_path, symbol, verdict):
    extension(site(venv) / "gpu.so", library(tmp_path / "libcuda.so.1"), code=using(symbol))
    assert scan(venv).verdict == verdict


@pytest.mark.parametrize(("symbol", "verdict"), [("_PyLongGone", "ok"), ("gone", "broken")])
def test_another_version_of_python_excuses_only_its_own_symbols(tmp_path, symbol, verdict):
    extension(tmp_path / "old.cpython-36m-x86_64-linux-gnu.so", code=using(symbol))
    assert scan(tmp_path, "--import", "old").verdict == verdict


def test_a_script_whose_interpreter_is_not_at_hand_is_not_ok(tmp_path):
    (tmp_path / "script").write_text("#!/nowhere/python3\n")
    ran = scan(tmp_path / "script")
    assert (ran.verdict, ran.finding["clues"]["lacks"]) == ("broken", "/nowhere/python3")


def test_a_library_that_is_picked_from_a_list_of_candidates(venv, tmp_path):
    library(site(venv) / "picky/libcore.so", "", library(tmp_path / "libgone.so"))
    (site(venv) / "picky/__init__.py").write_text(
        "import ctypes, os\n"
        "here = os.path.dirname(os.path.expanduser(__file__))\n"
        "for path in [p for p in [here + '/libcore.so', '/opt/libcore.so'] if os.path.isfile(p)]:\n"
        "    ctypes.CDLL(path)\n"
    )
    assert "libgone.so" in really_import(venv, "picky").stderr
    assert scan(venv, "--import", "picky").verdict == "unknown"
    ran = closurescan_cli(venv, "--import", "picky", "--json")
    assert (ran.verdict, ran.finding["soname"]) == ("broken", "libgone.so")


@pytest.fixture
def clashing(venv):
    """A virtual environment in which `late` fails after `early`."""
    versions = "X_1 { a; };"
    old = library(site(venv) / "old/libx.so.1", defining("a"), versions=versions)
    versions += "X_2 { b; };"
    new = library(site(venv) / "new/libx.so.1", defining("a", "b"), versions=versions)
    extension(site(venv) / "early.so", *linking(old), code=using("a"))
    extension(site(venv) / "late.so", *linking(new), code=using("b"))
    return venv


@pytest.mark.parametrize(
    "script",
    [
        "#!PYTHON -W ignore\nimport early, late",
        "#!/bin/sh\n'''exec' PYTHON \"$0\" \"$@\"\n' '''\nimport early, late",
        "#!/bin/sh\nexec PYTHON -X utf8 -Bc 'import early, late'",
        "#!/bin/sh\nexec PYTHON -B -m app",
        "#!/bin/sh\nexec PYTHON -Bmapp.tool",
    ],
)
def test_each_way_to_hand_python_a_program(clashing, script):
    (site(clashing) / "app").mkdir()
    for name in ("__main__", "tool"):
        code = "if __name__ == '__main__':\n    import early, late\n"
        (site(clashing) / f"app/{name}.py").write_text(code)
    program = clashing / "bin/tool"
    program.write_text(script.replace("PYTHON", str(clashing / "bin/python")) + "\n")
    program.chmod(0o755)
    ran = scan(clashing)
    assert (ran.verdict, ran.finding["program"]) == ("broken", str(program))
    assert loader_message(ran.finding) in run(program).stderr


def test_a_runtime_opened_through_ctypes_is_not_pythons_fault(clashing):
    source = site(clashing) / "m.py"
    source.write_text(f"import ctypes\nctypes.CDLL('{site(clashing)}/old/libx.so.1')\nimport late")
    ran = scan(clashing, "--import", "m")
    assert loader_message(ran.finding) in really_import(clashing, "m").stderr
    assert ran.finding["loaded_by"] == str(source)
    assert f"from {site(clashing)}/old," in ran.notes("stale-runtime")[0]["message"]


def test_bytecode_alone_does_not_read_as_ok(clashing):
    source = site(clashing) / "m.py"
    source.write_text("import early, late")
    py_compile.compile(source, source.with_suffix(".pyc"))
    source.unlink()
    assert "X_2" in really_import(clashing, "m").stderr
    assert scan(clashing, "--import", "m").verdict == "unknown"


def test_a_wheel_finds_no_libstdcxx_under_nixs_python(world, tmp_path):
    extension(tmp_path / "site/fast.so", "-lstdc++")
    wheel = Path(shutil.make_archive(tmp_path / "w", "zip", tmp_path / "site")).rename(
        tmp_path / "fast-1.whl"
    )
    python = world.path("python3") / "bin/python3"
    assert scan(wheel).verdict == "ok"
    ran = scan(wheel, "--python", python)
    assert (ran.verdict, ran.finding["soname"]) == ("broken", "libstdc++.so.6")
    assert ran.finding["required_by"] == f"{wheel}/fast.so"
    assert "autoPatchelfHook, with stdenv.cc.cc.lib" in ran.finding["fix"]
    binds = ("--ro-bind", tmp_path / "site", "/site")
    real = world.really(python, "-Bc", "import fast", env={"PYTHONPATH": "/site"}, binds=binds)
    assert "libstdc++.so.6: cannot open shared object file" in real.stderr
    run("patchelf", "--set-rpath", world.path("gcc12-lib") / "lib", tmp_path / "site/fast.so")
    assert scan(tmp_path / "site", "--python", python).verdict == "ok"


@pytest.mark.parametrize("abi", [0, 1])
def test_the_two_string_abis(tmp_path, abi):
    def build(name, source, setting, *flags):
        source = f"#include <string>\nnamespace geo {{ int area(std::string) {source} }}"
        define = f"-D_GLIBCXX_USE_CXX11_ABI={setting}"
        return library(tmp_path / "lib" / name, source, define, *flags, compiler="g++")

    provider = build("libgeo.so", "{ return 1; }", 1 - abi)
    user = build("libuser.so", '; int f() { return area(""); }', abi, *linking(provider))
    assert "undefined symbol" in run(cc(tmp_path / "open", OPENER), user).stderr
    finding = scan(tmp_path / "lib", "--symbols").finding
    assert (finding["kind"], finding["symbol"][:14]) == ("missing-symbol", "geo::area(std:")
    assert f"_GLIBCXX_USE_CXX11_ABI={abi}, and libgeo.so with {1 - abi}" in finding["detail"]
    assert "-D_GLIBCXX_USE_CXX11_ABI" in finding["fix"]
    build("libgeo.so", "{ return 1; }", abi)
    assert scan(tmp_path / "lib", "--symbols").verdict == "ok"


def test_a_variable_that_a_program_copies_from_a_library(tmp_path):
    provider = library(tmp_path / "lib/libcount.so", "int counter;")
    source = "extern int counter; int main(void) { return counter; }"
    program = cc(tmp_path / "bin/count", source, "-fno-pic", "-no-pie", *linking(provider))
    assert "_COPY" in run("readelf", "-r", program).stdout
    assert scan(program, "--no-run").verdict == "ok"
    library(provider, "int other;")
    assert "undefined symbol: counter" in run(program).stderr
    assert scan(program, "--no-run").finding["symbol"] == "counter"


def with_glibc_of(suite, out):
    folder = UNPACKED / f"root-{suite}/usr/lib/x86_64-linux-gnu"
    return cc(out, OPENER, f"-Wl,--dynamic-linker={folder}/ld-linux-x86-64.so.2,-rpath,{folder}")


@pytest.mark.parametrize("stack", ["execstack", "noexecstack"])
@pytest.mark.parametrize("glibc", ["system", "trixie"])
def test_an_executable_stack(tmp_path, glibc, stack):
    out = tmp_path / "open"
    program = cc(out, OPENER) if glibc == "system" else with_glibc_of(glibc, out)
    file = library(tmp_path / "libjit.so", "", f"-Wl,-z,{stack}")
    refused = "cannot enable executable stack" in run(program, file).stderr
    assert refused or (glibc, stack) != ("trixie", "execstack")
    findings = closurescan_cli("trace", program, "--dlopen", file, "--json").json["findings"]
    assert [f["kind"] for f in findings if "-z noexecstack" in f["fix"]] == [
        "executable-stack"
    ] * refused


def test_parts_of_two_glibcs(tmp_path):
    program = cc(tmp_path / "bin/app", "int main() {}", "-lm")
    (tmp_path / "foreign").mkdir()
    foreign = shutil.copy(
        UNPACKED / "root-sid/usr/lib/x86_64-linux-gnu/libm.so.6", tmp_path / "foreign"
    )
    env = f"LD_LIBRARY_PATH={tmp_path}/foreign"
    real, ran = run("env", env, program), scan(program, "--env", env)
    assert (ran.verdict, ran.finding["required_by"]) == ("broken", foreign)
    assert loader_message(ran.finding) in real.stderr
    # A copy of our own loads, and is still worth a word.
    shutil.copy("/usr/lib/x86_64-linux-gnu/libm.so.6", foreign)
    ran = scan(program, "--env", env)
    assert (ran.verdict, ran.notes("mixed-glibc")[0]["path"]) == ("ok", foreign)


def test_a_program_of_glibcs_own_is_not_a_second_glibc():
    ran = scan("/usr/bin/getent")
    assert (ran.verdict, ran.notes("mixed-glibc")) == ("ok", [])


@pytest.mark.parametrize("model", ["initial-exec", "global-dynamic"])
@pytest.mark.parametrize("size", [1024, 4096])
def test_static_tls(venv, model, size):
    code = f"static __thread char pool[{size}]; char *get(void) {{ return pool; }}"
    extension(site(venv) / "alloc.so", f"-ftls-model={model}", code=code)
    refused = "static TLS block" in really_import(venv, "alloc").stderr
    assert refused == ((model, size) == ("initial-exec", 4096))
    assert [f["kind"] for f in scan(venv).package["findings"]] == ["static-tls"] * refused


def test_a_static_libstdcxx_beside_the_shared_one_is_a_note(venv):
    source = "#include <iostream>\nvoid say() { std::cout << 1; }"
    static = library(site(venv) / "libs/libstatic.so", source, "-static-libstdc++", compiler="g++")
    extension(site(venv) / "both.so", *linking(static), "-lstdc++")
    ran = scan(venv)
    assert (ran.verdict, ran.notes("static-runtime")[0]["path"]) == ("ok", str(static))


def test_one_file(tmp_path):
    helper = library(tmp_path / "away/libhelper.so")
    file = library(tmp_path / "libuser.so", "", *linking(helper))
    assert scan(file).verdict == "ok"
    helper.unlink()
    assert (scan(file).verdict, scan(tmp_path).verdict) == ("broken", "at-risk")
    cc(tmp_path / "bin/app", "int main() {}")  # Now the library may be an optional plugin.
    assert scan(tmp_path).verdict == "ok"
    assert scan(tmp_path).notes("optional-library")[0]["soname"] == "libhelper.so"


def test_a_virtual_environment_without_its_python_is_unknown(venv):
    for link in (venv / "bin").glob("python*"):
        link.unlink()
        link.symlink_to("/nonexistent")
    assert scan(venv).verdict == "unknown"


def test_a_damaged_wheel(tmp_path):
    (tmp_path / "x.whl").write_bytes(b"PK\x03\x04 and no more")
    closurescan_cli(tmp_path / "x.whl").assert_refused("damaged wheel")


def test_cffi_opens_libraries_too(tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    (site / "m.py").write_text("import cffi\nlib = cffi.FFI().dlopen('gone')")
    real = run(sys.executable, "-Bc", "import m", env={"PYTHONPATH": str(site)})
    assert "library called 'gone'" in real.stderr
    ran = scan(site, "--import", "m", "--python", sys.executable)
    assert (ran.finding["kind"], ran.finding["required_by"]) == ("missing-library", f"{site}/m.py")


def test_a_driver_that_is_opened_by_hand_is_waived(venv):
    (site(venv) / "gpu.py").write_text("import ctypes\nctypes.CDLL('libcuda.so.1')")
    ran = scan(venv)
    assert (ran.verdict, ran.notes("driver-library")[0]["soname"]) == ("ok", "libcuda.so.1")


@pytest.mark.parametrize(("mode", "verdict"), [("RTLD_GLOBAL", "at-risk"), ("RTLD_LOCAL", "ok")])
def test_two_releases_are_at_risk_only_where_one_binds_to_the_other(venv, tmp_path, mode, verdict):
    source = "int layout(void) { return %d; } int check(void) { return layout(); }"
    first, second = (library(tmp_path / f"libwire.so.{n}", source % n) for n in (1, 2))
    (site(venv) / "m.py").write_text(
        f"import ctypes\nctypes.CDLL('{first}', ctypes.{mode})\nprint(ctypes.CDLL('{second}').check())"
    )
    assert really_import(venv, "m").stdout == ("1\n" if verdict == "at-risk" else "2\n")
    ran = scan(venv)
    assert (ran.verdict, bool(ran.notes("two-releases"))) == (verdict, verdict == "ok")


def test_a_program_that_embeds_python_decides_what_its_extensions_get(tmp_path):
    old = library(tmp_path / "old/libsql.so.0", defining("a"), versions="S_1 { a; };")
    new = library(
        tmp_path / "new/libsql.so.0", defining("a", "b"), versions="S_1 { a; }; S_2 { b; };"
    )
    module = library(tmp_path / "py/lib/python3.9/lib-dynload/_sql.so", using("b"), *linking(new))
    (tmp_path / "py/lib/python3.9/os.py").touch()
    python = library(tmp_path / "py/lib/libpython3.9.so.1.0")
    for sql, verdict in ((old, "at-risk"), (new, "ok")):
        app = cc(tmp_path / "app/bin/app", OPENER, *linking(python), *linking(sql))
        assert ("S_2" in run(app, module).stderr) == (verdict == "at-risk")
        assert scan(tmp_path / "app").verdict == verdict
