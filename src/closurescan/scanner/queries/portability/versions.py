"""Holds what a shipment needs against what a host defines."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from closurescan.closure.runtimes.releases import CXX_RUNTIME, is_musl, release_of, split_version
from closurescan.closure.runtimes.systems import is_base_runtime, is_part_of_glibc, known_systems
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import Kind
from closurescan.model.paths import owner_of
from closurescan.model.portability import Floor
from closurescan.model.results import Finding, Verdict
from closurescan.scanner.diagnosis.findings import symbols_behind
from closurescan.scanner.queries.portability.hosts import HostSystem, NamedSystem
from closurescan.scanner.queries.portability.shipment import HostNeed

_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI", "GCC")
_PRIVATE = "GLIBC_PRIVATE"


def unmet(view: View, need: HostNeed, host: HostSystem) -> Iterator[Finding]:
    """Raises UnreadableError if the host cannot be told."""
    if host.architecture not in (None, need.abi.architecture):
        yield shortfall(Kind.BAD_FILE, need.file, f"build it for {host.architecture}")
        return
    present = host.has(need.abi, need.soname)
    if present is False or (not present and is_musl(need.soname)):
        fix = f"install {need.soname} there" if present is False else "build it for glibc, not musl"
        yield shortfall(Kind.MISSING_LIBRARY, need.file, fix, soname=need.soname)
    for version in need.versions if present else ():
        if not host.defines(need.abi, need.soname, version):
            yield _too_new(view, need, version, host)


def shortfall(
    kind: Kind, file: str, fix: str, soname: str | None = None, version: str | None = None
) -> Finding:
    finding = Finding(kind, soname, version, required_by=file, victim=owner_of(file))
    return replace(with_fingerprint(finding), fix=fix)


def _too_new(view: View, need: HostNeed, version: str, host: HostSystem) -> Finding:
    symbols = symbols_behind(view, need.file, version, None)
    finding = replace(
        shortfall(
            Kind.MISSING_VERSION, need.file, _fix(need.soname, version), need.soname, version
        ),
        symbol=next(iter(symbols), None),
        symbols=symbols,
        provider=host.path_of(need.abi, need.soname),
        needs_release=release_of(version),
        gets_release=release_of(host.newest(need.abi, split_version(version)[0])),
    )
    return replace(finding, severity=Verdict.AT_RISK) if version == _PRIVATE else finding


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
    taken = [
        (split_version(version), version, need)
        for need in needs
        for version in need.versions
        if is_base_runtime(need.soname)
    ]
    features = sorted({version for _, version, _ in taken if version.startswith("GLIBC_ABI_")})
    for family in (*_FAMILIES, *features):
        if members := [item for item in taken if item[0][0] == family]:
            _, version, need = max(members, key=lambda item: item[0])
            has = None
            with suppress(UnreadableError):
                has = host.newest(need.abi, family) if host else None
            yield Floor(family, version, release_of(version), need.file, has)


def oldest_systems(needs: list[HostNeed]) -> tuple[str, ...]:
    wanted = {(n.abi, n.soname, version) for n in needs for version in (*n.versions, None)}

    def will_do(host: HostSystem) -> bool:
        try:
            return all(
                version in (None, _PRIVATE) or host.defines(abi, soname, version or "")
                for abi, soname, version in wanted
                if host.has(abi, soname)
            ) and not any(is_musl(soname) for _, soname, _ in wanted)
        except UnreadableError:
            return False

    oldest: dict[str, str] = {}
    for system in known_systems():
        if system.family not in oldest and will_do(NamedSystem(system)):
            oldest[system.family] = system.name
    return tuple(oldest.values())


def newest_system() -> HostSystem:
    """What is too new for it is too new for all."""

    def glibc(versions: list[str]) -> tuple[int, ...]:
        return max(number for family, number in map(split_version, versions) if family == "GLIBC")

    return NamedSystem(max(known_systems(), key=lambda s: max(map(glibc, s.versions.values()))))
