"""Judges whether a target's files will load on another machine, and on its GPU."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from closurescan.closure.runtimes.releases import LOADER_SONAME, newest, split_version
from closurescan.closure.runtimes.systems import is_base_runtime, is_driver_library
from closurescan.closure.store.package_files import PackageFiles
from closurescan.closure.store.view import View
from closurescan.errors import FormatError, TimeLimitError, UnreadableError
from closurescan.loader.launch.environment import Environment
from closurescan.loader.search import Search
from closurescan.loader.system import REFUSES_EXECUTABLE_STACK, System
from closurescan.model.answers import Portability
from closurescan.model.findings import Finding, Verdict
from closurescan.model.gpus import names_of
from closurescan.model.loading import Failure, Kind, Via
from closurescan.model.packages import ScanOptions
from closurescan.model.paths import short
from closurescan.model.progress import Progress
from closurescan.model.results import Note, NoteKind, reason_from, verdict_of
from closurescan.model.text import listed
from closurescan.nix.command import NixError
from closurescan.nix.options import NixOptions
from closurescan.scanner.diagnosis.findings import describe
from closurescan.scanner.diagnosis.fixes import with_fix
from closurescan.scanner.queries.files import TargetFiles
from closurescan.scanner.queries.portability.hosts import HostSystem, newest_system
from closurescan.scanner.queries.portability.shipment import HostNeed, Packer, Shipment
from closurescan.scanner.queries.portability.shortfalls import (
    floors,
    missing_library,
    oldest_systems,
    shortfall,
    unmet,
)

_USUAL_LOADER = re.compile(rf"(?:/usr)?/lib(?:32|64)?/(?:[\w-]+/)?{LOADER_SONAME}")
_WHEEL_FOR_LINUX = re.compile(r"-(?:any|[^-]*linux[^-]*)\.whl$")


def portability(
    target: str, host: HostSystem | None, card: int | None, nix: NixOptions, progress: Progress
) -> Portability:
    try:
        with TargetFiles(target, nix, ScanOptions(), progress) as files:
            subject, _ = files.open()
        result = _Judge(subject, host, card).result()
    except (NixError, TimeLimitError, UnreadableError) as error:
        result = Portability(target, Verdict.UNKNOWN, reason=str(error))
    if host:
        result = replace(result, on=host.name)
    if card:
        result = replace(result, gpu=f"sm_{card}")
    return result


class _Judge:
    """Runs each check, and gathers findings, notes and what it cannot tell."""

    def __init__(self, subject: PackageFiles, host: HostSystem | None, card: int | None) -> None:
        self._subject = subject
        self._view = subject.view
        self._host = host
        self._card = card
        self._shipment = Packer(subject).pack()
        self._findings: list[Finding] = []
        self._notes: list[Note] = []
        self._gaps: list[str] = []

    def result(self) -> Portability:
        needs = self._needs_of_main_architectures()
        self._check_files()
        self._check_loaders()
        self._findings += map(self._finding_of, self._shipment.failures)
        oldest = () if self._findings or self._gaps else oldest_systems(needs)
        self._check_versions(needs, self._host or newest_system())
        if self._host:
            self._check_stacks(self._host)
        self._check_search_paths(needs)
        self._take_notes(needs)
        if self._card is not None:
            self._check_gpu_code(self._card)
        reason = reason_from(self._gaps)
        return Portability(
            target=self._subject.package.target,
            verdict=verdict_of(self._findings, complete=reason is None),
            findings=tuple(dict.fromkeys(self._findings)),
            notes=tuple(self._notes),
            reason=reason,
            floors=tuple(floors(needs, self._host)),
            oldest_systems=oldest,
        )

    def _finding_of(self, failure: Failure) -> Finding:
        return with_fix(describe(self._view, failure, Environment()))

    def _needs_of_main_architectures(self) -> list[HostNeed]:
        """Leave out helpers for other processors, which debuggers and the like carry."""
        needs = list(self._shipment.needs)
        if not any(need.abi.architecture for need in needs):
            return needs
        for file in dict.fromkeys(need.file for need in needs if not need.abi.architecture):
            message = f"{short(file)} is for another kind of processor, and was left out"
            self._notes.append(Note(NoteKind.UNLOADABLE_FILE, message, path=file))
        return [need for need in needs if need.abi.architecture]

    def _check_files(self) -> None:
        self._gaps += self._subject.damage.values()
        if self._shipment.files or self._shipment.own_loaders or self._gaps:
            return
        is_pure_wheel = any(map(_WHEEL_FOR_LINUX.search, self._subject.roots))
        if not (is_pure_wheel or self._subject.is_whole_package):
            self._gaps.append("it holds no program or shared object for Linux")

    def _check_loaders(self) -> None:
        for program, loader in self._shipment.host_loaders.items():
            if not _USUAL_LOADER.fullmatch(loader):
                fix = "ship it with its loader, or give it the host's (patchelf --set-interpreter)"
                self._findings.append(missing_library(program, loader, fix))

    def _check_search_paths(self, needs: list[HostNeed]) -> None:
        """Report libraries out of the loader's reach. The host may have them, so they are risks."""
        unreached = (need for need, of_program in self._shipment.unreached.items() if of_program)
        risks = dict.fromkeys(unreached, "put the bundled copy on its RUNPATH, from $ORIGIN")
        risks |= {n: "link it by its soname, not by this path" for n in needs if "/" in n.name}
        for need, fix in risks.items():
            finding = missing_library(need.file, need.name, fix)
            self._findings.append(finding.replace(severity=Verdict.AT_RISK))

    def _check_versions(self, needs: list[HostNeed], host: HostSystem) -> None:
        found: list[Finding] = []
        for need in needs:
            try:
                found += unmet(self._view, need, host)
            except UnreadableError as error:
                self._gaps.append(str(error))
        found.sort(key=lambda finding: split_version(finding.failure.version or ""), reverse=True)
        self._findings += found

    def _check_stacks(self, host: HostSystem) -> None:
        for path, facts in self._shipment.opened_by_python.items():
            with suppress(UnreadableError):  # The check of versions has said so.
                glibc = split_version(host.newest(facts.abi, "GLIBC") or "")[1]
                if facts.executable_stack and glibc >= REFUSES_EXECUTABLE_STACK:
                    finding = self._finding_of(Failure(Kind.EXECUTABLE_STACK, path))
                    self._findings.append(finding.with_blame(cause=None, cause_kind=None))

    def _take_notes(self, needs: list[HostNeed]) -> None:
        failures = [finding.failure for finding in self._findings]
        missing = {failure.soname for failure in failures if failure.kind is Kind.MISSING_LIBRARY}
        others = [need for need in needs if need.name not in missing]
        self._notes += _notes_about_the_bundle(self._shipment)
        self._notes += _notes_about_host_libraries(others, self._host)
        if self._subject.is_single_file:
            self._notes += _notes_about_a_lone_file(self._view, self._shipment)

    def _check_gpu_code(self, card: int) -> None:
        has_gpu_code = False
        for path in self._shipment.files:
            try:
                anatomy = self._view.anatomy(path)
            except FormatError as error:
                self._gaps.append(str(error))
                continue
            code = anatomy.gpu_code
            if code:
                has_gpu_code = True
            if anatomy.gpu_fault or not anatomy.has_sections:
                fault = anatomy.gpu_fault or "with no section headers, its GPU code cannot be found"
                self._gaps.append(f"{short(path)}: {fault}")
            elif code and not any(piece.runs_on(card) for piece in code):
                gpu = f"sm_{card}"
                fix = f"build it for {gpu} (cudaCapabilities), with a CUDA that supports the card"
                finding = shortfall(Kind.MISSING_GPU_CODE, path, fix, version=gpu)
                has = " ".join((*names_of(code, ptx=False), *names_of(code, ptx=True)))
                self._findings.append(finding.with_failure(detail=f"it has {has}"))
        if not has_gpu_code and not self._gaps:
            message = "none of its libraries has CUDA machine code or PTX"
            self._notes.append(Note(NoteKind.NO_GPU_CODE, message))


