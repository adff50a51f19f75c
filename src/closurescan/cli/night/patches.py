"""Proven patches for the causes of a night, which its site hands over."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from closurescan.change.repair.repair import Repairer
from closurescan.errors import ClosurescanError
from closurescan.history.causes import Cause
from closurescan.history.grouping import causes_of
from closurescan.history.nights import patch_key
from closurescan.history.sweeper import Sweep
from closurescan.model.loading import Kind
from closurescan.model.paths import stem_of
from closurescan.model.progress import Progress
from closurescan.model.repairs import Repair
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run

_MOST_TRIED = 10  # On nixpkgs, each takes a quarter of a minute.


def patches_for(run: Run, sweep: Sweep, progress: Progress) -> dict[str, str]:
    """By `patch_key`. The site is worth having without them, so a fault only costs a patch."""
    patches = {}
    # The binaries of a cluster's sweep are not here to be scanned again.
    causes = (cause for cause in causes_of(run) if cause.pin or not sweep.scheduler)
    subjects = ((cause, package) for cause in causes if (package := _subject_of(cause)))
    for cause, package in islice(subjects, _MOST_TRIED):
        nix, target = sweep.nix, package.target
        if "," in (nix.system or ""):
            nix = replace(nix, system=package.system)
            target = target.removesuffix(f".{package.system}")
        with suppress(ClosurescanError):
            repair = Repairer(nix, sweep.options, progress).repair(target, as_patch=True)
            # A file outside the source, such as an overlay, is not for the public.
            if repair.patch and repair.patch_root == run.info.source_root:
                for culprit in _cured_by(repair, cause):
                    patches[patch_key(cause.id, culprit)] = repair.patch
    return patches


def _subject_of(cause: Cause) -> PackageResult | None:
    """If a patch may cure the cause, find a package that has no other."""
    if cause.pin:
        alone = (p for p in cause.packages if p.forecast and len(p.forecast.causes) == 1)
        return next(alone, None) if cause.pin.pin else None
    example = cause.example
    if example is None:
        return None
    if (
        not (example.is_brought_by_linking and example.version)
        and example.kind is not Kind.MISSING_MODULE
    ):
        return None
    return next((p for p in cause.packages if cause.findings_in(p) == list(p.open_findings)), None)


def _cured_by(repair: Repair, cause: Cause) -> Iterator[str]:
    """Several packages may each pin one runtime, and a patch is only for those that it mends."""
    names = {stem_of(name) for pin in repair.cured for name in (pin.name, *pin.members)}
    for culprit in cause.culprits:
        if culprit.target and (culprit.name in names or repair.added):
            yield culprit.target
