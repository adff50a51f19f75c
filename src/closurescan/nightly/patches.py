"""Proven patches for the causes of a night, which its site hands over."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

from closurescan.errors import ClosurescanError
from closurescan.history.causes import causes_of
from closurescan.history.exposures import exposures_by_id
from closurescan.model.loading import Kind
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run
from closurescan.repair.repair import Repairer
from closurescan.sweep.sweeper import Sweep

_MOST_TRIED = 10  # On nixpkgs, each takes a quarter of a minute.


def patches_for(run: Run, sweep: Sweep, progress: Progress) -> dict[str, str]:
    """By cause. The site is worth having without them, so whatever goes wrong only costs a patch."""
    patches = {}
    subjects = _subjects(run, scans_here=not sweep.scheduler)
    several = "," in (sweep.nix.system or "")
    for cause, package in islice(subjects.items(), _MOST_TRIED):
        nix = replace(sweep.nix, system=package.system) if several else sweep.nix
        target = package.target.removesuffix(f".{package.system}") if several else package.target
        with suppress(ClosurescanError):
            repair = Repairer(nix, sweep.options, progress).repair(target, as_patch=True)
            # A file outside the source, such as an overlay, is not for the public.
            if repair.patch and repair.patch_root == run.info.source_root:
                patches[cause] = repair.patch
    return patches


def _subjects(run: Run, *, scans_here: bool) -> dict[str, PackageResult]:
    """For each cause that a patch may cure, a package that has no other."""
    subjects = {}
    for cause in causes_of(run) if scans_here else ():
        alone = (p for p in cause.packages if cause.findings_in(p) == list(p.open_findings))
        may_be_cured = cause.example.is_brought_by_linking and cause.example.version
        if (may_be_cured or cause.example.kind is Kind.MISSING_MODULE) and (
            it := next(alone, None)
        ):
            subjects[cause.id] = it
    for key, exposure in exposures_by_id(run.packages).items():
        alone = (p for p in exposure.packages if p.forecast and len(p.forecast.causes) == 1)
        if exposure.cause.pin and (it := next(alone, None)):
            subjects[key] = it
    return subjects
