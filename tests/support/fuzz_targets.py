"""Each parser as a function of bytes, with sound inputs to start from. Only a refusal may escape."""

import io
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from closurescan.closure.elf import facts
from closurescan.closure.elf.anatomy import Anatomy, gpu_code
from closurescan.closure.elf.image import Abi, BytesSource
from closurescan.closure.elf.symbols import SymbolTable
from closurescan.closure.store.details import Detail, extract
from closurescan.closure.store.local_files import LocalFiles
from closurescan.closure.store.remote.nar import members
from closurescan.closure.store.remote.narinfo import parse_narinfo
from closurescan.closure.store.view import View
from closurescan.errors import FormatError
from closurescan.imports.graph import ImportGraph
from closurescan.imports.installation import Installation
from closurescan.imports.setup import PythonSetup
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import Launch
from closurescan.loader.launch.shell import read_shell_wrapper
from closurescan.loader.launch.wrappers import read_binary_wrapper
from closurescan.loader.process import Policy, Process
from closurescan.loader.replay import Replay
from closurescan.loader.search import Search
from closurescan.loader.system import System, parse_ld_cache
from closurescan.model.traces import Step, Verb
from closurescan.report import wording
from closurescan.scanner.diagnosis.explain import from_text_alone
from closurescan.scanner.diagnosis.fixes import with_fix
from closurescan.scanner.diagnosis.logs import read_errors
from closurescan.scanner.queries.build_flags import flags_of_log
from tests.support.compile import defining, library, using
from tests.support.fatbins import container, with_gpu_code
from tests.support.nars import nar

TESTS = Path(__file__).parents[1]
STORE_PATH = f"/nix/store/{'1' * 32}-name"
SHELL = """#!/bin/sh -e
here=$(dirname "$(readlink -f "$0")")
add() { export LD_LIBRARY_PATH="$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; }
for d in /a "$here/../lib"; do add $d; done
case "$V" in *:/a:*) ;; *) V=${V%:}/b ;; esac
if [ -z "${V-}" ] && ! [[ $V == a* ]]; then unset V; else cat <<END
text
END
fi
exec env A=`echo b` "${here}/.x-wrapped" --flag "$@" 2>/dev/null
"""
PYTHON = '''"""Text."""
import ctypes, importlib, os, sys
from contextlib import suppress
from . import (a, b as c)
NAMES = {"x": ("y", "z")}
class Gone(ImportError): pass
def load(name, *rest, mode=ctypes.RTLD_GLOBAL):
    path = os.path.join(os.path.dirname(__file__), f"lib{name}.so", "%s" % rest[0])
    return ctypes.CDLL(path + "{}".format(1), mode)
try:
    load("a".upper().split(".")[0], "b")
except (OSError, Gone) as error:
    if "x" in str(error) or sys.version_info[:2] >= (3, 8): raise
for name in [n for n in NAMES if n][::-1] * 2:
    with suppress(ImportError): importlib.import_module("." + name, __package__)
match sys.platform:
    case "linux" | "darwin": sys.path.insert(0, os.environ.get("A", "/b"))
'''


def nothing():
    return View(host=LocalFiles(lambda path: "/nonexistent"))


def elf(data):
    source = BytesSource(data)
    binary = facts.read_facts(source)
    assert facts.from_row(json.loads(json.dumps(facts.to_row(binary)))) == binary
    for detail in (detail for detail in Detail if detail.of_elf):
        with suppress(FormatError):
            found = extract(detail, source)
            if detail is Detail.SYMBOLS:
                table = SymbolTable.from_bytes(found)
                for reference in table.references[:20]:
                    table.defines(reference.name, reference.version)
                _ = (
                    table.tls_uses,
                    table.defined_names("e"),
                    table.needs,
                )
            if detail is Detail.ANATOMY:
                Anatomy.from_bytes(found)


