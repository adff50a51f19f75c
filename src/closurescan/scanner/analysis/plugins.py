"""Libraries that land in a package's processes from outside: drivers, plugins and a shell's own."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.systems import is_part_of_glibc
from closurescan.closure.store.details import Detail
from closurescan.imports.installation import installation_of
from closurescan.imports.setup import PythonSetup
from closurescan.loader.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.model.findings import Verdict
from closurescan.model.loading import FROM_OUTSIDE, NOT_PAGE_ALIGNED, Dlopen, Failure, Kind
from closurescan.scanner.analysis.context import VERSIONS_ONLY, LiveProcess, ScanContext, distinct
from closurescan.scanner.analysis.evidence import Evidence, Reproducer
from closurescan.scanner.analysis.wrong_copies import wrong_copies_in

# A host may supply the libraries and symbols that a plugin lacks, but can do nothing about these.
_WHATEVER_THE_HOST = (Kind.MISSING_VERSION, Kind.STATIC_TLS, Kind.BAD_FILE)


def calls_dlopen(live: LiveProcess) -> bool:
    """Whether it could load a driver at all. glibc's own use of dlopen does not count."""
    process = live.session.process
    others = (m for m in process.objects if not is_part_of_glibc(m.facts.soname or ""))
    return any(process.search.view.detail(mapped.path, Detail.DLOPEN_NAMES) for mapped in others)


def check_plugins(
    context: ScanContext, folders: Iterable[str], processes: Iterable[LiveProcess]
) -> None:
    plugins = [path for folder in folders for path in _plugins_in(context, folder)]
    if not plugins:
        return
    severity = Verdict.BROKEN if context.options.imports else Verdict.AT_RISK
    for live in distinct(processes):
        known = wrong_copies_in(context, live)
        for plugin in plugins:
            steps = replace(live.steps, dlopens=(plugin,))
            loading = LiveProcess(live.session.fork(VERSIONS_ONLY), steps)
            if failure := loading.session.open_on_trial(plugin, lazy=True):
                if failure.kind in _WHATEVER_THE_HOST:
                    context.evidence.append(Evidence(failure, severity, steps, plugin=plugin))
                continue
            for each in wrong_copies_in(context, loading):
                if each not in known:
                    context.evidence.append(Evidence(each, Verdict.AT_RISK, steps, plugin=plugin))


def _plugins_in(context: ScanContext, folder: str) -> Iterator[str]:
    for path, binary in context.view.binaries_under(folder):
        if isinstance(binary, ElfFacts):
            if binary.is_library:
                yield path
        elif binary.reason == NOT_PAGE_ALIGNED:
            yield path


def _check_standard_extensions(
    context: ScanContext, python: PythonSetup, process: Process, steps: Reproducer
) -> None:
    """Open each in a process that a variable, a preload or an embedding program has shaped."""
    for file in _standard_extensions(context, python):
        failures = process.fork().dlopen(Dlopen(file))
        if not failures or not _got_another_copy(context, failures[0]):
            continue
        if steps.imports is None:
            reached = replace(steps, dlopens=(file,))
        else:
            reached = replace(steps, imports=(python.public_name(file),))
        context.evidence.append(Evidence(failures[0], Verdict.AT_RISK, reached))


def check_interpreters(context: ScanContext) -> None:
    if observer := context.observer:
        process = observer.process
        is_preloaded = any(load.via in FROM_OUTSIDE for load in process.loads)
        if is_preloaded or process.env.get("LD_LIBRARY_PATH"):
            _check_standard_extensions(context, observer.python, process, observer.importing())
    for session, steps in distinct(p for p in context.processes if p.steps.imports is None):
        libraries = (
            m for m in session.process.objects if (m.facts.soname or "").startswith("libpython")
        )
        env = steps.launch.env if steps.launch else context.env
        for library in libraries:
            # An embedded Python finds its standard library beside libpython.
            prefix = os.path.dirname(os.path.dirname(library.entry.path))
            launch = Launch(library.path, env, f"{prefix}/bin/python")
            embedded = PythonSetup(context.view, launch, installation_of(context.view, launch))
            _check_standard_extensions(context, embedded, session.process, steps)


def _standard_extensions(context: ScanContext, python: PythonSetup) -> list[str]:
    folders = python.installation.stdlib[1:]
    return [path for folder in folders for path, _ in context.view.binaries_under(folder)]


def _got_another_copy(context: ScanContext, failure: Failure) -> bool:
    """Whether the library that falls short is not the one that the file finds when left alone."""
    facts = context.view.facts(failure.required_by)
    if failure.injection:
        return True
    if facts is None or failure.provider is None:
        return False
    search = context.machine.search_for(facts)
    meant = search.intended(failure.soname or "", facts, os.path.dirname(failure.required_by))
    return meant is None or meant.entry.path != context.view.real_path(failure.provider.path)
