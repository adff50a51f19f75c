"""What one particular ld.so was built to do: Nix's and a distribution's differ."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import chain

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
        return (Shim.NIX_LD if "NIX_LD" in env else Shim.STUB) if is_as_on_nixos else None
    texts = b"" if is_loader(facts) else view.detail(interpreter, Detail.LOADER_SETTINGS)
    return next((shim for shim in Shim if shim.value.encode() in texts.split(b"\n")), None)


def starts_through_nix_ld(view: View, program: ElfFacts, env: Mapping[str, str]) -> bool:
    return shim_for(view, program, env) is Shim.NIX_LD


def behind_nix_ld(env: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """Return the loader that nix-ld starts, and the variables that it gives that."""
    folders = (env.get("LD_LIBRARY_PATH"), env.get("NIX_LD_LIBRARY_PATH", _NIX_LD_FOLDER))
    return env.get("NIX_LD", f"{_NIX_LD_FOLDER}/ld.so"), {
        **env,
        "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
    }


def system_of(view: View, interpreter: str) -> System | None:
    """None if there is no such loader."""
    facts, real = view.facts(interpreter), view.real_path(interpreter)
    if facts is None:
        return None
    if "musl" in os.path.basename(interpreter) or not is_loader(facts):
        raise UnreadableError(f"{interpreter} is not glibc's loader, the only one that is modelled")
    settings = os.fsdecode(view.detail(interpreter, Detail.LOADER_SETTINGS)).split("\n")
    folders = [s.rstrip("/") for s in settings if s.endswith("/") and re.search("/lib", s)]
    release = next((s for s in settings if s.startswith("release version")), None)
    glibc = tuple(map(int, re.findall(r"\d+", release))) if release else None
    lib = next((s for s in settings if re.fullmatch(r"lib(?:x?32|64)?(?:/.*-.*)?", s)), "lib")
    if StorePath.containing(real) is None:
        cache, preload = "/etc/ld.so.cache", "/etc/ld.so.preload"
        return System(facts.abi, interpreter, tuple(folders), cache, preload, lib, glibc)
    in_store = [os.path.dirname(real), *filter(StorePath.containing, folders)]
    defaults = tuple(dict.fromkeys(in_store))
    return System(facts.abi, interpreter, defaults, None, NIX_PRELOAD_FILE, lib, glibc, is_nix=True)


def loader_for_library(view: View, facts: ElfFacts, of_process: str | None = None) -> str | None:
    """A library names no loader: take its own glibc's, else the closure's, else this machine's."""
    usual = _USUAL_PATHS.get(facts.abi.machine, "")
    folders = chain(
        (facts.runpath or facts.rpath or "").split(":"), (f"{r}/lib" for r in view.roots)
    )
    name = os.path.basename(usual)
    beside = (f"{folder}/{name}" for folder in folders if folder.startswith("/"))
    own = None if facts.is_library else facts.interpreter  # libc names one, so that it can be run
    for candidate in chain([own], beside, [of_process, usual]):
        loader = view.facts(candidate) if candidate else None
        if candidate and loader and loader.abi == facts.abi and is_loader(loader):
            return candidate
    return None
