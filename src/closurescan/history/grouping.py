"""Groups the results of a run by their causes, and those that were not checked by their reasons."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from closurescan.history.causes import Cause, Culprit, cause_id, library_not_fitted, pin_id, slug
from closurescan.model.findings import CauseKind, Finding, Verdict
from closurescan.model.forecasts import Basis, ForecastCause
from closurescan.model.packages import Definition
from closurescan.model.paths import package_name_of, stem_of, without_hashes
from closurescan.model.results import NoteKind, PackageResult, ReasonKind
from closurescan.model.runs import Run
from closurescan.model.text import clipped
from closurescan.nix.reasons import is_breakage, refusal_in
from closurescan.scanner.diagnosis.fixes import fix_for_pin, with_fix

_VARYING = re.compile(r"\S*\d\S*")
_LINE = 140


def causes_of(run: Run) -> list[Cause]:
    """The surest come first. An alias does not count twice."""
    unevaluated = filter(fails_to_evaluate, run.packages)
    return [*found_causes(run), *forecast_causes(run.packages), *evaluation_causes(unevaluated)]


def found_causes(run: Run) -> list[Cause]:
    """Group the findings. Those that break the most come first."""
    causes: dict[str, Cause] = {}

    def cause_of(finding: Finding) -> Cause:
        key = cause_id(finding)
        basis = Basis.RUN if finding.reproduction.confirmed else Basis.MODEL
        return causes.setdefault(key, Cause(key, basis, example=finding))

    packages = [package for package in run.packages if package.alias_of is None]
    for package in sorted(packages, key=lambda package: package.verdict is not Verdict.BROKEN):
        for cause in map(cause_of, package.standing_findings):
            if not cause.packages or cause.packages[-1] is not package:
                cause.packages.append(package)
    for finding in run.conflicts:
        cause_of(finding).conflicts.append(finding)

    by_output = {output: package for package in packages for output in package.outputs}
    for package in packages:  # A hook names a requirement, and not its path.
        by_output.setdefault(package.target.rpartition(".")[2], package)
    blocked = [package for package in packages if package.blocked_by]
    linking = _linking_stale_runtimes(packages)
    for cause in causes.values():
        cause.culprits = _culprits(cause, linking, by_output)
        failed = {path for package in cause.packages for path in package.outputs}
        cause.blocks = [p.target for p in blocked if not failed.isdisjoint(p.blocked_by)]

    def rank(cause: Cause) -> tuple[int, int, str]:
        return -len(cause.packages) - len(cause.blocks), -len(cause.conflicts), cause.id

    return sorted(causes.values(), key=rank)


def forecast_causes(packages: Iterable[PackageResult]) -> list[Cause]:
    """Group the pins. Those that are likely to be met by the most packages come first."""
    met: dict[str, list[tuple[PackageResult, ForecastCause]]] = {}
    for package in packages:
        if package.forecast and not package.alias_of:
            for pin in package.forecast.causes:
                met.setdefault(pin_id(pin), []).append((package, pin))
    causes = [_of_pins(key, meetings) for key, meetings in met.items()]

    def rank(cause: Cause) -> tuple[int, int, str]:
        likely = sum(pin.meets is None or pin.meets.is_likely for pin in cause.pins())
        return -likely, -cause.dependants, cause.title

    return sorted(causes, key=rank)


def evaluation_causes(packages: Iterable[PackageResult]) -> list[Cause]:
    """Group packages that do not evaluate by what Nix says of them."""
    causes: dict[str, Cause] = {}
    for package in packages:
        text = without_hashes(package.reason or "").removeprefix("it could not be evaluated: ")
        key = slug("evaluation", text)
        cause = causes.setdefault(key, Cause(key, Basis.EVALUATION, complaint=text))
        cause.packages.append(package)
        cause.culprits.append(Culprit("", package.target, package.maintainers, package.position))
    return sorted(causes.values(), key=lambda cause: -len(cause.packages))


def fails_to_evaluate(package: PackageResult) -> bool:
    return package.name is None and is_breakage(package.reason_kind, package.reason or "")


def _of_pins(key: str, meetings: Sequence[tuple[PackageResult, ForecastCause]]) -> Cause:
    """The variants of one package are one matter for its maintainer."""
    packages = list({package.target: package for package, _ in meetings}.values())
    pins = [pin for _, pin in meetings]
    # A route that matters and that leads somewhere is shown, and then the plainest variant.
    pin = min(pins, key=lambda pin: (pin.rank, len(pin.chain) == 1, len(pin.attribute or "")))
    pin = replace(pin, shared_by=tuple(sorted({name for each in pins for name in each.shared_by})))
    culprit = Culprit(
        pin.derivation, pin.attribute, pin.maintainers, pin.line_to_change, fix_for_pin(pin)
    )
    rehearsed = list(chain.from_iterable(p.forecast.findings for p in packages if p.forecast))
    if not rehearsed:
        return Cause(key, Basis.DERIVATIONS, packages, culprits=[culprit], pin=pin)
    surest = min(rehearsed, key=lambda finding: finding.reproduction.uncertain is not None)
    return Cause(key, Basis.REHEARSAL, packages, culprits=[culprit], example=surest, pin=pin)


def _linking_stale_runtimes(packages: Iterable[PackageResult]) -> dict[str | None, list[str]]:
    """List, for each old runtime, the outputs that link it."""
    linking: dict[str | None, list[str]] = {}
    for package in packages:
        for note in package.notes:
            is_its_own = any(link.provider == note.path for link in package.links)
            if note.kind is NoteKind.STALE_RUNTIME and is_its_own:
                linking.setdefault(note.path, []).append(package.outputs[0])
    return linking


def _culprits(
    cause: Cause, linking: dict[str | None, list[str]], by_output: dict[str, PackageResult]
) -> list[Culprit]:
    culprits: dict[str, Culprit] = {}
    definitions: dict[str, Definition] = {}
    fixes: dict[str, str | None] = {}  # for each path that is blamed
    reach: Counter[str] = Counter()
    for finding in cause.findings():
        blame, library = finding.blame, library_not_fitted(finding)
        definitions.update((each.path, each) for each in blame.definitions)
        reach.update(finding.culprits)
        if library:
            reach[library] += 1
        if blame.cause_kind is CauseKind.VARIABLE and (shell := blame.cause_attribute):
            culprits[shell] = Culprit(
                blame.cause or "", shell, (), blame.cause_position, finding.fix
            )
            continue
        blamed = list(finding.culprits)
        if finding.is_brought_by_linking:
            blamed += linking.get(finding.failure.provider, ())
        for path in blamed:
            if path not in fixes:
                fixes[path] = _fix_for(finding, path)
        if library:
            name = package_name_of(library)
            fixes.setdefault(library, f"hold {name} back until these fit it, or mend them with it")

    for path, fix in fixes.items():
        defined = definitions.get(path) or Definition(path)
        if package := by_output.get(path):
            position = defined.position or package.position  # The first may be its pin's.
            culprit = Culprit(path, package.target, package.maintainers, position)
        else:
            culprit = Culprit(path, defined.attribute, defined.maintainers, defined.position)
        culprits.setdefault(culprit.target or path, replace(culprit, fix=defined.fix or fix))
    return sorted(culprits.values(), key=lambda each: (-reach[each.path], each.name, each.path))


def _fix_for(finding: Finding, path: str) -> str | None:
    """Word a finding's fix for another package that brings the same library."""
    if finding.is_brought_by_linking and path != finding.blame.cause:
        return with_fix(finding.with_blame(cause=path)).fix
    return finding.fix


