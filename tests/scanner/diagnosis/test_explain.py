import bz2
import html
import json
import re
import textwrap
import tracemalloc
from itertools import chain, repeat
from unittest.mock import Mock

import pytest

from closurescan.scanner.diagnosis import log_text
from closurescan.scanner.diagnosis.logs import read_errors
from examples.private_store import CUDA
from tests.support.cli import REPOSITORY, closurescan_cli, without_nix

LOGS = REPOSITORY / "tests/data/logs"
EXPECTED = json.loads((LOGS / "expected.json").read_text())
PLAIN = sorted(set(EXPECTED) - {"terminal-wrapped.log", "nix-log-colour-crlf.log", "link-time.log"})


def assert_matches(findings, name):
    assert len(findings) == len(EXPECTED[name]), findings
    for finding, expected in zip(findings, EXPECTED[name], strict=True):
        fields = {name: value for name, value in expected.items() if name not in ("says", "never")}
        assert {name: finding[name] for name in fields} == fields
        if "fix" in finding:
            assert re.search(expected.get("says", ""), finding["fix"])
            assert "never" not in expected or not re.search(expected["never"], finding["fix"])


def read(data):
    return [vars(finding) for finding in read_errors([data]).errors]


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines()).encode()


def hard_wrapped(text, width, prefix=""):
    pieces = (
        line[at : at + width] for line in text.splitlines() for at in range(0, len(line), width)
    )
    return "".join(f"{prefix}{piece}\n" for piece in pieces).encode()


PASTINGS = {
    "ci": each_line(lambda line: f"2023-03-09T12:00:01.123Z python3.10-jax> {line}"),
    "journal": each_line(lambda line: f"Mar  9 12:00:01 host app[12]: {line}"),
    "quoted": each_line(lambda line: f"> > {line}\r"),
    "in a monitor": each_line(lambda line: f"┃        > {line}"),
    "coloured": each_line(lambda line: "\x1b[31m" + line.replace("so", "s\x1b[0mo", 1)),
    "typographic": each_line(lambda line: line.replace("`", "\u2018").replace("'", "\u2019")),
    "html": each_line(html.escape),
    "json": lambda text: json.dumps({"msg": text}, ensure_ascii=False).encode(),
    "word-wrapped": each_line(
        lambda line: textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False)
    ),
    "wrapped and prefixed": lambda text: hard_wrapped(text, 77, "demo> "),
    "json in json": lambda text: json.dumps(json.dumps(text.replace("`", "\u2018"))).encode(),
    "markdown": each_line(lambda line: "**" + line.replace("_", "\\_").replace("+", "\\+") + "**"),
    "html tags": each_line(lambda line: line.replace(": ", ":<span class='x'> </span>") + "<br>"),
    "terminal links": each_line(lambda line: f"\x1b]8;;file:///x\x1b\\{line}\x1b]8;;\x1b\\"),
    "boxed": lambda text: hard_wrapped(text, 76, "│ ").replace(b"\n", " │\n".encode()),
    "wrapped in a test machine": lambda text: hard_wrapped(text, 70, "vm # [  1.25] app[3]: "),
    "wrapped in a container": lambda text: hard_wrapped(text, 70, "web-1  | [rank0]: "),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "utf-16 after chinese": lambda text: ("构建失败请查看日志。" * 400 + f"\n{text}").encode(
        "utf-16"
    ),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows": lambda text: text.encode("cp1252"),
    "among noise": lambda text: (
        f"building /nix/store/x/y.so\n{text}make: *** [all] Error 1 (ignored)\n".encode()
    ),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample(name):
    ran = closurescan_cli("explain", LOGS / name, "--json", env=without_nix())
    assert_matches(ran.json["findings"], name)
    assert ran.status == bool(EXPECTED[name])


@pytest.mark.parametrize("pasting", PASTINGS)
def test_each_way_of_pasting(pasting):
    for name in PLAIN:
        assert_matches(read(PASTINGS[pasting]((LOGS / name).read_text())), name)


