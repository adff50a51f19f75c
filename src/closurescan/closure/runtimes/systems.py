"""What machines supply: their drivers, their everyday programs, and each distribution's runtimes."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from closurescan.closure.runtimes.releases import CXX_RUNTIME, LOADER_SONAME, newest, split_version

CUDA_DRIVER = "libcuda.so.1"
DRIVER_FOLDER = "/run/opengl-driver"  # where NixOS has them
_DRIVER_LIBRARY = re.compile(r"lib(?:cuda|cudadebugger|nvcuvid|nvoptix|nvidia-[\w-]+)\.so[.\d]*")
_DRIVER_SYMBOL = re.compile(r"_*(?:cu(?:[A-Z]|dbg|vid)|[Nn][Vv]|optix|rt[A-Z])")
EVERYDAY_PROGRAMS = frozenset(
    """awk bash cat cut env find getconf grep head hostname id ls lscpu nproc ps sed sh tr uname
    which whoami""".split()  # noqa: SIM905
)
LIBC = "libc.so.6"
_PART_OF_GLIBC = re.compile(
    rf"lib(?:c|m|mvec|dl|rt|pthread|util|resolv|anl)\.so\.\d|libnsl\.so\.1|{LOADER_SONAME}"
)


def is_driver_library(soname: str) -> bool:
    return _DRIVER_LIBRARY.fullmatch(soname) is not None


def is_driver_symbol(name: str) -> bool:
    return _DRIVER_SYMBOL.match(name) is not None


@dataclass(frozen=True)
class KnownSystem:
    """A distribution or a manylinux policy, with the versions that it provides."""

    name: str
    aliases: tuple[str, ...]
    versions: dict[str, list[str]]  # by architecture: the newest of each family, and plain names

    @property
    def family(self) -> str:
        return re.split("[-_]", self.name)[0].replace("centos", "rhel")

    def defines(self, architecture: str, version: str) -> bool:
        family, number = split_version(version)
        ceiling = newest(self.versions[architecture], family)
        if number and ceiling:
            return number <= split_version(ceiling)[1]
        return version in self.versions[architecture]


@cache
def known_systems() -> tuple[KnownSystem, ...]:
    table = tomllib.loads(files(__package__).joinpath("systems.toml").read_text("utf-8"))
    return tuple(
        KnownSystem(
            name,
            tuple(entry.pop("aliases", ())),
            {architecture: words.split() for architecture, words in entry.items()},
        )
        for name, entry in table.items()
    )


def system_named(name: str) -> KnownSystem | None:
    return next((s for s in known_systems() if name in (s.name, *s.aliases)), None)


def is_part_of_glibc(soname: str) -> bool:
    return _PART_OF_GLIBC.fullmatch(soname) is not None


def is_base_runtime(soname: str) -> bool:
    """One that every system has, in some version."""
    return soname in (CXX_RUNTIME, "libgcc_s.so.1") or is_part_of_glibc(soname)
