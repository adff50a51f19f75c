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
    """Make a finding of all that one failure tells, whatever the process was for."""
    symbols = symbols_behind(view, failure.required_by, failure.version, failure.symbol)
    clues, explanation = clues_to(view, failure, env, program)
    described = DescribedFailure(
        kind=failure.kind,
        soname=failure.soname,
        version=failure.version,
        symbol=next(iter(symbols), None),
        required_by=failure.required_by,
        victim=owner_of(view.real_path(failure.required_by)),
        symbols=symbols,
        needs_release=release_of(failure.version),
        detail=failure.detail or explanation,
        clues=replace(clues, other_package=failure.other_package or clues.other_package),
    )
    if load := failure.provider:
        facts = view.facts(load.path)
        release = release_of_copy(load.path, facts.versions) if facts else None
        described = replace(described, provider=load.path, via=load.via, gets_release=release)
    finding = Finding(described, _blame_for(view, failure, env))
    return with_fingerprint(with_fault(with_python_clues(view, finding)))


def symbols_behind(
    view: View, file: str, version: str | None, symbol: str | None
) -> tuple[str, ...]:
    """Name the symbol that is missing, or else those for which the file needs the version."""
    if symbol:
        return demangle([symbol])
    if version is None or view.facts(file) is None:
        return ()
    names = [ref.name for ref in view.symbols(file).references if ref.version == version]
    return demangle(sorted(names)[:_MOST_SYMBOLS])


def blame_on(file: str, loaded_by: str | None = None) -> Blame:
    """Blame the package that has a file. Outside the store, that may be the file itself."""
    owner = owner_of(file)
    kind = CauseKind.PACKAGE if StorePath.containing(owner) else CauseKind.FILE
    return Blame(owner, kind, loaded_by)


def _blame_for(view: View, failure: Failure, env: Environment) -> Blame:
    loaded_by = failure.provider.requested_by if failure.provider else None
    if failure.kind is Kind.STATIC_TLS:  # Whatever came first had a right to its part.
        failure = failure._replace(provider=None)
    if injection := _injection_to_blame(failure):
        return _blame_on_environment(injection, env, loaded_by)
    is_embedded = failure.kind is Kind.TWO_RELEASES and failure.other_package
    if failure.provider is None:
        file = failure.required_by
    elif failure.kind is Kind.BAD_FILE or is_embedded:
        file = failure.provider.path
    else:
        file = loaded_by or failure.required_by
    return blame_on(view.real_path(file), loaded_by)


def _injection_to_blame(failure: Failure) -> Load | None:
    provider = failure.provider
    if provider is None:
        return failure.injection
    # A library that a search path merely led to is itself to blame for what it links.
    injection = provider.injection
    if injection and (injection is provider or injection.via is not Via.LIBRARY_PATH):
        return injection
    # Nothing can change a process's glibc, so there the intruder is the one that needs more.
    if (failure.version or "").startswith("GLIBC_"):
        return failure.injection
    return None


def _blame_on_environment(injection: Load, env: Environment, loaded_by: str | None) -> Blame:
    entry = injection.entry or ""
    if injection.via is Via.PRELOAD_FILE:
        return Blame(entry, CauseKind.PRELOAD_FILE, loaded_by)
    if wrapper := env.added_by.get((injection.via, entry)):
        return Blame(wrapper, CauseKind.WRAPPER, wrapper)
    if injection.via is Via.LIBRARY_PATH and injection.entry in _added_by_nix_ld(env):
        return Blame("NIX_LD_LIBRARY_PATH", CauseKind.VARIABLE, loaded_by)
    return Blame(injection.via.value, CauseKind.VARIABLE, loaded_by)


def _added_by_nix_ld(env: Environment) -> set[str]:
    given = env.values.get("LD_LIBRARY_PATH", "")
    extended = behind_nix_ld(env.values)[1].get("LD_LIBRARY_PATH", "")
    return set(extended.split(":")) - set(given.split(":"))


def harmless_failure(failure: Failure) -> Note:
    """Make a note of a failure that need not be one: an optional backend, or a lone plugin."""
    file = failure.required_by
    if failure.kind is Kind.MISSING_LIBRARY:
        message = f"{short(file)} asks for {failure.soname}, which is absent"
        return Note(NoteKind.OPTIONAL_LIBRARY, message, failure.soname, file)
    if failure.kind is Kind.MISSING_MODULE:
        message = f"{short(file)} may import {failure.soname}, which is absent"
        return Note(NoteKind.MISSING_MODULE, message)
    if failure.kind is Kind.MISSING_SYMBOL:
        message = f"{short(file)} uses {failure.symbol}, which nothing loaded with it defines"
        return Note(NoteKind.UNRESOLVED_SYMBOL, message, failure.soname, file)
    if failure.kind is Kind.BAD_FILE and failure.provider:
        file = failure.provider.path
    why = failure.detail or f"it needs {failure.version}"
    message = f"{short(file)} cannot be loaded: {why}"
    return Note(NoteKind.UNLOADABLE_FILE, message, failure.soname, file)