@pytest.mark.parametrize(
    "name",
    ["plain-quotes.log", "two-glibcs.log", "symbol-lookup.log", "no-library.log", "link-time.log"],
)
def test_every_terminal_width(name):
    for width in range(40, 200):
        assert_matches(read(hard_wrapped((LOGS / name).read_text(), width)), name)


def test_a_stray_byte_costs_nothing():
    text = (LOGS / "plain-quotes.log").read_text().replace("'", "\u2019")
    assert_matches(read(b"\xff\x81\x00 junk\n" + text.encode()), "plain-quotes.log")


def test_a_log_cut_short_invents_no_path():
    data = (LOGS / "plain-quotes.log").read_bytes()
    (finding,) = read(data[:-30])
    assert (finding["version"], finding["required_by"]) == ("GLIBCXX_3.4.30", None)
    assert_matches(read(data[:-30] + b"\nerror: build failed (twice)\n" + data), "plain-quotes.log")


def test_a_message_across_any_two_chunks():
    data = b"x" * 9000 + b"\n" + (LOGS / "plain-quotes.log").read_bytes() + b"y\n" * 9000
    for at in [*range(9000, 9320, 29), *range(13090, 13420, 29)]:
        assert len(read_errors([data[:at], data[at:]]).errors) == 1


@pytest.mark.long
def test_a_long_log_takes_little_memory():
    noise = b"compiling a file of no interest\n" * 30_000
    tracemalloc.start()
    errors = read_errors(chain(repeat(noise, 100), [(LOGS / "two-glibcs.log").read_bytes()]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(errors.errors), peak < 10 * len(noise)) == (2, True)


def test_a_log_full_of_the_same_words_is_not_read_line_by_line(monkeypatch):
    error = (LOGS / "plain-quotes.log").read_text()
    lines = (
        f"g++ -D_GLIBCXX_USE_CXX11_ABI=1 {n}.cpp\nshrinking RPATHs of ELF executables in {n}\n"
        f"{n}.c: warning: undefined behaviour\nworker {n} {error}"
        for n in range(1000)
    )
    made = Mock(wraps=log_text.Passage)
    monkeypatch.setattr(log_text, "Passage", made)
    assert_matches(read("".join(lines).encode()), "plain-quotes.log")
    assert made.call_count == 1


def test_the_output_of_ldd():
    (finding,) = read(b"\tlibm.so.6 => /lib/libm.so.6 (0x7f00)\n\tlibGL.so.1 => not found\n")
    assert (finding["kind"], finding["soname"]) == ("missing-library", "libGL.so.1")


def test_standard_input_and_a_compressed_file_say_which_gcc(tmp_path):
    data = (LOGS / "plain-quotes.log").read_bytes()
    (tmp_path / "log.bz2").write_bytes(bz2.compress(data))
    for ran in (
        closurescan_cli("explain", "-", input=data),
        closurescan_cli("explain", tmp_path / "log.bz2"),
    ):
        assert "scipy 1.9.3 needs GLIBCXX_3.4.30 (GCC 12) and gets GCC 11's libstdc++" in ran.stdout


def test_a_traceback_narrows_the_suspects_to_what_was_being_imported(world):
    world.build("cases.held")  # It links the same old runtime, and has no part in this.
    real = world.really_import("python3Packages.autodiff", ["autodiff"], CUDA)
    finding = world.cli("explain", "-", "--json", input=real.stderr.encode()).finding
    assert (
        [finding["cause"]]
        == finding["brought_by"]
        == [str(world.path("python3Packages.tensors", CUDA))]
    )
    assert finding["symbol"].startswith("std::condition_variable::wait")


def test_somebody_elses_paths_are_looked_up_in_the_caches(world, tmp_path):
    real = world.really_import("python3Packages.autodiff", ["autodiff"], CUDA)
    trust = world.copy_to_cache(tmp_path, [world.path("python3Packages.autodiff", CUDA)])
    flags = ("--json", "--from-cache", tmp_path, *trust)
    ran = world.cli(
        "explain", "-", *flags, input=real.stderr.encode(), prefix=world.with_empty_store
    )
    assert ran.finding["cause"] == str(world.path("python3Packages.tensors", CUDA))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('level=error dir=/var/x error="libx.so.1: cannot open shared object file"', {"soname": "libx.so.1"}),
        ("dir=/var/x err=/a/libx.so: version `X_2' not found (required by /b.so)", {"provider": "/a/libx.so"}),
        ("  41:\t/a/libx.so: error: version lookup error: version `X_2' not found (required by /b.so) (fatal)", {"provider": "/a/libx.so"}),
        ("> /a/libx.so: version `X_2' not found (required by /b/liby.so.1", {"required_by": "/b/liby.so.1"}),
        ("/a/b.so: undefined symbol: link_12_4, version libjit.so.12", {"soname": "libjit.so.12"}),
        ("Error loading shared library libz.so.1: No such file or directory (needed by /app)", {"required_by": "/app"}),
        ("Error relocating /app/x.node: fcntl64: symbol not found", {"symbol": "fcntl64"}),
        ("OSError: libGL.so.1: Ne peut ouvrir le fichier d'objet partagé: Aucun fichier", {"soname": "libGL.so.1"}),
    ],
)  # fmt: skip
def test_other_wordings(line, expected):
    (error,) = read(f"{line}\n".encode())
    assert {field: error[field] for field in expected} == expected


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (
            "auto-patchelf could not satisfy dependency libcuda.so.1 wanted by lib/libx.so",
            "autoAddDriverRunpath",
        ),
        (
            "/opt/app: error while loading shared libraries: libz.so.1: cannot open shared object file",
            "for this program alone",
        ),
        (
            "./a: error al cargar las bibliotecas compartidas: libz.so.1: no se puede abrir: No existe",
            "libz",
        ),
    ],
)
def test_the_advice_fits_what_the_line_shows(line, advice):
    (finding,) = closurescan_cli("explain", "-", "--json", input=line.encode()).json["findings"]
    assert advice in finding["fix"]