def elf_seeds(folder):
    small = ("-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=4096,-z,norelro")
    for bits, style in (("64", "gnu"), ("32", "sysv")):
        flags = (*small, f"-m{bits}", f"-Wl,--hash-style={style}")
        base = library(folder / bits / "libbase.so", defining("f"), *flags, versions="V_1 { f; };")
        user = library(folder / bits / "user.so", using("f", "PyImport_Import"), *flags, base)
        yield from (base.read_bytes(), user.read_bytes())
    yield with_gpu_code(folder / "gpu.so", container("sm_70"), *small).read_bytes()


def gpu(data):
    with suppress(FormatError):
        gpu_code(BytesSource(data), 0, len(data))


def archive(data):
    with suppress(FormatError):
        for member in members(io.BytesIO(data), len(data)):
            assert not {"", ".", ".."} & set(member.path.split("/")) or not member.path
            if member.content:
                member.content.read(4)


def narinfo(data):
    with suppress(FormatError):
        parsed = parse_narinfo(data, "file:///cache")
        assert not parsed.is_signed_by([f"key-1:{'B' * 43}="])
        _ = parsed.is_named_by_its_content


def narinfo_seeds(folder):
    yield (
        f"StorePath: {STORE_PATH}\nURL: nar/a.nar.xz\nCompression: xz\nNarHash: sha256:{'0' * 52}\n"
        f"NarSize: 120\nReferences: {'2' * 32}-other\nDeriver: {'3' * 32}-name.drv\n"
        f"Sig: key-1:{'A' * 86}==\nCA: fixed:r:sha256:{'0' * 52}\n"
    ).encode()
    entries = {"a": {"type": "regular", "size": 1}, "b": {"type": "symlink", "target": "a"}}
    yield json.dumps({"root": {"type": "directory", "entries": entries}}).encode()


def wrapper(data):
    text, env = os.fsdecode(data), {"V": "/x:/y"}
    read_shell_wrapper(text, env, "/bin/wrapper", ["-a"], nothing())
    read_binary_wrapper(text, env, "/bin/wrapper", ["-a"])


def wrapper_seeds(folder):
    yield SHELL.encode()
    yield (TESTS / "sets/prefix-wrapper.txt").read_bytes().replace(b"@V", b"V")
    yield b"makeCWrapper '/a' \\\n --prefix 'V' ':' '/b' --set A b --add-flags '-c d' --argv0 e\n"


def log(data):
    half = len(data) // 2
    for finding in read_errors([data[:half], data[half:]]).errors[:2]:
        told = with_fix(from_text_alone(replace(finding, symbol=None)))  # spares a subprocess
        _ = wording.headline(told), wording.rows(told)
    flags_of_log(data.decode(errors="replace").splitlines())


def python(data):
    view, launch = nothing(), Launch("/python", Environment())
    setup = PythonSetup(view, launch, Installation((3, 11), ("/site",), (), (), ()))
    process = Process(Search(view, System(Abi(64, True, 62))), {}, Policy())
    with suppress(FormatError):
        ImportGraph(setup, Replay(process)).take([Step(Verb.RUN_COMMAND, os.fsdecode(data))])


TARGETS = {
    "elf": (elf, elf_seeds),
    "gpu": (gpu, lambda _: [container("sm_70", "compute_90a") + bytes(8) + container("sm_100f")]),
    "nar": (archive, lambda _: [nar({"a": b"text", "b": {"c": "../a", "d": {}}}), nar(b"")]),
    "narinfo": (narinfo, narinfo_seeds),
    "wrapper": (wrapper, wrapper_seeds),
    "log": (
        log,
        lambda _: [file.read_bytes()[-3000:] for file in sorted(TESTS.glob("data/logs/*.log"))],
    ),
    "python": (python, lambda _: [PYTHON.encode()]),
    "ld-cache": (
        parse_ld_cache,
        lambda _: [Path("/etc/ld.so.cache").read_bytes()[:20] + bytes(80)],
    ),
}
