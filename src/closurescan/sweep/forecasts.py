"""Forecasts packages and whole sets. Nothing is built or installed, and no cache is asked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from closurescan.errors import TimeLimitError, UnreadableError
from closurescan.model.forecasts import Forecast, Outlook, Toolchain
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, Reason, ReasonKind, Verdict
from closurescan.nix.command import Nix, NixError
from closurescan.nix.definitions import Definitions
from closurescan.nix.evaluate import NotAPackageError
from closurescan.nix.paths import deriver_of
from closurescan.nix.reasons import evaluation_failed
from closurescan.scanner.forecasting import Forecaster
from closurescan.scanner.targets import Resolved, define_all, resolve
from closurescan.sweep.members import evaluate_members, originals_among, select

_NOT_SCANNED = Reason(ReasonKind.NOT_BUILT, "only its derivations were read")


class Forecasts(NamedTuple):
    packages: list[PackageResult]
    toolchains: list[Toolchain] | None = None


def forecast_targets(
    targets: Sequence[str], nix: Nix, jobs: int, progress: Progress, *, toolchains: bool = False
) -> Forecasts:
    evaluated = _evaluate(targets, nix, jobs, progress)
    packages = {t: outcome for t, outcome in evaluated.items() if isinstance(outcome, Resolved)}
    originals = originals_among(packages.values())
    unique = [packages[target] for target in dict.fromkeys(originals.values())]
    definitions = Definitions(nix, progress)
    define_all(unique, definitions)
    forecaster = Forecaster(nix, definitions, progress)
    forecasts = forecaster.forecast(unique)

    def result_of(target: str, outcome: Resolved | Reason) -> PackageResult:
        if isinstance(outcome, Reason):
            result = PackageResult.without_package(target, outcome)
            unknown = Forecast(Outlook.UNKNOWN, reason=outcome.text)
            return replace(result, forecast=None if result.verdict is Verdict.SKIPPED else unknown)
        original = originals[target]
        result = PackageResult.of(outcome.package, reason=_NOT_SCANNED)
        alias_of = None if original == target else original
        return replace(result, forecast=forecasts[original], alias_of=alias_of)

    results = [result_of(*item) for item in evaluated.items()]
    return Forecasts(results, forecaster.toolchains(unique) if toolchains else None)


def _evaluate(
    targets: Sequence[str], nix: Nix, jobs: int, progress: Progress
) -> dict[str, Resolved | Reason]:
    evaluated: dict[str, Resolved | Reason] = {}
    sets = []
    for target in dict.fromkeys(targets):
        progress.stage(f"evaluating {target}")
        try:
            if _is_pattern(target):
                sets.append(target)
            else:
                package, source = _with_derivation(nix, resolve(nix, target))
                name = target or package.target
                evaluated[name] = Resolved(replace(package, target=name), source)
        except NotAPackageError as error:
            if not error.is_set:
                raise
            sets.append(target or "*")
        except (NixError, TimeLimitError, UnreadableError) as error:
            evaluated[target] = evaluation_failed(error)
    return evaluated | dict(evaluate_members(nix, select(nix, sets, progress), jobs, progress))


def _is_pattern(target: str) -> bool:
    """A glob, or a whole flake."""
    attribute = target.rpartition("#")[2]
    is_flake = target == "." or target.endswith(("#", "#packages"))
    return is_flake or (":" not in attribute and any(mark in attribute for mark in "*?["))


def _with_derivation(nix: Nix, resolved: Resolved) -> Resolved:
    """A store path is forecast from the derivation that built it."""
    package = resolved.package
    drv_path = package.drv_path or deriver_of(nix, package.outputs[0])
    return resolved._replace(package=replace(package, drv_path=drv_path))
