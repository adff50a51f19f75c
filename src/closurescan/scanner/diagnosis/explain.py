"""Adds to an error from a log what the files themselves can tell."""

from collections.abc import Collection, Sequence

from closurescan.closure.runtimes.demangle import demangle
from closurescan.closure.runtimes.releases import release_in_name, release_of, release_of_copy
from closurescan.closure.store.view import View
from closurescan.loader.linkage import Linkage
from closurescan.model.findings import (
    CauseKind,
    Clues,
    DescribedFailure,
    Finding,
)
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import PYTHONS_OWN, Kind
from closurescan.model.paths import StorePath, name_of, owner_of
from closurescan.scanner.diagnosis.clues import with_python_clues
from closurescan.scanner.diagnosis.faults import with_fault
from closurescan.scanner.diagnosis.findings import symbols_behind
from closurescan.scanner.diagnosis.messages import LoggedError


def from_text_alone(error: LoggedError) -> Finding:
    """Make a finding of an error. It touches no file, so it is safe for text that strangers send."""
    symbols = demangle([error.symbol] if error.symbol else [])
    failure = DescribedFailure(
        kind=error.kind,
        soname=error.soname,
        version=error.version,
        symbol=next(iter(symbols), None),
        provider=error.provider,
        required_by=error.required_by,
        detail=error.detail,
        clues=Clues(
            other_word_size=error.provider if error.is_wrong_class else None,
            other_package=error.other_package,
        ),
        symbols=symbols,
        victim=error.required_by and owner_of(error.required_by),
        needs_release=release_of(error.version),
        gets_release=release_in_name(name_of(error.provider or "")),
    )
    finding = with_fault(Finding(failure))
    if error.kind in PYTHONS_OWN:
        return with_fingerprint(_blaming(finding, error.required_by))
    if error.kind is Kind.MISSING_SYMBOL and error.provider:  # Python code has asked for it.
        return with_fingerprint(
            _blaming(finding.with_blame(loaded_by=error.required_by), error.required_by)
        )
    # A copy that lacks a version came with some other package, which the message does not name.
    is_own_fault = not error.version and error.kind not in (Kind.TWO_RELEASES, Kind.OTHER_PYTHON)
    file = (error.provider or error.required_by or error.met_in) if is_own_fault else None
    return _blaming(with_fingerprint(finding), file)


def _blaming(finding: Finding, file: str | None) -> Finding:
    if not file:
        return finding
    owner = owner_of(file)
    kind = CauseKind.PACKAGE if StorePath.containing(owner) else CauseKind.FILE
    return finding.with_failure(victim=finding.failure.victim or owner).with_blame(
        cause=owner, cause_kind=kind
    )


def with_files(
    finding: Finding,
    view: View,
    linkage: Linkage,
    suspects: Sequence[str],
    imported: Collection[str],
) -> Finding:
    """`suspects` are the store paths in the log, the likeliest first; `imported` is their closure."""
    if finding.blame.cause:
        return _with_files_of_its_cause(finding, view)
    provided = (
        view.facts(finding.failure.provider or "") if _is_about_files_here(finding, view) else None
    )
    if provided:
        finding = finding.with_failure(
            gets_release=release_of_copy(finding.failure.provider or "", provided.versions)
        )
    if (
        finding.failure.kind is Kind.MISSING_VERSION
        and finding.failure.required_by
        and not finding.failure.symbol
    ):
        symbols = symbols_behind(view, finding.failure.required_by, finding.failure.version, None)
        finding = finding.with_failure(symbol=next(iter(symbols), None), symbols=symbols)
    copy = (
        linkage.copy_at(finding.failure.soname or "", finding.failure.provider or "")
        if provided
        else None
    )
    files: dict[str, str] = {}
    for user in copy.users if copy else ():
        files.setdefault(owner_of(user), user)
    files.pop(owner_of(copy.real_path) if copy else "", None)
    files = {owner: file for owner, file in files.items() if owner in imported} or files
    ranked = [owner for owner in (finding.failure.victim, *suspects) if owner in files]
    cause = next(iter(ranked or (files if len(files) == 1 else ())), None)
    if cause:
        kind = CauseKind.PACKAGE if StorePath.containing(cause) else CauseKind.FILE
        finding = finding.with_blame(cause=cause, cause_kind=kind, loaded_by=files[cause])
    return with_fingerprint(finding.with_blame(brought_by=tuple(sorted(files, key=name_of))))


def _with_files_of_its_cause(finding: Finding, view: View) -> Finding:
    """Follow the links of a Python environment, and see what the package's files add."""
    real = (
        view.real_path(finding.failure.required_by or "")
        if view.is_file(finding.failure.required_by or "")
        else None
    )
    told = finding
    if real and finding.blame.cause == owner_of(finding.failure.required_by or ""):
        told = with_python_clues(view, _blaming(finding.with_failure(victim=None), real))
    return with_fingerprint(told) if told.failure.kind in PYTHONS_OWN else told


def _is_about_files_here(finding: Finding, view: View) -> bool:
    """A store path is the same everywhere. Any other file may be another machine's."""
    if StorePath.containing(finding.failure.provider or ""):
        return True
    victim, provider = (
        view.facts(f or "") for f in (finding.failure.required_by, finding.failure.provider)
    )
    needed = victim.version_needs.get(finding.failure.soname or "", ()) if victim else ()
    is_local = not StorePath.containing(finding.failure.required_by or "")
    return bool(
        is_local and provider and finding.failure.version in set(needed) - provider.versions
    )