class ReasonGroup(NamedTuple):
    """The packages that went unchecked for one reason."""

    summary: str  # one line
    text: str  # in full, as the first of the packages has it
    packages: list[PackageResult]


def why_unchecked(package: PackageResult) -> str:
    """A package with a verdict is among the unchecked only if a run has given way to the model."""
    return package.reason or "it failed when it was last run, and has only been modelled since"


def in_one_line(reason: str) -> str:
    """Nix refuses a package in a page of advice, of which only the name and the ground matter."""
    if refusal := refusal_in(reason):
        return f"{stem_of(refusal.package)} {refusal.ground.replace('the following', 'a')}"
    return clipped(without_hashes(reason), _LINE)


def grouped_reasons(packages: Iterable[PackageResult]) -> list[ReasonGroup]:
    """The commonest come first. An error of evaluation is grouped by the package at fault."""
    groups: dict[str, list[PackageResult]] = {}
    for package in packages:
        line = _line_of(package)
        if package.outputs:  # A cache that is down fails all alike, each with another name.
            line = _VARYING.sub("", line)
        groups.setdefault(line, []).append(package)
    return [
        ReasonGroup(_shared_by(group), without_hashes(why_unchecked(group[0])), group)
        for group in sorted(groups.values(), key=len, reverse=True)
    ]


def _line_of(package: PackageResult) -> str:
    if package.reason_kind is ReasonKind.NOT_BUILT:
        if package.forecast and package.forecast.reason:
            return clipped(package.forecast.reason, _LINE)
        return "it is not built, and no binary cache has it"
    return in_one_line(why_unchecked(package))


def _shared_by(group: list[PackageResult]) -> str:
    """Leave out the names that not all of them have, so that none is blamed for the others."""
    lines = set(map(_line_of, group))
    shared = set.intersection(*(set(_VARYING.findall(line)) for line in lines))
    return _VARYING.sub(lambda word: word[0] if word[0] in shared else "…", _line_of(group[0]))
