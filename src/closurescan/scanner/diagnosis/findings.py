"""Describes one load failure: who suffers, and who is the cause."""

from dataclasses import replace

from closurescan.closure.runtimes.demangle import demangle
from closurescan.closure.runtimes.releases import release_of, release_of_copy
from closurescan.closure.store.view import View
from closurescan.loader.launch.environment import Environment
from closurescan.loader.system import behind_nix_ld
from closurescan.model.findings import Blame, CauseKind, DescribedFailure, Finding
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import Failure, Kind, Load, Via
from closurescan.model.paths import StorePath, owner_of, short
from closurescan.model.results import Note, NoteKind
from closurescan.scanner.diagnosis.clues import clues_to, with_python_clues
from closurescan.scanner.diagnosis.faults import with_fault

_MOST_SYMBOLS = 20


def describe(view: View, failure: Failure, env: Environment, program: str | None = None) -> Finding:
    """All that one failure tells, whatever the process was for."""
    provider = failure.provider
    provided = view.facts(provider.path) if provider else None
    symbols = symbols_behind(view, failure.required_by, failure.version, failure.symbol)
    clues, explanation = clues_to(view, failure, env, program)
    described = DescribedFailure(
        kind=failure.kind,
        soname=failure.soname,
        version=failure.version,
        symbol=next(iter(symbols), None),
        provider=provider.path if provider else None,
        required_by=failure.required_by,
        victim=owner_of(view.real_path(failure.required_by)),
        via=provider.via if provider else None,
        symbols=symbols,
        needs_release=release_of(failure.version),
        gets_release=release_of_copy(provider.path, provided.versions)
        if provider and provided
        else None,
        detail=failure.detail or explanation,
        clues=replace(clues, other_package=failure.other_package or clues.other_package),
    )
    finding = Finding(described, Blame(*_cause_of(view, failure, env)))
    return with_fingerprint(with_fault(with_python_clues(view, finding)))


def symbols_behind(
    view: View, file: str, version: str | None, symbol: str | None
) -> tuple[str, ...]:
    if symbol is not None or version is None or view.facts(file) is None:
        return demangle([symbol] if symbol else [])
    names = [ref.name for ref in view.symbols(file).references if ref.version == version]
    return demangle(sorted(names)[:_MOST_SYMBOLS])


def _cause_of(view: View, failure: Failure, env: Environment) -> tuple[str, CauseKind, str | None]:
    provider = failure.provider
    loaded_by = provider.requested_by if provider else None
    if failure.kind is Kind.STATIC_TLS:  # Whatever came first had a right to its part.
        failure, provider = failure._replace(provider=None), None
    if injection := _injection_to_blame(failure):
        if injection.via is Via.PRELOAD_FILE:
            return injection.entry or "", CauseKind.PRELOAD_FILE, loaded_by
        if wrapper := env.added_by.get((injection.via, injection.entry or "")):
            return wrapper, CauseKind.WRAPPER, wrapper
        if injection.via is Via.LIBRARY_PATH and _is_added_by_nix_ld(injection, env):
            return "NIX_LD_LIBRARY_PATH", CauseKind.VARIABLE, loaded_by
        return injection.via.value, CauseKind.VARIABLE, loaded_by
    is_bad_file = provider and failure.kind is Kind.BAD_FILE
    is_embedded = failure.kind is Kind.TWO_RELEASES and failure.other_package
    file = failure.required_by if provider is None else loaded_by or failure.required_by
    file = provider.path if provider and (is_bad_file or is_embedded) else file
    owner = owner_of(view.real_path(file))
    return owner, CauseKind.PACKAGE if StorePath.containing(owner) else CauseKind.FILE, loaded_by


def _is_added_by_nix_ld(load: Load, env: Environment) -> bool:
    given, extended = (
        v.get("LD_LIBRARY_PATH", "") for v in (env.values, behind_nix_ld(env.values)[1])
    )
    return load.entry in set(extended.split(":")) - set(given.split(":"))


def _injection_to_blame(failure: Failure) -> Load | None:
    provider = failure.provider
    injection = provider.injection if provider else None
    # A library that a search path merely led to is itself to blame for what it links.
    if injection and (injection is provider or injection.via is not Via.LIBRARY_PATH):
        return injection
    # Nothing can change a process's glibc, so there the intruder is the one that needs more.
    needs_glibc = (failure.version or "").startswith("GLIBC_")
    return failure.injection if provider is None or needs_glibc else None


def harmless_failure(failure: Failure) -> Note:
    """For a failure that need not be one: an optional backend, or a plugin without its host."""
    file = failure.required_by
    if failure.kind is Kind.MISSING_LIBRARY:
        message = f"{short(file)} asks for {failure.soname}, which is absent"
        return Note(NoteKind.OPTIONAL_LIBRARY, message, failure.soname, file)
    if failure.kind is Kind.MISSING_MODULE:
        return Note(
            NoteKind.MISSING_MODULE, f"{short(file)} may import {failure.soname}, which is absent"
        )
    if failure.kind is Kind.MISSING_SYMBOL:
        message = f"{short(file)} uses {failure.symbol}, which nothing loaded with it defines"
        return Note(NoteKind.UNRESOLVED_SYMBOL, message, failure.soname, file)
    if failure.kind is Kind.BAD_FILE and failure.provider:
        file = failure.provider.path
    why = failure.detail or f"it needs {failure.version}"
    return Note(
        NoteKind.UNLOADABLE_FILE, f"{short(file)} cannot be loaded: {why}", failure.soname, file
    )
