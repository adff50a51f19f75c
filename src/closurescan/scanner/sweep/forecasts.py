"""Forecasts packages and whole sets. Nothing is built or installed."""

from collections.abc import Sequence
from dataclasses import replace

from closurescan.errors import TimeLimitError
from closurescan.model.findings import Verdict
from closurescan.model.forecasts import Basis, Outlook, Toolchain
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast, PackageResult, Reason, ReasonKind
from closurescan.model.runs import Run
from closurescan.nix.command import Nix, NixError
from closurescan.nix.options import NixOptions
from closurescan.nix.paths import deriver_of
from closurescan.nix.reasons import ABSENT, evaluation_failed
from closurescan.scanner.scanner import Baseline, Scanner
from closurescan.scanner.sweep.members import (
    Members,
    Outcome,
    evaluate_members,
    select,
    select_exactly,
)
from closurescan.scanner.targets import Resolved, resolve_all
from closurescan.scanner.workers import ProcessWorkers

_NOT_SCANNED = Reason(ReasonKind.NOT_BUILT, "only its derivations were read")


def forecast_targets(
    targets: Sequence[str],
    nix: NixOptions,
    jobs: int,
    progress: Progress,
    *,
    toolchains: bool = False,
    like: Run | None = None,
    listed: Sequence[str] = (),
) -> tuple[list[PackageResult], list[Toolchain] | None]:
    """Forecast the targets, and the `listed` attributes, each of which is one package."""
    nix = replace(nix, sees_insecure=True)
    evaluator = Nix(nix)
    exact = evaluate_members(evaluator, select_exactly(evaluator, listed), jobs, progress)
    exact |= {name: evaluation_failed(ABSENT.text) for name in exact if exact[name] == ABSENT}
    members = Members(_evaluate(targets, evaluator, jobs, progress) | exact)
    unique = list(members.originals.values())
    earlier: list[str] = []
    if like:
        for result in like.packages:
            earlier += result.outputs
    with Scanner(nix, ScanOptions(), progress, ProcessWorkers(jobs), Baseline(earlier)) as scanner:
        forecasts = scanner.forecast(unique)
        compilers = scanner.forecaster.toolchains(unique) if toolchains else None
    if like and not any(each.basis is Basis.REHEARSAL for each in forecasts.values()):
        progress.warn(f"nothing was rehearsed: no binaries of {like.info.name} fit or are at hand")
    of_originals = {
        target: replace(PackageResult.of(package, reason=_NOT_SCANNED), forecast=forecasts[target])
        for target, (package, _) in members.originals.items()
    }
    return list(map(_with_outlook, members.results(of_originals))), compilers


def _with_outlook(result: PackageResult) -> PackageResult:
    if result.forecast or result.verdict is Verdict.SKIPPED:
        return result
    return replace(result, forecast=Forecast(Outlook.UNKNOWN, reason=result.reason))


def _evaluate(
    targets: Sequence[str], nix: Nix, jobs: int, progress: Progress
) -> dict[str, Outcome]:
    evaluated: dict[str, Outcome] = {}
    sets = list(filter(_is_pattern, targets))
    named = (target for target in targets if not _is_pattern(target))
    for target, outcome in resolve_all(nix, named, progress):
        if isinstance(outcome, Resolved):
            evaluated[outcome.package.target] = _with_derivation(nix, outcome)
        elif isinstance(outcome, Reason):
            evaluated[target] = outcome
        elif outcome.is_set:
            sets.append(target or "*")
        else:
            raise outcome
    sets.sort(key=lambda text: targets.index(text) if text in targets else 0)
    return evaluated | evaluate_members(nix, select(nix, sets, progress), jobs, progress)


def _is_pattern(target: str) -> bool:
    """Whether it is a glob, or a whole flake."""
    attribute = target.rpartition("#")[2]
    is_flake = target == "." or target.endswith(("#", "#packages"))
    return is_flake or (":" not in attribute and any(mark in attribute for mark in "*?["))


def _with_derivation(nix: Nix, resolved: Resolved) -> Outcome:
    """Give a bare store path the derivation that built it, from which it is forecast."""
    package = resolved.package
    try:
        drv_path = package.drv_path or deriver_of(nix, package.outputs[0])
    except (NixError, TimeLimitError) as error:
        return evaluation_failed(error)
    return resolved._replace(package=replace(package, drv_path=drv_path))
