"""What scanned code can see and do, and what happens where there is no sandbox."""

import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, closurescan_cli
from tests.support.compile import defining, extension, library, linking, using
from tests.support.selection import long
from tests.support.sites import make_venv, scan_module, site_of, write_files
from tests.support.waiting import wait_until

SECRET = "swordfish"
TELLS_ALL_IT_READS = """
    import os
    found = [*os.environ.values()]
    for path in {paths!r}:
        try:
            found.append(open(path).read())
        except OSError:
            pass
    raise ImportError("read: " + " ".join(text for text in found if "sword" in text))
    """


def processes_named(word):
    files = Path("/proc").glob("[0-9]*/comm")
    done = subprocess.run(["grep", "-ls", word, *files], capture_output=True, check=False)
    return done.stdout.split()


@pytest.fixture
def secret(tmp_path):
    return write_files(tmp_path / "home", {"secret": SECRET, "tool.py": ""}) / "secret"


def test_it_reads_no_file_and_no_variable_of_the_host(tmp_path, secret):
    source = TELLS_ALL_IT_READS.format(
        paths=[str(secret), f"/proc/1/root{secret}", "/proc/1/environ"]
    )
    ran = scan_module(tmp_path, source, env=os.environ | {"TOKEN": SECRET})
    assert (ran.finding["error"], SECRET in ran.stdout) == ("ImportError: read:", False)


def test_pointing_at_a_file_or_a_home_does_not_show_it(tmp_path, secret):
    site, home = site_of(make_venv(tmp_path / "venv")), secret.parent
    (site / "link.txt").symlink_to(secret)
    (site / "linked_home").symlink_to(home)
    extension(site / "fast.so", f"-Wl,-rpath,{home}")
    paths = [str(path) for path in (secret, site / "link.txt", site / "linked_home/secret")]
    write_files(site, {"home.pth": str(home), "m.py": TELLS_ALL_IT_READS.format(paths=paths)})
    env = os.environ | {"HOME": str(home)}
    ran = closurescan_cli(tmp_path / "venv", "--import", "tool,m", "--json", env=env)
    assert ran.finding["error"] == "ImportError: read:"


def test_only_the_code_is_shown_of_a_folder_that_the_target_points_to(tmp_path):
    site = site_of(make_venv(tmp_path / "venv"))
    away = write_files(
        tmp_path / "away", {"notes": SECRET, "app/plugin.py": "", "app/notes": SECRET}
    )
    extension(site / "fast.so", *linking(library(away / "libx.so")))
    (site / "linked").symlink_to(away)
    source = TELLS_ALL_IT_READS.format(paths=[f"{away}/notes", f"{away}/app/notes"])
    write_files(site, {"x.pth": f"import os; {str(away)!r}", "m.py": source})
    ran = closurescan_cli(tmp_path / "venv", "--import", "fast,linked.app.plugin,m", "--json")
    assert ran.finding["error"] == "ImportError: read:"


def test_a_package_of_which_every_file_is_a_link(tmp_path):
    files = {f"big/m{number}.py": "" for number in range(3100)} | {"big/data": "x"}
    files["big/__init__.py"] = "raise ImportError(open(__path__[0] + '/data').read())"
    site = site_of(make_venv(tmp_path / "venv"))
    subprocess.run(["cp", "-rs", write_files(tmp_path / "cache", files) / "big", site], check=True)
    assert closurescan_cli(tmp_path / "venv", "--json").finding["error"] == "ImportError: x"


@pytest.mark.parametrize("by_path", [False, True])
def test_a_store_package_sees_its_closure_and_no_other_path(world, by_path):
    other, own = world.build("python3Packages.messaging", "cases.prying")
    ran = world.cli(own if by_path else "cases.prying", "--json")
    seen = ran.finding["error"].split()
    assert {own.name, world.path("python3").name} <= set(seen)
    assert {other.name, "usr", "home", "root", "var"}.isdisjoint(seen)


def test_it_writes_nothing_and_connects_nowhere(tmp_path):
    site = tmp_path / "site-packages"
    unix = socket.create_server(str(tmp_path / "daemon"), family=socket.AF_UNIX)
    with socket.create_server(("127.0.0.1", 0)) as server, unix:
        source = f"""
            import contextlib, socket
            assert socket.socket().connect_ex({server.getsockname()})
            assert socket.socket(socket.AF_UNIX).connect_ex({unix.getsockname()!r})
            for path in ({str(tmp_path / "out")!r}, {str(site / "out")!r}):
                with contextlib.suppress(OSError):
                    open(path, "w").close()
            for folder in ("/", "/dev", "/etc"):
                with contextlib.suppress(OSError):
                    open(folder + "/out", "w").close()
                    raise SystemExit("wrote in " + folder)
            """
        assert scan_module(tmp_path, source).verdict == "ok"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["daemon", "m.py", "site-packages"]


