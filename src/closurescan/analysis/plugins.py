"""Drivers and plugins, which come from outside the closure and land in its processes."""

from collections.abc import Iterable
from dataclasses import replace

from closurescan.analysis.context import VERSIONS_ONLY, LiveProcess, ScanContext, distinct
from closurescan.analysis.evidence import Evidence
from closurescan.elf.facts import ElfFacts
from closurescan.model.loading import Dlopen, Kind
from closurescan.model.results import Verdict
from closurescan.runtimes.systems import is_part_of_glibc
from closurescan.store.details import Detail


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
        if isinstance(facts, ElfFacts) and facts.is_library
    ]
    severity = Verdict.BROKEN if context.options.imports else Verdict.AT_RISK
    for session, steps in distinct(processes) if plugins else ():
        for plugin in plugins:
            failures = session.process.fork(VERSIONS_ONLY).dlopen(Dlopen(plugin, lazy=True))
            if failures and failures[0].kind is Kind.MISSING_VERSION:
                loading = replace(steps, dlopens=(plugin,))
                context.evidence.append(Evidence(failures[0], severity, loading, plugin=plugin))
