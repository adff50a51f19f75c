"""Runs the steps of one night. A step that fails does not stop the others."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from closurescan.change.repair.repair import Repairer
from closurescan.cli.night_config import Config
from closurescan.errors import ClosurescanError
from closurescan.history.causes import Cause
from closurescan.history.diff import Diff, Gap
from closurescan.history.grouping import causes_of
from closurescan.history.history import History, newest, now
from closurescan.history.last_known import holding_open_failures
from closurescan.history.nights import Nights, patch_key
from closurescan.history.sweeper import Sweep, run_sweep
from closurescan.model.changes import Repair
from closurescan.model.loading import Kind
from closurescan.model.paths import stem_of
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult
from closurescan.model.runs import Run, RunInfo
from closurescan.model.suppressions import Suppressions
from closurescan.report.matrix.notify import Notifier
from closurescan.report.matrix.settings import MatrixContext
from closurescan.report.site.pages import write_site
from closurescan.report.site.report import Report

_EDITED = "the last {} had another config or other overlays; tonight is still compared with it"
_MOST_TRIED = 10  # On nixpkgs, each takes a quarter of a minute.


@dataclass
class Night:
    """What the steps of one night have given."""

    diffs: dict[str | None, Diff] = field(default_factory=dict)  # by configuration
    errors: list[str] = field(default_factory=list)
    is_published: bool = False

    def reported_runs(self, *, exit_zero: bool) -> list[RunInfo]:
        """A regression is still to be reported if a step's failure has taken its exit status."""
        if not self.is_published:
            return []
        diffs = list(self.diffs.values())
        if self.errors and not exit_zero:
            diffs = [diff for diff in diffs if diff.exit_status != 1]
        return [diff.new.info for diff in diffs]

    @property
    def exit_status(self) -> int:
        """A sweep that had no evidence has failed, so here a forecast is enough to pass."""
        if self.errors:
            return 3
        if any(diff.exit_status == 1 for diff in self.diffs.values()):
            return 1
        if any(diff.unchecked(Gap.LOST) for diff in self.diffs.values()):
            return 3
        return 0

    @contextmanager
    def step(self, name: str, configuration: str | None = None) -> Iterator[None]:
        try:
            yield
        except ClosurescanError as error:
            self.errors.append(f"the {_of(name, configuration)} failed: {error}")


def _of(noun: str, configuration: str | None) -> str:
    return f"{noun} of {configuration}" if configuration else noun


def run_night(config: Config, history: History, progress: Progress) -> Night:
    """Until the caller marks its `reported_runs` in the history, a later night will pass them over."""
    night = Night()
    series: dict[str | None, tuple[str, ...]] = {}
    swept = []
    for sweep in _sweeps(config, history, progress):
        planned = sweep.planned
        series[sweep.name] = planned.series
        with night.step("sweep", sweep.name):
            continued = _carried_on(sweep, planned, config, history, progress)
            run = run_sweep(continued, history, progress)
            swept.append(sweep.name)
            Nights(history).add_patches(run.info, _patches_for(run, sweep, progress))
    runs = {name: history.runs_in(key) for name, key in series.items()}
    with night.step("report"):
        progress.stage("writing the site")
        reports = {}
        for name, key in series.items():
            last = newest([info for info in runs[name] if info.finished])
            diff = Nights(history).diff_to_report(last) if last else None
            if diff and name in swept:
                night.diffs[name] = diff
            addresses = config.addresses.within(name)
            reports[name] = Report.of(history, key, diff, addresses, config.publisher)
        write_site(config.output, reports)
        night.is_published = True
    for name, key in series.items():
        if config.matrix:
            with night.step("notification", name):
                context = MatrixContext(history, config.matrix, config.addresses, config.publisher)
                Notifier(context, from_the_start=True).send(runs[name][-1:], None, progress.warn)
        with night.step("pruning", name):
            history.prune(config.keep, key, spare=_still_needed(history, key, config.keep))
    return night


def _sweeps(config: Config, history: History, progress: Progress) -> Iterator[Sweep]:
    """Plan the sweep of each configuration, when its turn comes."""
    suppressions = Suppressions.load(config.suppressions, progress.warn)
    # The site's folder stands for the file, whose own path may be in the store and change with it.
    # In CI the history and the site move together from job to job.
    place = os.path.relpath(config.output, os.path.dirname(os.path.abspath(history.database.path)))
    for name, nix in config.configurations.items():
        yield Sweep(
            config.sets,
            nix,
            config.options,
            label=now()[:10],
            jobs=config.jobs,
            scheduler=config.scheduler,
            suppressions=suppressions,
            nightly=hashlib.sha256(os.fsencode(place)).hexdigest()[:12],
            name=name,
        )


def _carried_on(
    sweep: Sweep, planned: RunInfo, config: Config, history: History, progress: Progress
) -> Sweep:
    """Make a sweep continue its earlier nights, even if its file has been edited since."""
    last_published = partial(_last_published, config.output, sweep.name)
    last = Nights(history).carry_on(planned, config.configurations, last_published)
    if last is None:
        return sweep
    if last.arguments_digest != planned.arguments_digest:
        progress.warn(_EDITED.format(_of("night", sweep.name)))
    return replace(sweep, former_names=last.former_names)


def _still_needed(history: History, series: tuple[str, ...], keep: int) -> list[RunInfo]:
    """The feed tells of failed nights, and a night that is killed now needs its baseline again."""
    failed = [info for info in history.runs_in(series)[-keep:] if not info.finished]
    needed = [*holding_open_failures(history, series), *failed]
    if last := newest(history.finished_in(series)):
        needed += Nights(history).reported_before(last)[-1:]
    return needed


def _last_published(site: str, name: str | None) -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(Path(site, name or "", "run.json").read_bytes())["run"]["uid"])
    return None


def _patches_for(run: Run, sweep: Sweep, progress: Progress) -> dict[str, str]:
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
        if not cause.pin.pin:  # No line is known to choose its toolchain.
            return None
        return next((p for p in cause.packages if p.forecast and len(p.forecast.causes) == 1), None)
    if cause.example is None:
        return None
    failure = cause.example.failure
    is_old_runtime = cause.example.is_brought_by_linking and failure.version
    if not is_old_runtime and failure.kind is not Kind.MISSING_MODULE:
        return None
    return next((p for p in cause.packages if cause.findings_in(p) == list(p.open_findings)), None)


def _cured_by(repair: Repair, cause: Cause) -> Iterator[str]:
    """Several packages may each pin one runtime, and a patch is only for those that it mends."""
    names = {stem_of(name) for pin in repair.cured for name in (pin.name, *pin.members)}
    for culprit in cause.culprits:
        if culprit.target and (culprit.name in names or repair.added):
            yield culprit.target
