"""The package's other shared objects: code opens them by computed paths, often inside `try`."""

import os
import re
from dataclasses import replace

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.releases import CXX_RUNTIME, is_musl, newest, release_of
from closurescan.closure.runtimes.systems import LIBC, is_part_of_glibc
from closurescan.loader.process import Process
from closurescan.loader.replay import Replay
from closurescan.model.findings import Verdict
from closurescan.model.loading import NOT_PAGE_ALIGNED, Failure, Kind, Load, Via
from closurescan.model.paths import StorePath, short
from closurescan.model.results import NoteKind
from closurescan.scanner.analysis.context import LiveProcess, ScanContext, distinct
from closurescan.scanner.analysis.evidence import Evidence, Reproducer


def check_own_files(context: ScanContext) -> None:
    files = context.files
    is_any_loadable = False
    judged = {item.failure.required_by for item in context.evidence if item.is_own_import}
    # A library may find its own needs only through what loads it, so that goes first.
    wanted = {soname for facts in files.libraries.values() for soname in facts.needed}
    for path, facts in sorted(files.libraries.items(), key=lambda item: item[1].soname in wanted):
        hosts = _hosts(context, path, facts)
        if hosts or not facts.needed:  # One that needs nothing brings no loader.
            is_any_loadable = True
        if path in judged:
            continue
        was_imported = context.python is not None and path in context.python.importers
        for session, steps in hosts:
            # Nothing says that a library which is no module will be bound at once.
            lazy = steps.imports is None and not context.options.symbols
            if failure := session.open_on_trial(path, lazy=lazy, binds=not was_imported):
                _weigh(context, failure, path, session, steps)
    started = (host.program for host in context.processes)
    if files.libraries and not is_any_loadable and not any(map(context.files.is_own, started)):
        context.cannot_tell(
            "no loader for its libraries is at hand: they are for another kind of machine,"
            " or its closure lacks glibc and more"
        )
    _report_damage(context)


def _hosts(context: ScanContext, path: str, facts: ElfFacts) -> list[LiveProcess]:
    """The processes that would open a library."""
    site = context.python and context.python.site_of(path)
    pythons = [host for host in context.processes if host.steps.imports is not None]
    hosts = []
    if site and (observer := context.observer):
        host = _python_for(context, path, site, pythons)
        hosts = [host or LiveProcess(Replay(observer.process.fork()), observer.importing())]
    elif context.files.is_own(path):
        programs = [host for host in context.processes if context.files.is_own(host.program)]
        hosts = [host.fork() for host in distinct(programs) or pythons[:1]]
    if not hosts:
        return _empty_process(context, path, facts)
    return [host for host in hosts if host.session.process.search.system.abi == facts.abi]


def _python_for(
    context: ScanContext, path: str, site: str, pythons: list[LiveProcess]
) -> LiveProcess | None:
    """A package's files go into one process, one after another, as its own code would load them."""
    for host in pythons:
        if path in host.session.process.by_name:
            return host
    package = re.split(r"[/.]", path.removeprefix(f"{site}/"))[0]
    for host in pythons:
        if any(module.partition(".")[0] == package for module in host.steps.imports or ()):
            return host
    if context.files.is_own(path) and len(pythons) == 1:
        return pythons[0]
    return None


def _empty_process(context: ScanContext, path: str, facts: ElfFacts) -> list[LiveProcess]:
    process, failures = context.machine.start_empty(facts, context.env.values, context.policy)
    if process is None:
        return []
    if process.search.system.path is None:
        return _leaving_glibc_to_the_program(context, path, facts, process)
    steps = Reproducer(loader=process.search.system.path)
    if failures:
        context.evidence += [Evidence(failure, Verdict.BROKEN, steps) for failure in failures]
        return []
    return [LiveProcess(Replay(process), steps)]


def _leaving_glibc_to_the_program(
    context: ScanContext, path: str, facts: ElfFacts, process: Process
) -> list[LiveProcess]:
    """Every program brings a glibc, so a library that lacks nothing else can be judged."""
    waives = context.policy.waives
    policy = context.policy._replace(waives=lambda name: is_part_of_glibc(name) or waives(name))
    session = Replay(process.fork(policy))
    failure = session.fork().open_on_trial(path, lazy=True)
    if not StorePath.containing(path) or (failure and failure.kind is Kind.MISSING_LIBRARY):
        return []
    versions = (version for needed in facts.version_needs.values() for version in needed)
    if release := release_of(newest(versions, "GLIBC")):
        message = (
            f"its closure has no glibc, so {short(path)} needs a program on {release} or later"
        )
        context.note(NoteKind.HOST_LIBRARY, message, LIBC, path)
    return [LiveProcess(session, Reproducer())]


