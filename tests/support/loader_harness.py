"""Build tiny ELF scenarios, run them under the real glibc loader, record what happened.

Each variant of a scenario is a case with its own folder, OUTPUT/<scenario>.<variant>, and an
entry in OUTPUT/cases.json. Everything under "observed" comes from the run. The outcome written
beside a case is only a tripwire: the exit status is 1 if this machine's loader disagrees.

A run that maps any file from outside its folder, other than glibc's own, aborts the build.
Needs x86-64 Linux, glibc 2.34 or later, gcc with GNU ld, and patchelf.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import signal
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

OK = "ok"
VERSION = "missing-version"
LIBRARY = "missing-library"
SYMBOL = "missing-symbol"
BAD_FILE = "bad-file"  # The loader found a file and refused it.
CRASH = "loader-crash"  # The loader died of a signal or of one of its own assertions.

LOADER = "/lib64/ld-linux-x86-64.so.2"
GLIBC_FILES = {"libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2"}
CXX = "libstdc++.so.6"
DEP = "libcs_dep.so"
OLD_VERSIONS = "GLIBCXX_3.4 { rt_base; }; GLIBCXX_3.4.29 { rt_old; } GLIBCXX_3.4;"
NEW_VERSIONS = OLD_VERSIONS + " GLIBCXX_3.4.30 { rt_new; } GLIBCXX_3.4.29;"
NOW, LAZY = ("RTLD_NOW", "RTLD_LOCAL"), ("RTLD_LAZY", "RTLD_LOCAL")
GLOBAL = ("RTLD_NOW", "RTLD_GLOBAL")
BIND_NOW = "-Wl,-z,now"

# The main() of every program. Its arguments are triples: file, dlopen mode, optional (0/1).
MAIN_C = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
extern int payload(void) __attribute__((weak, visibility("hidden")));
static int show(struct dl_phdr_info *info, size_t size, void *data) {
    printf("MAPPED %s\n", info->dlpi_name);
    return 0;
}
int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("STARTED");
    for (int i = 1; i + 2 < argc; i += 3) {
        void *handle = dlopen(argv[i], atoi(argv[i + 1]));
        printf("DLOPEN %s\n", handle ? "ok" : dlerror());
        if (!handle && !atoi(argv[i + 2])) return 1;
    }
    puts("CALLING");
    if (payload) payload();
    dl_iterate_phdr(show, NULL);
    return 0;
}
"""


# ---------------------------------------------------------------- describing a case


@dataclass(frozen=True)
class Dlopen:
    """One dlopen(). The default flags are CPython's; optional means try/except."""

    file: Path | str
    flags: tuple[str, ...] = NOW
    optional: bool = False

    def argv(self) -> list[str]:
        mode = sum(getattr(os, flag) for flag in self.flags)
        return [str(self.file), str(mode), str(int(self.optional))]


@dataclass(frozen=True)
class Run:
    """How to start a case. The working directory defaults to the case's folder."""

    program: Path
    dlopens: Sequence[Dlopen] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: Path | None = None


@dataclass(frozen=True)
class Case:
    scenario: str
    variant: str
    expected: str
    rule: str
    build: Scenario


Scenario = Callable[["Box"], Run]
CASES: list[Case] = []


def case(variant: str, expected: str, rule: str) -> Callable[[Scenario], Scenario]:
    """Register one variant of the decorated scenario."""

    def register(build: Scenario) -> Scenario:
        # Stacked decorators run bottom-up; insert so that the list keeps reading order.
        position = sum(known.build is not build for known in CASES)
        name = build.__name__.replace("_", "-")
        CASES.insert(position, Case(name, variant, expected, rule, build))
        return build

    return register


# ---------------------------------------------------------------- building ELF files


