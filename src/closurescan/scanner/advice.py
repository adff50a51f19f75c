"""Completes findings with what only Nix knows: each cause's definition, its fix, and a command."""

import json
import os
import shlex
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from closurescan.closure.closures import Closures, store_paths
from closurescan.closure.store.cache import FactsCache
from closurescan.closure.store.relinked import gcc_in_name
from closurescan.errors import ClosurescanError
from closurescan.model.findings import CauseKind, Finding
from closurescan.model.loading import Kind
from closurescan.model.packages import Definition, Package
from closurescan.model.paths import StorePath, is_python_package, name_of, owner_of
from closurescan.model.results import PackageResult
from closurescan.model.text import without_credentials
from closurescan.model.triggers import Action, Trigger
from closurescan.nix.command import Nix
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import Derivation, read_derivation, read_derivations
from closurescan.nix.evaluate import line_that_sets
from closurescan.scanner.diagnosis.fixes import Circumstances, compilers, with_fix
from closurescan.scanner.providers import Providers
from closurescan.scanner.targets import Resolved


class BuildInputs:
    """Reads the names of derivations' inputs, and caches them from scan to scan."""

    def __init__(self, nix: Nix) -> None:
        self._nix = nix
        self._known: dict[str, list[str]] = {}
        self._compilers: dict[str, list[str]] = {}

    def names(self, drv_path: str, facts: FactsCache) -> list[str]:
        """List a derivation's inputs, with the compiler that comes inside its stdenv."""
        if not self._recall(drv_path, facts):
            self._keep(self._read([drv_path]), facts)
        return self._known.setdefault(drv_path, [])

    @contextmanager
    def reading(self, drv_paths: Iterable[str], facts: FactsCache) -> Iterator[None]:
        """Have Nix show these derivations while the caller does something else."""
        present = filter(os.path.exists, dict.fromkeys(drv_paths))  # An absent one spoils a batch.
        unread = [path for path in present if not self._recall(path, facts)]
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(self._read, unread)
            yield
            self._keep(answer.result(), facts)

    def _recall(self, drv_path: str, facts: FactsCache) -> bool:
        if drv_path not in self._known and (stored := facts.get(drv_path, "input-names")):
            self._known[drv_path] = json.loads(stored)
        return drv_path in self._known

    def _keep(self, inputs: dict[str, list[str]], facts: FactsCache) -> None:
        self._known |= inputs
        for drv_path, names in inputs.items():
            facts.put(drv_path, "input-names", "", json.dumps(names).encode())
        if inputs:
            facts.flush()

    def _read(self, drv_paths: list[str]) -> dict[str, list[str]]:
        """Give the names of the inputs of each derivation that Nix shows."""
        if not self._nix.available:
            return {}
        inputs = {}
        try:
            for each in chain.from_iterable(read_derivations(self._nix, drv_paths)):
                if not each.fault:
                    inputs[each.path] = each.input_names + self._compilers_of(each)
        except ClosurescanError:  # A substituted path has no derivation here.
            pass
        return inputs

    def _compilers_of(self, derivation: Derivation) -> list[str]:
        """List the compilers that its stdenv gives to builds, without those that built its own tools."""
        names = []
        for path in derivation.inputs:
            if not name_of(path).startswith("stdenv"):
                continue
            if path not in self._compilers:
                given = read_derivation(self._nix, path).words("defaultNativeBuildInputs")
                self._compilers[path] = compilers([name_of(each) for each in given])
            names += self._compilers[path]
        return names


