"""Completes findings with what only Nix knows: where each cause is defined, and its fix."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from closurescan.diagnosis.fix_wording import with_fix
from closurescan.diagnosis.fixes import Circumstances, compilers
from closurescan.errors import ClosurescanError
from closurescan.model.paths import name_of, owner_of
from closurescan.model.results import Finding, PackageResult
from closurescan.nix.command import Nix
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import read_derivation
from closurescan.nix.installable import Installable
from closurescan.scanner.closures import Closures, store_paths
from closurescan.store.cache import FactsCache


class BuildInputs:
    """The names of derivations' inputs, remembered from scan to scan."""

    def __init__(self, nix: Nix) -> None:
        self._nix = nix
        self._known: dict[str, list[str]] = {}

    def names(self, drv_path: str, facts: FactsCache) -> list[str]:
        """List a derivation's inputs, with the compiler that comes inside its stdenv."""
        if drv_path not in self._known:
            stored = facts.get(drv_path, "build-inputs")
            names = json.loads(stored) if stored else []
            if stored is None and self._nix.available:
                with suppress(ClosurescanError):  # A substituted path has no derivation here.
                    derivation = read_derivation(self._nix, drv_path)
                    names = derivation.input_names
                    for stdenv in (p for p in derivation.inputs if name_of(p).startswith("stdenv")):
                        names += compilers(read_derivation(self._nix, stdenv).input_names)
                    facts.put(drv_path, "build-inputs", "", json.dumps(names).encode())
                    facts.flush()
            self._known[drv_path] = names
        return self._known[drv_path]


class Advisor:
    def __init__(self, closures: Closures, definitions: Definitions, inputs: BuildInputs) -> None:
        self._closures = closures
        self._definitions = definitions
        self._inputs = inputs

    def advise(
        self, result: PackageResult, source: Installable | None, facts: FactsCache
    ) -> PackageResult:
        blamed = store_paths(path for finding in result.findings for path in finding.culprits)
        offered: Collection[str] = ()
        if source and blamed:
            self._definitions.find(dict.fromkeys(blamed, source))
            offered = self._definitions.offered_beside(source)

        def advised(finding: Finding) -> Finding:
            info = self._closures.infos.get(finding.cause or "")
            inputs = self._inputs.names(info.deriver, facts) if info and info.deriver else []
            return self._defined(with_fix(finding, Circumstances(inputs, offered)))

        return replace(result, findings=tuple(map(advised, result.findings)))

    def _defined(self, finding: Finding) -> Finding:
        cause = self._definitions[owner_of(finding.cause or "")]
        found = (self._definitions[path] for path in finding.culprits)
        return replace(
            finding,
            cause_attribute=cause.attribute,
            cause_position=cause.position,
            cause_maintainers=cause.maintainers,
            definitions=tuple(definition for definition in found if definition.attribute),
        )
