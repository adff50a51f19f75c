"""Adds to an error from a log what the files themselves can tell."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from closurescan.diagnosis.findings import symbols_behind, with_fingerprint
from closurescan.diagnosis.logs import LoggedError
from closurescan.loader.linkage import Linkage
from closurescan.model.loading import Kind
from closurescan.model.paths import StorePath, name_of, owner_of
from closurescan.model.results import CauseKind, Clues, Finding
from closurescan.runtimes.demangle import demangle
from closurescan.runtimes.releases import release_in_name, release_of, release_of_copy
from closurescan.store.view import View


def from_text_alone(error: LoggedError) -> Finding:
    """Make a finding of an error. It touches no file, so it is safe for text that strangers send."""
    symbols = demangle([error.symbol] if error.symbol else [])
    return with_fingerprint(
        Finding(
            kind=error.kind,
            soname=error.soname,
            version=error.version,
            symbol=next(iter(symbols), None),
            provider=error.provider,
            required_by=error.required_by,
            detail=error.detail,
            clues=Clues(other_word_size=error.provider if error.is_wrong_class else None),
            symbols=symbols,
            victim=error.required_by and owner_of(error.required_by),
            needs_release=release_of(error.version),
            gets_release=release_in_name(name_of(error.provider or "")),
        )
    )


def with_files(
    finding: Finding,
    view: View,
    linkage: Linkage,
    suspects: Sequence[str],
    imported: Collection[str],
) -> Finding:
    """`suspects` are the store paths in the log, the likeliest first; `imported` is their closure."""
    provided = view.facts(finding.provider or "")
    if provided:
        finding = replace(
            finding, gets_release=release_of_copy(finding.provider or "", provided.versions)
        )
    if finding.kind is Kind.MISSING_VERSION and finding.required_by and not finding.symbol:
        symbols = symbols_behind(view, finding.required_by, finding.version, None)
        finding = replace(finding, symbol=next(iter(symbols), None), symbols=symbols)
    copy = linkage.copy_at(finding.soname or "", finding.provider or "") if provided else None
    files: dict[str, str] = {}
    for user in copy.users if copy else ():
        files.setdefault(owner_of(user), user)
    files.pop(owner_of(copy.real_path) if copy else "", None)
    files = {owner: file for owner, file in files.items() if owner in imported} or files
    ranked = [owner for owner in (finding.victim, *suspects) if owner in files]
    cause = next(iter(ranked or (files if len(files) == 1 else ())), None)
    if cause:
        kind = CauseKind.PACKAGE if StorePath.containing(cause) else CauseKind.FILE
        finding = replace(finding, cause=cause, cause_kind=kind, loaded_by=files[cause])
    return with_fingerprint(replace(finding, brought_by=tuple(sorted(files, key=name_of))))
