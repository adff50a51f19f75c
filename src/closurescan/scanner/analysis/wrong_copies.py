"""Libraries that load without complaint, and do their harm when they are called."""

from closurescan.closure.runtimes.releases import CXX_RUNTIME
from closurescan.loader.interposition import misbinding, pairs_in, users_in
from closurescan.loader.stubs import stubs_in
from closurescan.model.findings import Verdict
from closurescan.model.loading import Failure, Kind
from closurescan.model.paths import owner_of, short
from closurescan.model.results import NoteKind
from closurescan.scanner.analysis.context import LiveProcess, ScanContext, distinct
from closurescan.scanner.analysis.evidence import Evidence


def check_wrong_copies(context: ScanContext) -> None:
    for live in context.failed:
        _blame_own_runtime(context, live)
    for live in distinct([*context.failed, *context.processes]):
        for failure in wrong_copies_in(context, live):
            has_failed = live in context.failed
            evidence = Evidence(failure, Verdict.AT_RISK, live.steps, is_own_import=has_failed)
            context.evidence.append(evidence)
            if has_failed and failure.kind is Kind.TWO_RELEASES:
                _explain_crash(context, live, failure)


def wrong_copies_in(context: ScanContext, live: LiveProcess) -> list[Failure]:
    process = live.session.process
    failures = list(stubs_in(process))
    users = users_in(process)
    for pair in pairs_in(process):
        if failure := misbinding(process, pair, users):
            failures.append(failure)
        elif pair.are_releases:
            message = (
                f"{short(pair.first.path)} and {short(pair.second.path)} are in one process; no"
                " symbol of one is bound to the other, but objects must not pass between them"
            )
            context.note(NoteKind.TWO_RELEASES, message, pair.second.facts.soname, pair.second.path)
    return list(map(live.session.blaming_the_source, failures))


def _explain_crash(context: ScanContext, live: LiveProcess, mix: Failure) -> None:
    """A package that crashes with two copies of a library has most likely crashed of that."""
    bringer = mix.other_package or (mix.provider and mix.provider.requested_by)
    for crash in _crashes_of(context, live):
        if bringer and owner_of(bringer) != owner_of(crash.failure.required_by):
            crash.failure = crash.failure._replace(other_package=bringer)


def _blame_own_runtime(context: ScanContext, live: LiveProcess) -> None:
    """A library that exports a libstdc++ of its own shares that copy's statics with the real one.

    Many such libraries never touch those, so only a crash inside one makes this a finding.
    """
    if CXX_RUNTIME not in live.session.process.by_name:
        return
    for crash in _crashes_of(context, live):
        file = crash.failure.required_by
        facts = context.view.facts(file)
        is_another_library = facts and facts.soname != CXX_RUNTIME
        if is_another_library and context.view.symbols(file).defines("__cxa_throw"):
            detail = (
                f"{short(file)} exports a libstdc++ of its own, whose unique symbols the loader binds"
                f" to {CXX_RUNTIME}; {crash.failure.detail}"
            )
            mix = Failure(Kind.TWO_RELEASES, file, CXX_RUNTIME, detail=detail, other_package=file)
            crash.failure = mix


def _crashes_of(context: ScanContext, live: LiveProcess) -> list[Evidence]:
    return [e for e in context.evidence if e.steps == live.steps and e.failure.kind is Kind.CRASH]
