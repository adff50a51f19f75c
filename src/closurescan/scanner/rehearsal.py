"""Scans the earlier binaries of packages that are not built, relinked as their new derivations say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from closurescan.closure.runtimes.releases import gcc_of, is_in_tables
from closurescan.closure.store.relinked import gcc_in_name
from closurescan.forecast.graph import Node
from closurescan.forecast.toolchains import LIBSTDCXX
from closurescan.model.findings import Finding, Verdict
from closurescan.model.forecasts import Basis, ForecastCause, Outlook
from closurescan.model.loading import Kind
from closurescan.model.packages import Package, Rehearsal, Relink
from closurescan.model.paths import is_python_module, name_of, package_name_of, stem_of
from closurescan.model.results import Forecast, PackageResult
from closurescan.scanner.advice import Advisor
from closurescan.scanner.analyser import Analyser
from closurescan.scanner.forecasting import Forecaster
from closurescan.scanner.targets import Resolved

_NEWER_NEEDS = "its earlier binary does not show whether the newer compiler will make it need this"


class Earlier:
    """Store paths of an earlier revision, found by the names of their successors."""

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
        wanted = {_identity(path) for p in packages for path in (*p.outputs, *p.inputs)}
        roots = [path for path in earlier if _identity(path) in wanted]
        nodes = {package.target: self._forecaster.run_time_nodes(package) for package in packages}
        runtimes = {
            r.path for found in nodes.values() for node in found.values() for r in node.links
        }
        self._closures.gather([*roots, *(path for path in runtimes if not path.endswith(".drv"))])
        pool = Earlier(info.path for info in self._closures.closure(roots).infos)
        staged = list(filter(None, (self._staged(p, nodes[p.target], pool) for p in packages)))
        certain = self._scan(staged)
        worst = (
            replace(p, rehearsal=replace(p.rehearsal, assumes_worst=True))
            for p in staged
            if p.rehearsal
        )
        possible = self._scan([package for package in worst if self._moves_to_newer(package)])
        return {
            p.target: _judged(
                forecasts[p.target],
                self._names_in(p),
                certain[p.target],
                possible.get(p.target),
                self._lost_modules(p, certain[p.target], nodes[p.target]),
            )
            for p in staged
        }

    def _scan(self, packages: Sequence[Package]) -> dict[str, PackageResult]:
        store = self._analyser.gather(packages)
        return {
            package.target: self._advisor.advise(scanned.result, Resolved(package), store.cache)
            for package, scanned in self._analyser.analyse(packages, store)
        }

    def _staged(self, package: Package, nodes: dict[str, Node], pool: Earlier) -> Package | None:
        """Put earlier paths in the place of those that are not built. None if some has none."""

        def at_hand(path: str) -> str:
            return path if self._closures.has(path) else pool.of(path) or ""

        outputs, dependencies = (
            tuple(map(at_hand, each)) for each in (package.outputs, package.dependencies)
        )
        interpreter = package.interpreter and at_hand(package.interpreter)
        if "" in (*outputs, *dependencies, interpreter):
            return None
        successors = {output: node for node in reversed(nodes.values()) for output in node.outputs}
        by_name = Earlier(reversed(successors))
        relinks = []
        for info in self._closures.closure([*outputs, *dependencies, interpreter or ""]).infos:
            node = None if info.path in successors else successors.get(by_name.of(info.path) or "")
            # A compiler that a derivation adds comes after its stdenv's, and is the one that it uses.
            linked = node.runtimes(LIBSTDCXX) if node else []
            if node and linked and not gcc_in_name(info.path):
                gcc = tuple(map(int, linked[-1].version.split(".")))
                relinks.append(Relink(info.path, linked[-1].path, gcc, node.is_prebuilt))
        built = dict.fromkeys(each.runtime for each in relinks if self._closures.has(each.runtime))
        if not all(each.runtime in built or is_in_tables(each.gcc) for each in relinks):
            return None
        return replace(
            package,
            outputs=outputs,
            dependencies=(*dependencies, *built),
            interpreter=interpreter,
            dev_output=None,
            rehearsal=Rehearsal(tuple(relinks)),
        )

    def _lost_modules(
        self, package: Package, result: PackageResult, nodes: dict[str, Node]
    ) -> list[Finding]:
        """List the imports that fail because a package has left the dependencies.

        Another release of the importer may no longer need it, so only the same release counts.
        """
        closure = self._closures.closure([*package.outputs, *package.inputs]).infos
        kept = {package_name_of(path) for path in (*package.outputs, *package.inputs)}
        has_lost_any = any(
            is_python_module(info.path) and package_name_of(info.path) not in kept
            for info in closure
        )
        releases = {node.name for node in nodes.values()}
        return [
            finding
            for finding in result.findings
            if has_lost_any
            and finding.failure.kind is Kind.MISSING_MODULE
            and finding.reproduction.confirmed
            if name_of(finding.failure.victim or "") in releases
        ]

    def _names_in(self, package: Package) -> set[str]:
        closure = self._closures.closure([*package.outputs, *package.inputs])
        return {package_name_of(info.path) for info in closure.infos}

    def _moves_to_newer(self, package: Package) -> bool:
        return any(
            () < gcc_in_name(reference) < relink.gcc
            for relink in (package.rehearsal.relinks if package.rehearsal else ())
            for reference in self._closures.infos[relink.path].references
        )


def _judged(
    forecast: Forecast,
    seen: set[str],
    certain: PackageResult,
    possible: PackageResult | None,
    lost_modules: list[Finding],
) -> Forecast:
    will = [*_clashes(certain), *lost_modules]
    known = {(finding.failure.victim, finding.failure.provider) for finding in will}
    may = [
        f.with_reproduction(uncertain=_NEWER_NEEDS)
        for f in _clashes(possible)
        if (f.failure.victim, f.failure.provider) not in known
    ]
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
    findings = result.findings if result else ()
    return [
        f
        for f in findings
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