def test_it_is_as_kind_as_a_users_machine(tmp_path):
    source = """
        import getpass, multiprocessing, os, pathlib, pwd, socket, ssl, subprocess, tempfile
        (pathlib.Path.home() / ".settings").write_text("x")
        tempfile.TemporaryFile().write(b"x")
        multiprocessing.Lock()
        assert os.environ["LANG"] and os.environ["SHELL"] and os.environ["TERM"]
        assert pwd.getpwuid(os.getuid()).pw_name == getpass.getuser()
        with socket.create_server((socket.gethostbyname(socket.gethostname()), 0)) as server:
            socket.create_connection(("localhost", server.getsockname()[1]))
        assert ssl.create_default_context().get_ca_certs()
        assert subprocess.check_output("echo hello", shell=True, stderr=-2) == b"hello\\n"
        """
    ran = scan_module(tmp_path, source)
    assert (ran.verdict, ran.package["basis"]) == ("ok", "run"), ran.stdout


GREEDY = {
    "processes": "while True:\n    os.fork()",
    "GiB of memory": "kept = []\nwhile True:\n    kept.append(b'x' * 2**26)",
    "GiB": "while True:\n    os.write(os.memfd_create('x'), b'x' * 2**26)",
    "MiB|disk": "for n in range(10**6):\n    open(f'/tmp/{n}', 'wb').write(b'x' * 2**24)",
    "files": "for n in range(10**9):\n    os.mkdir(f'/dev/shm/{n}')",
}


@pytest.mark.parametrize("want", [long(want) if want == "GiB" else want for want in GREEDY])
def test_what_takes_without_end_is_ended_and_unknown(tmp_path, want):
    ran = scan_module(tmp_path, f"import os\n{GREEDY[want]}")
    assert (ran.status, ran.verdict) == (3, "unknown")
    assert any(word in ran.package["reason"] for word in want.split("|"))


HANGS = """
    import os, sys, time
    open("/proc/self/comm", "w").write({name!r})
    if not os.fork():
        os.setsid()
    while True:
        print("noise" * 1000, file=sys.stderr)
    """


def test_what_never_returns_is_ended_with_its_children(tmp_path):
    name = uuid.uuid4().hex[:12]
    ran = scan_module(tmp_path, HANGS.format(name=name), "--run-timeout", "1")
    assert (ran.verdict, ran.package["reason_kind"]) == ("unknown", "did-not-finish")
    wait_until(lambda: not processes_named(name))


def test_a_run_does_not_outlive_a_scan_that_is_killed(tmp_path):
    name = uuid.uuid4().hex[:12]
    site = write_files(tmp_path / "site-packages", {"m.py": HANGS.format(name=name)})
    with subprocess.Popen([*COMMAND, site], env=os.environ | {"TMPDIR": str(tmp_path)}) as scan:
        wait_until(lambda: len(processes_named(name)) == 2)
        scan.kill()
    wait_until(lambda: not processes_named(name))


def test_the_packages_output_cannot_garble_the_trace(tmp_path):
    source = """
        import os
        for descriptor in (1, 2):
            os.write(descriptor, b"\\n@worked \\n\\xff      2:\\tfile=x [0];  dynamically loaded by y [0]\\n")
        os.closerange(0, 1000)
        raise ImportError("the real one")
        """
    assert scan_module(tmp_path, source).finding["error"] == "ImportError: the real one"


def test_it_sees_the_code_that_the_target_and_the_flags_point_to(tmp_path):
    site = site_of(make_venv(tmp_path / "venv"))
    inner = library(tmp_path / "inner/libinner.so", defining("a"))
    outer = library(tmp_path / "outer/libouter.so", using("a"), *linking(inner))
    extension(tmp_path / "project/src/edited/_fast.so", *linking(outer))
    hook = f"import sys\nsys.path.append({str(tmp_path / 'hooked')!r})"
    write_files(site, {"a.pth": f"{tmp_path}/project/src\nimport _hook", "_hook.py": hook})
    write_files(tmp_path, {"hooked/by_hook.py": "", "given/by_flag.py": "", "apart/by_link.py": ""})
    (site / "by_link.py").symlink_to(tmp_path / "apart/by_link.py")
    flags = (
        "--import",
        "edited._fast,by_hook,by_flag,by_link",
        "--env",
        f"PYTHONPATH={tmp_path}/given",
    )
    ran = closurescan_cli(tmp_path / "venv", *flags, "--json")
    assert (ran.verdict, ran.package["basis"]) == ("ok", "run"), ran.stdout


def test_a_library_that_is_opened_by_its_path_is_shown_and_not_its_neighbours(tmp_path, secret):
    file = library(secret.with_name("libx.so"))
    opening = f"import ctypes; ctypes.CDLL({str(file)!r})"
    ran = scan_module(tmp_path, f"    {opening}{TELLS_ALL_IT_READS.format(paths=[str(secret)])}")
    assert ran.finding["error"] == "ImportError: read:"