def _notes_about_the_bundle(shipment: Shipment) -> Iterator[Note]:
    rest = "so it needs nothing of the host's but the kernel"
    if shipment.host_loaders or any(is_base_runtime(need.soname) for need in shipment.needs):
        rest = "but not all else"
    for loader in sorted(shipment.own_loaders):
        message = f"it brings its own loader, {short(loader)}, {rest}"
        yield Note(NoteKind.OWN_LOADER, message, path=loader)
    for path, user in shipment.fixed_paths.items():
        message = f"{short(user)} finds {path} by its absolute path, so that must stay the same"
        yield Note(NoteKind.FIXED_PATH, message, path=path)
    for soname, users in _by_soname([n for n, fatal in shipment.unreached.items() if not fatal]):
        message = (
            f"it holds {soname}, out of reach of {_files(users)}: its code must load that first"
        )
        yield Note(NoteKind.OPTIONAL_LIBRARY, message, soname, users[0].file)


def _notes_about_host_libraries(needs: list[HostNeed], host: HostSystem | None) -> Iterator[Note]:
    for soname, users in _by_soname([need for need in needs if not is_base_runtime(need.soname)]):
        supplier = "the host's driver" if is_driver_library(soname) else "the host"
        version = newest(chain.from_iterable(need.versions for need in users))
        wanted = f"{soname} (with {version})" if version else soname
        message = f"{supplier} has to supply {wanted}, for {_files(users)}"
        if host and host.has_files:
            with suppress(UnreadableError):
                verb = "has" if host.has(users[0].abi, soname) else "lacks"
                message += f"; {host.name} {verb} it"
        yield Note(NoteKind.HOST_LIBRARY, message, soname, users[0].file)


def _notes_about_a_lone_file(view: View, shipment: Shipment) -> Iterator[Note]:
    """Point out a library beside it, since whoever names one file of a bundle may mean the whole."""
    for need in shipment.needs:
        facts = shipment.files[need.file]
        search = Search(view, System(facts.abi))
        found = search.intended(need.name, facts, os.path.dirname(need.file))
        if found and found.via is not Via.DIRECT:
            message = (
                f"here its {found.via} leads to {short(found.path)}, which counts as bundled only"
                " if the target is a folder or a package that holds both"
            )
            yield Note(NoteKind.HOST_LIBRARY, message, need.soname, found.path)
            return


def _by_soname(needs: list[HostNeed]) -> list[tuple[str, list[HostNeed]]]:
    groups: dict[str, list[HostNeed]] = {}
    for need in needs:
        groups.setdefault(need.soname, []).append(need)
    return sorted(groups.items())


def _files(needs: list[HostNeed]) -> str:
    return listed(list(dict.fromkeys(short(need.file) for need in needs)), 1)
