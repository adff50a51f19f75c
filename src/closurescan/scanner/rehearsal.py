"""Scans the earlier binaries of packages that are not built, relinked as their new derivations say."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from closurescan.closure.runtimes.releases import gcc_of, is_in_tables
from closurescan.closure.store.relinked import gcc_in_name
from closurescan.errors import ClosurescanError
from closurescan.forecast.graph import Node
from closurescan.forecast.toolchains import LIBSTDCXX
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis, ForecastCause, Outlook
from closurescan.model.loading import Kind
from closurescan.model.packages import Package, Rehearsal, Relink
from closurescan.model.paths import is_python_module, name_of, package_name_of, stem_of
from closurescan.model.results import Forecast, PackageResult
from closurescan.nix.derivations import read_derivation
from closurescan.scanner.advice import Advisor
from closurescan.scanner.analyser import Analyser
from closurescan.scanner.forecasting import Forecaster
from closurescan.scanner.targets import Resolved

_NEWER_NEEDS = "its earlier binary does not show whether the newer compiler will make it need this"
_PATCHED = "its source or its patches have changed too, so it may no longer import this"
_SOURCE_ATTRIBUTES = ("src", "srcs", "patches", "prePatch", "patchPhase", "postPatch")


class _Counterparts:
    """Finds, among the store paths of one revision, the one that stands for a path of another."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[object, str] = {}
        for path in paths:
            self._by_name.setdefault(name_of(path), path)
            self._by_name.setdefault(_identity(path), path)

    def of(self, path: str) -> str | None:
        return self._by_name.get(name_of(path)) or self._by_name.get(_identity(path))


def _identity(path: str) -> tuple[str, bool, str]:
    """Return what stays the same from version to version: the name, its kind, and the output."""
    name, output = package_name_of(path), name_of(path).rpartition("-")[2]
    return name, name_of(path).startswith(name), output if output.isalpha() else ""


class Rehearser:
    """Improves forecasts by running the binaries of an earlier revision."""

    def __init__(self, analyser: Analyser, forecaster: Forecaster, advisor: Advisor) -> None:
        self._nix = analyser.nix
        self._analyser = analyser
        self._closures = analyser.closures
        self._forecaster = forecaster
        self._advisor = advisor

    def rehearse(
        self, packages: Sequence[Package], forecasts: Mapping[str, Forecast], earlier: Iterable[str]
    ) -> dict[str, Forecast]:
        """Return better forecasts, by target, for those packages that have earlier binaries."""
        self._analyser.gather(packages)
        packages = [p for p in packages if forecasts[p.target].outlook is not Outlook.UNKNOWN]
        nodes = {package.target: self._forecaster.run_time_nodes(package) for package in packages}
        wanted: set[object] = set()
        runtimes: set[str] = set()
        for package in packages:
            wanted.update(map(_identity, (*package.outputs, *package.inputs)))
            for node in nodes[package.target].values():
                runtimes.update(runtime.path for runtime in node.links)
        roots = [path for path in earlier if _identity(path) in wanted]
        self._closures.gather([*roots, *(path for path in runtimes if not path.endswith(".drv"))])
        pool = _Counterparts(info.path for info in self._closures.closure(roots).infos)

        staged, at_worst = [], []
        for package in packages:
            stand_in = self._staged(package, nodes[package.target], pool)
            if stand_in and (rehearsal := stand_in.rehearsal):
                staged.append(stand_in)
                if self._moves_to_newer(rehearsal):
                    worst = replace(rehearsal, assumes_worst=True)
                    at_worst.append(replace(stand_in, rehearsal=worst))
        certain, possible = self._scan(staged), self._scan(at_worst)

        better = {}
        for package in staged:
            target = package.target
            paths = [info.path for info in self._analyser.closure_of(package)]
            lost = _lost_modules(package, paths, certain[target], nodes[target])
            lost = [self._doubted_if_patched(finding, nodes[target]) for finding in lost]
            seen = set(map(package_name_of, paths))
            better[target] = _judged(
                forecasts[target], seen, certain[target], possible.get(target), lost
            )
        return better

    def _doubted_if_patched(self, finding: Finding, nodes: dict[str, Node]) -> Finding:
        """Mark a missing module as uncertain if the change may also have patched its import out."""
        victim = finding.failure.victim or ""
        earlier = self._closures.infos.get(victim)
        successor = next(path for path, node in nodes.items() if node.name == name_of(victim))
        if earlier is None or earlier.deriver is None:
            return finding
        with suppress(ClosurescanError):  # The earlier derivation may not be in this store.
            old, new = (read_derivation(self._nix, path) for path in (earlier.deriver, successor))
            if any(old.words(name) != new.words(name) for name in _SOURCE_ATTRIBUTES):
                return finding.with_reproduction(confirmed=None, uncertain=_PATCHED)
        return finding

    def _scan(self, packages: Sequence[Package]) -> dict[str, PackageResult]:
        store = self._analyser.gather(packages)
        return {
            package.target: self._advisor.advise(scanned.result, Resolved(package), store.cache)
            for package, scanned in self._analyser.analyse(packages, store)
        }

    def _staged(
        self, package: Package, nodes: dict[str, Node], pool: _Counterparts
    ) -> Package | None:
        """Put earlier paths in the place of those that are not built. None if some has none."""
        needed = [*package.outputs, *package.dependencies]
        if package.interpreter:
            needed.append(package.interpreter)
        at_hand = {}
        for path in needed:
            if self._closures.has(path):
                at_hand[path] = path
            elif earlier := pool.of(path):
                at_hand[path] = earlier
            else:
                return None
        relinks = self._relinks(at_hand.values(), nodes)
        built = dict.fromkeys(each.runtime for each in relinks if self._closures.has(each.runtime))
        if not all(each.runtime in built or is_in_tables(each.gcc) for each in relinks):
            return None
        return replace(
            package,
            outputs=tuple(at_hand[path] for path in package.outputs),
            dependencies=(*(at_hand[path] for path in package.dependencies), *built),
            interpreter=at_hand.get(package.interpreter or ""),
            dev_output=None,
            rehearsal=Rehearsal(tuple(relinks)),
        )

    def _relinks(self, roots: Iterable[str], nodes: dict[str, Node]) -> list[Relink]:
        """Give each earlier path under the roots the runtime that its successor will link."""
        builder_of: dict[str, Node] = {}
        for node in reversed(nodes.values()):
            builder_of |= dict.fromkeys(node.outputs, node)
        successors = _Counterparts(reversed(builder_of))
        relinks = []
        for info in self._closures.closure(roots).infos:
            successor = successors.of(info.path)
            if successor is None or info.path in builder_of or gcc_in_name(info.path):
                continue
            node = builder_of[successor]
            if linked := node.runtimes(LIBSTDCXX):
                # A compiler that a derivation adds comes after its stdenv's, and is the one in use.
                gcc = tuple(map(int, linked[-1].version.split(".")))
                relinks.append(Relink(info.path, linked[-1].path, gcc, node.is_prebuilt))
        return relinks

    def _moves_to_newer(self, rehearsal: Rehearsal) -> bool:
        for relink in rehearsal.relinks:
            for reference in self._closures.infos[relink.path].references:
                if (gcc := gcc_in_name(reference)) and gcc < relink.gcc:
                    return True
        return False


