"""From targets to results: evaluates, analyses, forecasts what is not built, and advises."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from closurescan.closure.store.cache import scratch_limit, size_limit
from closurescan.closure.store.store import Store
from closurescan.errors import UsageError
from closurescan.imports.running.capacity import runs_at_once
from closurescan.model.findings import Verdict
from closurescan.model.packages import ScanOptions, Shell
from closurescan.model.parts import remembered, that_have_worked
from closurescan.model.progress import Progress
from closurescan.model.results import Forecast, PackageResult
from closurescan.model.runs import attribute_of
from closurescan.model.text import counted
from closurescan.model.usage import RuntimeUse, ScannedPackage
from closurescan.nix.command import Nix
from closurescan.nix.definitions import Definitions
from closurescan.nix.evaluate import NotAPackageError
from closurescan.nix.options import NixOptions
from closurescan.scanner.advice import Advisor
from closurescan.scanner.analyser import Analyser
from closurescan.scanner.hosts import Hosts
from closurescan.scanner.targets import Resolved, as_shell_target, define_all, resolve, resolve_all
from closurescan.scanner.workers import ProcessWorkers, Workers

if TYPE_CHECKING:
    from closurescan.forecast.graph import DerivationGraph
    from closurescan.scanner.failed_builds import FailedBuilds
    from closurescan.scanner.forecasting import Forecaster

_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Baseline:
    """What is known of an earlier revision or night."""

    outputs: Collection[str] = ()  # on which to rehearse what is not built
    derivations: "DerivationGraph | None" = None  # that have been read already
    # Finding a pin takes several evaluations, which only a target's news is worth.
    is_news: Callable[[str, Forecast], bool] = lambda _target, _forecast: True
    worked: Mapping[str, str] = field(default_factory=dict)  # as in a result, by attribute


class Scanner(AbstractContextManager["Scanner"]):
    """Takes targets to results.

    Its `analyser`, `forecaster` and `providers` remember what they have read, so a caller with
    a narrower question asks one of those.
    """

    def __init__(
        self,
        nix: NixOptions,
        options: ScanOptions,
        progress: Progress | None = None,
        workers: Workers | None = None,
        baseline: Baseline | None = None,
        *,
        is_nix_build: bool = False,
        is_patient: bool = False,
    ) -> None:
        """With `is_patient`, the scanner waits a while for a binary cache that is down."""
        self._is_patient = is_patient
        self._baseline = baseline or Baseline()
        nix.require_one_system()
        # A mistake in either limit is told now, and not when all the work is done.
        size_limit()
        scratch_limit()
        self._nix = Nix(nix, may_build=options.build)
        self.options = options = replace(options, env=_anchored(options.env))
        self._progress = progress = progress or Progress()
        workers = workers or ProcessWorkers(runs_at_once())
        self.analyser = Analyser(self._nix, options, workers, progress, is_nix_build=is_nix_build)
        self._closures, self._planner = self.analyser.closures, self.analyser.planner
        self._definitions = Definitions(self._nix, progress)
        self._advisor = Advisor(self._nix, self._closures, self._definitions)
        self.providers = self._advisor.providers

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.analyser.close(prune=kind is None)

    def scan(self, targets: Sequence[str]) -> list[PackageResult]:
        results: dict[str, PackageResult] = {}
        resolved = []
        for target, outcome in resolve_all(self._nix, targets, self._progress):
            if isinstance(outcome, NotAPackageError):
                raise outcome
            if isinstance(outcome, Resolved):
                resolved.append(outcome)
            else:
                name = target or self._nix.options.file or ""
                results[name] = PackageResult.without_package(name, outcome)
        names = [*results, *(package.target for package, _ in resolved)]
        results |= {a.result.target: a.result for a in self.analyse(resolved, thorough=True)}
        place = {target: number for number, target in enumerate(targets)}
        return [results[name] for name in sorted(names, key=lambda name: place.get(name, 0))]

    def analyse(
        self, resolved: Sequence[Resolved], *, thorough: bool = False
    ) -> Iterator[ScannedPackage]:
        """Yield results in any order. `thorough` looks for a log even where no build can have started."""
        if self.options.shell:
            resolved = [Resolved(replace(p, shell=self._shell), source) for p, source in resolved]
        store = self.analyser.gather([package for package, _ in resolved])
        define_all(resolved, self._definitions)
        waiting = {
            package.target
            for package, _ in resolved
            if self._closures.awaits_a_cache([*package.outputs, *package.inputs])
        }
        ready = [each for each in resolved if each.package.target not in waiting]
        yield from self._analyse(ready, store, thorough)
        # They come last, which gives their cache the most time.
        if late := [each for each in resolved if each.package.target in waiting]:
            self._closures.ask_again(is_patient=self._is_patient)
            store = self.analyser.gather([package for package, _ in late])
            yield from self._analyse(late, store, thorough)

    def _analyse(
        self, resolved: Sequence[Resolved], store: Store, thorough: bool
    ) -> Iterator[ScannedPackage]:
        packages = [package for package, _ in resolved]
        unbuilt = [item for item in resolved if self._planner.has_no_binaries(item.package)]
        forecasts = self.forecast(unbuilt) if unbuilt else {}
        if unbuilt and self._baseline.outputs:
            store = self.analyser.gather(packages)  # The rehearsal may have met a binary cache.
        failed_builds = self._failed_builds(unbuilt) if unbuilt else None
        for source, scanned in self._with_hosts(resolved, store):
            package = source.package
            if scanned.warning:
                self._progress.warn(scanned.warning)
            result, usage = scanned.result, scanned.usage
            if failed_builds and self._planner.is_unbuilt(package) and not package.is_for_darwin:
                if not result.reason:
                    result = result.because(self._planner.why_unbuilt(package))
                read_log = thorough or not self._closures.lacks_any(package.inputs)
                result = failed_builds.explain(package, result, store, read_log=read_log)
                usage = RuntimeUse()
            result = self._advisor.advise(result, source, store.cache)
            result = replace(result, forecast=forecasts.get(package.target))
            _log.debug("%s is %s: %s", result.target, result.verdict, _grounds(result))
            yield ScannedPackage(result, usage)

    def _with_hosts(
        self, resolved: Sequence[Resolved], store: Store
    ) -> Iterator[tuple[Resolved, ScannedPackage]]:
        """Analyse each package, and again beside its host, or if a part that used to work fails."""
        hosts = Hosts(self.analyser, self.providers, store.cache, resolved)
        pending = list(map(hosts.with_known_host, resolved))
        if pending != list(resolved):
            store = self.analyser.gather([package for package, _ in pending])
        while pending:
            sources = {package.target: source for package, source in pending}
            packages = [package for package, _ in pending]
            pending = []
            for package, scanned in self.analyser.analyse(packages, store):
                each = Resolved(package, sources[package.target])
                is_built = not self._planner.is_unbuilt(package)
                if is_built and (hosted := hosts.with_next_host(each, scanned)):
                    pending.append(hosted)
                    continue
                earlier = self._baseline.worked.get(attribute_of(package.target), "")
                regressed = that_have_worked(scanned.parts.excused, earlier)
                if regressed and not package.must_work:
                    pending.append(each._replace(package=replace(package, must_work=regressed)))
                    continue
                result = hosts.explained(package, scanned.result)
                is_whole = result.tried is not None and not result.tried.quick
                worked = remembered(earlier, scanned.parts, is_whole=is_whole)
                yield each, replace(scanned, result=replace(result, worked=worked))
            if pending:
                store = self.analyser.gather([package for package, _ in pending])

    def forecast(self, resolved: Sequence[Resolved]) -> dict[str, Forecast]:
        """Forecast packages by their derivations, and by a rehearsal where that is possible."""
        forecasts = self.forecaster.forecast(resolved, self._baseline.is_news)
        if self._baseline.outputs:
            from closurescan.scanner.rehearsal import Rehearser

            packages = [package for package, _ in resolved]
            rehearser = Rehearser(self.analyser, self.forecaster, self._advisor)
            forecasts |= rehearser.rehearse(packages, forecasts, self._baseline.outputs)
        return forecasts

    @cached_property
    def _shell(self) -> Shell:
        target = as_shell_target(self._nix, self.options.shell or "")
        shell = resolve(self._nix, target).package.shell
        if shell is None:
            raise UsageError(f"--shell {self.options.shell} is a package, not a development shell")
        return shell

    @cached_property
    def forecaster(self) -> "Forecaster":
        from closurescan.scanner.forecasting import Forecaster  # It needs networkx.

        return Forecaster(self._nix, self._definitions, self._progress, self._baseline.derivations)

    def _failed_builds(self, unbuilt: Sequence[Resolved]) -> "FailedBuilds":
        from closurescan.scanner.failed_builds import FailedBuilds  # It needs the loader.

        packages = (package for package, _ in unbuilt)
        return FailedBuilds(self._nix, self._closures, self._advisor.build_inputs, packages)


def _grounds(result: PackageResult) -> str:
    """Say, for the log, what a verdict rests on."""
    grounds = []
    if result.basis:
        grounds.append(f"its basis is the {result.basis}")
    standing = [finding for finding in result.findings if finding.stands]
    grounds += [
        f"{each.failure.kind} ({each.severity}) caused by {each.blame.cause}" for each in standing
    ]
    if dismissed := len(result.findings) - len(standing):
        grounds.append(f"a run contradicted {counted(dismissed, 'finding')}")
    if result.reason:
        grounds.append(result.reason)
    if result.verdict is Verdict.OK:
        return "; ".join(grounds) + ", which found no failure"
    return "; ".join(grounds)


def _anchored(env: dict[str, str]) -> dict[str, str]:
    """Spell out relative folders, since no scanned process starts in the user's."""

    def anchored(folders: str) -> str:
        entries = folders.split(":")
        return ":".join(e if e[:1] in ("", "/", "$") else os.path.abspath(e) for e in entries)

    return env | {name: anchored(env[name]) for name in _SEARCH_PATHS if name in env}