def tool(*argv: str | Path, stdin: str = "") -> str:
    """Run a build tool in a clean environment and return what it printed."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    done = subprocess.run(argv, input=stdin, env=env, text=True, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, argv))}\n{done.stderr}")
    return done.stdout


def loader_setting(name: str) -> str:
    """Return one string from `ld.so --list-diagnostics`, such as the value of $LIB."""
    settings = dict(line.split("=", 1) for line in tool(LOADER, "--list-diagnostics").splitlines())
    return settings[name].strip('"')


def c_source(defines: str, uses: str, entry: str = "never_called") -> str:
    """C text defining and calling space-separated functions; "?name" is a weak reference."""
    lines = [f"int {name}(void) {{ return 1; }}" for name in defines.split()]
    calls = ["0"]
    for use in uses.split():
        name = use.lstrip("?")
        lines.append(f"int {name}(void){' __attribute__((weak))' if use != name else ''};")
        calls.append(f"{name}()")
    lines.append('__attribute__((visibility("hidden")))')
    lines.append(f"int {entry}(void) {{ return {' + '.join(calls)}; }}\n")
    return "\n".join(lines)


def search_path(*entries: Path | str) -> str:
    """Join a search path. A Path stands for the directory holding that file."""
    return ":".join(str(e.parent) if isinstance(e, Path) else e for e in entries)


def runpath(*entries: Path | str) -> str:
    return f"-Wl,--enable-new-dtags,-rpath={search_path(*entries)}"


def rpath(*entries: Path | str) -> str:
    return f"-Wl,--disable-new-dtags,-rpath={search_path(*entries)}"


@dataclass(frozen=True)
class Box:
    """Builds one case's files. Link arguments are libraries (DT_NEEDED, in order) or flags."""

    root: Path
    variant: str
    scratch: Path
    objects: dict[tuple[str, bool], Path]  # Compiled once, shared by all cases.

    def path(self, relative: str) -> Path:
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def symlink(self, relative: str, target: Path) -> Path:
        link = self.path(relative)
        link.symlink_to(target)
        return link

    def compiled(self, source: str, m32: bool = False) -> Path:
        if (source, m32) not in self.objects:
            out = self.scratch / f"{len(self.objects)}.o"
            bits = "-m32" if m32 else "-m64"
            tool("gcc", bits, "-fPIC", "-fno-builtin", "-c", "-xc", "-", "-o", out, stdin=source)
            self.objects[source, m32] = out
        return self.objects[source, m32]

    def link(self, out: Path, *args: Path | str) -> Path:
        fixed = "-Wl,--no-as-needed,--allow-shlib-undefined,-z,lazy"
        tool("gcc", "-s", "-fno-use-linker-plugin", fixed, "-o", out, *args)
        return out

    def lib(
        self,
        pkg: str | None,
        *link: Path | str,
        name: str = "",
        soname: str | None = None,
        defines: str = "",
        uses: str = "",
        versions: str = "",
        code: str = "",
    ) -> Path:
        """Build <pkg>/lib/<name>; with pkg None, a link-time stub outside the case folder."""
        name = name or f"libcs_{pkg}.so"
        soname = name if soname is None else soname
        flags = [f"-Wl,-soname,{soname}"] if soname else []
        if versions:
            script = self.scratch / "versions.map"
            script.write_text(versions)
            flags.append(f"-Wl,--version-script={script}")
        if pkg is None:
            out = Path(tempfile.mkdtemp(dir=self.scratch)) / name
        else:
            out = self.path(f"{pkg}/lib/{name}")
        obj = self.compiled(c_source(defines, uses) + code, m32="-m32" in link)
        return self.link(out, "-shared", "-nostdlib", obj, *flags, *link)

    def ext(self, pkg: str, *link: Path | str, uses: str = "", defines: str = "") -> Path:
        """Build something shaped like a Python extension: no soname, opened by path."""
        return self.lib(pkg, *link, name=f"{pkg}.so", soname="", uses=uses, defines=defines)

    def program(
        self,
        *link: Path | str,
        pkg: str = "app",
        defines: str = "",
        uses: str = "",
        calls: bool = False,
    ) -> Path:
        """Build <pkg>/bin/<pkg>. It calls the functions it uses only if `calls` is set."""
        body = self.compiled(c_source(defines, uses, "payload" if calls else "never_called"))
        return self.link(self.path(f"{pkg}/bin/{pkg}"), self.compiled(MAIN_C), body, *link)

    def old(self, *link: str, pkg: str = "gcc-old") -> Path:
        """The stand-in C++ runtime that stops at GLIBCXX_3.4.29."""
        return self.lib(pkg, *link, name=CXX, defines="rt_base rt_old", versions=OLD_VERSIONS)

    def new(self, *link: str, pkg: str | None = "gcc-new") -> Path:
        """The stand-in C++ runtime that adds rt_new@GLIBCXX_3.4.30."""
        symbols = "rt_base rt_old rt_new"
        return self.lib(pkg, *link, name=CXX, defines=symbols, versions=NEW_VERSIONS)

    def new_program(self, *link: Path | str, uses: str = "rt_new") -> Path:
        """A program linked against the new runtime, wherever it ends up looking for one."""
        return self.program(self.new(pkg=None), *link, uses=uses)

    def user(self, pkg: str, runtime: Path, uses: str) -> Path:
        """An extension with a correct RUNPATH to the runtime it was linked against."""
        return self.ext(pkg, runtime, runpath(runtime), uses=uses)

    def imports(self, *files: Path | Dlopen) -> Run:
        """A program with no dependencies of its own that opens the files in order."""
        return Run(self.program(), [f if isinstance(f, Dlopen) else Dlopen(f) for f in files])


