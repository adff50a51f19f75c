"""What derivations and build logs add to a result."""

import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from closurescan.diagnosis.fixes import compilers, fix_from_derivation
from closurescan.errors import ClosurescanError
from closurescan.model.loading import Kind
from closurescan.model.packages import Package
from closurescan.model.paths import StorePath, name_of, owner_of
from closurescan.model.results import Finding, Note, NoteKind, PackageResult, Verdict, verdict_of
from closurescan.model.text import listed
from closurescan.nix.command import Nix
from closurescan.nix.definitions import Definitions
from closurescan.nix.derivations import read_derivation
from closurescan.nix.evaluate import offers
from closurescan.nix.installable import Installable
from closurescan.nix.paths import copy_build_log
from closurescan.scanner.closures import Closures
from closurescan.store.cache import FactsCache
from closurescan.store.store import Store

_LOG_TAIL_BYTES = 8192


class Advisor:
    def __init__(self, nix: Nix, closures: Closures, definitions: Definitions) -> None:
        self._definitions = definitions
        self._nix = nix
        self._closures = closures
        self._infos = closures.infos
        self._offers = cache(partial(offers, nix))
        self._inputs: dict[str, list[str]] = {}

    def sharpen_fixes(
        self, result: PackageResult, source: Installable | None, facts: FactsCache
    ) -> PackageResult:
        def is_offered(attribute: str) -> bool:
            return source is not None and self._offers(source.at(), attribute)

        def sharpened(finding: Finding) -> Finding:
            cause = self._infos.get(finding.cause or "")
            inputs = self._input_names(cause.deriver, facts) if cause and cause.deriver else []
            return replace(
                finding, fix=fix_from_derivation(finding, inputs, is_offered) or finding.fix
            )

        return replace(result, findings=tuple(map(sharpened, result.findings)))

    def define_causes(self, result: PackageResult, source: Installable | None) -> PackageResult:
        """Add the attribute, position and maintainers of what each finding blames."""
        blamed = [
            path for f in result.findings for path in f.culprits if StorePath.containing(path)
        ]
        if source:
            self._definitions.find(dict.fromkeys(blamed, source))

        def defined(finding: Finding) -> Finding:
            cause = self._definitions[owner_of(finding.cause or "")]
            found = (self._definitions[path] for path in finding.culprits)
            return replace(
                finding,
                cause_attribute=cause.attribute,
                cause_position=cause.position,
                cause_maintainers=cause.maintainers,
                definitions=tuple(definition for definition in found if definition.attribute),
            )

        return replace(result, findings=tuple(map(defined, result.findings)))

    def explain_unbuilt(
        self, package: Package, result: PackageResult, store: Store, *, read_log: bool
    ) -> PackageResult:
        """`result` tells of the package's inputs alone. Its log may tell why it has no output."""
        notes = list(result.notes)
        findings = [replace(f, severity=Verdict.AT_RISK) for f in result.findings]
        if read_log and package.drv_path:
            if names := compilers(self._input_names(package.drv_path, store.cache)):
                notes.append(Note(NoteKind.COMPILERS, f"its build uses {listed(names, 8)}"))
            if logged := self._logged_errors(package, findings, store):
                same = {(f.kind, f.provider, f.victim) for f in logged}
                findings = logged + [
                    f for f in findings if (f.kind, f.provider, f.victim) not in same
                ]
                message = f"its build failed: see nix log {package.drv_path}"
                notes.insert(0, Note(NoteKind.NOT_BUILT, message, path=package.drv_path))
                result = replace(result, reason="it has no output, because its build failed")
        verdict = verdict_of(findings, complete=False)
        return replace(result, verdict=verdict, findings=tuple(findings), notes=tuple(notes))

    def _logged_errors(
        self, package: Package, predicted: list[Finding], store: Store
    ) -> list[Finding]:
        from closurescan.diagnosis.logs import read_errors
        from closurescan.scanner.failed_builds import chunks_of, traced

        with tempfile.TemporaryFile() as log:
            substituters = self._closures.working_substituters
            if not copy_build_log(self._nix, package.drv_path or "", log, substituters):
                return []
            size = log.seek(0, 2)
            log.seek(max(size - _LOG_TAIL_BYTES, 0))
            at_the_end = read_errors(chunks_of(log)).findings
            log.seek(0)
            errors = read_errors(chunks_of(log))
        # Builds that succeed complain of absent libraries too, but not as their last words.
        errors.findings = [
            f for f in errors.findings if f.kind is not Kind.MISSING_LIBRARY or f in at_the_end
        ]
        errors.mentioned += [*package.inputs, *package.test_inputs]
        infos = [self._infos[path] for path in errors.mentioned if path in self._infos]
        findings = traced(errors, store, self._nix, infos, ask_for_users=False)
        return [_merged(finding, predicted, package.import_checks) for finding in findings]

    def _input_names(self, drv_path: str, facts: FactsCache) -> list[str]:
        """Of its build inputs, with the compiler that comes inside its stdenv."""
        if drv_path not in self._inputs:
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
            self._inputs[drv_path] = names
        return self._inputs[drv_path]


def _merged(logged: Finding, predicted: list[Finding], imports: tuple[str, ...]) -> Finding:
    """The log has the failure. A clash found among the inputs has a way to reproduce it."""
    same = (f for f in predicted if (f.provider, f.victim) == (logged.provider, logged.victim))
    twin = next(same, None)
    if twin is None or logged.cause not in (None, twin.cause):
        return replace(logged, imports=imports or None)
    return replace(
        twin,
        severity=Verdict.BROKEN,
        version=logged.version,
        required_by=logged.required_by,
        symbol=logged.symbol,
        symbols=logged.symbols,
        also_affects=tuple(file for file in twin.also_affects if file != logged.required_by),
    )