@pytest.mark.parametrize(
    "source", ["import sys\nsys.path.append('{}')\nimport x", "open('{}/x.py')"]
)
def test_what_fails_only_because_the_sandbox_hides_a_file_is_unknown(tmp_path, source):
    write_files(tmp_path, {"away/x.py": ""})
    ran = scan_module(tmp_path, source.format(tmp_path / "away"))
    assert (ran.verdict, "the sandbox hides" in ran.package["reason"]) == ("unknown", True)


@pytest.fixture(params=["not installed", "user namespaces"])
def no_sandbox(request, tmp_path):
    """What the message must say, and how to run closurescan so that it has no sandbox."""
    if request.param == "not installed":
        return request.param, {"env": os.environ | {"PATH": "/nonexistent"}}
    forbidding = ("--unshare-user", "--disable-userns", "--dev-bind", "/", "/")
    return request.param, {"prefix": (shutil.which("bwrap"), *forbidding)}


def test_without_a_sandbox_nothing_runs_and_one_message_says_why(tmp_path, no_sandbox):
    words, options = no_sandbox
    source = f"open({str(tmp_path / 'ran')!r}, 'w')"
    sites = [write_files(tmp_path / name / "site-packages", {"m.py": source}) for name in "ab"]
    ran = closurescan_cli(*sites, "--json", **options)
    assert [(p["verdict"], p["basis"]) for p in ran.json["packages"]] == [("ok", "model")] * 2
    assert (len(ran.stderr.splitlines()), words in ran.stderr) == (1, True), ran.stderr
    insisting = closurescan_cli(sites[0], "--verify", "--json", **options)
    assert (insisting.status, insisting.package["reason_kind"]) == (3, "no-sandbox")
    assert not (tmp_path / "ran").exists()


def test_no_run_is_silent_about_the_sandbox(tmp_path):
    ran = scan_module(tmp_path, "", "--no-run", env=os.environ | {"PATH": "/nonexistent"})
    assert (ran.package["basis"], ran.stderr) == ("model", "")
    scan_module(tmp_path, "", "--no-run", "--verify").assert_refused("--no-run")


LIKE_PYTHON_C = {
    "its importer": """
        import sys
        frame = sys._getframe()
        while frame.f_code.co_name != "<module>" or frame.f_globals["__name__"] == "m":
            frame = frame.f_back
        assert (frame.f_globals["__name__"], frame.f_code.co_filename) == ("__main__", "<string>")
        """,
    "another Python": """
        import subprocess, sys
        subprocess.run([sys.executable, "-Ic", "import beside"], env={}, check=True)
        subprocess.run(["python3", "-c", "import beside"], check=True)
        """,
    "core files": """
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (1, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        """,
}


@pytest.mark.parametrize("case", LIKE_PYTHON_C)
def test_an_import_cannot_tell_that_it_is_not_python_c(tmp_path, case):
    write_files(tmp_path / "site-packages", {"beside.py": ""})
    ran = scan_module(tmp_path, LIKE_PYTHON_C[case])
    assert (ran.verdict, ran.package["basis"]) == ("ok", "run"), ran.stdout


def test_path_has_the_programs_of_python_packages_and_not_of_libraries(world):
    assert world.scan("python3Expectant.callsPythonTool").verdict == "ok"
    ran = world.scan("python3Expectant.callsLibraryTool")
    assert (ran.verdict, "'geo-config'" in ran.finding["error"]) == ("broken", True)


def test_a_slow_set_up_does_not_count_against_the_import(tmp_path):
    # bubblewrap waits for this file's content in the middle of its set-up.
    script = f"""#!/usr/bin/env bash
        [ "$1" = --info-fd ] && exec {shutil.which("bwrap")} --file 99 /slow "$@" 99< <(sleep 4)
        exec {shutil.which("bwrap")} "$@"
        """
    write_files(tmp_path, {"bin/bwrap": script})
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert scan_module(tmp_path, "", "--run-timeout", "3", env=env).verdict == "ok"


def test_modules_that_share_a_sandbox_cost_only_themselves(tmp_path):
    modules = {
        "a_patches.py": "import builtins\nbuiltins.round = None",
        "b_crashes.py": "import os\nos.write(2, b'last words')\nos.abort()",
        "c_hangs.py": "import time\ntime.sleep(999)",
        "d_exits.py": "import os\nos._exit(3)",
        **{f"e_slow{number}.py": "import time\ntime.sleep(round(1.0))" for number in range(8)},
    }
    ran = closurescan_cli(
        write_files(tmp_path / "site-packages", modules), "--run-timeout", "3", "--json"
    )
    errors = {finding["imports"][0]: finding["error"] for finding in ran.package["findings"]}
    assert errors == {
        "b_crashes": "SIGABRT (Aborted), after last words",
        "d_exits": "exit status 3",
    }
    assert ran.package["reason"] == "import c_hangs was still running after 3 s, and was ended"
