"""Compares what a target needs of a host with what a host has."""

from collections.abc import Iterator
from contextlib import suppress

from closurescan.closure.runtimes.releases import CXX_RUNTIME, is_musl, release_of, split_version
from closurescan.closure.runtimes.systems import is_base_runtime, is_part_of_glibc, known_systems
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError
from closurescan.model.answers import Floor
from closurescan.model.findings import DescribedFailure, Finding, Verdict
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import Kind
from closurescan.model.paths import owner_of
from closurescan.scanner.diagnosis.findings import symbols_behind
from closurescan.scanner.queries.portability.hosts import HostSystem, NamedSystem
from closurescan.scanner.queries.portability.shipment import HostNeed

_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI", "GCC")
_PRIVATE = "GLIBC_PRIVATE"


def unmet(view: View, need: HostNeed, host: HostSystem) -> Iterator[Finding]:
    """Yield what the host lacks, or raise UnreadableError where that is not known."""
    if host.architecture not in (None, need.abi.architecture):
        yield shortfall(Kind.BAD_FILE, need.file, f"build it for {host.architecture}")
        return
    present = host.has(need.abi, need.soname)
    if present:
        for version in need.versions:
            if not host.defines(need.abi, need.soname, version):
                yield _too_new(view, need, version, host)
    elif present is False:
        yield missing_library(need.file, need.soname, f"install {need.soname} there")
    elif is_musl(need.soname):
        yield missing_library(need.file, need.soname, "build it for glibc, not musl")


def missing_library(file: str, soname: str, fix: str) -> Finding:
    return shortfall(Kind.MISSING_LIBRARY, file, fix, soname)


def shortfall(
    kind: Kind, file: str, fix: str, soname: str | None = None, version: str | None = None
) -> Finding:
    failure = DescribedFailure(kind, soname, version, required_by=file, victim=owner_of(file))
    return with_fingerprint(Finding(failure, fix=fix))


def _too_new(view: View, need: HostNeed, version: str, host: HostSystem) -> Finding:
    symbols = symbols_behind(view, need.file, version, None)
    finding = shortfall(
        Kind.MISSING_VERSION, need.file, _fix(need.soname, version), need.soname, version
    ).with_failure(
        symbol=next(iter(symbols), None),
        symbols=symbols,
        provider=host.path_of(need.abi, need.soname),
        needs_release=release_of(version),
        gets_release=release_of(host.newest(need.abi, split_version(version)[0])),
    )
    return finding.replace(severity=Verdict.AT_RISK) if version == _PRIVATE else finding


def _fix(soname: str, version: str) -> str:
    if version == _PRIVATE:
        return "use glibc's public interface: its private one changes from build to build"
    if is_part_of_glibc(soname):
        return "build it against an older glibc, or ship the closure with its loader (nix bundle)"
    static = {CXX_RUNTIME: "-static-libstdc++", "libgcc_s.so.1": "-static-libgcc"}.get(soname)
    if static is None:
        return f"build it against an older {soname}, or bundle that on an $ORIGIN RUNPATH"
    return f"build it with an older GCC, link it with {static}, or bundle {soname}"


def floors(needs: list[HostNeed], host: HostSystem | None) -> Iterator[Floor]:
    """Yield the newest version of each family that is needed of the base runtimes."""
    by_family: dict[str, list[tuple[str, HostNeed]]] = {}
    for need in needs:
        if is_base_runtime(need.soname):
            for version in need.versions:
                by_family.setdefault(split_version(version)[0], []).append((version, need))
    markers = sorted(family for family in by_family if family.startswith("GLIBC_ABI_"))
    for family in (*_FAMILIES, *markers):
        if family not in by_family:
            continue
        version, need = max(by_family[family], key=lambda pair: split_version(pair[0]))
        has = None
        if host:
            with suppress(UnreadableError):
                has = host.newest(need.abi, family)
        yield Floor(family, version, release_of(version), need.file, has)


def oldest_systems(needs: list[HostNeed]) -> tuple[str, ...]:
    """Name the oldest release that will do, of each family of systems."""
    distinct = {need._replace(file="") for need in needs}  # Thousands of files may need the same.
    oldest: dict[str, str] = {}
    for system in known_systems():
        if system.family in oldest:
            continue
        host = NamedSystem(system)
        with suppress(UnreadableError):
            if all(_is_met(need, host) for need in distinct):
                oldest[system.family] = system.name
    return tuple(oldest.values())


def _is_met(need: HostNeed, host: HostSystem) -> bool:
    if is_musl(need.soname):
        return False
    if not host.has(need.abi, need.soname):
        return True  # Any system may have it installed.
    public = (version for version in need.versions if version != _PRIVATE)
    return all(host.defines(need.abi, need.soname, version) for version in public)
