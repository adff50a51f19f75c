"""Scans every attribute of some sets, and records the run."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from closurescan.errors import UnreadableError
from closurescan.history.diff import has_only_outlook
from closurescan.history.grouping import grouped_reasons
from closurescan.history.history import History, Recording
from closurescan.history.withholding import NOTHING_CHECKED
from closurescan.imports.running.capacity import core_count, runs_at_once
from closurescan.model.findings import Finding, Verdict
from closurescan.model.packages import ScanOptions
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult
from closurescan.model.runs import NIGHTLY, Argument, Run, RunInfo
from closurescan.model.suppressions import Suppressions
from closurescan.model.text import counted, without_credentials
from closurescan.nix.command import Nix
from closurescan.nix.configuration import has_user_settings
from closurescan.nix.options import NixOptions, Pairs
from closurescan.nix.revisions import origin_of
from closurescan.nix.selection import evaluate_named
from closurescan.scanner.scanner import Baseline, Scanner
from closurescan.scanner.sweep.members import Members, evaluate_members, outcome_of, select
from closurescan.scanner.targets import attributes_among
from closurescan.scanner.workers import ProcessWorkers, Workers

_REASONS_TOLD = 3
_SECRET = re.compile(r"token|secret|passw|credential|(?<!public-)key", re.IGNORECASE)


@dataclass(frozen=True)
class Sweep:
    """What a sweep or a review is asked to do."""

    sets: tuple[str, ...]
    nix: NixOptions = field(default_factory=NixOptions)
    options: ScanOptions = field(default_factory=ScanOptions)
    label: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    suppressions: Suppressions = field(default_factory=Suppressions)
    nightly: str | None = None  # stands for the nightly file that asks for it
    name: str | None = None  # of a nightly configuration, which has a series of its own
    former_names: tuple[str, ...] = ()

    @property
    def planned(self) -> RunInfo:
        """Describe the run that it will be."""
        return RunInfo(
            uid="",
            started="",
            label=self.label,
            sets=self.sets,
            configuration=self.configuration,
            arguments=tuple(self._arguments()),
            former_names=self.former_names,
        )

    def _arguments(self) -> Iterator[Argument]:
        given = {"argstr": self.nix.argstr, "option": self.nix.option}
        given["env"] = tuple(self.options.env.items())
        if self.nix.arg:
            from closurescan.nix.syntax import canonical  # It needs tree-sitter.

            given["arg"] = tuple((name, canonical(value)) for name, value in self.nix.arg)
        for flag, pairs in sorted(given.items()):
            for name, value in pairs:
                if _SECRET.search(name):  # An exported run goes to other machines.
                    digest = hashlib.scrypt(os.fsencode(value), salt=b"", n=1 << 14, r=8, p=1)
                    yield Argument(flag, name, f"digest {digest.hex()[:16]}")
                else:
                    yield Argument(flag, name, without_credentials(value))

    @property
    def configuration(self) -> dict[str, str]:
        """What was asked for beyond the defaults, with nothing secret in it."""
        nix = self.nix
        nix = replace(
            nix, option=_public(nix.option), arg=_public(nix.arg), argstr=_public(nix.argstr)
        )
        given = vars(nix) | vars(replace(self.options, env=dict(_public(self.options.env.items()))))
        defaults = vars(NixOptions()) | vars(ScanOptions())
        own = {"name": self.name, NIGHTLY: self.nightly}
        return {name: value for name, value in own.items() if value} | {
            name: without_credentials(_words(value))
            for name, value in given.items()
            if value != defaults[name]
        }


def _public(settings: Iterable[tuple[str, str]]) -> Pairs:
    return tuple((name, "…" if _SECRET.search(name) else value) for name, value in settings)


def _words(value: object) -> str:
    if isinstance(value, dict):
        value = tuple(value.items())
    if isinstance(value, tuple):
        return " ".join(map(_words, value))
    return str(value)


def run_sweep(sweep: Sweep, history: History, progress: Progress) -> Run:
    systems: Sequence[str | None] = sweep.nix.system.split(",") if sweep.nix.system else [None]
    packages: list[PackageResult] = []
    conflicts: list[Finding] = []
    planned = sweep.planned
    if not all("#" in name for name in sweep.sets) and has_user_settings(sweep.nix):
        planned = replace(planned, configuration={**planned.configuration, "user_config": "True"})
    worked = history.what_has_worked(planned.series)
    with history.recording(planned) as recording:
        if recording.is_resumed:
            progress.warn("resuming an unfinished run; the results that it has cached are reused")
        for system in dict.fromkeys(systems):
            nix = replace(sweep.nix, system=system)
            suffix = f".{system}" if len(set(systems)) > 1 else ""  # as Hydra names its jobs
            baseline, workers = Baseline(worked=worked), _workers(sweep)
            with Scanner(
                nix, sweep.options, progress, workers, baseline, is_patient=True
            ) as scanner:
                evaluator = Nix(nix, may_build=sweep.options.build)
                members = _evaluate(sweep, evaluator, recording, suffix, progress)
                results, found = members.scan(scanner)
            recording.info = replace(recording.info, caches=scanner.analyser.closures.caches_asked)
            packages += (replace(r, system=r.system or system) for r in results)
            conflicts += found
        if sweep.nightly:
            _require_evidence(packages)
        accepted = sweep.suppressions
        return recording.finish(map(accepted.apply, packages), map(accepted.mark, conflicts))


def _require_evidence(packages: Sequence[PackageResult]) -> None:
    """A night with no verdict and no forecast fails, so that the site keeps the last good one."""
    if not any(package.has_verdict or has_only_outlook(package) for package in packages):
        unchecked = [p for p in packages if p.verdict is Verdict.UNKNOWN] or packages
        groups = grouped_reasons(unchecked)[:_REASONS_TOLD]
        why = "; ".join(f"{counted(len(each.packages), 'package')}: {each.text}" for each in groups)
        raise UnreadableError(f"{NOTHING_CHECKED}; {why}")


def _workers(sweep: Sweep) -> Workers:
    if sweep.scheduler:
        from closurescan.scanner.cluster import ClusterWorkers

        return ClusterWorkers(sweep.scheduler)
    return ProcessWorkers(sweep.jobs or runs_at_once())


def _evaluate(
    sweep: Sweep, nix: Nix, recording: Recording, suffix: str, progress: Progress
) -> Members:
    sources = attributes_among(sweep.sets, nix)
    named = evaluate_named(nix, sources.values(), sweep.jobs or core_count(), progress)
    others = [text for text in sweep.sets if sources.get(text) not in named]
    selected = select(nix, others, progress)

    first = [*selected, *(each.source for each in named.values())][0]
    origin = origin_of(nix, first)
    recording.info = replace(recording.info, revision=origin.revision, source_root=origin.root)

    outcomes = {}
    for each in named.values():
        target = f"{each.source}{suffix}"
        outcomes[target] = outcome_of(each, target)
    outcomes |= evaluate_members(nix, selected, sweep.jobs, progress, lambda name: name + suffix)
    return Members(outcomes)