def test_a_missing_file():
    closurescan_cli("explain", "./nonexistent.log").assert_refused("No such file")


def explained(tmp_path, text):
    (tmp_path / "log").write_text(text)
    return closurescan_cli("explain", tmp_path / "log", "--json").json["findings"]


SITE = "/venv/lib/python3.13/site-packages"
FORMS = {
    "pytest": f"tests/test_a.py:1: in <module>\n    import dep\n{SITE}/dep/__init__.py:3: in <module>\n    import cgi\nE   ModuleNotFoundError: No module named 'cgi'\n",
    "rich": f"│ {SITE}/dep/__init__.py:3 in <module> │\n│ ❱ 3 import cgi │\n╰────╯\nModuleNotFoundError: No module named 'cgi'\n",
    "pytest, long": f">   import cgi\nE   ModuleNotFoundError: No module named 'cgi'\n\n{SITE}/dep/__init__.py:3: ModuleNotFoundError\n",
    "ipython": f"File {SITE}/dep/__init__.py:3\n----> 3 import cgi\n\nModuleNotFoundError: No module named 'cgi'\n",
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_tracebacks_as_other_tools_print_them(tmp_path, form):
    (finding,) = explained(tmp_path, FORMS[form] * 2)
    assert (finding["kind"], finding["cause"]) == ("missing-module", f"{SITE}/dep")
    assert "Python 3.13 has dropped cgi" in finding["fix"]


def test_an_error_outside_any_import_is_no_finding(tmp_path):
    log = f'Traceback (most recent call last):\n  File "/x/run.py", line 9, in <module>\n    main()\n  File "{SITE}/dep/cli.py", line 2, in main\n    1 / 0\nZeroDivisionError: division by zero\n'
    assert explained(tmp_path, log) == []


def test_a_failed_import_beside_a_loaders_error(tmp_path):
    log = (LOGS / "two-glibcs.log").read_text() + "ok\n" * 9 + FORMS["pytest"]
    assert [f["kind"] for f in explained(tmp_path, log)][1:] == [
        "missing-version",
        "missing-module",
    ]


def test_a_distributions_libc_is_not_taken_for_this_machines(tmp_path):
    log = "/lib/x86_64-linux-gnu/libc.so.6: version `GLIBC_2.34' not found (required by /opt/x/app)"
    (finding,) = explained(tmp_path, log)
    assert (finding["gets_release"], finding["cause"]) == (None, None)
    assert "run it on a system with glibc 2.34 or later" in finding["fix"]


@pytest.mark.parametrize(
    "symbol",
    ["_ZN4core4warnESs", "_ZN4core4warnERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"],
)
def test_a_symbol_with_a_string_points_to_the_string_abi(tmp_path, symbol):
    (finding,) = explained(tmp_path, f"ImportError: {SITE}/x.so: undefined symbol: {symbol}\n")
    assert "-D_GLIBCXX_USE_CXX11_ABI" in finding["fix"]


def traceback_of(file, module, prefix=""):
    lines = (
        "Traceback (most recent call last):",
        f'  File "{file}", line 1, in <module>',
        f"    import {module}",
        f"ModuleNotFoundError: No module named '{module}'",
    )
    return [f"{prefix}{line}\n" for line in lines]


@pytest.mark.parametrize(
    ("file", "module", "advice"),
    [
        ("/build/source/foo/__init__.py", "foo._core", "may hide the installed package"),
        ("/build/source/foo/__init__.py", "regex", "foo needs regex"),
        ("tests/test_a.py", "freezegun", "to nativeCheckInputs"),
        ("/build/source/setup.py", "Cython", "to build-system"),
        ("<string>", "nosuch", "pythonImportsCheck"),
    ],
)
def test_a_missing_module_outside_an_installed_package(tmp_path, file, module, advice):
    (finding,) = explained(tmp_path, "".join(traceback_of(file, module)))
    assert advice in finding["fix"]


def test_the_tracebacks_of_two_builds_at_once(tmp_path):
    both = (traceback_of(f"{SITE}/{name}.py", f"no_{name}", f"{name}> ") for name in "ab")
    findings = explained(tmp_path, "".join(chain.from_iterable(zip(*both, strict=True))))
    assert [(f["soname"], f["cause"]) for f in findings] == [
        (f"no_{n}", f"{SITE}/{n}.py") for n in "ab"
    ]


def test_a_crash_names_the_library_of_its_native_stack():
    (finding,) = read((LOGS / "embedded-copy-interposes.log").read_bytes())
    assert finding["detail"].endswith("at infer/__init__.py:1, in libflows_framework.so.2")


def test_several_logs_with_a_package_set_give_each_file_and_its_maintainers(world, tmp_path):
    log = (LOGS / "runtime-deps-hook.log").read_text()
    for name in ("tensors", "solvers", "renamedSince"):
        file = tmp_path / f"python3Packages.{name}-x86_64-linux.log"
        file.write_text(log.replace("linetally", name))

    ran = world.cli("explain", tmp_path, "-f", world.pkgs, "--json")
    gone, solvers, tensors = ran.json["packages"]
    assert ran.status == 1
    assert ran.json["causes"][0]["packages"] == [p["target"] for p in (gone, solvers, tensors)]
    for package, team in ((solvers, "numerics-team"), (tensors, "cuda-team")):
        assert package["position"].startswith(f"{world.pkgs}/")
        assert [maintainer["github"] for maintainer in package["maintainers"]] == [team]
    assert (gone["position"], gone["maintainers"]) == (None, [])

    text = world.cli("explain", tmp_path, "-f", world.pkgs).stdout
    assert re.search(r"python3Packages\.solvers: .*\s+at\W+\S+\.nix:\d+ \(@numerics-team\)", text)
    assert re.search(r"python3Packages\.tensors: .*\s+at\W+\S+\.nix:\d+ \(@cuda-team\)", text)
