"""Completes findings with what only Nix knows: each cause's definition, its fix, and a command."""

import json
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from closurescan.closure.closures import Closures, store_paths
from closurescan.closure.store.cache import FactsCache
from closurescan.errors import ClosurescanError
from closurescan.model.findings import CauseKind, Finding
from closurescan.model.packages import Package
from closurescan.model.paths import StorePath, is_python_package, name_of, owner_of
from closurescan.model.results import PackageResult
from closurescan.model.text import without_credentials
from closurescan.model.triggers import Action, Trigger
from closurescan.nix.command import Nix
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import read_derivation
from closurescan.nix.evaluate import line_that_sets
from closurescan.nix.options import NixOptions
from closurescan.scanner.diagnosis.fixes import Circumstances, compilers, with_fix
from closurescan.scanner.providers import Providers
from closurescan.scanner.targets import Resolved


class BuildInputs:
    """The names of derivations' inputs, remembered from scan to scan."""

    def __init__(self, nix: Nix) -> None:
        self._nix = nix
        self._known: dict[str, list[str]] = {}
        self._compilers_of = cache(partial(_compilers_of, nix))

    def names(self, drv_path: str, facts: FactsCache) -> list[str]:
        """List a derivation's inputs, with the compiler that comes inside its stdenv."""
        if drv_path not in self._known:
            stored = facts.get(drv_path, "input-names")
            names = json.loads(stored) if stored else []
            if stored is None and self._nix.available:
                with suppress(ClosurescanError):  # A substituted path has no derivation here.
                    derivation = read_derivation(self._nix, drv_path)
                    names = derivation.input_names
                    for stdenv in (p for p in derivation.inputs if name_of(p).startswith("stdenv")):
                        names += self._compilers_of(stdenv)
                    facts.put(drv_path, "input-names", "", json.dumps(names).encode())
                    facts.flush()
            self._known[drv_path] = names
        return self._known[drv_path]


def _compilers_of(nix: Nix, stdenv: str) -> list[str]:
    """Its other inputs include the compilers that have built its tools."""
    given = read_derivation(nix, stdenv).words("defaultNativeBuildInputs")
    return compilers([name_of(path) for path in given])


class Advisor:
    """Adds to each finding where its cause is defined, and its fix."""

    def __init__(
        self,
        nix: NixOptions,
        closures: Closures,
        definitions: Definitions,
        inputs: BuildInputs,
        providers: Providers,
    ) -> None:
        self._providers = providers
        self._nix = nix
        self._closures = closures
        self._definitions = definitions
        self._inputs = inputs

    def advise(self, result: PackageResult, resolved: Resolved, facts: FactsCache) -> PackageResult:
        package, source = resolved
        has_derivation = any(StorePath.containing(p) or p.endswith(".whl") for p in package.outputs)
        blamed = store_paths(path for finding in result.findings for path in finding.culprits)
        offered: Collection[str] = ()
        if source and blamed:
            self._definitions.find(dict.fromkeys(blamed, source))
            offered = self._definitions.offered_beside(source)

        def fixed(finding: Finding) -> Finding:
            info = self._closures.infos.get(finding.blame.cause or "")
            # How the cause is built matters only where it has brought the wrong copy.
            deriver = info.deriver if info and finding.failure.provider else None
            inputs = self._inputs.names(deriver, facts) if deriver else []
            provider = self._providers.provider_for(finding, source) if source else None
            return with_fix(finding, Circumstances(inputs, offered, has_derivation, provider))

        def advised(finding: Finding) -> Finding:
            finding = self._defined(fixed(finding))
            each = (
                replace(d, fix=fixed(finding.with_blame(cause=d.path)).fix)
                for d in finding.blame.definitions
            )
            command = command_for(finding, package, self._closures, self._nix)
            finding = finding.with_reproduction(command=command).with_blame(definitions=tuple(each))
            if package.shell and finding.blame.cause_kind is CauseKind.VARIABLE:
                line = line_that_sets(finding.blame.cause or "", package.shell)
                return finding.with_blame(
                    cause_position=line, cause_attribute=line and package.shell.name
                )
            return finding

        return replace(result, findings=tuple(map(advised, result.findings)))

    def _defined(self, finding: Finding) -> Finding:
        cause = self._definitions[owner_of(finding.blame.cause or "")]
        found = (self._definitions[path] for path in finding.culprits)
        return finding.with_blame(
            cause_attribute=cause.attribute,
            cause_position=cause.position,
            cause_maintainers=cause.maintainers,
            definitions=tuple(definition for definition in found if definition.attribute),
        )


def command_for(
    finding: Finding, package: Package, closures: Closures, nix: NixOptions
) -> str | None:
    """Write a reproducer that runs as pasted. Its store paths fix the revision and the settings."""
    realise = ["nix-store", "--realise"]
    if caches := " ".join(map(without_credentials, nix.from_cache)):
        realise += ["--option", "extra-substituters", caches]
    is_built = not closures.lacks_any(package.outputs) or package.drv_path is None
    trigger = finding.reproduction.trigger
    if trigger is None:  # It was read from the log of a failed build.
        return shlex.join([*realise, package.drv_path]) if package.drv_path else None
    given = (*package.outputs, package.dev_output or "") if is_built else package.test_inputs
    named = (*given, *package.inputs, trigger.program, *trigger.opens)
    fetch = shlex.join([*realise, *_tops(named, closures)])
    site = _site_suffix(trigger)
    closure = closures.closure(named).infos
    if trigger.action is Action.IMPORT or any(is_python_package(info.path) for info in closure):
        trigger = trigger.without_bytecode()
    if (
        trigger.action is not Action.IMPORT
        or trigger.program.startswith(package.outputs)
        or package.shell
    ):
        is_in_store = StorePath.containing(trigger.program)
        return f"{fetch} >/dev/null && {trigger.shell_line}" if is_in_store else trigger.shell_line
    if any(map(StorePath.containing, package.outputs)) and site:
        path = f"$(printf {shlex.quote(f'%s/{site}:')} $(nix-store -qR $({fetch})))"
    elif (root := package.outputs[0]).endswith(".whl"):
        unpack = shlex.join([trigger.program, "-m", "zipfile", "-e", root])
        path = f'$(d=$(mktemp -d) && {unpack} "$d" && echo "$d")'
    else:
        path = shlex.quote(":".join(trigger.sites))
    before = trigger.env.get("PYTHONPATH")
    rest = replace(
        trigger, env={name: v for name, v in trigger.env.items() if name != "PYTHONPATH"}
    )
    return f"PYTHONPATH={shlex.quote(f'{before}:') if before else ''}{path} {rest.shell_line}"


def _tops(paths: Iterable[str], closures: Closures) -> list[str]:
    """Keep the store paths that no other of them refers to. Fetching those fetches all."""
    known = [path for path in dict.fromkeys(store_paths(paths)) if path in closures.infos]
    below = {r for path in known for r in closures.infos[path].references if r != path}
    covered = {info.path for info in closures.closure(below).infos}
    return [path for path in known if path not in covered]


def _site_suffix(trigger: Trigger) -> str | None:
    in_store = ((StorePath.containing(site), site) for site in trigger.sites)
    return next((site.removeprefix(f"{root}/") for root, site in in_store if root), None)