def _weigh(
    context: ScanContext, failure: Failure, path: str, session: Replay, steps: Reproducer
) -> None:
    module = None
    if context.python and steps.imports is not None:
        module = context.python.module_of(path)
    if _is_finding(context, failure, is_module=module is not None):
        steps = _steps_to(context, path, module, session, failure, steps)
        context.evidence.append(Evidence(failure, _severity(context), steps))
    elif context.files.is_own(path) and not _awaits_its_host(failure, steps):
        context.tolerate(failure)


def _severity(context: ScanContext) -> Verdict:
    """A package may never load a file, but one that is named by itself is meant to load."""
    return Verdict.BROKEN if context.files.is_single_file else Verdict.AT_RISK


def _is_finding(context: ScanContext, failure: Failure, *, is_module: bool) -> bool:
    asked_about = context.files.is_single_file
    match failure.kind:
        case Kind.MISSING_VERSION:
            return True
        case Kind.MISSING_SYMBOL:
            # Without a named library, the symbol may well be for the program to supply.
            from_python = (failure.symbol or "").lstrip("_").startswith("Py") and not is_module
            return failure.provider is not None or (context.options.symbols and not from_python)
        case Kind.MISSING_LIBRARY:
            return (
                asked_about
                or _has_only_libraries(context, failure)
                or (is_module and failure.soname == CXX_RUNTIME)
                or (context.files.is_wheel and is_musl(failure.soname or ""))
            )
        case Kind.BAD_FILE if failure.detail == NOT_PAGE_ALIGNED:
            return True
        case Kind.EXECUTABLE_STACK:
            return asked_about or is_module
        case _:
            return asked_about and failure.soname != failure.required_by


def _has_only_libraries(context: ScanContext, failure: Failure) -> bool:
    """Whether a plain folder has nothing else to judge, nor holds the library for a host to load."""
    files = context.files
    is_plain = not any(map(StorePath.containing, files.roots)) and context.python is None
    holds_it = any(facts.soname == failure.soname for facts in files.libraries.values())
    return is_plain and not context.processes and not holds_it


def _awaits_its_host(failure: Failure, steps: Reproducer) -> bool:
    """It fails only because it was opened with dlopen, or by no program at all."""
    late = (Kind.EXECUTABLE_STACK, Kind.STATIC_TLS, Kind.MISSING_SYMBOL)
    return failure.kind in late and steps.launch is None


def _steps_to(
    context: ScanContext,
    path: str,
    module: str | None,
    session: Replay,
    failure: Failure,
    steps: Reproducer,
) -> Reproducer:
    """The steps so far, and the files of its own that it takes to get to the failure."""
    cause = session.opening_of(failure.provider)
    files = [path]
    if cause and cause.is_speculative and cause.request.file != path:
        files.insert(0, cause.request.file)
    if context.python and module and steps.imports is not None:
        modules = list(filter(None, map(context.python.module_of, files)))
        if len(modules) == len(files):
            return replace(steps, imports=(*steps.imports, *modules))
    return replace(steps, dlopens=tuple(files))


def _report_damage(context: ScanContext) -> None:
    files = context.files
    providers = (item.failure.provider for item in context.evidence)
    told = {context.view.real_path(provider.path) for provider in providers if provider}
    for path, message in files.damage.items():
        if not files.is_own(path):
            continue
        if ".so" not in os.path.basename(path) and not files.is_single_file:
            context.note(NoteKind.UNLOADABLE_FILE, message, path=path)
        elif not message.endswith(NOT_PAGE_ALIGNED):
            context.cannot_tell(message)
        elif context.view.real_path(path) not in told:
            itself = Load(path, path, None, Via.DIRECT)
            name = os.path.basename(path)
            failure = Failure(Kind.BAD_FILE, path, name, provider=itself, detail=NOT_PAGE_ALIGNED)
            steps = Reproducer(dlopens=(path,))
            context.evidence.append(Evidence(failure, _severity(context), steps))