def _lost_modules(
    package: Package, closure: list[str], result: PackageResult, nodes: dict[str, Node]
) -> list[Finding]:
    """List the imports that fail because a package has left the dependencies.

    Another release of the importer may no longer need it, so only the same release counts.
    """
    kept = {package_name_of(path) for path in (*package.outputs, *package.inputs)}
    if all(package_name_of(path) in kept for path in filter(is_python_module, closure)):
        return []
    releases = {node.name for node in nodes.values()}
    return [
        finding
        for finding in result.findings
        if finding.failure.kind is Kind.MISSING_MODULE
        and finding.reproduction.confirmed
        and name_of(finding.failure.victim or "") in releases
    ]


def _judged(
    forecast: Forecast,
    seen: set[str],
    certain: PackageResult,
    possible: PackageResult | None,
    lost_modules: list[Finding],
) -> Forecast:
    will = [*_clashes(certain), *(f for f in lost_modules if f.reproduction.confirmed)]
    known = {(finding.failure.victim, finding.failure.provider) for finding in will}
    may = [
        f.with_reproduction(uncertain=_NEWER_NEEDS)
        for f in _clashes(possible)
        if (f.failure.victim, f.failure.provider) not in known
    ]
    may += (f for f in lost_modules if not f.reproduction.confirmed)
    if findings := tuple(_with_cause(finding, forecast.causes) for finding in (*will, *may)):
        # What only may fail has nearly always turned out to work.
        outlook = Outlook.LIKELY if will else Outlook.EXPOSED
        return replace(forecast, outlook=outlook, basis=Basis.REHEARSAL, findings=findings)
    # It is clear only if the rehearsal went to its end, and saw every cause.
    is_covered = all(
        cause.library == LIBSTDCXX and seen.issuperset(map(stem_of, cause.members))
        for cause in forecast.causes
    )
    results = filter(None, (certain, possible))
    is_whole = all(each.reason is None and each.verdict is not Verdict.BROKEN for each in results)
    if is_covered and is_whole and not forecast.reason:
        return Forecast(Outlook.CLEAR, Basis.REHEARSAL)
    return forecast


def _clashes(result: PackageResult | None) -> list[Finding]:
    if result is None:
        return []
    return [
        f
        for f in result.findings
        if f.failure.kind is Kind.MISSING_VERSION and gcc_of(f.failure.version or "")
    ]


def _with_cause(finding: Finding, causes: Sequence[ForecastCause]) -> Finding:
    """Say where the cause is defined now. There is no command, since nothing is built to run."""
    finding = finding.with_reproduction(command=None)
    for cause in causes:
        if package_name_of(finding.blame.cause or "") in map(stem_of, cause.members):
            return finding.with_blame(
                cause_attribute=cause.attribute,
                cause_position=cause.line_to_change,
                cause_maintainers=cause.maintainers,
            )
    return finding