def with_paths(*libraries: Path) -> list[Path | str]:
    """Link arguments: need these libraries and carry a RUNPATH to them."""
    return [*libraries, runpath(*libraries)]


# ---------------------------------------------------------------- editing ELF64 files

SHT_DYNAMIC, SHT_GNU_VERNEED = 6, 0x6FFFFFFE
DT_SONAME, DT_RPATH = 14, 15
E_MACHINE, E_SHOFF, E_SHNUM = 0x12, 0x28, 0x3C
EM_AARCH64, VER_FLG_WEAK = 183, 2


def poke(path: Path, offset: int, layout: str, *values: int) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(struct.pack(layout, *values))


def section_entries(path: Path, wanted: int) -> Iterator[tuple[int, bytes]]:
    """Yield (file offset, bytes) for each 16-byte record in sections of one type."""
    data = path.read_bytes()
    (table,) = struct.unpack_from("<Q", data, E_SHOFF)
    (count,) = struct.unpack_from("<H", data, E_SHNUM)
    for index in range(count):
        kind, start, size = struct.unpack_from("<4xI16xQQ", data, table + 64 * index)
        if kind == wanted:
            yield from ((at, data[at : at + 16]) for at in range(start, start + size, 16))


def turn_soname_into_rpath(path: Path) -> None:
    """GNU ld will not emit RPATH next to RUNPATH, so relabel another string tag."""
    for offset, entry in section_entries(path, SHT_DYNAMIC):
        if struct.unpack_from("<q", entry)[0] == DT_SONAME:
            poke(path, offset, "<q", DT_RPATH)


def weaken_version_needs(path: Path) -> None:
    """Mark every need weak, in a file that needs versions from just one library."""
    for offset, _ in list(section_entries(path, SHT_GNU_VERNEED))[1:]:
        poke(path, offset + 4, "<H", VER_FLG_WEAK)


def drop_section_headers(path: Path) -> None:
    (table,) = struct.unpack_from("<Q", path.read_bytes(), E_SHOFF)
    os.truncate(path, table)
    poke(path, E_SHOFF, "<Q", 0)
    poke(path, E_SHNUM, "<HH", 0, 0)


# ---------------------------------------------------------------- observing the loader


