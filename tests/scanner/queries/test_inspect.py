import re
import subprocess

import pytest

from closurescan.scanner.queries.build_flags import flags_of_log
from tests.support.cli import closurescan_cli, without_nix
from tests.support.compile import cc, defining, library, linking, using
from tests.support.fatbins import container, with_gpu_code

CXX = "#include <string>\nstd::string twice(std::string s) { return s + s; }"


def inspect(target, *flags):
    return closurescan_cli("inspect", target, "--json", *flags, env=without_nix())


def only_file(ran):
    (file,) = ran.json["files"]
    return file


def readelf(*arguments):
    return subprocess.check_output(["readelf", "--wide", *arguments], text=True)


@pytest.mark.parametrize("flags", [[], ["-g"], ["-g", "-gz"], ["-s"]])
def test_it_agrees_with_readelf(tmp_path, flags):
    path = library(tmp_path / "lib.so", CXX, *flags, compiler="g++")
    rows = re.findall(r"\] (\.\S+) +\S+ +\w+ \w+ (\w+)", readelf("-S", path))
    sizes = {name: int(size, 16) for name, size in rows}
    debug = {name: size for name, size in sizes.items() if name.startswith(".debug")}
    symbols = {name: sizes[name] for name in (".symtab", ".strtab") if name in sizes}
    assert (bool(debug), bool(symbols)) == ("-g" in flags, "-s" not in flags)
    file = only_file(inspect(path))
    assert file["unstripped_sections"] == debug | symbols
    assert file["debug_bytes"] == sum(debug.values())
    assert file["symbol_table_bytes"] == sum(symbols.values())
    assert file["compilers"] == re.findall(r"\] +(.+)", readelf("-p", ".comment", path))
    needed = re.findall(r"Name: GLIBCXX_([\d.]+)", readelf("-V", path))
    newest = max(needed, key=lambda number: [*map(int, number.split("."))])
    assert f"GLIBCXX_{newest}" in [need["version"] for need in file["needs"]]
    text = closurescan_cli("inspect", path).stdout
    assert ("  debug " in text, "  symtab " in text) == (bool(debug), bool(symbols))


def test_how_near_it_comes_to_2_gib(tmp_path):
    near = library(tmp_path / "near.so", "char table[1800u << 20];")
    assert 1800 <= only_file(inspect(near))["span_bytes"] >> 20 <= 1801
    assert "87.9% of the 2 GiB" in closurescan_cli("inspect", near).stdout
    out_of_the_way = library(tmp_path / "far.so", "char table[1800u << 20];", "-mcmodel=medium")
    subprocess.run(["patchelf", "--set-rpath", "/a/longer/path", out_of_the_way], check=True)
    assert only_file(inspect(out_of_the_way))["span_bytes"] < 1 << 20


def test_gpu_architectures(tmp_path):
    section = container("sm_90a", "sm_100f") + container("sm_61", "compute_90")
    file = only_file(inspect(with_gpu_code(tmp_path / "lib.so", section)))
    assert file["gpu_machine_code"] == ["sm_61", "sm_90a", "sm_100f"]
    assert file["gpu_ptx"] == ["compute_90"]


