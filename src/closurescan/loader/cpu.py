"""The subfolders that the loader tries first, which depend on the processor."""

from functools import cache
from itertools import combinations

from closurescan.closure.elf.image import EM_386, EM_AARCH64, EM_X86_64, Abi

_X86_64_LEVELS = {
    "x86-64-v2": {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    "x86-64-v3": {"abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
    "x86-64-v4": {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"},
}
PLATFORMS = {EM_386: "i686", EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}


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


def platform(abi: Abi) -> str:
    """The value of $PLATFORM."""
    if abi.machine == EM_X86_64 and "GenuineIntel" in _features() and "x86-64-v3" in _levels():
        return "haswell"
    return PLATFORMS.get(abi.machine, "unknown")


@cache
def subfolders(abi: Abi, *, legacy: bool) -> tuple[str, ...]:
    """In the order of search. glibc 2.37 dropped the legacy ones."""
    is_x86_64 = abi.machine == EM_X86_64
    names = [f"glibc-hwcaps/{level}" for level in _levels()] if is_x86_64 else []
    if legacy:
        parts = ["tls", platform(abi)]
        if is_x86_64:
            has_avx512 = "GenuineIntel" in _features() and "x86-64-v4" in _levels()
            parts += ["avx512_1"] * has_avx512 + ["x86_64"]
        places = range(len(parts))
        subsets = [chosen for size in places for chosen in combinations(places, size + 1)]
        subsets.sort(key=lambda chosen: [place not in chosen for place in places])
        names += ["/".join(parts[place] for place in chosen) for chosen in subsets]
    return tuple(dict.fromkeys(names))
