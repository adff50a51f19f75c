"""The package's other shared objects: code opens them by computed paths, often inside `try`."""

import os
import re
from dataclasses import replace

from closurescan.analysis.evidence import Evidence, Steps
from closurescan.analysis.inquiry import Host, Inquiry, distinct
from closurescan.elf.facts import ElfFacts
from closurescan.imports.process import SimulatedProcess
from closurescan.launch.programs import Launch
from closurescan.model.loading import Failure, Kind
from closurescan.model.results import NoteKind, Verdict
from closurescan.runtimes.releases import CXX_RUNTIME


def check_own_files(inquiry: Inquiry) -> None:
    subject = inquiry.subject
    loadable = 0
    for path, facts in subject.libraries.items():
        hosts = _hosts(inquiry, path, facts)
        loadable += bool(hosts)
        for session, steps in hosts:
            # Nothing says that a library which is no module will be bound at once.
            failure = session.dlopen(
                path, lazy=steps.imports is None and not inquiry.options.symbols
            )
            if failure:
                _weigh(inquiry, failure, path, session, steps)
    started = (host.session.launch.program or "" for host in inquiry.hosts)
    if subject.libraries and not loadable and not any(map(inquiry.is_own, started)):
        inquiry.gaps.append("its libraries are for a kind of machine whose loader is not at hand")
    _report_damage(inquiry)


def _hosts(inquiry: Inquiry, path: str, facts: ElfFacts) -> list[Host]:
    """The processes that would open a library."""
    site = inquiry.python.site_of(path) if inquiry.python else None
    own = inquiry.is_own(path)
    pythons = [host for host in inquiry.hosts if host.steps.imports is not None]
    if site and inquiry.bare_python:
        # Into one process, one after another, as the package's own code would load them.
        package = re.split(r"[/.]", path.removeprefix(f"{site}/"))[0]
        its_own = (
            h for h in pythons if package in [m.split(".")[0] for m in h.steps.imports or ()]
        )
        only = pythons[0] if own and len(pythons) == 1 else inquiry.bare_python.fork()
        hosts = [next(its_own, only)]
    elif own:
        programs = [
            host for host in inquiry.hosts if inquiry.is_own(host.session.launch.program or "")
        ]
        hosts = [host.fork() for host in distinct(programs) or pythons[:1]]
    else:
        hosts = []
    fitting = [host for host in hosts if host.session.process.search.system.abi == facts.abi]
    return fitting if hosts else _empty_process(inquiry, path, facts)


def _empty_process(inquiry: Inquiry, path: str, facts: ElfFacts) -> list[Host]:
    process, failures = inquiry.machine.start_empty(facts, inquiry.env.values, inquiry.policy)
    if process is None or process.search.system.path is None:
        return []
    steps = Steps(loader=process.search.system.path)
    inquiry.evidence += [Evidence(failure, Verdict.BROKEN, steps) for failure in failures]
    return [] if failures else [Host(SimulatedProcess(Launch(path, inquiry.env), process), steps)]


def _weigh(
    inquiry: Inquiry, failure: Failure, path: str, session: SimulatedProcess, steps: Steps
) -> None:
    module = (
        inquiry.python.module_of(path) if inquiry.python and steps.imports is not None else None
    )
    if _is_finding(inquiry, failure, is_module=module is not None):
        severity = Verdict.BROKEN if inquiry.subject.is_single_file else Verdict.AT_RISK
        steps = _steps_to(inquiry, path, module, session, failure, steps)
        inquiry.evidence.append(Evidence(failure, severity, steps))
    elif inquiry.is_own(path) and not _awaits_its_host(failure, steps):
        inquiry.tolerate(failure)


def _is_finding(inquiry: Inquiry, failure: Failure, *, is_module: bool) -> bool:
    asked_about = inquiry.subject.is_single_file
    match failure.kind:
        case Kind.MISSING_VERSION:
            return True
        case Kind.MISSING_SYMBOL:
            # Without a named library, the symbol may well be for the program to supply.
            from_python = (failure.symbol or "").lstrip("_").startswith("Py") and not is_module
            return failure.provider is not None or (inquiry.options.symbols and not from_python)
        case Kind.MISSING_LIBRARY:
            return asked_about or (is_module and failure.soname == CXX_RUNTIME)
        case Kind.EXECUTABLE_STACK:
            return asked_about or is_module
        case _:
            return asked_about and failure.soname != failure.required_by


def _awaits_its_host(failure: Failure, steps: Steps) -> bool:
    """It fails only because it was opened with dlopen, or by no program at all."""
    late = (Kind.EXECUTABLE_STACK, Kind.STATIC_TLS, Kind.MISSING_SYMBOL)
    return failure.kind in late and steps.launch is None


def _steps_to(
    inquiry: Inquiry,
    path: str,
    module: str | None,
    session: SimulatedProcess,
    failure: Failure,
    steps: Steps,
) -> Steps:
    """The steps so far, and the files of its own that it takes to get to the failure."""
    cause = session.opening_of(failure.provider)
    files = [path]
    if cause and cause.is_speculative and cause.request.file != path:
        files.insert(0, cause.request.file)
    python = inquiry.python
    modules = [python.module_of(file) for file in files] if python and module else [None]
    if steps.imports is not None and all(modules):
        return replace(steps, imports=(*steps.imports, *filter(None, modules)))
    return replace(steps, dlopens=tuple(files))


def _report_damage(inquiry: Inquiry) -> None:
    for path, message in inquiry.subject.damage.items():
        if inquiry.is_own(path):
            if ".so" in os.path.basename(path) or inquiry.subject.is_single_file:
                inquiry.gaps.append(message)
            else:
                inquiry.note(NoteKind.UNLOADABLE_FILE, message, path=path)