class Advisor:
    """Gives each finding its cause's definition, its fix, and a command that shows it."""

    def __init__(self, nix: Nix, closures: Closures, definitions: Definitions) -> None:
        self.providers = Providers(definitions, closures)
        self.build_inputs = BuildInputs(nix)
        self._nix = nix
        self._closures = closures
        self._definitions = definitions

    def advise(self, result: PackageResult, resolved: Resolved, facts: FactsCache) -> PackageResult:
        package, source = resolved
        blamed, derivers = [], []
        for finding in result.findings:
            blamed += store_paths(finding.culprits)
            for path in finding.culprits:
                derivers.append(self._deriver_of_cause(finding.with_blame(cause=path)))
        offered: Collection[str] = ()
        if source and blamed:
            with self.build_inputs.reading(filter(None, derivers), facts):
                self._definitions.find(dict.fromkeys(blamed, source))
            offered = self._definitions.offered_beside(source)
        has_derivation = any(StorePath.containing(p) or p.endswith(".whl") for p in package.outputs)

        def fixed(finding: Finding) -> Finding:
            deriver = self._deriver_of_cause(finding)
            inputs = self.build_inputs.names(deriver, facts) if deriver else []
            provider = self.providers.provider_for(finding, source) if source else None
            return with_fix(finding, Circumstances(inputs, offered, has_derivation, provider))

        findings = []
        for found in result.findings:
            finding = self._with_place_of_cause(fixed(found), package)
            definitions = []
            for path in finding.culprits:
                if (definition := self._definition_of(path, finding)).attribute:
                    fix = fixed(finding.with_blame(cause=definition.path)).fix
                    definitions.append(replace(definition, fix=fix))
            finding = finding.with_blame(definitions=tuple(definitions))
            command = self._command_for(finding.reproduction.trigger, package)
            findings.append(finding.with_reproduction(command=command))
        return replace(result, findings=tuple(findings))

    def _deriver_of_cause(self, finding: Finding) -> str | None:
        """The cause's build inputs matter only if it has brought the wrong copy."""
        info = self._closures.infos.get(finding.blame.cause or "")
        if info and finding.failure.provider:
            return info.deriver
        return None

    def _with_place_of_cause(self, finding: Finding, package: Package) -> Finding:
        cause = finding.blame.cause or ""
        definition = self._definition_of(owner_of(cause), finding)
        attribute, position = definition.attribute, definition.position
        if package.shell and finding.blame.cause_kind is CauseKind.VARIABLE:
            position = line_that_sets(cause, package.shell)
            attribute = package.shell.name if position else None
        return finding.with_blame(
            cause_attribute=attribute,
            cause_position=position,
            cause_maintainers=definition.maintainers,
        )

    def _definition_of(self, path: str, finding: Finding) -> Definition:
        """Where a culprit's own file pins the GCC whose runtime it brings, point at that line."""
        definition = self._definitions[path]
        gcc = gcc_in_name(finding.failure.provider or "")
        is_pinned = finding.failure.kind is Kind.MISSING_VERSION and finding.is_brought_by_linking
        if not (is_pinned and gcc and definition.position):
            return definition
        from closurescan.forecast.sites import pin_beside  # It needs tree-sitter.

        pin = pin_beside(definition.position, gcc[0])
        return replace(definition, position=pin or definition.position)

    def _command_for(self, trigger: Trigger | None, package: Package) -> str | None:
        """Write a reproducer that runs as pasted. Its store paths fix the revision and settings."""
        realise = ["nix-store", "--realise"]
        if caches := " ".join(map(without_credentials, self._nix.options.cache_urls)):
            realise += ["--option", "extra-substituters", caches]
        if trigger is None:  # The finding was read from the log of a failed build.
            return shlex.join([*realise, package.drv_path]) if package.drv_path else None
        if package.drv_path and self._closures.lacks_any(package.outputs):
            needed = [*package.test_inputs]
        else:
            needed = [*package.outputs, package.dev_output or ""]
        needed += [*package.inputs, trigger.program, *trigger.opens]
        fetch = shlex.join([*realise, *_tops(needed, self._closures)])
        is_import = trigger.action is Action.IMPORT
        if is_import or any(
            is_python_package(i.path) for i in self._closures.closure(needed).infos
        ):
            trigger = trigger.without_bytecode()
        if is_import and not trigger.program.startswith(package.outputs) and not package.shell:
            return _with_python_path(trigger, package, fetch)
        if StorePath.containing(trigger.program):
            return f"{fetch} >/dev/null && {trigger.shell_line}"
        return trigger.shell_line


def _with_python_path(trigger: Trigger, package: Package, fetch: str) -> str:
    """Write the line for a Python that does not have the package on its path by itself."""
    site = _site_in_store_paths(trigger)
    if site and any(map(StorePath.containing, package.outputs)):
        path = f"$(printf {shlex.quote(f'%s/{site}:')} $(nix-store -qR $({fetch})))"
    elif package.outputs[0].endswith(".whl"):
        unpack = shlex.join([trigger.program, "-m", "zipfile", "-e", package.outputs[0]])
        path = f'$(d=$(mktemp -d) && {unpack} "$d" && echo "$d")'
    else:
        path = shlex.quote(":".join(trigger.sites))
    env = dict(trigger.env)
    if before := env.pop("PYTHONPATH", None):
        path = shlex.quote(f"{before}:") + path
    return f"PYTHONPATH={path} {replace(trigger, env=env).shell_line}"


def _tops(paths: Iterable[str], closures: Closures) -> list[str]:
    """Keep the store paths that no other of them refers to. Fetching those fetches all."""
    known = [path for path in dict.fromkeys(store_paths(paths)) if path in closures.infos]
    below: set[str] = set()
    for path in known:
        below |= set(closures.infos[path].references) - {path}
    covered = {info.path for info in closures.closure(below).infos}
    return [path for path in known if path not in covered]


def _site_in_store_paths(trigger: Trigger) -> str | None:
    """Give the folder in which each store path keeps its modules, such as lib/python3.13/…."""
    for site in trigger.sites:
        if root := StorePath.containing(site):
            return site.removeprefix(f"{root}/")
    return None
