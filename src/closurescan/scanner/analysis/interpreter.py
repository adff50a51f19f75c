"""The interpreter's own extension modules, where something else decides which libraries they get."""

import os
from dataclasses import replace

from closurescan.imports.installation import installation_of
from closurescan.imports.setup import PythonSetup
from closurescan.loader.launch.programs import Launch
from closurescan.loader.process import Process
from closurescan.model.loading import FROM_OUTSIDE, Dlopen, Failure
from closurescan.model.results import Verdict
from closurescan.scanner.analysis.context import ScanContext, distinct
from closurescan.scanner.analysis.evidence import Evidence, Reproducer


def check_standard_extensions(
    context: ScanContext, python: PythonSetup, process: Process, steps: Reproducer
) -> None:
    """Open each in a process that a variable, a preload or an embedding program has shaped."""
    for file in _standard_extensions(context, python):
        for failure in process.fork().dlopen(Dlopen(file))[:1]:
            if _got_another_copy(context, failure):
                module = python.public_name(file)
                is_python = steps.imports is not None
                reached = (
                    replace(steps, imports=(module,))
                    if is_python
                    else replace(steps, dlopens=(file,))
                )
                context.evidence.append(Evidence(failure, Verdict.AT_RISK, reached))


def check_interpreters(context: ScanContext) -> None:
    python, bare = context.python, context.bare_python
    if python and bare:
        process = bare.session.process
        is_preloaded = any(load.via in FROM_OUTSIDE for load in process.loads)
        if is_preloaded or process.env.get("LD_LIBRARY_PATH"):
            check_standard_extensions(context, python, process, bare.steps)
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
            check_standard_extensions(context, embedded, session.process, steps)


def _standard_extensions(context: ScanContext, python: PythonSetup) -> list[str]:
    folders = python.installation.stdlib[1:]
    return [path for folder in folders for path, _ in context.view.binaries_under(folder)]


def _got_another_copy(context: ScanContext, failure: Failure) -> bool:
    """Whether the library that falls short is not the one that the file finds when left alone."""
    facts = context.view.facts(failure.required_by)
    if facts is None or failure.provider is None:
        return failure.injection is not None
    search = context.machine.search_for(facts)
    meant = search.intended(failure.soname or "", facts, os.path.dirname(failure.required_by))
    is_displaced = meant is None or meant.entry.path != context.view.real_path(
        failure.provider.path
    )
    return is_displaced or failure.injection is not None
