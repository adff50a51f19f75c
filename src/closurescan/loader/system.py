"""What one particular ld.so was built to do: Nix's and a distribution's differ."""

import os
import re
from dataclasses import dataclass

from closurescan.elf.facts import ElfFacts
from closurescan.elf.image import EM_386, EM_AARCH64, EM_X86_64, Abi
from closurescan.errors import UnreadableError
from closurescan.model.paths import StorePath
from closurescan.runtimes.releases import LOADER_SONAME
from closurescan.store.details import Detail
from closurescan.store.view import View

NIX_PRELOAD_FILE = "/etc/ld-nix.so.preload"
REFUSES_EXECUTABLE_STACK = (2, 41)  # the first glibc whose dlopen does
_USUAL_PATHS = {
    EM_X86_64: "/lib64/ld-linux-x86-64.so.2",
    EM_AARCH64: "/lib/ld-linux-aarch64.so.1",
    EM_386: "/lib/ld-linux.so.2",
}


@dataclass(frozen=True)
class System:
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


def loader_for_library(view: View, facts: ElfFacts) -> str | None:
    """A library names no loader: take its own glibc's, else the closure's, else this machine's."""
    usual = _USUAL_PATHS.get(facts.abi.machine, "")
    folders = (facts.runpath or facts.rpath or "").split(":") + [f"{r}/lib" for r in view.roots]
    beside = [f"{f}/{os.path.basename(usual)}" for f in folders if f.startswith("/")]
    own = None if facts.is_library else facts.interpreter  # libc names one, so that it can be run
    for candidate in (own, *beside, usual):
        loader = view.facts(candidate) if candidate else None
        if candidate and loader and loader.abi == facts.abi and is_loader(loader):
            return candidate
    return None
