"""Fills in the fields that runs of earlier formats lacked, or held only as prose."""

import re
from dataclasses import replace

from closurescan.history.old_arguments import arguments_in
from closurescan.model.forecasts import Basis
from closurescan.model.results import Finding, PackageResult, ReasonKind, Verdict
from closurescan.model.runs import Argument, RunInfo
from closurescan.model.triggers import Action, Trigger
from closurescan.nix.reasons import reason_thrown


def upgraded_info(info: RunInfo) -> RunInfo:
    if info.arguments:
        return info
    arguments: list[Argument] = []
    for flag in ("arg", "argstr", "env", "option"):
        if text := info.configuration.get(flag):
            arguments += arguments_in(flag, text)
    return replace(info, arguments=tuple(arguments))


def upgraded(result: PackageResult) -> PackageResult:
    if result.reason and result.reason_kind is None:
        result = replace(result, reason_kind=_kind_of(result))
    if result.basis is None and (result.verdict.failing or result.verdict is Verdict.OK):
        result = replace(result, basis=Basis.MODEL)
    if result.findings:
        result = replace(result, findings=tuple(map(upgraded_finding, result.findings)))
    return result


def upgraded_finding(finding: Finding) -> Finding:
    opened = re.findall(r'ctypes\.CDLL\("(.*?)"\)', finding.reproducer or "")
    if finding.trigger or not opened:
        return finding
    trigger = Trigger(Action.IMPORT, "python", finding.imports or (), tuple(opened))
    return replace(finding, trigger=trigger)


def _kind_of(result: PackageResult) -> ReasonKind:
    reason = result.reason or ""
    if reason.endswith(", not a package"):
        return ReasonKind.NOT_A_PACKAGE
    if result.verdict is Verdict.SKIPPED:
        return reason_thrown(reason).kind
    if not result.outputs:
        return ReasonKind.EVALUATION_FAILED
    return ReasonKind.NOT_BUILT if reason.startswith("it is not built") else ReasonKind.UNREADABLE
