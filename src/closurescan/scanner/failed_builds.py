"""What the log of a failed build tells about a package that has no output."""

import os
from dataclasses import replace

from closurescan.closure.closures import Closures
from closurescan.closure.store.store import Store
from closurescan.model.findings import DescribedFailure, Finding, Verdict
from closurescan.model.forecasts import Basis
from closurescan.model.loading import PYTHONS_OWN, Kind
from closurescan.model.packages import Package
from closurescan.model.results import Note, NoteKind, PackageResult, Reason, ReasonKind, verdict_of
from closurescan.model.text import clipped, listed, without_colour
from closurescan.nix.command import Nix
from closurescan.nix.paths import build_log
from closurescan.scanner.advice import BuildInputs
from closurescan.scanner.diagnosis.explain import findings_in
from closurescan.scanner.diagnosis.faults import fault_in
from closurescan.scanner.diagnosis.fixes import compilers
from closurescan.scanner.diagnosis.logs import ReadLog, errors_in_file, read_errors
from closurescan.scanner.diagnosis.messages import LoggedError

_LOG_TAIL_BYTES = 8192
_BUILD_FAILED = Reason(ReasonKind.BUILD_FAILED, "it has no output, because its build failed")


class FailedBuilds:
    """A scan asks this what the log of a failed build tells."""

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
            if logged := self._logged_findings(package, findings, store):
                told = set(map(_subject_of, logged))
                findings = logged + [each for each in findings if _subject_of(each) not in told]
                message = f"its build failed: see nix log {package.drv_path}"
                notes.insert(0, Note(NoteKind.NOT_BUILT, message, path=package.drv_path))
                result = result.because(_BUILD_FAILED)
        verdict = verdict_of(findings, complete=False)
        basis = (result.basis or Basis.MODEL) if findings else None
        return replace(
            result, verdict=verdict, basis=basis, findings=tuple(findings), notes=tuple(notes)
        )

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
        if not log.errors and drv_path in self._closures.tried_to_build:
            lines = without_colour(tail.decode(errors="replace")).strip().splitlines()
            last_words = clipped(lines[-1].strip(), 300) if lines else "its log is empty"
            log.errors = [LoggedError(Kind.BUILD_ERROR, detail=last_words)]
        return log


def _subject_of(finding: Finding) -> tuple[Kind, str | None, str | None]:
    failure = finding.failure
    return failure.kind, failure.provider, failure.victim


def _is_about_the_build(error: LoggedError) -> bool:
    """A hook of the build speaks of the package that is being built, and does not name it."""
    is_duplicate = error.kind is Kind.TWO_RELEASES and fault_in(error.detail or "") is not None
    return is_duplicate or error.kind in (Kind.BUILD_ERROR, Kind.UNMET_REQUIREMENT)


def _merged(logged: Finding, predicted: list[Finding], imports: tuple[str, ...]) -> Finding:
    """The log has the failure. A clash found among the inputs has a way to reproduce it."""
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