def test_the_blas_that_it_really_gets(tmp_path):
    def blas(folder, *marks, flags=()):
        return library(tmp_path / folder / "libblas.so.3", defining("dgemm_", *marks), *flags)

    def got(target, *flags):
        files = inspect(target, *flags).json["files"]
        return next(file["blas"] for file in files if file["path"].endswith("user.so"))

    openblas, mkl = blas("a", "openblas_get_config"), blas("b", "MKL_Get_Version")
    user = library(tmp_path / "app/lib/user.so", using("dgemm_"), *linking(openblas))
    assert got(user) == {"name": "OpenBLAS", "provider": str(openblas)}
    assert got(user, "--env", f"LD_LIBRARY_PATH={mkl.parent}")["name"] == "MKL"
    assert got(user, "--env", f"LD_LIBRARY_PATH={blas('c').parent}")["name"] is None
    real = library(tmp_path / "d/libreal.so", defining("openblas_get_config"))
    shim = blas("d", flags=linking(real))
    assert got(user, "--env", f"LD_LIBRARY_PATH={shim.parent}")["name"] == "OpenBLAS"
    cblas = library(
        tmp_path / "e/libcblas.so", defining("cblas_dgemm") + using("dgemm_"), *linking(openblas)
    )
    c_user = library(tmp_path / "e/user.so", using("cblas_dgemm"), *linking(cblas))
    first = library(tmp_path / "e/libfirst.so", defining("dgemm_", "MKL_Get_Version"))
    assert got(c_user)["name"] == "OpenBLAS"
    assert got(c_user, "--env", f"LD_PRELOAD={first}")["name"] == "MKL"
    assert got(library(tmp_path / "f/user.so", using("dgemm_"))) == {"name": None, "provider": None}
    # Its program has loaded another under the same name by then.
    cc(tmp_path / "app/bin/program", "int main() {}", *linking(mkl), *linking(user))
    assert got(tmp_path / "app") == {"name": "MKL", "provider": str(mkl)}
    assert only_file(inspect(library(tmp_path / "plain.so")))["blas"] is None


def test_a_damaged_file_is_told_and_the_rest_is_shown(tmp_path):
    whole = library(tmp_path / "whole.so")
    (tmp_path / "cut.so").write_bytes(whole.read_bytes()[:2000])
    ran = inspect(tmp_path)
    assert (ran.status, only_file(ran)["path"]) == (3, str(whole))
    assert "cut.so is damaged" in ran.json["unread"][0]
    assert inspect(cc(tmp_path / "object.o", "", "-c")).status == 3


@pytest.mark.parametrize("structured", ["false", "true"])
def test_build_flags(each_world, tmp_path, structured):
    (tmp_path / "default.nix").write_text(f"""derivation {{
      name = "configured-{tmp_path.name[-12:].replace("_", "-")}";
      system = builtins.currentSystem;
      __structuredAttrs = {structured};
      builder = "/bin/sh";
      args = [ "-c" ''
        [ -z "$out" ] && out=$(/bin/sed -n "s/.*outputs=(\\[.out.\\]='\\([^']*\\)'.*/\\1/p" .attrs.sh)
        echo '--   USE_FBGEMM          : OFF'; echo > $out
      '' ];
      USE_FBGEMM = true;
      cmakeFlags = [ "-DUSE_MKL:BOOL=ON" ];
      configureFlags = [ "--enable-shared" ];
      preConfigure = "export ARCH_LIST='7.0 8.6' MAX_JOBS=2";
    }}""")

    def flags(*target):
        ran = each_world.cli("inspect", *target, "--build-flags", "--json")
        return ran.status, {tuple(flag.values()) for flag in ran.json["build_flags"]}

    stated = {
        ("USE_FBGEMM", "1", "environment"),
        ("USE_MKL", "ON", "cmakeFlags"),
        ("--enable-shared", None, "configureFlags"),
        ("ARCH_LIST", "7.0 8.6", "preConfigure"),
        ("MAX_JOBS", "2", "preConfigure"),
    }
    assert flags(tmp_path / "default.nix") == (3, stated)
    built = each_world.run("nix-build", tmp_path, "--no-out-link").stdout.strip()
    assert flags(built) == (0, stated | {("USE_FBGEMM", "OFF", "log")})


def test_flags_in_a_log():
    log = [
        "cmake flags: -DCMAKE_INSTALL_PREFIX=/out -DBUILD_TEST=OFF",
        "\x1b[1mconfigure flags: --prefix=/out --with-blas=mkl\x1b[0m",
        "cmake -GNinja -DUSE_CUDA=True -DFLAGS='-O2 -DX=1' /build/source",
        "--   BLAS : mkl",
        "-- Looking for dgemm_ - found",
        "gcc -DNDEBUG=1 -c a.c",
    ]
    found = [(flag.name, flag.value) for flag in flags_of_log(log)]
    assert found == [
        ("BUILD_TEST", "OFF"),
        ("--with-blas", "mkl"),
        ("-GNinja", None),
        ("USE_CUDA", "True"),
        ("FLAGS", "-O2 -DX=1"),
        ("BLAS", "mkl"),
    ]
