"""Drivers and plugins, which come from outside the closure and land in its processes."""

from dataclasses import replace

from closurescan.analysis.context import VERSIONS_ONLY, ScanContext, distinct
from closurescan.analysis.evidence import Evidence
from closurescan.elf.facts import ElfFacts
from closurescan.model.loading import Dlopen, Kind
from closurescan.model.results import Verdict


def check_plugins(context: ScanContext) -> None:
    plugins = [
        path
        for folder in context.options.plugins
        for path, facts in context.view.binaries_under(folder)
        if isinstance(facts, ElfFacts) and facts.is_library
    ]
    severity = Verdict.BROKEN if context.options.imports else Verdict.AT_RISK
    for session, steps in distinct(context.processes) if plugins else ():
        for plugin in plugins:
            failures = session.process.fork(VERSIONS_ONLY).dlopen(Dlopen(plugin, lazy=True))
            if failures and failures[0].kind is Kind.MISSING_VERSION:
                loading = replace(steps, dlopens=(plugin,))
                context.evidence.append(Evidence(failures[0], severity, loading, plugin=plugin))
