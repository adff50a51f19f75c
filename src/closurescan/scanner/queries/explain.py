"""From a log to findings, and on to their causes where the files that it names are here."""

import bz2
import gzip
import lzma
import os
import re
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from closurescan.closure.closures import Closures
from closurescan.closure.store.store import Store
from closurescan.errors import ClosurescanError, UnreadableError, UsageError
from closurescan.model.findings import Finding
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.packages import Package
from closurescan.model.paths import StorePath, module_in_environment, owner_of, package_name_of
from closurescan.model.progress import Progress
from closurescan.model.results import PackageResult, verdict_of
from closurescan.nix.command import Nix, NixMissingError
from closurescan.nix.definitions import Definitions
from closurescan.nix.installable import Installable
from closurescan.nix.paths import build_log
from closurescan.scanner.diagnosis.explain import findings_in
from closurescan.scanner.diagnosis.fixes import Circumstances, with_fix
from closurescan.scanner.diagnosis.logs import ReadLog, errors_in_file
from closurescan.scanner.providers import Providers
from closurescan.scanner.targets import resolve

_REVIEWS_LOG = re.compile(r"(.+)-\w+-(?:linux|darwin)\.log")
_ATTRIBUTE = re.compile(r"[\w+-]+(?:\.[\w+-]+)*")
_DECOMPRESSORS: dict[bytes, Any] = {
    b"BZh": bz2.open,
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7z": lzma.open,
}


def explain_all(sources: Sequence[str], nix: Nix, progress: Progress) -> list[PackageResult]:
    """Give a result for each log. One that nixpkgs-review wrote is named for its attribute."""
    logs = []
    for source in sources:
        logs += _logs_in(source)
    has_a_set = nix.options.file or nix.options.include
    results = []
    for log in logs:
        findings = tuple(_explain(log, nix, progress))
        named = _REVIEWS_LOG.fullmatch(os.path.basename(log))
        target = named[1] if named else log
        result = PackageResult(target, verdict_of(findings, complete=False), findings=findings)
        if findings and has_a_set:
            result = _with_definition(result, nix, is_named=named is not None)
        results.append(result)
    return results


def _logs_in(source: str) -> list[str]:
    if not os.path.isdir(source) or os.path.exists(f"{source}/default.nix"):
        return [source]
    folder = Path(source)
    if (folder / "logs").is_dir():  # nixpkgs-review keeps them there.
        folder /= "logs"
    logs = sorted(str(file) for file in folder.glob("*.log*") if file.is_file())
    if not logs:
        raise UsageError(f"{folder} holds no file whose name has .log")
    return logs


def _with_definition(result: PackageResult, nix: Nix, *, is_named: bool) -> PackageResult:
    """Add where the package is defined, by the log's name or else by that of what fails in it."""
    failure = result.findings[0].failure
    if failure.unowned_submodule and not is_named:  # A package may be called as a namespace is.
        return result
    victim = _name_in_sets(failure.victim or "")
    attributes = [result.target] if is_named else [f"python3Packages.{victim}", victim]
    for attribute in filter(_ATTRIBUTE.fullmatch, attributes):
        with suppress(ClosurescanError):  # The log still tells what has failed.
            package = resolve(nix, attribute).package
            findings = tuple(_with_cause_in(package, finding) for finding in result.findings)
            return replace(
                result,
                findings=findings,
                position=package.position,
                maintainers=package.maintainers,
            )
    return result


def _with_cause_in(package: Package, finding: Finding) -> Finding:
    if _name_in_sets(finding.blame.cause or "") != _name_in_sets(package.outputs[0]):
        return finding
    return finding.with_blame(
        cause_attribute=package.target,
        cause_position=package.position,
        cause_maintainers=package.maintainers,
    )


def _name_in_sets(path: str) -> str:
    return package_name_of(path).lower().replace("_", "-")


def _explain(source: str, nix: Nix, progress: Progress) -> list[Finding]:
    log, package = _errors_in(source, nix)
    closures, named = Closures(nix, progress), [*log.files, *log.mentioned]
    if any(error.provider for error in log.errors):  # Only then is there a cause to trace.
        with suppress(ClosurescanError):  # The text alone still tells what failed.
            closures.gather(named)
    store = Store(closures.store_config(for_other_machines=False))
    findings = findings_in(log, store, nix, closures.closure(named).infos, ask_for_users=True)
    for warning in store.take_warnings():
        progress.warn(warning)
    definitions = Definitions(nix, progress)
    providers = Providers(definitions, Closures(nix, progress))

    def fixed(finding: Finding) -> Finding:
        provider = None
        if nix.available:
            finding = _with_owner(finding, definitions, package, nix)
            provider = providers.provider_for(finding, package)
        known = Circumstances(has_derivation=_is_packaged(finding, log), provider=provider)
        return with_fix(finding, known)

    return list(map(fixed, findings))


def _with_owner(
    finding: Finding, definitions: Definitions, package: Installable, nix: Nix
) -> Finding:
    """Put the set's package in place of a folder in an environment that is not on this machine."""
    file = finding.failure.required_by or ""
    module = module_in_environment(file)
    if module is None or finding.failure.victim != owner_of(file):
        return finding
    attribute = definitions.owner_of(module, package)
    if attribute is None:
        return finding
    try:
        owner = resolve(nix, str(attribute)).package
    except ClosurescanError:  # The log still tells what has failed.
        return finding
    if finding.blame.cause == finding.failure.victim:
        finding = _with_cause_in(owner, finding.with_blame(cause=owner.outputs[0]))
    return with_fingerprint(finding.with_failure(victim=owner.outputs[0]))


def _is_packaged(finding: Finding, log: ReadLog) -> bool:
    """Whether what fails has a derivation. The last file in a traceback stands in for a victim."""
    file = finding.failure.required_by or log.last_source
    return file is None or not file.startswith("/") or StorePath.containing(file) is not None


def _errors_in(log: str, nix: Nix) -> tuple[ReadLog, Installable]:
    """Read a file, `-`, or the build log of a derivation. Also return its package, or nixpkgs."""
    nixpkgs = Installable.parse("", nix.options)
    if log == "-":
        return errors_in_file(sys.stdin.buffer), nixpkgs
    if not log.endswith(".drv") and (os.path.exists(log) or ("/" in log and "#" not in log)):
        return _errors_at(log), nixpkgs
    try:
        package, source = resolve(nix, log)
    except (UsageError, NixMissingError) as error:
        raise UsageError(f"{log} is not a file, and {error}") from None
    if package.drv_path is None:
        raise UnreadableError(f"there is no build log for {log}")
    with build_log(nix, package.drv_path) as file:
        if file is None:
            raise UnreadableError(f"there is no build log for {log}")
        errors = errors_in_file(file)
    errors.mentioned += [*package.inputs, *package.test_inputs]
    return errors, source or nixpkgs


def _errors_at(path: str) -> ReadLog:
    try:
        with open(path, "rb") as file:
            if decompress := _DECOMPRESSORS.get(file.peek(3)[:3]):
                return errors_in_file(decompress(file))
            return errors_in_file(file)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read {path}: {why}") from None