@dataclass
class JobResult:
    """A verdict. Files are real paths; the loader names a provider only for versions."""

    outcome: str
    version: str | None = None
    soname: str | None = None
    symbol: str | None = None
    requirer: str | None = None
    provider: str | None = None
    message: str | None = None


@dataclass
class Load:
    """One request that no loaded name could answer, from the LD_DEBUG trace."""

    name: str
    requested_by: str
    path: str | None = None  # As the loader spelled it; None if nothing was accepted.
    via: str = "direct"
    same_inode: bool = False
    rolled_back: bool = False


REFUSALS = (
    "invalid ELF header|file too short|cannot read file data|cannot dynamically load"
    "|shared object cannot be dlopen"
)
MESSAGES = [
    (
        VERSION,
        r"(?P<provider>\S+): version `(?P<version>\S+)' not found \(required by (?P<by>.+)\)",
    ),
    (SYMBOL, r"(?P<by>\S+): undefined symbol: (?P<symbol>\w+)(, version (?P<version>\S+))?"),
    (LIBRARY, r"(?P<soname>\S+): (cannot open shared object file|wrong ELF class)"),
    (BAD_FILE, rf"(?P<provider>\S+): ({REFUSALS})"),
    (CRASH, r"Inconsistency detected by ld\.so"),
]


def real(path: str | None, cwd: Path) -> str | None:
    return None if path is None else os.path.realpath(cwd / path)


def parse_trace(trace: str, cwd: Path) -> list[Load]:
    """Turn LD_DEBUG=libs,files output into the ordered list of load requests."""
    loads: list[Load] = []
    tried, via = "", "direct"
    for line in trace.splitlines():
        if found := re.search(r"file=(\S+) \[0\];  (?:needed|dynamically loaded) by (\S+)", line):
            loads.append(Load(found[1], found[2]))
            tried, via = found[1], "direct"
        elif found := re.search(r"search (cache)=|search path=.*\((\w+)", line):
            via = found[1] or found[2]
        elif found := re.search(r"trying file=(\S+)", line):
            tried = found[1]
            # The trace is silent when a candidate turns out to be an inode already mapped.
            live = [cwd / load.path for load in loads if load.path and not load.rolled_back]
            if (cwd / tried).exists() and any((cwd / tried).samefile(path) for path in live):
                loads[-1].path, loads[-1].via, loads[-1].same_inode = tried, via, True
        elif "generating link map" in line:
            loads[-1].path, loads[-1].via = tried, via
        elif found := re.search(r"file=(\S+) \[0\];  destroying link map", line):
            for load in loads:
                load.rolled_back |= load.path == found[1]
    return loads


def classify(message: str, loads: list[Load], cwd: Path) -> JobResult:
    """Read one loader message. An unknown message is an error, never a guess."""
    for kind, pattern in MESSAGES:
        if not (found := re.search(pattern, message)):
            continue
        part = found.groupdict().get
        soname, requirer, provider = part("soname"), part("by"), real(part("provider"), cwd)
        if kind == LIBRARY:  # The message does not say who asked; the trace does.
            requirer = [load.requested_by for load in loads if load.name == soname][-1]
        elif kind == BAD_FILE:
            soname, requirer = loads[-1].name, loads[-1].requested_by
        elif kind == VERSION:
            soname = CXX  # The only library whose versions go missing in these scenarios.
        requirer = real(requirer, cwd)
        return JobResult(kind, part("version"), soname, part("symbol"), requirer, provider, message)
    raise RuntimeError(f"unrecognised loader message: {message!r}")


