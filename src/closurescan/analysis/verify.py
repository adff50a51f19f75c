"""--verify: holds predictions against real runs."""

import re
from dataclasses import replace

from closurescan.analysis.context import ScanContext
from closurescan.analysis.evidence import Evidence, Reproducer
from closurescan.analysis.findings import group_of
from closurescan.analysis.sandbox import as_typed, run_steps
from closurescan.diagnosis.logs import read_errors
from closurescan.model.loading import Failure, Kind
from closurescan.model.results import NoteKind, Verdict
from closurescan.model.text import clipped
from closurescan.process import Completed

_WORDED_BY_PYTHON = (Kind.MISSING_MODULE, Kind.OTHER_PYTHON, Kind.TWO_RELEASES)


def verify(context: ScanContext) -> None:
    """Run the reproducer of each finding, and then the imports that were predicted to work."""
    _confirm_predictions(context)
    failing = {
        item.steps.imports for item in context.evidence if item.is_own_import and item.confirmed
    }
    for modules in context.imported:
        if context.bare_python and modules not in failing:
            _run_import(context, replace(context.bare_python.steps, imports=modules))


def _confirm_predictions(context: ScanContext) -> None:
    """Where one failure is not reproduced, the next in its group is run."""
    settled: set[object] = set()
    ranked = sorted(context.evidence, key=lambda item: item.severity is not Verdict.BROKEN)
    context.evidence = []
    for item in ranked:
        group = group_of(context.view, item)
        confirmed = None if group in settled else _confirm(context, item)
        if confirmed is not False:
            settled.add(group)
        severity = Verdict.BROKEN if confirmed and item.is_own_import else item.severity
        context.evidence.append(replace(item, confirmed=confirmed, severity=severity))


def _confirm(context: ScanContext, item: Evidence) -> bool | None:
    done, shown, failure = run_steps(context, item.steps), as_typed(item.steps), item.failure
    if done is None:
        return None
    seen = read_errors([done.stderr.encode(errors="replace")]).errors
    is_seen = any(error.kind is failure.kind and error.version == failure.version for error in seen)
    # Python code words its own failures, so for those any error of the import counts.
    is_pythons = failure.kind in _WORDED_BY_PYTHON or failure.required_by.endswith(".py")
    if is_seen or (done.status and is_pythons):
        context.note(NoteKind.VERIFICATION, f"{shown} failed: {_last_words(done)}")
        return True
    is_approximate = item.steps.dlopens and item.steps.imports is None
    if done.status or is_approximate or failure.kind is Kind.TWO_RELEASES:
        ended = f"ended with status {done.status} ({_last_words(done)})"
        context.note(NoteKind.VERIFICATION, f"{shown} {ended}, so the prediction stands")
        return None
    context.note(
        NoteKind.VERIFICATION,
        f"{shown} ran without the predicted error, and the run decides the verdict",
    )
    return False


def _run_import(context: ScanContext, steps: Reproducer) -> None:
    """Catch what no model of loading can, such as an extension that refuses its NumPy."""
    done = run_steps(context, steps)
    is_predicted = any(
        item.steps.imports == steps.imports and item.confirmed is None for item in context.evidence
    )
    if done is None and not is_predicted:
        context.gaps.append(f"{as_typed(steps)} could not be run to its end")
    elif done and done.status:
        failure = Failure(Kind.IMPORT_ERROR, context.files.roots[0], detail=_last_words(done))
        context.evidence.append(
            Evidence(failure, Verdict.BROKEN, steps, is_own_import=True, confirmed=True)
        )
    elif done:
        context.note(NoteKind.VERIFICATION, f"{as_typed(steps)} ran, and worked")


def _last_words(done: Completed) -> str:
    """Pick the exception out of a traceback, or else the last line."""
    exceptions = re.findall(
        r"(?ms)^[\w.]*(?:Error|Exception|Found)\b.*?(?=^Traceback|\Z)", done.stderr
    )
    text = exceptions[-1] if exceptions else done.stderr.strip().rpartition("\n")[2]
    ending = f"it was killed by signal {-done.status}" if done.status < 0 else "no error"
    return clipped(" ".join(text.split()), 1000) or ending
