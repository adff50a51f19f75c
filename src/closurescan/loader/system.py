"""What one particular ld.so was built to do, and where it looks. Nix's and a distribution's differ."""

import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, lru_cache
from itertools import compress, product

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.elf.image import EM_386, EM_AARCH64, EM_X86_64, Abi
from closurescan.closure.runtimes.releases import LOADER_SONAME
from closurescan.closure.store.details import Detail
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError
from closurescan.model.paths import StorePath

NIX_PRELOAD_FILE = "/etc/ld-nix.so.preload"
REFUSES_EXECUTABLE_STACK = (2, 41)  # the first glibc whose dlopen does
_NIX_LD_FOLDER = "/run/current-system/sw/share/nix-ld/lib"
_USUAL_PATHS = {
    EM_X86_64: "/lib64/ld-linux-x86-64.so.2",
    EM_AARCH64: "/lib/ld-linux-aarch64.so.1",
    EM_386: "/lib/ld-linux.so.2",
}
_X86_64_LEVELS = {
    "x86-64-v2": {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    "x86-64-v3": {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    "x86-64-v4": {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
}
PLATFORMS = {EM_386: "i686", EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}
_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_BYTES = 48
_ENTRY = struct.Struct("=4xII4xQ")


@dataclass(frozen=True)
class System:
    """The habits of one loader: where it looks, and what it preloads."""

    abi: Abi
    path: str | None = None
    default_folders: tuple[str, ...] = ()
    cache_file: str | None = None
    preload_file: str | None = None
    lib: str = "lib"  # the value of $LIB
    glibc: tuple[int, ...] | None = None
    is_nix: bool = False


def is_loader(facts: ElfFacts) -> bool:
    return re.fullmatch(LOADER_SONAME, facts.soname or "") is not None


class Shim(Enum):
    """What NixOS keeps at the generic loader's path."""

    STUB = "stub-ld"
    NIX_LD = "NIX_LD"


def shim_for(view: View, program: ElfFacts, env: Mapping[str, str]) -> Shim | None:
    interpreter = program.interpreter or ""
    facts = view.facts(interpreter)
    if facts is None:
        is_as_on_nixos = view.host.hides(interpreter) and interpreter in _USUAL_PATHS.values()
        if not is_as_on_nixos:
            return None
        return Shim.NIX_LD if "NIX_LD" in env else Shim.STUB
    if is_loader(facts):
        return None
    texts = view.detail(interpreter, Detail.LOADER_SETTINGS).split(b"\n")
    return next((shim for shim in Shim if shim.value.encode() in texts), None)


def starts_through_nix_ld(view: View, program: ElfFacts, env: Mapping[str, str]) -> bool:
    return shim_for(view, program, env) is Shim.NIX_LD


def behind_nix_ld(env: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """Return the loader that nix-ld starts, and the variables that it gives that."""
    folders = (env.get("LD_LIBRARY_PATH"), env.get("NIX_LD_LIBRARY_PATH", _NIX_LD_FOLDER))
    library_path = ":".join(filter(None, folders))
    return env.get("NIX_LD", f"{_NIX_LD_FOLDER}/ld.so"), {**env, "LD_LIBRARY_PATH": library_path}


def system_of(view: View, interpreter: str) -> System | None:
    """None if there is no such loader."""
    facts, real = view.facts(interpreter), view.real_path(interpreter)
    if facts is None:
        return None
    if "musl" in os.path.basename(interpreter) or not is_loader(facts):
        raise UnreadableError(f"{interpreter} is not glibc's loader, the only one that is modelled")
    settings = os.fsdecode(view.detail(interpreter, Detail.LOADER_SETTINGS)).split("\n")
    folders = [s.rstrip("/") for s in settings if s.endswith("/") and "/lib" in s]
    release = next((s for s in settings if s.startswith("release version")), "")
    glibc = tuple(map(int, re.findall(r"\d+", release))) or None
    lib = next((s for s in settings if re.fullmatch(r"lib(?:x?32|64)?(?:/.*-.*)?", s)), "lib")
    if StorePath.containing(real) is None:
        cache, preload = "/etc/ld.so.cache", "/etc/ld.so.preload"
        return System(facts.abi, interpreter, tuple(folders), cache, preload, lib, glibc)
    in_store = [os.path.dirname(real), *filter(StorePath.containing, folders)]
    defaults = tuple(dict.fromkeys(in_store))
    return System(facts.abi, interpreter, defaults, None, NIX_PRELOAD_FILE, lib, glibc, is_nix=True)


def loader_for_library(view: View, facts: ElfFacts, of_process: str | None) -> str | None:
    """A library names no loader: take its own glibc's, else the closure's, else this machine's."""
    usual = _USUAL_PATHS.get(facts.abi.machine, "")
    folders = facts.search_folders + [f"{root}/lib" for root in view.roots]
    name = os.path.basename(usual)
    candidates = [f"{folder}/{name}" for folder in folders if folder.startswith("/")]
    if facts.interpreter and not facts.is_library:  # libc names one, so that it can be run.
        candidates.insert(0, facts.interpreter)
    for candidate in filter(None, [*candidates, of_process, usual]):
        loader = view.facts(candidate)
        if loader and loader.abi == facts.abi and is_loader(loader):
            return candidate
    return None


@cache
def _features() -> frozenset[str]:
    """This machine's, or on another kind of machine those that every x86-64 in use has."""
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
            words = frozenset(file.read(16_384).partition("\n\n")[0].split())
    except OSError:
        words = frozenset()
    return words if "sse2" in words else frozenset(_X86_64_LEVELS["x86-64-v2"])


def _levels() -> list[str]:
    levels: list[str] = []
    for level, features in _X86_64_LEVELS.items():
        if not features <= _features():
            break
        levels.insert(0, level)
    return levels


def platform_name(abi: Abi) -> str:
    """The value of $PLATFORM."""
    if abi.machine == EM_X86_64 and "GenuineIntel" in _features() and "x86-64-v3" in _levels():
        return "haswell"
    return PLATFORMS.get(abi.machine, "unknown")


@cache
def processor_subfolders(abi: Abi, *, legacy: bool) -> tuple[str, ...]:
    """In the order of search. glibc 2.37 dropped the legacy ones."""
    names: list[str] = []
    parts = ["tls", platform_name(abi)]
    if abi.machine == EM_X86_64:
        names += (f"glibc-hwcaps/{level}" for level in _levels())
        if "GenuineIntel" in _features() and "x86-64-v4" in _levels():
            parts.append("avx512_1")
        parts.append("x86_64")
    if legacy:  # Every choice of the parts is tried, those with the earlier parts first.
        for chosen in product((True, False), repeat=len(parts)):
            names.append("/".join(compress(parts, chosen)))
    return tuple(dict.fromkeys(filter(None, names)))


@lru_cache(maxsize=4)
def parse_ld_cache(data: bytes) -> dict[str, list[str]]:
    """The candidate files for each name. The loader ignores a damaged cache, and so does this."""
    start = data.find(_MAGIC)  # An older format may come first.
    if start < 0 or len(data) < start + _HEADER_BYTES:
        return {}
    table = data[start:]

    def string(offset: int) -> str:
        return os.fsdecode(table[offset : offset + 4096].partition(b"\0")[0])

    (count,) = struct.unpack_from("=I", table, len(_MAGIC))
    entries = table[_HEADER_BYTES : _HEADER_BYTES + count * _ENTRY.size]
    if len(entries) < count * _ENTRY.size:
        return {}
    files: dict[str, list[str]] = {}
    for name, path, capabilities in _ENTRY.iter_unpack(entries):
        if not capabilities:  # The others are builds of the same library for newer processors.
            files.setdefault(string(name), []).append(string(path))
    return files