def observe(run: Run, box: Box) -> dict[str, object]:
    """Run a case plainly for the verdict, and again under LD_DEBUG for the resolutions."""
    cwd = run.cwd or box.root
    argv = [str(run.program), *(arg for step in run.dlopens for arg in step.argv())]

    def start(env: dict[str, str]) -> tuple[int, list[str], list[str]]:
        done = subprocess.run(
            argv, env=env, cwd=cwd, text=True, capture_output=True, timeout=10, check=False
        )
        return done.returncode, done.stdout.splitlines(), done.stderr.splitlines()

    status, stdout, stderr = plain = start(run.env)
    log = Path(tempfile.mkdtemp(dir=box.scratch))
    if start(run.env | {"LD_DEBUG": "libs,files", "LD_DEBUG_OUTPUT": f"{log}/trace"}) != plain:
        raise RuntimeError(f"{box.root.name}: tracing changed the result")
    loads = parse_trace(next(log.iterdir()).read_text(), cwd)

    def printed(prefix: str) -> list[str]:
        return [line.removeprefix(prefix) for line in stdout if line.startswith(prefix)]

    steps = [JobResult(OK) if m == "ok" else classify(m, loads, cwd) for m in printed("DLOPEN ")]
    if status == 0:
        verdict = JobResult(OK)
    elif status < 0:
        verdict = JobResult(CRASH, message=signal.Signals(-status).name)
    elif status == 1 and steps:
        verdict = steps[-1]
    else:
        verdict = classify(stderr[-1], loads, cwd)
    phase = "call" if "CALLING" in stdout else "dlopen" if "STARTED" in stdout else "startup"

    for load in loads:
        file = Path(os.path.realpath(cwd / load.path)) if load.path else box.root
        if not file.is_relative_to(box.root) and file.name not in GLIBC_FILES:
            raise RuntimeError(f"{box.root.name}: host library {file} leaked into the case")
    if status == 0:  # Check the trace parser against the program's own dl_iterate_phdr().
        traced = {x.path for x in loads if x.path and not x.rolled_back and not x.same_inode}
        mapped = set(printed("MAPPED ")) - {"", "linux-vdso.so.1", LOADER}
        if {real(path, cwd) for path in traced} != {real(path, cwd) for path in mapped}:
            raise RuntimeError(f"{box.root.name}: traced {traced} but mapped {mapped}")

    return asdict(verdict) | {
        "phase": phase if status else None,
        "exit_status": status,
        "stderr": stderr,
        "dlopen_results": [asdict(step) for step in steps],
        "resolved": {load.name: real(load.path, cwd) for load in loads},
        "loads": [asdict(load) for load in loads],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description="Record what the real dynamic loader does.")
    parser.add_argument("output", type=Path, help="a new or empty directory")
    output: Path = parser.parse_args().output.resolve()
    if not re.fullmatch(r"[\w/.+-]+", str(output), re.ASCII):
        parser.error("the output path may hold only letters, digits and _ / . + -")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        parser.error(f"{output} is not an empty directory")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # One case dies of SIGBUS on purpose.

    records: list[dict[str, object]] = []
    objects: dict[tuple[str, bool], Path] = {}
    disagreements = 0
    with tempfile.TemporaryDirectory() as scratch:
        for item in CASES:
            name = f"{item.scenario}.{item.variant}"
            box = Box(output / name, item.variant, Path(scratch), objects)
            run = item.build(box)
            observed = observe(run, box)
            if observed["outcome"] != item.expected:
                disagreements += 1
                print(f"{name}: expected {item.expected}, observed {observed['outcome']}")
            records.append(
                {
                    "name": name,
                    "scenario": item.scenario,
                    "rule": item.rule,
                    "folder": box.root,
                    "program": run.program,
                    "cwd": run.cwd or box.root,
                    "env": run.env,
                    "dlopens": [asdict(step) for step in run.dlopens],
                    "observed": observed,
                }
            )

    settings = ("dl_dst_lib", "dl_platform", "dl_hwcaps_subdirs", "version.version")
    document = {"loader": {key: loader_setting(key) for key in settings}, "cases": records}
    (output / "cases.json").write_text(json.dumps(document, indent=1, default=str) + "\n")
    scenarios = len({item.scenario for item in CASES})
    print(f"{scenarios} scenarios, {len(records)} cases, {disagreements} unexpected")
    return 1 if disagreements else 0
