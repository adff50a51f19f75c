"""Rules of the loader model for programs, which are never run by a scan. Each is held against glibc."""

import random
import struct
import subprocess

import pytest

from tests.support.cli import closurescan_cli
from tests.support.compile import cc, defining, extension, library, linking, using
from tests.support.selection import seeds
from tests.support.sites import make_venv, site_of, write_files

OPENER = """#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **files) {
  for (int n = 1; n < count; n++) {
    void *opened = dlopen(files[n], RTLD_NOW);
    if (!opened) return fputs(dlerror(), stderr), 1;
    int (*check)(void) = dlsym(opened, "check");
    if (check && check()) return 2;
  }
}"""
RELEASE = """int layout(void) { return %d; }
int size(void) { return 8; }
int fits%d(void) { return layout() == %d; }"""


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def scan(*arguments):
    return closurescan_cli(*arguments, "--json")


def release(file, number):
    return library(file, RELEASE % (number, number, number))


def misalign(file):
    """Move the last segment's bytes, as strip does to a file that patchelf has changed."""
    elf = bytearray(file.read_bytes())
    (table,), (count,) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<H", elf, 56)
    rows = [
        (at, *struct.unpack_from("<I4xQ16xQ", elf, at))
        for at in range(table, table + 56 * count, 56)
    ]
    _, _, start, size = [row for row in rows if row[1] == 1][-1]
    elf += bytes(-len(elf) % 4096 + (start + 8) % 4096)
    for at, _, offset, _ in rows:
        if start <= offset < start + size:
            struct.pack_into("<Q", elf, at + 8, offset + len(elf) - start)
    file.write_bytes(elf + elf[start : start + size])


def test_a_segment_that_is_not_page_aligned(tmp_path):
    solid = library(tmp_path / "lib/libsolid.so.1")
    program = cc(tmp_path / "app/bin/app", "int main() {}", *linking(solid))
    misalign(solid)
    assert "aligned" in run(program).stderr
    solid.chmod(0o644)
    for target, verdict in ((program, "broken"), (solid, "broken"), (solid.parent, "at-risk")):
        ran = scan(target)
        assert (ran.verdict, ran.finding["provider"]) == (verdict, str(solid))
        assert ran.finding["fix"].startswith("strip libsolid.so.1 before patchelf")


def with_tls(file, size, model, alignment=16):
    flag = "-ftls-model=initial-exec" if model == "static" else f"-mtls-dialect={model}"
    pool = f"static __thread char pool[{size}] __attribute__((aligned({alignment})));"
    return library(file, pool + "char *get(void) { return pool; }", flag)


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    return cc(tmp_path_factory.mktemp("opener") / "opener", OPENER)


@pytest.mark.parametrize("seed", seeds(100))
def test_static_tls_runs_out_where_it_does_for_glibc(tmp_path, opener, seed):
    chance = random.Random(seed)
    files = [
        with_tls(
            tmp_path / f"libtls{n}.so",
            chance.randrange(8, 1100 if model == "static" else 600),
            model,
            chance.choice([8, 16, 64]),
        )
        for n, model in enumerate(chance.choices(["static", "gnu2", "gnu"], [4, 3, 1], k=5))
    ]
    real = run(opener, *files)
    ran = closurescan_cli("trace", opener, "--json", *(f"--dlopen={file}" for file in files))
    refused = [real.stderr.partition(":")[0]] * real.returncode
    assert [finding["required_by"] for finding in ran.json["findings"]] == refused


def test_static_tls_that_runs_out_only_in_another_order(tmp_path):
    site = site_of(make_venv(tmp_path / "venv"))
    extension(site / "tables.so", *linking(with_tls(site / "libs/libtables.so", 480, "gnu2")))
    extension(site / "learn.so", *linking(with_tls(site / "libs/libthreads.so", 1440, "static")))
    write_files(site, {"boost.py": "import learn, tables"})
    ran = scan(tmp_path / "venv")
    assert (ran.verdict, ran.finding["kind"], ran.finding["confirmed"]) == (
        "at-risk",
        "static-tls",
        True,
    )
    assert (ran.finding["imports"], ran.finding["workaround"]) == (
        ["tables", "learn"],
        ["learn", "tables"],
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("libwire.so.1", "libwire.so.2"),
        ("libwire-1.so", "libwire-2.so"),
        ("libwire1.0.so.0", "libwire2.0.so.0"),
        ("libWire5Core.so.5", "libWire6Core.so.6"),
        ("libframework.so", "libwire.so.2"),  # It has the first release linked into it.
    ],
)
def test_a_plugin_that_brings_a_second_release(tmp_path, first, second):
    program = cc(tmp_path / "app/bin/app", OPENER, *linking(release(tmp_path / "1" / first, 1)))
    check = "int fits2(void); int check(void) { return !fits2(); }"
    plugin = library(
        tmp_path / "plugins/libp.so", check, *linking(release(tmp_path / "2" / second, 2))
    )
    assert run(program, plugin).returncode == 2
    ran = scan(tmp_path / "app", "--plugins", plugin.parent)
    assert (ran.verdict, ran.finding["kind"]) == ("at-risk", "two-releases")
    assert (ran.finding["required_by"], ran.finding["symbol"]) == (str(plugin), "layout")
    assert ("hide its copy" in ran.finding["fix"]) == (first == "libframework.so")


