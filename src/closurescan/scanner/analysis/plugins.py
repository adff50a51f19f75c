"""Drivers and plugins, which come from outside the closure and land in its processes."""

from collections.abc import Iterable
from dataclasses import replace

from closurescan.closure.elf.facts import ElfFacts
from closurescan.closure.runtimes.systems import is_part_of_glibc
from closurescan.closure.store.details import Detail
from closurescan.model.loading import NOT_PAGE_ALIGNED, Kind
from closurescan.model.results import Verdict
from closurescan.scanner.analysis.context import VERSIONS_ONLY, LiveProcess, ScanContext, distinct
from closurescan.scanner.analysis.evidence import Evidence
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
    plugins = [
        path
        for folder in folders
        for path, facts in context.view.binaries_under(folder)
        if (facts.is_library if isinstance(facts, ElfFacts) else facts.reason == NOT_PAGE_ALIGNED)
    ]
    severity = Verdict.BROKEN if context.options.imports else Verdict.AT_RISK
    for live in distinct(processes) if plugins else ():
        known = wrong_copies_in(context, live)
        for plugin in plugins:
            steps = replace(live.steps, dlopens=(plugin,))
            loading = LiveProcess(live.session.fork(VERSIONS_ONLY), steps)
            failure = loading.session.open_on_trial(plugin, lazy=True)
            if failure and failure.kind in _WHATEVER_THE_HOST:
                context.evidence.append(Evidence(failure, severity, steps, plugin=plugin))
            for each in () if failure else wrong_copies_in(context, loading):
                if each not in known:
                    context.evidence.append(Evidence(each, Verdict.AT_RISK, steps, plugin=plugin))
