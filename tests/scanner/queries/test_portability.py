import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from closurescan.closure.runtimes.systems import known_systems, system_named
from closurescan.model.gpus import GpuCode, parse_card
from tests.support.cli import closurescan_cli, without_nix
from tests.support.compile import NEW_SYMBOL, cc, defining, extension, library, using
from tests.support.fatbins import container, with_gpu_code

ORIGIN = "-Wl,--enable-new-dtags,-rpath,$ORIGIN"
LOADER = Path("/lib64/ld-linux-x86-64.so.2")


def portability(target, *flags):
    return closurescan_cli("portability", target, "--json", *flags, env=without_nix())


def outcome(ran):
    return ran.status, ran.json["verdict"]


def floors(ran):
    return {floor["family"]: floor["version"] for floor in ran.json["floors"]}


def notes(ran, kind):
    return [note["soname"] or note["path"] for note in ran.json["notes"] if note["kind"] == kind]


def runtime(folder, newest):
    """A libstdc++ whose one symbol has that version."""
    script = f"GLIBCXX_3.4 {{ }}; {newest} {{ {NEW_SYMBOL}; }};"
    return library(folder / "libstdc++.so.6", defining(NEW_SYMBOL), versions=script)


def this_machines(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


@pytest.fixture
def needy(tmp_path):
    """A library that needs GCC 12's runtime, and has none beside it."""
    linked = runtime(tmp_path / "elsewhere", "GLIBCXX_3.4.30")
    return library(tmp_path / "app/libneedy.so", using(NEW_SYMBOL), linked, ORIGIN)


def test_it_names_the_file_and_the_symbol_that_are_too_new(needy):
    ran = portability(needy, "--on", "ubuntu-20.04")
    assert outcome(ran) == (1, "broken")
    wanted = {
        "kind": "missing-version",
        "soname": "libstdc++.so.6",
        "version": "GLIBCXX_3.4.30",
        "required_by": str(needy),
        "needs_release": "GCC 12",
    }
    assert wanted.items() <= ran.finding.items()
    assert ran.finding["symbol"].startswith("std::condition_variable::wait")
    assert outcome(portability(needy, "--on", "ubuntu-22.04")) == (0, "ok")
    text = closurescan_cli("portability", needy, "--on", "ubuntu-20.04").stdout
    assert "GLIBCXX_3.4.30 (GCC 12) is too new for ubuntu-20.04" in text
    assert "libneedy.so needs std::condition_variable::wait" in text


def test_with_no_system_it_names_the_oldest_that_will_do(needy, tmp_path):
    ran = portability(needy)
    assert outcome(ran) == (0, "ok")
    assert {"rhel-10", "ubuntu-22.04", "debian-12", "manylinux_2_35"} < {
        *ran.json["oldest_systems"]
    }
    future = runtime(tmp_path / "future", "GLIBCXX_3.4.99")
    ran = portability(library(tmp_path / "libfuture.so", using(NEW_SYMBOL), future))
    assert (outcome(ran), ran.json["oldest_systems"]) == ((1, "broken"), [])


def test_what_it_bundles_is_not_taken_from_the_host(needy):
    runtime(needy.parent, "GLIBCXX_3.4.30")
    ran = portability(needy.parent, "--on", "centos-7")
    assert outcome(ran) == (0, "ok")
    assert "GLIBCXX" not in floors(ran)
    alone = portability(needy, "--on", "centos-7")
    assert outcome(alone) == (1, "broken")
    assert notes(alone, "host-library") == ["libstdc++.so.6"]


def test_a_copy_that_no_search_path_leads_to_is_not_bundled(needy):
    runtime(needy.parent / "unused", "GLIBCXX_3.4.30")
    assert outcome(portability(needy.parent, "--on", "centos-7")) == (1, "broken")


def test_a_runpath_out_of_the_target_bundles_nothing(tmp_path):
    linked = runtime(tmp_path / "elsewhere", "GLIBCXX_3.4.30")
    library(tmp_path / "app/lib.so", using(NEW_SYMBOL), linked, f"-Wl,-rpath,{linked.parent}")
    assert outcome(portability(tmp_path / "app", "--on", "centos-7")) == (1, "broken")


def test_a_library_may_get_its_bundled_runtime_through_what_loads_it(tmp_path):
    bundled = runtime(tmp_path / "lib", "GLIBCXX_3.4.30")
    inner = library(tmp_path / "lib/libinner.so", using(NEW_SYMBOL), bundled)
    library(tmp_path / "outer.so", "", inner, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib")
    assert outcome(portability(tmp_path, "--on", "centos-7")) == (0, "ok")


def test_a_bundled_runtime_that_is_too_old_fails_on_any_host(needy):
    old = runtime(needy.parent, "GLIBCXX_3.4.29")
    ran = portability(needy.parent, "--on", "debian-13")
    assert (outcome(ran), ran.finding["provider"]) == ((1, "broken"), str(old))


def test_versions_are_names(tmp_path):
    def needing(version):
        script = f"{version} {{ inner; }};"
        libc = library(
            tmp_path / version / "libc.so.6", defining("inner"), "-nostdlib", versions=script
        )
        return library(tmp_path / f"{version}.so", using("inner"), "-nostdlib", libc)

    packed = needing("GLIBC_ABI_DT_RELR")
    assert outcome(portability(packed, "--on", "ubuntu-22.04")) == (1, "broken")
    assert outcome(portability(packed, "--on", "debian-12")) == (0, "ok")
    assert outcome(portability(needing("GLIBC_PRIVATE"), "--on", "debian-12")) == (1, "at-risk")


def test_other_libraries_are_notes(tmp_path):
    others = [library(tmp_path / "x" / name) for name in ("libcuda.so.1", "libother.so.3")]
    loaded_by_path = library(tmp_path / "app/private/libown.so")
    library(tmp_path / "app/lib.so", "", *others, loaded_by_path)
    ran = portability(tmp_path / "app", "--on", "rhel-8")
    assert outcome(ran) == (0, "ok")
    assert notes(ran, "host-library") == ["libcuda.so.1", "libother.so.3"]


@pytest.mark.parametrize("layout", ["", "usr/lib/x86_64-linux-gnu", "lib64"])
def test_a_folder_of_real_libraries(needy, tmp_path, layout):
    machine = tmp_path / "machine"
    (machine / layout).mkdir(parents=True)
    shutil.copy(this_machines("libc.so.6"), machine / layout)
    assert portability(needy, "--on", machine).finding["kind"] == "missing-library"
    for version, status in (("GLIBCXX_3.4.29", 1), ("GLIBCXX_3.4.30", 0)):
        runtime(machine / layout, version)
        assert portability(needy, "--on", machine).status == status
        script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); ctypes.CDLL(sys.argv[2])"
        argv = [shutil.which("python3"), "-c", script, machine / layout / "libstdc++.so.6", needy]
        assert subprocess.run(argv, capture_output=True, check=False).returncode == status


def test_an_absolute_symlink_in_a_copy_of_a_root_stays_inside_it(needy, tmp_path):
    root, outside = tmp_path / "root", Path(this_machines("libstdc++.so.6")).resolve()
    runtime(root / outside.parent.relative_to("/"), "GLIBCXX_3.4.29").rename(f"{root}{outside}")
    (root / "lib64").mkdir()
    (root / "lib64/libstdc++.so.6").symlink_to(outside)
    shutil.copy(this_machines("libc.so.6"), root / "lib64")
    assert portability(needy, "--on", root).finding["version"] == "GLIBCXX_3.4.30"


def test_a_folder_without_libc_is_never_ok(tmp_path):
    runtime(tmp_path / "machine", "GLIBCXX_3.4.30")
    program = cc(tmp_path / "program", "int main() {}")
    assert outcome(portability(program, "--on", tmp_path / "machine")) == (3, "unknown")


def test_a_closure_with_its_own_loader_needs_only_the_kernel(world):
    for target in ("python3Packages.solvers", world.path("python3") / "bin/python3"):
        world.build("python3Packages.solvers")
        ran = world.cli("portability", target, "--on", "centos-6", "--json")
        assert (outcome(ran), ran.json["floors"]) == ((0, "ok"), [])
        (note,) = ran.json["notes"]
        assert note["kind"] == "own-loader"
        assert "nothing of the host's but the kernel" in note["message"]


def test_a_program_whose_loader_stays_behind(tmp_path):
    loader = tmp_path / "bundle" / LOADER.name
    program = cc(tmp_path / "bundle/program", "int main() {}", f"-Wl,--dynamic-linker={loader}")
    shutil.copy(LOADER, loader)
    assert notes(portability(program.parent, "--on", "centos-6"), "own-loader") == [str(loader)]
    ran = portability(program, "--on", "debian-13")
    assert (outcome(ran), ran.finding["soname"]) == ((1, "broken"), str(loader))


def test_a_loader_outside_the_store_still_takes_the_rest_from_the_host(tmp_path, needy):
    for name in (LOADER, this_machines("libc.so.6")):
        shutil.copy(name, needy.parent)
    assert outcome(portability(needy.parent / "libc.so.6", "--on", "centos-7")) == (0, "ok")
    flags = (f"-Wl,--dynamic-linker={needy.parent / LOADER.name}", ORIGIN)
    cc(needy.parent / "program", "int main() {}", needy, *flags)
    ran = portability(needy.parent, "--on", "centos-7")
    assert [finding["version"] for finding in ran.json["findings"]] == ["GLIBCXX_3.4.30"]
    assert "but the kernel" not in ran.stdout


def test_a_bundled_library_that_a_program_cannot_reach(tmp_path):
    bundled = library(tmp_path / "lib/libown.so")
    program = cc(tmp_path / "libexec/program", "int main() {}", bundled)
    ran = portability(tmp_path, "--on", "debian-13")
    assert (outcome(ran), ran.finding["soname"]) == ((1, "at-risk"), "libown.so")
    (tmp_path / "start").write_text(
        '#!/bin/sh\nhere=$(dirname "$0")\nexport LD_LIBRARY_PATH=$here/lib\nexec "$here/libexec/program"'
    )
    (tmp_path / "start").chmod(0o755)
    assert subprocess.run(tmp_path / "start", check=False).returncode == 0
    assert outcome(portability(tmp_path, "--on", "debian-13")) == (0, "ok")
    cc(program, "int main() {}", bundled, f"-Wl,-rpath,{bundled.parent}")
    (tmp_path / "start").unlink()
    assert notes(portability(tmp_path, "--on", "debian-13"), "fixed-path") == [str(bundled)]


def test_a_library_that_is_needed_by_its_path(needy):
    subprocess.run(
        ["patchelf", "--replace-needed", "libstdc++.so.6", "/opt/libstdc++.so.6", needy], check=True
    )
    assert portability(needy, "--on", "centos-7").finding["version"] == "GLIBCXX_3.4.30"
    assert outcome(portability(needy, "--on", "debian-13")) == (1, "at-risk")


def test_packed_relocations_need_a_new_loader_even_where_no_version_says_so(tmp_path):
    source = "static int a; int *table[] = {&a, &a, &a};"
    packed = library(tmp_path / "lib.so", source, "-nostdlib", "-Wl,-z,pack-relative-relocs")
    assert portability(packed, "--on", "rhel-9").finding["version"] == "GLIBC_ABI_DT_RELR"
    assert outcome(portability(packed, "--on", "debian-12")) == (0, "ok")


def test_another_processor(needy, tmp_path):
    assert outcome(portability(needy, "--on", "manylinux_2_39_aarch64")) == (1, "broken")
    narrow = library(tmp_path / "narrow.so", "", "-m32", "-nostdlib")
    assert outcome(portability(narrow, "--on", "debian-13")) == (3, "unknown")


def test_a_module_with_an_executable_stack(tmp_path):
    module = extension(tmp_path / "old.so", "-Wl,-z,execstack")
    assert outcome(portability(module, "--on", "ubuntu-24.04")) == (0, "ok")
    assert portability(module, "--on", "debian-13").finding["kind"] == "executable-stack"


@pytest.mark.parametrize(
    ("code", "runs", "does_not"),
    [
        (GpuCode(False, 80), [80, 86, 89], [75, 90]),
        (GpuCode(False, 86), [86, 89], [80]),
        (GpuCode(True, 70), [70, 86, 120], [61]),
        (GpuCode(False, 90, "a"), [90], [89, 100]),
        (GpuCode(True, 90, "a"), [90], [100]),
        (GpuCode(True, 100, "f"), [100, 103], [90, 120]),
    ],
)
def test_which_cards_run_which_code(code, runs, does_not):
    assert [card for card in sorted(runs + does_not) if code.runs_on(card)] == runs


def test_gpu_code(tmp_path):
    section = container("sm_70") + bytes(8) + container("sm_90a", "compute_120")
    kernels = with_gpu_code(tmp_path / "libkernels.so", section)
    library(tmp_path / "libplain.so")
    statuses = {
        card: portability(tmp_path, "--gpu", card).status for card in ("7.5", "sm_90", "121")
    }
    assert statuses == {"7.5": 0, "sm_90": 0, "121": 0}
    ran = portability(tmp_path, "--gpu", "sm_100")
    assert outcome(ran) == (1, "broken")
    (finding,) = ran.json["findings"]
    assert (finding["kind"], finding["required_by"]) == ("missing-gpu-code", str(kernels))
    assert finding["detail"] == "it has sm_70 sm_90a compute_120"
    assert parse_card("SM_90a") == 90


def test_what_cannot_be_read_is_never_ok(tmp_path, needy):
    damaged = with_gpu_code(tmp_path / "gpu/lib.so", container("sm_70")[:-4])
    assert outcome(portability(damaged, "--gpu", "sm_70")) == (3, "unknown")
    needy.write_bytes(needy.read_bytes()[:2000])
    (tmp_path / "empty").mkdir()
    for target in (needy, needy.parent, tmp_path / "empty"):
        assert outcome(portability(target, "--on", "debian-13")) == (3, "unknown")


def test_wheels(tmp_path, needy):
    def wheel(tag, *files):
        with zipfile.ZipFile(tmp_path / f"app-1-py3-none-{tag}.whl", "w") as archive:
            archive.writestr("app/__init__.py", "")
            for file in files:
                archive.write(file, f"app/{file.name}")
        return Path(archive.filename)

    binary = wheel("linux_x86_64", needy)
    ran = portability(binary, "--on", "manylinux2014_x86_64")
    assert ran.finding["required_by"] == f"{binary}/app/libneedy.so"
    assert outcome(portability(wheel("any"), "--on", "centos-6")) == (0, "ok")
    assert outcome(portability(wheel("win_amd64"), "--on", "centos-6")) == (3, "unknown")
    binary.write_bytes(binary.read_bytes()[:-40])
    portability(binary).assert_refused("damaged wheel")
    closurescan_cli("inspect", binary).assert_refused("damaged wheel")


def test_bad_usage(needy, tmp_path):
    portability(needy, "--on", "ubuntu-20").assert_refused(*(s.name for s in known_systems()))
    portability(needy, "--gpu", "volta").assert_refused("sm_35")
    (tmp_path / "empty").mkdir()
    portability(needy, "--on", tmp_path / "empty").assert_refused("no library")


def test_the_data_knows_both_architectures():
    assert system_named("rhel-9").defines("aarch64", "GCC_11.0")
    assert not system_named("rhel-9").defines("x86_64", "GCC_12.0.0")
    assert system_named("rhel-8").defines("x86_64", "GLIBCXX_3.4.25")
    assert not system_named("manylinux_2_28").defines("x86_64", "GLIBCXX_3.4.25")