def test_two_variants_with_symbols_of_their_own_are_no_pair(tmp_path):
    variants = (library(tmp_path / f"lib/libre2-{n}.so.0", defining(f"match_{n}")) for n in (8, 16))
    program = cc(
        tmp_path / "app", "int main() {}", *(w for file in variants for w in linking(file))
    )
    assert (scan(program).verdict, scan(program).package["notes"]) == ("ok", [])


@pytest.mark.parametrize("names", [("malloc", "free"), ("dgemm_", "dsyrk_"), ("GOMP_a", "GOMP_b")])
def test_an_interface_that_several_libraries_implement_is_no_copy(tmp_path, names):
    first = library(tmp_path / "libfast.so", defining(*names), "-fno-builtin")
    second = library(tmp_path / "libplain.so", defining(*names, "extra"), "-fno-builtin")
    user = library(
        tmp_path / "libuser.so", using(*names, "extra"), *linking(second), "-fno-builtin"
    )
    assert scan(cc(tmp_path / "app", "int main() {}", *linking(first), user)).verdict == "ok"


@pytest.mark.parametrize(
    ("hiding", "verdict"), [([], "at-risk"), (["-Wl,--exclude-libs,ALL"], "ok")]
)
def test_a_static_libstdcxx_that_serves_part_of_what_another_library_needs(
    tmp_path, hiding, verdict
):
    say = "#include <string>\nvoid say(std::string &text) { text.append(9, 'x'); }"
    static = library(tmp_path / "libstatic.so", say, "-static-libstdc++", *hiding, compiler="g++")
    more = f"#include <random>\n{say.replace('say', 'more')} int draw() {{ return std::random_device()(); }}"
    user = library(tmp_path / "libuser.so", more, compiler="g++")
    program = cc(tmp_path / "app", "int main() {}", *linking(static), user)
    bindings = run("env", "LD_DEBUG=bindings", "LD_BIND_NOW=1", program).stderr
    assert (f"{user} [0] to {static}" in bindings) == (verdict == "at-risk")
    ran = scan(program)
    assert (ran.verdict, [f["cause"] for f in ran.package["findings"]]) == (
        verdict,
        [str(static)] * (not hiding),
    )


@pytest.mark.parametrize(
    ("soname", "folders", "verdict"),
    [
        ("libcuda.so.1", ["stubs", "real"], "at-risk"),
        ("libcuda.so.1", ["stubs", "/run/opengl-driver/lib"], "at-risk"),
        ("libcuda.so.1", ["/run/opengl-driver/lib", "stubs"], "ok"),
        ("libsolver.so.1", ["stubs", "real"], "at-risk"),
        ("libsolver.so.1", ["real", "stubs"], "ok"),
    ],
)
def test_a_stub_that_is_found_first(tmp_path, soname, folders, verdict):
    stub = library(tmp_path / "stubs" / soname, "int start(void) { return 34; }")
    library(tmp_path / "real" / soname, defining("start"))
    runpath = ":".join(str(tmp_path / folder) for folder in folders)
    program = cc(
        tmp_path / "app",
        "int start(void); int main() { return start(); }",
        stub,
        f"-Wl,-rpath,{runpath}",
    )
    if "real" in folders:
        assert bool(run(program).returncode) == (verdict == "at-risk")
    ran = scan(program)
    assert (ran.verdict, [f["kind"] for f in ran.package["findings"]]) == (
        verdict,
        ["stub-library"] * (verdict != "ok"),
    )


def test_libraries_that_share_a_few_helpers_are_no_copies(tmp_path):
    helpers = defining("helper1", "helper2") + using("helper1")
    core = library(tmp_path / "libcore.so", defining("helper1", "helper2", "solve"))
    front = library(tmp_path / "libfront.so", helpers + defining(*(f"api{n}" for n in range(9))))
    user = library(tmp_path / "libuser.so", using("api1"), *linking(front))
    assert scan(cc(tmp_path / "app", "int main() {}", *linking(core), user)).verdict == "ok"


def test_a_few_helpers_of_libstdcxx_are_no_copy_of_it(tmp_path):
    helpers = ("_ZSt28__throw_bad_array_new_lengthv", "_ZSt16__throw_bad_castv")
    exporter = library(tmp_path / "libhelpers.so", defining(*helpers))
    user = library(tmp_path / "libuser.so", using(*helpers, "__cxa_throw"), "-lstdc++")
    assert scan(cc(tmp_path / "app", "int main() {}", *linking(exporter), user)).verdict == "ok"
