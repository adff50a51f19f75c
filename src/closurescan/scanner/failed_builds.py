"""What the log of a failed build tells about a package that has no output."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import IO

from closurescan.closure.closures import Closures, store_paths
from closurescan.closure.store.store import Store
from closurescan.errors import ClosurescanError, UnreadableError
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.loading import PYTHONS_OWN, Kind
from closurescan.model.packages import Package
from closurescan.model.paths import PathInfo, owner_of
from closurescan.model.results import Note, NoteKind, PackageResult, Reason, ReasonKind, verdict_of
from closurescan.model.text import clipped, listed, without_colour
from closurescan.nix.command import Nix
from closurescan.nix.paths import copy_build_log, local_closure, referrers
from closurescan.scanner.advice import BuildInputs
from closurescan.scanner.diagnosis.explain import from_text_alone, with_files
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.fixes import compilers
from closurescan.scanner.diagnosis.logs import ReadLog, read_errors
from closurescan.scanner.diagnosis.messages import LoggedError

_CHUNK_BYTES = 4 << 20
_MOST_SUSPECTS = 500
_LOG_TAIL_BYTES = 8192
_BUILD_FAILED = Reason(ReasonKind.BUILD_FAILED, "it has no output, because its build failed")


class FailedBuilds:
    """Reads the logs of the builds that have failed."""

    def __init__(self, nix: Nix, closures: Closures, build_inputs: BuildInputs) -> None:
        self._nix = nix
        self._closures = closures
        self._build_inputs = build_inputs

    def explain(
        self, package: Package, result: PackageResult, store: Store, *, read_log: bool
    ) -> PackageResult:
        """Add what its log says to `result`, which tells of the package's inputs alone."""
        notes = list(result.notes)
        findings = [f.replace(severity=Verdict.AT_RISK) for f in result.findings]
        if read_log and package.drv_path:
            if names := compilers(self._build_inputs.names(package.drv_path, store.cache)):
                notes.append(Note(NoteKind.COMPILERS, f"its build uses {listed(names, 8)}"))
            if logged := self._logged_errors(package, findings, store):
                same = {(f.failure.kind, f.failure.provider, f.failure.victim) for f in logged}
                findings = logged + [
                    f
                    for f in findings
                    if (f.failure.kind, f.failure.provider, f.failure.victim) not in same
                ]
                message = f"its build failed: see nix log {package.drv_path}"
                notes.insert(0, Note(NoteKind.NOT_BUILT, message, path=package.drv_path))
                result = result.because(_BUILD_FAILED)
        verdict = verdict_of(findings, complete=False)
        basis = (result.basis or Basis.MODEL) if findings else None
        return replace(
            result, verdict=verdict, basis=basis, findings=tuple(findings), notes=tuple(notes)
        )

    def _logged_errors(
        self, package: Package, predicted: list[Finding], store: Store
    ) -> list[Finding]:
        with tempfile.TemporaryFile() as file:
            substituters = self._closures.working_substituters
            if not copy_build_log(self._nix, package.drv_path or "", file, substituters):
                return []
            file.seek(max(file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
            tail = file.read()
            at_the_end = read_errors([tail]).errors
            file.seek(0)
            log = read_errors(chunks_of(file))
        # Builds that succeed complain of these too, but not as their last words.
        passing = (Kind.MISSING_LIBRARY, *PYTHONS_OWN)
        log.errors = [e for e in log.errors if e.kind not in passing or e in at_the_end]
        if not log.errors and package.drv_path in self._closures.tried_to_build:
            lines = without_colour(tail.decode(errors="replace")).strip().splitlines()
            last_words = clipped(lines[-1].strip(), 300) if lines else "its log is empty"
            log.errors = [LoggedError(Kind.BUILD_ERROR, detail=last_words)]
        # A hook of the build speaks of the package that is being built.
        log.errors = [
            replace(error, required_by=package.outputs[0]) if _is_about_itself(error) else error
            for error in log.errors
        ]
        log.mentioned += [*package.inputs, *package.test_inputs]
        infos = filter(None, map(self._closures.infos.get, log.mentioned))
        findings = traced(log, store, self._nix, infos, ask_for_users=False)
        return [_merged(finding, predicted, package.import_checks) for finding in findings]


def _is_about_itself(error: LoggedError) -> bool:
    is_duplicate = error.kind is Kind.TWO_RELEASES and fault_in(error.detail or "") is not None
    return is_duplicate or error.kind in (Kind.BUILD_ERROR, Kind.UNMET_REQUIREMENT)


def _merged(logged: Finding, predicted: list[Finding], imports: tuple[str, ...]) -> Finding:
    """The log has the failure. A clash found among the inputs has a way to reproduce it."""
    same = (
        f
        for f in predicted
        if (f.failure.provider, f.failure.victim)
        == (logged.failure.provider, logged.failure.victim)
    )
    twin = next(same, None)
    if (
        logged.failure.kind in (Kind.BUILD_ERROR, Kind.UNMET_REQUIREMENT)
        or logged.failure.clues.fault
    ):
        return logged  # No import has been tried.
    if twin is None or logged.blame.cause not in (None, twin.blame.cause):
        return logged.with_reproduction(imports=imports or None)
    return twin.replace(severity=Verdict.BROKEN).with_failure(
        version=logged.failure.version,
        required_by=logged.failure.required_by,
        symbol=logged.failure.symbol,
        symbols=logged.failure.symbols,
        also_affects=tuple(
            file for file in twin.failure.also_affects if file != logged.failure.required_by
        ),
    )


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk


def traced(
    log: ReadLog,
    store: Store,
    nix: Nix,
    known: Iterable[PathInfo] = (),
    *,
    ask_for_users: bool = True,
) -> list[Finding]:
    findings = list(map(from_text_alone, log.errors))
    files = log.files
    infos = {info.path: info for info in known}
    suspects = list(dict.fromkeys(store_paths([*files, *log.mentioned])))[:_MOST_SUSPECTS]
    here = [path for path in suspects if os.path.lexists(store.config.locate(path))]
    if here and nix.available:
        with suppress(ClosurescanError):  # The text alone still tells what failed.
            providers = set(store_paths(f.failure.provider or "" for f in findings)).intersection(
                here
            )
            users = referrers(nix, sorted(providers))[:_MOST_SUSPECTS] if ask_for_users else []
            infos |= local_closure(nix, [*here, *users])
    view = store.view(infos.values())
    try:
        others = [*here, *(owner_of(file) for file in files if file.startswith("/"))]
        linkage = Linkage(Machine(view), others)
        imported = (
            _closure(log.mentioned, infos) if any(f.failure.provider for f in findings) else set()
        )
        return [with_files(finding, view, linkage, log.mentioned, imported) for finding in findings]
    except UnreadableError:
        return findings
    finally:
        store.cache.flush()


def _closure(roots: Iterable[str], infos: Mapping[str, PathInfo]) -> set[str]:
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_edges_from((path, each) for path, info in infos.items() for each in info.references)
    starts = list(roots)
    graph.add_nodes_from(starts)
    return {path for layer in nx.bfs_layers(graph, starts) for path in layer}
