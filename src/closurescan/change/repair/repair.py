"""Finds an overlay or a patch that cures a package, and proves it as far as asked."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from closurescan.change.repair.overlays import Trials, overlay_text
from closurescan.change.repair.patching import Patcher
from closurescan.change.repair.search import Search
from closurescan.closure.runtimes.releases import gcc_of
from closurescan.forecast.toolchains import GLIBC, LIBSTDCXX
from closurescan.model.changes import Added, Proof, Rebuilds, Repair, Unfixed
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import name_of
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult
from closurescan.nix.command import Nix
from closurescan.nix.installable import Installable, join_attribute
from closurescan.nix.options import NixOptions
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.sweep.members import evaluate_members, packages_among, select_from
from closurescan.scanner.targets import resolve

_NO_OVERLAY = "its source takes no overlay: name the package set itself, with -f or as FLAKE#NAME"


class _Task(NamedTuple):
    """A package, and all that a cure has to take away."""

    package: Package
    source: Installable
    causes: Sequence[ForecastCause]
    findings: Sequence[Finding]  # those that no pin explains


class Repairer:
    """Finds an overlay or a patch that cures a package."""

    def __init__(self, nix: NixOptions, options: ScanOptions, progress: Progress) -> None:
        nix = replace(nix, sees_insecure=not options.build)
        self._options = options
        self._nix = Nix(nix)
        self._progress = progress
        self._scanner = Scanner(nix, replace(options, build=False, verify=False), progress)

    def repair(
        self, target: str, *, as_patch: bool = False, counts_rebuilds: bool = False
    ) -> Repair:
        with self._scanner, tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            self._progress.stage(f"evaluating {target}")
            package, source = resolved = resolve(self._nix, target)
            (scanned,) = self._scanner.analyse([resolved], thorough=True)
            result = scanned.result
            if not (result.open_findings or result.is_exposed):
                return _without_a_cause(target, result)
            causes = (result.forecast or self._scanner.forecast([resolved])[package.target]).causes
            findings = result.open_findings
            if source is None:
                no_set = [Unfixed(c.name, "it is not named by an attribute") for c in causes]
                return Repair(unfixed=_uncured(findings, target) or tuple(no_set))
            if any(cause.library == LIBSTDCXX for cause in causes):
                findings = tuple(each for each in findings if not _comes_of_a_pin(each))
            cure = self._patch if as_patch else self._overlay
            repair, cured = cure(_Task(package, source, causes, findings), folder)
            if cured and counts_rebuilds:
                repair = replace(repair, rebuilds=self._rebuilds(source, cured))
            if cured and self._options.build:
                return self._proven_by_building(repair, cured, result)
            return repair

    def _patch(self, task: _Task, folder: str) -> tuple[Repair, Installable | None]:
        target = task.package.target
        patcher = Patcher(self._nix, self._scanner, task.source, task.causes, folder)
        if uncured := patcher.cure_pins(self._progress):
            instead, cured = self._overlay(task, folder)
            return replace(instead, unfixed=(*uncured, *_uncured(task.findings, target))), cured
        added, left = [], []
        for finding in task.findings:
            if attribute := patcher.add_dependency(finding):
                blame = finding.blame
                added.append(Added(attribute, blame.cause_attribute or name_of(blame.cause or "")))
            else:
                left.append(finding)
        unfixed = _uncured(left, target)
        if (cured := patcher.patched) is None:
            return Repair(unfixed=unfixed), None
        patch, root = patcher.diff()
        repair = Repair(None, unfixed, Proof.EVALUATED, tuple(task.causes))
        return replace(repair, patch=patch, patch_root=root, added=tuple(added)), cured

    def _overlay(self, task: _Task, folder: str) -> tuple[Repair, Installable | None]:
        """Cure the causes one by one, the deepest first, keeping each edit that removes its own."""
        package, source, causes, findings = task
        others = _uncured(findings, package.target)
        if not causes:
            return Repair(unfixed=others), None
        trials = Trials(self._nix, source, folder)
        search = Search(self._nix, self._scanner.forecaster, trials.with_edits, causes)
        plain = search.evaluated()
        if not (plain and plain.package.drv_path == package.drv_path and trials.takes_overlays()):
            return Repair(unfixed=(Unfixed(package.target, _NO_OVERLAY), *others)), None
        for cause in sorted(causes, key=lambda cause: -len(cause.chain)):
            self._progress.stage(f"trying changes to {cause.attribute or cause.name}")
            search.cure(cause, trials.candidates_for(cause, search.kept))
        if uncured := search.unfixed(_why_not):
            return Repair(unfixed=(*uncured, *others)), None
        repair = Repair(overlay_text(search.kept), others, Proof.EVALUATED, tuple(causes))
        return repair, trials.with_edits(search.kept)

    def _rebuilds(self, source: Installable, cured: Installable) -> Rebuilds:
        """Count in the target's own set. Evaluating all of nixpkgs twice would take too long."""
        scope = cured.attribute[:-1]

        def derivations(target: Installable) -> set[str | None]:
            if scope:
                target = target.at(*target.attribute[:-1])
            selected = select_from(self._nix, target)
            members = evaluate_members(self._nix, selected, None, self._progress).values()
            return {package.drv_path for package, _ in packages_among(members)}

        changed = derivations(cured) - derivations(source)
        return Rebuilds(len(changed), join_attribute(scope or cured.attribute))

    def _proven_by_building(
        self, repair: Repair, cured: Installable, before: PackageResult
    ) -> Repair:
        """Build and scan it, and really run its own imports and each sequence that failed.

        A change that this disproves is not handed out.
        """
        failed = (f.reproduction.imports for f in before.open_findings if f.reproduction.imports)
        nix = replace(self._nix.options, file=cured.file)
        for imports in dict.fromkeys([self._options.imports, *failed]):
            options = replace(self._options, imports=imports, verify=True)
            with Scanner(nix, options, self._progress) as scanner:
                (result,) = scanner.scan([join_attribute(cured.attribute)])
            if result.verdict is Verdict.OK:
                continue
            if repair.unfixed:  # It was known to cure only a part.
                return repair
            why = f"with the change it is {result.verdict}: {_complaint_of(result)}"
            return Repair(unfixed=(Unfixed(before.target, why),))
        return replace(repair, proof=Proof.BUILT)


def _without_a_cause(target: str, result: PackageResult) -> Repair:
    is_clear = result.forecast is not None and result.forecast.outlook is Outlook.CLEAR
    if is_clear or result.verdict is Verdict.OK:
        return Repair()
    return Repair(unfixed=(Unfixed(target, f"it could not be checked: {result.reason}"),))


def _comes_of_a_pin(finding: Finding) -> bool:
    return finding.is_brought_by_linking and bool(gcc_of(finding.failure.version or ""))


def _complaint_of(result: PackageResult) -> str | None:
    if not result.open_findings:
        return result.reason
    failure = result.open_findings[0].failure
    return failure.detail or f"{failure.kind} {failure.version or failure.soname or ''}"


def _uncured(findings: Sequence[Finding], target: str) -> tuple[Unfixed, ...]:
    return tuple(
        Unfixed(
            name_of(f.blame.cause or f.failure.victim or target),
            f"no change of ours cures this; {f.fix}",
        )
        for f in findings
    )


def _why_not(cause: ForecastCause) -> str:
    if cause.library == GLIBC:
        return f"it links {cause.links} from another revision; make all inputs follow one nixpkgs"
    return (
        f"it links {cause.links} ({cause.how}), and no override of its arguments changes that, nor"
        " stdenvAdapters.useLibsFrom on that compiler, where the tree has it; change its source"
    )
