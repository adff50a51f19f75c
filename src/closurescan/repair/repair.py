"""Finds an overlay under which a package's forecast is clear, and proves it as far as asked."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace

from closurescan.errors import TimeLimitError, UsageError
from closurescan.forecast.toolchains import LIBSTDCXX
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.packages import Package, ScanOptions
from closurescan.model.paths import name_of
from closurescan.model.progress import Progress
from closurescan.model.repairs import Proof, Rebuilds, Repair, Unfixed
from closurescan.model.results import Forecast, PackageResult, Verdict
from closurescan.model.runs import attribute_of
from closurescan.nix.command import Nix, NixError
from closurescan.nix.evaluate import evaluate_package
from closurescan.nix.installable import Installable, join_attribute, split_attribute
from closurescan.nix.options import NixOptions
from closurescan.repair.candidates import Shape, candidates_for
from closurescan.repair.overlay import Edit, overlay_text
from closurescan.repair.trials import Trials
from closurescan.runtimes.releases import gcc_of
from closurescan.scanner.scanner import Scanner
from closurescan.scanner.targets import Resolved, resolve
from closurescan.sweep.members import evaluate_members, select_from


class Repairer:
    def __init__(self, nix: NixOptions, options: ScanOptions, progress: Progress) -> None:
        self._options = options
        self._nix = Nix(nix)
        self._progress = progress
        self._scanner = Scanner(nix, replace(options, build=False, verify=False), progress)

    def repair(self, target: str) -> Repair:
        with self._scanner, tempfile.TemporaryDirectory(prefix="closurescan-") as folder:
            self._progress.stage(f"evaluating {target}")
            resolved = resolve(self._nix, target)
            (scanned,) = self._scanner.analyse([resolved], thorough=True)
            result = scanned.result
            if not (result.open_findings or result.is_exposed):
                is_known = result.verdict is Verdict.OK or (
                    result.forecast and result.forecast.outlook is Outlook.CLEAR
                )
                return Repair(
                    unfixed=()
                    if is_known
                    else (Unfixed(target, f"it could not be checked: {result.reason}"),)
                )
            forecast = result.forecast or self._forecast(resolved)
            has_pins = resolved.source and any(
                cause.library == LIBSTDCXX for cause in forecast.causes
            )
            unfixed = [
                Unfixed(
                    name_of(f.cause or f.victim or target),
                    f"no overlay of ours cures this; {f.fix}",
                )
                for f in result.open_findings
                if not (has_pins and f.is_brought_by_linking and gcc_of(f.version or ""))
            ]
            if resolved.source is None or not forecast.causes:
                no_set = [
                    Unfixed(c.name, "it is not named by an attribute") for c in forecast.causes
                ]
                return Repair(unfixed=tuple(unfixed or no_set))
            trials = Trials(self._nix, resolved.source, folder)
            edits, uncured = self._search(trials, resolved.package, forecast)
            if uncured:
                return Repair(unfixed=(*uncured, *unfixed))
            cured = trials.with_edits(edits)
            repair = Repair(
                overlay_text(edits),
                tuple(unfixed),
                Proof.EVALUATED,
                forecast.causes,
                self._rebuilds(trials, cured),
            )
            return (
                self._proven_by_building(repair, cured, result) if self._options.build else repair
            )

    def _forecast(self, resolved: Resolved) -> Forecast:
        return self._scanner.forecast([resolved])[resolved.package.target]

    def _evaluated(self, source: Installable) -> Resolved | None:
        try:
            return Resolved(evaluate_package(self._nix, source)[1], source)
        except (NixError, UsageError, TimeLimitError):
            return None

    def _search(
        self, trials: Trials, package: Package, forecast: Forecast
    ) -> tuple[list[Edit], list[Unfixed]]:
        """Cure the causes one by one, the deepest first, keeping each edit that removes its own."""
        current = self._evaluated(trials.with_edits([]))
        if not (
            current and current.package.drv_path == package.drv_path and trials.takes_overlays()
        ):
            why = (
                "its source takes no overlay: name the package set itself, with -f or as FLAKE#NAME"
            )
            return [], [Unfixed(package.target, why)]
        edits: list[Edit] = []
        left = forecast
        for cause in sorted(forecast.causes, key=lambda cause: -len(cause.chain)):
            self._progress.stage(f"trying changes to {cause.attribute or cause.name}")
            for edit in (
                self._candidates(trials, cause, edits) if _key(cause) in _keys(left) else ()
            ):
                tried = self._evaluated(trials.with_edits([*edits, edit]))
                if tried and tried.package.drv_path != current.package.drv_path:
                    after = self._forecast(tried)
                    if (
                        _keys(after) <= _keys(left) - {_key(cause)}
                        and after.outlook is not Outlook.UNKNOWN
                    ):
                        edits, left, current = [*edits, edit], after, tried
                        break
        causes = (cause for cause in forecast.causes if _key(cause) in _keys(left))
        return edits, [
            Unfixed(cause.attribute or cause.name, _why_not(cause), cause.position)
            for cause in causes
        ]

    def _candidates(
        self, trials: Trials, cause: ForecastCause, edits: list[Edit]
    ) -> Iterator[Edit]:
        if cause.library != LIBSTDCXX:
            return iter(())
        attribute = trials.inside_set(split_attribute(attribute_of(cause.attribute or ""))) or None
        shape = trials.shape_of(attribute) if attribute else Shape([], [])
        # All edits of one nested set go in by the same way.
        if chosen := [
            e.idiom for e in edits if e.idiom and attribute and e.attribute[:-1] == attribute[:-1]
        ]:
            shape = shape._replace(idioms=chosen[:1])
        return candidates_for(cause, attribute, shape)

    def _rebuilds(self, trials: Trials, cured: Installable) -> Rebuilds:
        """Count in the target's own set. Evaluating all of nixpkgs twice would take too long."""
        scope = cured.attribute[:-1]

        def derivations(source: Installable) -> dict[str, str | None]:
            selected = select_from(self._nix, source.at(*scope) if scope else source)
            members = evaluate_members(self._nix, selected, None, self._progress)
            return {
                name: each.package.drv_path
                for name, each in members.items()
                if isinstance(each, Resolved)
            }

        before, after = derivations(trials.with_edits([])), derivations(cured)
        changed = {path for name, path in after.items() if path != before.get(name)}
        return Rebuilds(len(changed), join_attribute(scope or cured.attribute))

    def _proven_by_building(
        self, repair: Repair, cured: Installable, before: PackageResult
    ) -> Repair:
        """Build and scan it, and really run its own imports and each sequence that failed."""
        failed = (f.imports for f in before.open_findings if f.imports)
        nix = replace(self._nix.options, file=cured.file)
        for imports in dict.fromkeys([self._options.imports, *failed]):
            options = replace(self._options, imports=imports, verify=True)
            with Scanner(nix, options, self._progress) as scanner:
                (result,) = scanner.scan([join_attribute(cured.attribute)])
            if result.verdict is not Verdict.OK:
                first = next(iter(result.open_findings), None)
                what = first and (
                    first.detail or f"{first.kind} {first.version or first.soname or ''}"
                )
                why = f"with the overlay it is {result.verdict}: {what or result.reason}"
                return replace(repair, unfixed=repair.unfixed or (Unfixed(before.target, why),))
        return replace(repair, proof=Proof.BUILT)


def _key(cause: ForecastCause) -> tuple[str, str]:
    """An edit changes the paths of derivations, and leaves their names."""
    return cause.name, cause.links


def _keys(forecast: Forecast) -> set[tuple[str, str]]:
    return set(map(_key, forecast.causes))


def _why_not(cause: ForecastCause) -> str:
    if cause.library != LIBSTDCXX:
        return f"it links {cause.links} from another revision; make all inputs follow one nixpkgs"
    return (
        f"it links {cause.links} ({cause.how}), and no override of its arguments changes that, nor"
        " stdenvAdapters.useLibsFrom on that compiler, where the tree has it; change its source"
    )
