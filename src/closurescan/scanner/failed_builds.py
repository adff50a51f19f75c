"""What the log of a failed build tells about a package that has no output."""

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from closurescan.closure.closures import Closures
from closurescan.closure.store.store import Store
from closurescan.model.findings import DescribedFailure, Finding, Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.loading import PYTHONS_OWN, Kind
from closurescan.model.packages import Package
from closurescan.model.results import Note, NoteKind, PackageResult, Reason, ReasonKind, verdict_of
from closurescan.model.text import clipped, listed, without_colour
from closurescan.nix.command import Nix
from closurescan.nix.derivations import derivations_under, read_derivations
from closurescan.nix.paths import build_log
from closurescan.scanner.advice import BuildInputs
from closurescan.scanner.diagnosis.explain import findings_in
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.fixes import compilers
from closurescan.scanner.diagnosis.logs import ReadLog, errors_in_file, read_errors
from closurescan.scanner.diagnosis.messages import LoggedError

_LOG_TAIL_BYTES = 8192


class FailedBuilds:
    """Explains packages that have no output by the logs of the builds that failed."""

    def __init__(
        self, nix: Nix, closures: Closures, build_inputs: BuildInputs, unbuilt: Iterable[Package]
    ) -> None:
        """`unbuilt` are the packages of the scan that have no binaries."""
        self._nix = nix
        self._closures = closures
        self._build_inputs = build_inputs
        self._unbuilt = {path for package in unbuilt for path in package.outputs}

    def explain(
        self, package: Package, result: PackageResult, store: Store, *, read_log: bool
    ) -> PackageResult:
        """Add what the logs say to `result`, which tells of the package's inputs alone."""
        notes = list(result.notes)
        findings = [f.replace(severity=Verdict.AT_RISK) for f in result.findings]
        failed = self._failed_inputs(package)
        if read_log and package.drv_path:
            if names := compilers(self._build_inputs.names(package.drv_path, store.cache)):
                notes.append(Note(NoteKind.COMPILERS, f"its build uses {listed(names, 8)}"))
            failed = failed or [package]
        for each in failed:
            if logged := self._logged_findings(each, findings, store):
                told = set(map(_subject_of, logged))
                findings = logged + [other for other in findings if _subject_of(other) not in told]
                which = "its build" if each is package else f"the build of its input {each.name}"
                message = f"{which} failed: see nix log {each.drv_path}"
                notes.insert(0, Note(NoteKind.NOT_BUILT, message, path=each.drv_path))
                text = f"it has no output, because {which} failed"
                result = result.because(Reason(ReasonKind.BUILD_FAILED, text))
        verdict = verdict_of(findings, complete=False)
        basis = (result.basis or Basis.MODEL) if findings else None
        return replace(
            result, verdict=verdict, basis=basis, findings=tuple(findings), notes=tuple(notes)
        )

    def _failed_inputs(self, package: Package) -> list[Package]:
        """List the builds that keep its own from starting, unless another result tells of them."""
        closures, drv_path = self._closures, package.drv_path or ""
        if drv_path not in closures.tried_to_build or drv_path in closures.started_builds:
            return []
        if not self._unbuilt.isdisjoint((*package.inputs, *package.test_inputs)):
            return []
        under = derivations_under(self._nix, [drv_path])
        started = [path for path in under if path in closures.started_builds]
        derivations = chain.from_iterable(read_derivations(self._nix, started))
        inputs = [each.as_package(each.name) for each in derivations if each.outputs]
        closures.gather(path for each in inputs for path in each.outputs)
        return [each for each in inputs if closures.lacks_any(each.outputs)]

    def _logged_findings(
        self, package: Package, predicted: list[Finding], store: Store
    ) -> list[Finding]:
        log = self._read_log(package.drv_path or "")
        if log is None:
            return []
        for number, error in enumerate(log.errors):
            if _is_about_the_build(error):
                log.errors[number] = replace(error, required_by=package.outputs[0])
        log.mentioned += [*package.inputs, *package.test_inputs]
        infos = filter(None, map(self._closures.infos.get, log.mentioned))
        findings = findings_in(log, store, self._nix, infos, ask_for_users=False)
        return [_merged(finding, predicted, package.import_checks) for finding in findings]

    def _read_log(self, drv_path: str) -> ReadLog | None:
        """Keep only the errors that may have ended the build."""
        with build_log(self._nix, drv_path, self._closures.working_substituters) as file:
            if file is None:
                return None
            log = errors_in_file(file)
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _LOG_TAIL_BYTES, 0))
            tail = file.read()
        # Builds that succeed complain of these too, but not as their last words.
        passing = (Kind.MISSING_LIBRARY, *PYTHONS_OWN)
        at_the_end = read_errors([tail]).errors
        log.errors = [e for e in log.errors if e.kind not in passing or e in at_the_end]
        if not log.errors and drv_path in self._closures.started_builds:
            lines = without_colour(tail.decode(errors="replace")).strip().splitlines()
            last_words = clipped(lines[-1].strip(), 300) if lines else "its log is empty"
            log.errors = [LoggedError(Kind.BUILD_ERROR, detail=last_words)]
        return log


def _subject_of(finding: Finding) -> tuple[Kind, str | None, str | None]:
    failure = finding.failure
    return failure.kind, failure.provider, failure.victim


def _is_about_the_build(error: LoggedError) -> bool:
    """Whether a build hook wrote it. Those mean the package being built, and do not name it."""
    is_duplicate = error.kind is Kind.TWO_RELEASES and fault_in(error.detail or "") is not None
    return is_duplicate or error.kind in (Kind.BUILD_ERROR, Kind.UNMET_REQUIREMENT)


def _merged(logged: Finding, predicted: list[Finding], imports: tuple[str, ...]) -> Finding:
    """Join a logged failure to the same clash found among the inputs, which has a reproducer."""
    failure = logged.failure
    if failure.kind in (Kind.BUILD_ERROR, Kind.UNMET_REQUIREMENT) or failure.clues.fault:
        return logged  # No import has been tried.
    twin = _twin_of(failure, predicted)
    if twin is None or logged.blame.cause not in (None, twin.blame.cause):
        return logged.with_reproduction(imports=imports or None)
    return twin.replace(severity=Verdict.BROKEN).with_failure(
        version=failure.version,
        required_by=failure.required_by,
        symbol=failure.symbol,
        symbols=failure.symbols,
        also_affects=tuple(f for f in twin.failure.also_affects if f != failure.required_by),
    )


def _twin_of(failure: DescribedFailure, findings: list[Finding]) -> Finding | None:
    for finding in findings:
        if (finding.failure.provider, finding.failure.victim) == (failure.provider, failure.victim):
            return finding
    return None
