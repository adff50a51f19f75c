"""Symbol versions as the releases that brought them."""

import re
from collections.abc import Collection, Iterable

from closurescan.model.paths import name_of

CXX_RUNTIME = "libstdc++.so.6"
IOSTREAM_INIT = "_ZNSt8ios_base4InitC1Ev"  # Any file with libstdc++'s iostreams has this.
LOADER_SONAME = r"ld(?:64|-linux[\w-]*)?\.so\.\d"  # a pattern

# The first GCC release with each version, from libstdc++'s ABI manual.
_GLIBCXX = {
    9: "4.2", 10: "4.3", 11: "4.4", 12: "4.4.1", 13: "4.4.2", 14: "4.5", 15: "4.6", 16: "4.6.1",
    17: "4.7", 18: "4.8", 19: "4.8.3", 20: "4.9", 21: "5", 22: "6", 23: "7", 24: "7.2", 25: "8",
    26: "9", 27: "9.2", 28: "9.3", 29: "11", 30: "12", 31: "13", 32: "13.2", 33: "14", 34: "15",
    35: "16", 36: "16.2",
}  # fmt: skip
_CXXABI = {
    2: "4.3", 3: "4.4", 4: "4.5", 5: "4.6", 6: "4.7", 7: "4.8", 8: "4.9", 9: "5", 10: "6", 11: "7",
    12: "9", 13: "11", 14: "13", 15: "14", 16: "15", 17: "16",
}  # fmt: skip
_GOMP = {
    "2.0": "4.4", "3.0": "4.7", "4.0": "4.9", "4.0.1": "5", "4.5": "6", "5.0": "9", "5.0.1": "11",
    "5.1": "12", "5.1.1": "13",
}  # fmt: skip
_RELEASES = {
    **{f"GLIBCXX_3.4.{minor}": f"GCC {gcc}" for minor, gcc in _GLIBCXX.items()},
    **{f"CXXABI_1.3.{minor}": f"GCC {gcc}" for minor, gcc in _CXXABI.items()},
    **{f"GOMP_{number}": f"GCC {gcc}" for number, gcc in _GOMP.items()},
    "GLIBC_ABI_DT_RELR": "glibc 2.36",
    # These came to the branch of 2.42 after its release, and so to nixpkgs' 2.42.
    "GLIBC_ABI_GNU2_TLS": "glibc 2.42",
    "GLIBC_ABI_GNU_TLS": "glibc 2.42",
    "GLIBC_ABI_DT_X86_64_PLT": "glibc 2.42",
}
# A file that uses one of these symbols needs this version once it is compiled by a GCC that has it.
_CERTAIN_NEEDS = {
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE": "GLIBCXX_3.4.30",
    IOSTREAM_INIT: "GLIBCXX_3.4.32",  # <iostream> now refers to ios_base_library_init.
}
_NUMBERED = re.compile(r"(?P<family>.*?)_(?P<number>\d{1,9}(?:\.\d{1,9})*)")
_SONAMES = {
    "GLIBCXX": CXX_RUNTIME,
    "CXXABI": CXX_RUNTIME,
    "GCC": "libgcc_s.so.1",
    "GLIBC": "libc.so.6",
    "GOMP": "libgomp.so.1",
    "OMP": "libgomp.so.1",
}


def split_version(version: str) -> tuple[str, tuple[int, ...]]:
    """`GLIBCXX_3.4.30` as its family and its number, which is empty for a plain name."""
    found = _NUMBERED.fullmatch(version)
    if found is None:
        return version, ()
    return found["family"], tuple(map(int, found["number"].split(".")))


def release_of(version: str | None) -> str | None:
    """`GCC 12` for `GLIBCXX_3.4.30`."""
    if version is None:
        return None
    if version in _RELEASES:
        return _RELEASES[version]
    family, number = split_version(version)
    if family == "GLIBC" and number:
        return "glibc " + ".".join(map(str, number))
    if family in ("GCC", "GFORTRAN") and number >= (3,):
        if number >= (5,):  # Since then, the first number alone names a release.
            number = number[:1]
        return "GCC " + ".".join(map(str, number))
    return None


def gcc_series(version: tuple[int, ...]) -> tuple[int, ...]:
    """The first release of the same major version whose libstdc++ has the same symbol versions."""
    starts = [tuple(map(int, release.split("."))) for release in _GLIBCXX.values()]
    if version[0] > max(starts)[0]:
        return version[:2]  # It is newer than the table, so any minor release may add some.
    return max([version[:1], *(start for start in starts if start <= version)])


