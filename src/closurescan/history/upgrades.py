"""Fills in the fields that runs of earlier formats lacked, or held only as prose."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis, Carrier, ForecastCause
from closurescan.model.results import PackageResult, ReasonKind
from closurescan.model.runs import Argument, RunInfo
from closurescan.model.triggers import Action, Trigger
from closurescan.nix.reasons import reason_thrown

_TOKEN = re.compile(r"""#[^\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*"|''.*?''|[\w'+./~-]+|\S)""", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][\w'-]*")
_USUAL_NAMES = ("config", "overlays")


def upgraded_info(info: RunInfo) -> RunInfo:
    if info.arguments:
        return info
    arguments: list[Argument] = []
    for flag in ("arg", "argstr", "env", "option"):
        if text := info.configuration.get(flag):
            arguments += _arguments_in(flag, text)
    return replace(info, arguments=tuple(arguments))


def upgraded(result: PackageResult) -> PackageResult:
    if result.reason and result.reason_kind is None:
        result = replace(result, reason_kind=_kind_of(result))
    if result.basis is None and result.has_verdict:
        result = replace(result, basis=Basis.MODEL)
    if result.findings:
        result = replace(result, findings=tuple(map(upgraded_finding, result.findings)))
    if result.forecast and result.forecast.causes:
        causes = tuple(map(_upgraded_cause, result.forecast.causes))
        result = replace(result, forecast=replace(result.forecast, causes=causes))
    return result


def _upgraded_cause(cause: ForecastCause) -> ForecastCause:
    """The words of `how` begin with the name of the input."""
    return replace(cause, carrier=cause.carrier or Carrier.of(cause.how))


def upgraded_finding(finding: Finding) -> Finding:
    opened = re.findall(r'ctypes\.CDLL\("(.*?)"\)', finding.reproduction.reproducer or "")
    if finding.reproduction.trigger or not opened:
        return finding
    trigger = Trigger(Action.IMPORT, "python", finding.reproduction.imports or (), tuple(opened))
    return finding.with_reproduction(trigger=trigger)


def _kind_of(result: PackageResult) -> ReasonKind:
    reason = result.reason or ""
    if reason.endswith(", not a package"):
        return ReasonKind.NOT_A_PACKAGE
    if result.verdict is Verdict.SKIPPED:
        return reason_thrown(reason).kind
    if not result.outputs:
        return ReasonKind.EVALUATION_FAILED
    if reason.startswith("it is not built"):
        return ReasonKind.NOT_BUILT
    return ReasonKind.UNREADABLE


@cache
def _arguments_in(flag: str, text: str) -> tuple[Argument, ...]:
    if flag == "arg":
        from closurescan.nix.syntax import canonical  # It needs tree-sitter.

        return tuple(Argument(flag, name, canonical(value)) for name, value in _expressions(text))
    # Only where no value holds a space can a name be told from a value.
    words = text.split(" ")
    names = words[::2]
    if len(words) % 2 or not all(map(_NAME.fullmatch, names)):
        return (Argument(flag, words[0], " ".join(words[1:])),)
    return tuple(Argument(flag, *pair) for pair in zip(names, words[1::2], strict=True))


def _expressions(text: str) -> Iterator[tuple[str, str]]:
    """A name follows a value that is complete, which is one that takes no argument."""
    parts = list(_outermost(text))
    while parts:
        name, *parts = parts
        is_complete = bool(parts) and not _NAME.fullmatch(parts[0]) and parts[1:2] != [":"]
        end = len(parts)
        for place, part in enumerate(parts[1:], 1):
            if part in _USUAL_NAMES or (place == 1 and is_complete and _NAME.fullmatch(part)):
                end = place
                break
        yield name, " ".join(parts[:end])
        parts = parts[end:]


def _outermost(text: str) -> Iterator[str]:
    """Yield each token that is in no brackets, and each pair of brackets with all that it holds."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        if token[1] is None:
            continue
        if depth <= 0:
            depth, start = 0, token.start()
        if token[1] in ("(", "[", "{"):
            depth += 1
        elif token[1] in (")", "]", "}"):
            depth -= 1
        if depth <= 0:
            yield text[start : token.end()]
    if depth > 0:
        yield text[start:]
