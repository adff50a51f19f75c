"""Turns evidence into findings: who suffers, who is the cause, and in what words."""

import hashlib
from dataclasses import replace

from closurescan.analysis.evidence import Evidence
from closurescan.analysis.fixes import suggest_fix
from closurescan.analysis.inquiry import Inquiry
from closurescan.analysis.string_abi import string_abi_mismatch
from closurescan.launch.environment import DECISIVE_VARIABLES, Environment
from closurescan.model.loading import Failure, Kind, Load, Via
from closurescan.model.paths import StorePath, owner_of, package_name_of
from closurescan.model.results import CauseKind, Finding, Verdict
from closurescan.runtimes.demangle import demangle
from closurescan.runtimes.releases import release_of, release_of_copy
from closurescan.store.view import View

_MOST_SYMBOLS = 20
_MOST_FILES = 100


def findings_of(inquiry: Inquiry) -> list[Finding]:
    """One for each provider and package that suffers, the failure met first at the top."""
    groups: dict[object, list[Evidence]] = {}
    ranked = sorted(inquiry.evidence, key=lambda item: item.severity is not Verdict.BROKEN)
    for item in ranked:
        groups.setdefault(group_of(inquiry.view, item), []).append(item)
    findings = [_merged(inquiry, group) for group in groups.values()]
    return sorted(findings, key=lambda finding: not finding.stands)


def group_of(view: View, item: Evidence) -> object:
    failure = item.failure
    provider = view.real_path(failure.provider.path) if failure.provider else failure.soname
    victim = owner_of(view.real_path(failure.required_by))
    return failure.kind, provider, victim, item.confirmed is False


def _merged(inquiry: Inquiry, group: list[Evidence]) -> Finding:
    first, steps = group[0], group[0].steps
    finding = describe(
        inquiry.view, first.failure, steps.launch.env if steps.launch else inquiry.env
    )
    files = {file for item in group for file in (item.failure.required_by, *item.also_affects)}
    copy = inquiry.linkage.copy_at(finding.soname or "", finding.provider or "")
    bringers = {owner_of(user) for user in copy.users} - {owner_of(copy.real_path)} if copy else ()
    env = {name: value for name, value in inquiry.env.values.items() if name in DECISIVE_VARIABLES}
    started = steps.launch.started if steps.launch else None
    is_own_python = started and any(map(started.startswith, inquiry.subject.roots))
    return replace(
        finding,
        severity=first.severity,
        confirmed=first.confirmed,
        imports=(*steps.imports, *steps.then_imports) if steps.imports else None,
        program=started if steps.imports is None else None,
        plugin=first.plugin,
        brought_by=tuple(sorted(bringers, key=lambda path: (package_name_of(path), path))),
        also_affects=tuple(sorted(files - {first.failure.required_by})[:_MOST_FILES]),
        uncertain=first.uncertain,
        workaround=first.workaround,
        reproducer=steps.command(env, python=started if started and is_own_python else "python"),
        fix=suggest_fix(replace(finding, plugin=first.plugin), _release_at_hand(inquiry, finding)),
    )


def _release_at_hand(inquiry: Inquiry, finding: Finding) -> str | None:
    """The release of the newest copy at hand that would have served the victim."""
    copies = inquiry.linkage.copies(finding.soname or "")
    serving = [copy for copy in copies if finding.version in copy.facts.versions]
    best = max(serving, key=lambda copy: len(copy.facts.versions), default=None)
    return release_of_copy(best.path, best.facts.versions) if best else None


def describe(view: View, failure: Failure, env: Environment) -> Finding:
    """All that one failure tells, whatever the process was for."""
    provider = failure.provider
    provided = view.facts(provider.path) if provider else None
    symbols = symbols_behind(view, failure.required_by, failure.version, failure.symbol)
    cause, cause_kind, loaded_by = _cause_of(view, failure, env)
    finding = Finding(
        kind=failure.kind,
        soname=failure.soname,
        version=failure.version,
        symbol=next(iter(symbols), None),
        provider=provider.path if provider else None,
        required_by=failure.required_by,
        loaded_by=loaded_by,
        victim=owner_of(view.real_path(failure.required_by)),
        cause=cause,
        cause_kind=cause_kind,
        via=provider.via if provider else None,
        symbols=symbols,
        needs_release=release_of(failure.version),
        gets_release=release_of_copy(provider.path, provided.versions)
        if provider and provided
        else None,
        detail=failure.detail or string_abi_mismatch(view, failure),
    )
    return completed(finding)


def completed(finding: Finding) -> Finding:
    """With a fix, and a fingerprint that no rebuild or update changes."""
    names = (package_name_of(path or "") for path in (finding.victim, finding.cause))
    library = (finding.soname or "").rpartition("/")[2]
    identity = (finding.kind, library, finding.version or finding.symbol or "", *names)
    digest = hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()
    return replace(finding, fingerprint=digest[:16], fix=suggest_fix(finding))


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
    if injection := _injection_to_blame(failure):
        if injection.via is Via.PRELOAD_FILE:
            return injection.entry or "", CauseKind.PRELOAD_FILE, loaded_by
        if wrapper := env.added_by.get((injection.via, injection.entry or "")):
            return wrapper, CauseKind.WRAPPER, wrapper
        return injection.via.value, CauseKind.VARIABLE, loaded_by
    is_bad_file = provider and failure.kind is Kind.BAD_FILE
    file = provider.path if provider and is_bad_file else loaded_by or failure.required_by
    owner = owner_of(view.real_path(file))
    return owner, CauseKind.PACKAGE if StorePath.containing(owner) else CauseKind.FILE, loaded_by


def _injection_to_blame(failure: Failure) -> Load | None:
    provider = failure.provider
    injection = provider.injection if provider else None
    # A library that a search path merely led to is itself to blame for what it links.
    if injection and (injection is provider or injection.via is not Via.LIBRARY_PATH):
        return injection
    # Nothing can change a process's glibc, so there the intruder is the one that needs more.
    needs_glibc = (failure.version or "").startswith("GLIBC_")
    return failure.injection if provider is None or needs_glibc else None