def newest(versions: Iterable[str], family: str | None = None) -> str | None:
    """The highest version of a family; by default, of the family that has the most."""
    families: dict[str, list[tuple[tuple[int, ...], str]]] = {}
    for version in sorted(versions, reverse=True):
        name, number = split_version(version)
        if number:
            families.setdefault(name, []).append((number, version))
    if family is None and "GLIBCXX" in families:
        family = "GLIBCXX"
    elif family is None:
        family = max(families, key=lambda name: len(families[name]), default=None)
    return max(families[family])[1] if family in families else None


def greatest_need(versions: Collection[str]) -> str | None:
    """Of the versions that are needed of one library, the one that came with its latest release."""

    def age(version: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", release_of(version) or "")))

    usual = newest(versions)
    return max([usual, *sorted(versions)], key=age) if usual else None


def newest_of_each_family(versions: Collection[str]) -> list[str]:
    families = sorted({split_version(version)[0] for version in versions}, reverse=True)
    return [newest(versions, family) or family for family in families]


def release_of_copy(path: str, versions: Iterable[str]) -> str | None:
    """Content dates libstdc++ and glibc. Most other runtimes gain versions too seldom for that."""
    version = newest(versions)
    by_name = release_in_name(name_of(path))
    if version is None or split_version(version)[0] not in ("GLIBCXX", "GLIBC"):
        return by_name
    if version == "GLIBCXX_3.4.28" and by_name == "GCC 10":
        return by_name  # It added no version to those of GCC 9.3.
    return major_release(release_of(version))


def major_release(release: str | None) -> str | None:
    """Say `GCC 13` for `GCC 13.2`: versions date a runtime only to the last release that added one."""
    if release is None:
        return None
    return re.sub(r"\AGCC ([5-9]|\d\d)\.\d+\Z", r"GCC \1", release)


def release_in_name(store_name: str) -> str | None:
    """`GCC 11` for `gcc-11.3.0-lib`: all there is to go by where the file cannot be read."""
    if found := re.match(r"(?:x?gcc|gfortran)-(\d+)\.", store_name):
        return f"GCC {found[1]}"
    if found := re.match(r"glibc-(\d+\.\d+)", store_name):
        return f"glibc {found[1]}"
    return None


def soname_of(version: str) -> str | None:
    """Name the library that a version is of. Some libraries name theirs after their soname."""
    if re.search(r"\.so(?:\.\d+)*\Z", version):
        return version
    return _SONAMES.get(version.partition("_")[0])


def is_musl(soname: str) -> bool:
    return re.fullmatch(r"libc\.so|(?:libc\.|ld-)musl-[\w-]+\.so\.1", soname) is not None


def library_name(soname: str) -> str:
    """Return what all releases of a library share: `libLLVM` for `libLLVM-15.so.1`."""
    return re.sub(r"(?:-[\d.]+)?\.so(?:\.[\w.]*)?\Z", "", soname.rpartition("/")[2])


def release_stem(soname: str) -> str:
    """Drop every number, so that `libQt5Core.so.5` and `libQt6Core.so.6` are alike.

    The hash by which a wheel tells its own copy of a library apart is no such number.
    """
    name = soname.partition(".so")[0]
    if re.search(r"-[0-9a-f]{8}\b", name):
        return name
    return re.sub(r"[-_.]*\d+", "", name)


def gcc_of(version: str) -> tuple[int, ...]:
    """Return the GCC release that brought a symbol version; empty if it is old or not GCC's."""
    release = release_of(version) or ""
    return tuple(map(int, release[4:].split("."))) if release.startswith("GCC ") else ()


def cxx_versions(gcc: tuple[int, ...]) -> list[str]:
    """List the versions that a release's libstdc++ defines, as far back as the tables go."""
    return [v for v in _RELEASES if soname_of(v) == CXX_RUNTIME and gcc_of(v) <= gcc]


def is_in_tables(gcc: tuple[int, ...]) -> bool:
    return gcc[:1] <= max(map(gcc_of, _RELEASES))[:1]


def versions_added(earlier: tuple[int, ...], later: tuple[int, ...]) -> list[str]:
    """List what a file may come to need when it moves to a newer GCC."""
    return [version for version in cxx_versions(later) if gcc_of(version) > earlier]


def certainly_needed(added: Collection[str], symbols: Collection[str]) -> list[str]:
    """List what it will come to need, given the symbols that its earlier binary uses."""
    return [
        version
        for symbol, version in _CERTAIN_NEEDS.items()
        if symbol in symbols and version in added
    ]
