"""Gives a package that fails by itself what it expects its users to bring."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from closurescan.closure.store.cache import FactsCache
from closurescan.imports.distributions import normalised
from closurescan.model.codec import decode, encode
from closurescan.model.findings import Verdict
from closurescan.model.loading import PYTHONS_OWN
from closurescan.model.packages import Host, Package, Role
from closurescan.model.paths import StorePath, name_of, stem_of
from closurescan.model.results import Note, NoteKind, PackageResult, Reason, ReasonKind
from closurescan.model.text import listed
from closurescan.model.usage import ScannedPackage
from closurescan.nix.installable import Installable
from closurescan.scanner.analyser import Analyser
from closurescan.scanner.jobs import question_key
from closurescan.scanner.providers import Providers
from closurescan.scanner.targets import Resolved, try_to_evaluate

_HELPED = "helped by a host"


@dataclass
class Hosts:
    """Finds the hosts of the packages of one scan, and remembers which each has been given."""

    analyser: Analyser
    providers: Providers
    cache: FactsCache
    scanned: Sequence[Resolved]
    _given: dict[str, list[Host]] = field(default_factory=dict)
    _alone: dict[str, tuple[Package, ScannedPackage]] = field(default_factory=dict)

    def with_known_host(self, resolved: Resolved) -> Resolved:
        """Spare a package the run by itself, if a host has helped this very build before.

        The remembered failure only chooses the host. The verdict is that of the run beside it.
        """
        stored = self.cache.get(question_key(resolved.package, self.analyser.options), _HELPED)
        if stored is None:
            return resolved
        return self.with_next_host(resolved, decode(ScannedPackage, json.loads(stored))) or resolved

    def with_next_host(self, resolved: Resolved, scanned: ScannedPackage) -> Resolved | None:
        """Return the package beside a host that it has not had yet, if that may cure it."""
        package, result = resolved.package, scanned.result
        has_failed_part = any(finding.reproduction.part for finding in result.findings)
        has_failed = has_failed_part or result.verdict is Verdict.BROKEN
        if not has_failed and result.reason_kind is not ReasonKind.NEEDS_MORE:
            return None
        given = self._given.setdefault(package.target, [])
        host = package.host or self._dependant_with(scanned.absent_modules, resolved)
        if host is None or host in given:
            return None
        given.append(host)
        self._alone.setdefault(package.target, (package, scanned))

        closures = self.analyser.closures
        closures.gather(host.paths)
        at_hand = list(filter(closures.has, host.paths))
        search_paths = [
            (variable, folder)
            for variable, folder in host.search_paths
            if str(StorePath.containing(folder)) in at_hand
        ]
        hosted = replace(
            package,
            host=None,
            dependencies=tuple(dict.fromkeys([*package.dependencies, *at_hand])),
            search_paths=(*package.search_paths, *search_paths),
        )
        return resolved._replace(package=hosted)

    def explained(self, package: Package, result: PackageResult) -> PackageResult:
        """Say in the last result of a package what its hosts have changed."""
        hosts = self._given.get(package.target)
        if not hosts:
            return result
        closures = self.analyser.closures
        absent = [path for host in hosts for path in host.paths if not closures.has(path)]
        curable = [finding for finding in result.findings if finding.failure.kind in PYTHONS_OWN]
        if absent and curable:
            error = curable[0].reproduction.error or curable[0].failure.soname
            text = (
                f"it fails without its host, and {listed([name_of(path) for path in absent])} is"
                f" not built or in a binary cache: {error}"
            )
            others = [finding for finding in result.findings if finding not in curable]
            reason = Reason(ReasonKind.NEEDS_MORE, text)
            undecided = PackageResult.of(package, others, result.notes, reason)
            return replace(undecided, links=result.links, tried=result.tried)
        by_itself, alone = self._alone[package.target]
        if (alone.result.findings, alone.result.reason) == (result.findings, result.reason):
            return result
        # A module that is absent stays so, whereas another failure may have been the machine's.
        if result.verdict is Verdict.OK or alone.absent_modules:
            stored = json.dumps(encode(alone)).encode()
            self.cache.put(question_key(by_itself, self.analyser.options), _HELPED, "", stored)
        names = listed([name for host in hosts for name in host.names])
        message = f"it was imported beside {names}, which it expects its users to bring"
        return replace(result, notes=(Note(NoteKind.OPTIONAL_IMPORT, message), *result.notes))

    def _dependant_with(self, modules: Sequence[str], resolved: Resolved) -> Host | None:
        """Find a package that has a module and depends on this one, so that this cannot list it."""
        package = resolved.package
        # A sweep has evaluated most hosts already.
        scanned = (other for other, _ in self.scanned if _is_known_to_have(other, modules))
        in_set = (self._host_in_set(module, resolved) for module in modules)
        for provider in filter(None, chain(scanned, in_set)):
            if not set(provider.dependencies).isdisjoint(package.outputs):
                self.analyser.gather([provider])
                return Host((stem_of(provider.name),), (*provider.outputs, *provider.inputs))
        return None

    def _host_in_set(self, module: str, resolved: Resolved) -> Package | None:
        package, source = resolved
        if source is None or package.shell:
            return None
        provider = self.providers.provider_of(module, package.outputs[0], source)
        if provider is None or provider.role is not Role.HOST:
            return None
        nix = self.analyser.nix
        attribute = Installable.parse(provider.attribute, nix.options).attribute
        host = try_to_evaluate(nix, source.at(*attribute))
        return host.package if host else None


def _is_known_to_have(package: Package, modules: Sequence[str]) -> bool:
    if not package.import_checks:
        return normalised(stem_of(package.name)) in map(normalised, modules)
    checks = [f"{name}." for name in package.import_checks]
    return any(check.startswith(f"{module}.") for check in checks for module in modules)
