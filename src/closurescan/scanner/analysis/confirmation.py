"""Holds the loader model's predictions against real runs."""

from dataclasses import replace

from closurescan.imports.running.mounts import ExtraPaths, sandbox_mounts
from closurescan.imports.running.runner import Runner
from closurescan.model.forecasts import Basis
from closurescan.model.loading import Kind
from closurescan.model.results import NoteKind, Verdict
from closurescan.model.text import clipped, one_line
from closurescan.scanner.analysis.context import ScanContext
from closurescan.scanner.analysis.evidence import Evidence, Reproducer
from closurescan.scanner.analysis.findings import group_of
from closurescan.scanner.diagnosis.endings import is_same_failure, loader_errors_in


def confirm_predictions(context: ScanContext) -> None:
    """Run one of each group of failures. Where that is not reproduced, run the next."""
    settled: set[object] = set()
    ranked = sorted(context.evidence, key=lambda item: item.severity is not Verdict.BROKEN)
    context.evidence = []
    for item in ranked:
        group = group_of(context.view, item)
        tested = item if group in settled or item.confirmed else _tested(context, item)
        if tested.confirmed is not False:
            settled.add(group)
        context.evidence.append(tested)


def _tested(context: ScanContext, item: Evidence) -> Evidence:
    # These do their harm later, so a run that works proves nothing.
    if context.runner is None or item.failure.kind in (Kind.TWO_RELEASES, Kind.STUB_LIBRARY):
        return item
    if item.steps.imports is not None:
        return _imported(context, item)
    return _started(context, context.runner, item) if context.options.verify else item


def _imported(context: ScanContext, item: Evidence) -> Evidence:
    seen = context.observer and context.observer.observe(item.steps.python_steps)
    if not seen or seen.trace.basis is not Basis.RUN:
        return item
    if seen.works:
        return _refuted(context, item)
    expected, found = item.failure, seen.failure
    if found and (found.kind, found.soname) == (expected.kind, expected.soname):
        return replace(item, confirmed=True, error=seen.error)
    return item


def _started(context: ScanContext, runner: Runner, item: Evidence) -> Evidence:
    """Only --verify starts a service or a helper, or has a program load a plugin."""
    steps, launch = item.steps, item.steps.launch
    env = (steps.env or context.env).values
    if launch is None:
        argv = [steps.loader or "", "--list", *steps.dlopens]
    elif steps.dlopens and launch.program:  # past the wrappers, which must not get the plugin
        argv = [launch.program, *launch.arguments]
        env = steps.trigger(launch.env.values).variables
    else:
        argv = [launch.started, *steps.arguments]
    given = ExtraPaths(
        context.options, context.env.values, context.process_for(steps), context.python
    )
    mounts = sandbox_mounts(context.files, runner.settings.places, given)
    done = runner.start_program(argv, env, mounts).result()
    if done is None or isinstance(done, str):
        ending = done or "was still running"
    else:
        error = one_line(done.stderr.strip().rpartition("\n")[2])
        is_pythons = item.failure.required_by.endswith(".py")  # Python words its own failures.
        told = loader_errors_in(done.stderr)
        if any(is_same_failure(e, item.failure) for e in told) or (done.status and is_pythons):
            return replace(item, confirmed=True, error=error)
        if done.status == 0 and not (steps.dlopens and launch):
            return _refuted(context, item)
        ending = f"ended with status {done.status} ({error or 'no error'})"
    context.note(NoteKind.VERIFICATION, f"{_as_typed(steps)} {ending}, so the prediction stands")
    return item


def _refuted(context: ScanContext, item: Evidence) -> Evidence:
    message = f"{_as_typed(item.steps)} ran without the predicted error, and the run decides"
    context.note(NoteKind.VERIFICATION, message)
    return replace(item, confirmed=False)


def _as_typed(steps: Reproducer) -> str:
    return f"`{clipped(steps.trigger({}).with_any_python().shell_line, 120)}`"
