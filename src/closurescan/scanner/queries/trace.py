"""Traces one process on this machine, with every symbol bound."""

from dataclasses import replace

from closurescan.closure.elf.facts import NOT_ELF
from closurescan.closure.store.view import View
from closurescan.errors import UnreadableError, UsageError
from closurescan.loader.launch.environment import Environment
from closurescan.loader.launch.programs import follow
from closurescan.loader.machine import Machine
from closurescan.model.findings import Finding
from closurescan.model.loading import LoadTrace, Scenario
from closurescan.model.results import Note, NoteKind
from closurescan.scanner.diagnosis.findings import describe, harmless_failure
from closurescan.scanner.diagnosis.fixes import Circumstances, with_fix


def trace_program(
    scenario: Scenario, preload_file: str | None
) -> tuple[LoadTrace, list[Finding], list[Note]]:
    view = View()
    program = scenario.program
    if view.binary(program) is NOT_ELF and not view.text(program).startswith("#!"):
        raise UsageError(f"{program} is neither an ELF file nor a script")
    launch = follow(view, program, Environment(scenario.env))
    if launch.program is None:
        raise UnreadableError(f"cannot tell which program {program} starts")
    machine = Machine(view, scenario.cwd, preload_file)
    trace = machine.trace(replace(scenario, program=launch.program, env=launch.env.values))
    findings = [describe(view, failure, launch.env, launch.program) for failure in trace.failures]
    findings = [with_fix(finding, Circumstances(has_derivation=False)) for finding in findings]
    notes = [Note(NoteKind.OPAQUE_WRAPPER, doubt, path=path) for path, doubt in launch.doubts]
    notes += map(harmless_failure, trace.tolerated + trace.deferred)
    return trace, findings, notes
