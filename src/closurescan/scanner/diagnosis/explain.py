"""Makes findings of the errors in a log, and adds what the files that it names can tell."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace

from closurescan.closure.closures import store_paths
from closurescan.closure.runtimes.demangle import demangle
from closurescan.closure.runtimes.releases import release_in_name, release_of, release_of_copy
from closurescan.closure.store.store import Store
from closurescan.closure.store.view import View
from closurescan.errors import ClosurescanError, UnreadableError
from closurescan.loader.linkage import Linkage
from closurescan.loader.machine import Machine
from closurescan.model.findings import DescribedFailure, Finding
from closurescan.model.fingerprints import with_fingerprint
from closurescan.model.loading import PYTHONS_OWN, Kind
from closurescan.model.paths import PathInfo, StorePath, name_of, owner_of
from closurescan.nix.command import Nix
from closurescan.nix.paths import local_closure, referrers
from closurescan.scanner.diagnosis.clues import with_python_clues
from closurescan.scanner.diagnosis.faults import with_fault
from closurescan.scanner.diagnosis.findings import blame_on, symbols_behind
from closurescan.scanner.diagnosis.logs import ReadLog
from closurescan.scanner.diagnosis.messages import LoggedError

_MOST_SUSPECTS = 500


def from_text_alone(error: LoggedError) -> Finding:
    """Make a finding of an error. It touches no file, so it is safe for text that strangers send."""
    finding = with_fault(Finding(_described(error)))
    if error.kind in PYTHONS_OWN:
        return with_fingerprint(_blaming(finding, error.required_by))
    if error.kind is Kind.MISSING_SYMBOL and error.provider:  # Python code has asked for it.
        finding = finding.with_blame(loaded_by=error.required_by)
        return with_fingerprint(_blaming(finding, error.required_by))
    finding = with_fingerprint(finding)
    if error.version or error.kind in (Kind.TWO_RELEASES, Kind.OTHER_PYTHON):
        return finding  # The wrong copy came with some package that the message does not name.
    return _blaming(finding, error.provider or error.required_by or error.met_in)


def _described(error: LoggedError) -> DescribedFailure:
    """Fill in what follows from the names in the message."""
    told = {field.name: getattr(error, field.name) for field in fields(DescribedFailure)}
    symbols = demangle([error.symbol]) if error.symbol else ()
    return replace(
        DescribedFailure(**told),
        symbol=next(iter(symbols), None),
        symbols=symbols,
        victim=owner_of(error.required_by) if error.required_by else None,
        needs_release=release_of(error.version),
        gets_release=release_in_name(name_of(error.provider or "")),
    )


def _blaming(finding: Finding, file: str | None) -> Finding:
    if not file:
        return finding
    blame = blame_on(file, finding.blame.loaded_by)
    return finding.replace(blame=blame).with_failure(victim=finding.failure.victim or blame.cause)


def findings_in(
    log: ReadLog, store: Store, nix: Nix, known: Iterable[PathInfo], *, ask_for_users: bool
) -> list[Finding]:
    """With `ask_for_users`, whatever in the store refers to a wrong copy is a suspect too."""
    findings = [from_text_alone(error) for error in log.errors]
    providers = [error.provider for error in log.errors if error.provider]
    infos = {info.path: info for info in known}
    suspects = list(dict.fromkeys(store_paths([*log.files, *log.mentioned])))[:_MOST_SUSPECTS]
    here = [path for path in suspects if os.path.lexists(store.config.locate(path))]
    if here and nix.available:
        with suppress(ClosurescanError):  # The text alone still tells what failed.
            users = []
            if ask_for_users:
                users = referrers(nix, sorted(set(store_paths(providers)).intersection(here)))
            infos |= local_closure(nix, [*here, *users[:_MOST_SUSPECTS]])
    view = store.view(infos.values())
    owners = [owner_of(file) for file in log.files if file.startswith("/")]
    imported = _closure(log.mentioned, infos) if providers else set()
    try:
        tracer = _CauseTracer(view, [*here, *owners], log.mentioned, imported)
        return [tracer.traced(finding) for finding in findings]
    except UnreadableError:
        return findings
    finally:
        store.cache.flush()


def _closure(roots: list[str], infos: Mapping[str, PathInfo]) -> set[str]:
    from closurescan.closure.graph import Closure  # Most logs have no use for networkx.

    return Closure({path: info.references for path, info in infos.items()}).requisites(roots)


class _CauseTracer:
    """The tracer looks into the files that a log names, for the causes that its messages leave out.

    `suspects` are the store paths in the log, the likeliest first, and `imported` is their closure.
    """

    def __init__(
        self, view: View, roots: list[str], suspects: Sequence[str], imported: Collection[str]
    ) -> None:
        self._view = view
        self._linkage = Linkage(Machine(view), roots)
        self._suspects = suspects
        self._imported = imported

    def traced(self, finding: Finding) -> Finding:
        if finding.blame.cause:
            return self._with_real_file(finding)
        view, failure = self._view, finding.failure
        if failure.kind is Kind.MISSING_VERSION and failure.required_by and not failure.symbol:
            symbols = symbols_behind(view, failure.required_by, failure.version, None)
            finding = finding.with_failure(symbol=next(iter(symbols), None), symbols=symbols)
        provider = failure.provider or ""
        if self._is_about_files_here(failure) and (facts := view.facts(provider)):
            finding = finding.with_failure(gets_release=release_of_copy(provider, facts.versions))
            users = self._users_of(failure.soname or "", provider)
            if cause := self._likeliest(users, failure.victim):
                finding = finding.replace(blame=blame_on(cause, loaded_by=users[cause]))
            finding = finding.with_blame(brought_by=tuple(sorted(users, key=name_of)))
        return with_fingerprint(finding)

    def _with_real_file(self, finding: Finding) -> Finding:
        """Follow the links of a Python environment, and see what the package's files add."""
        view, file = self._view, finding.failure.required_by or ""
        if view.is_file(file) and finding.blame.cause == owner_of(file):
            finding = _blaming(finding.with_failure(victim=None), view.real_path(file))
            finding = with_python_clues(view, finding)
        if finding.failure.kind in PYTHONS_OWN:
            return with_fingerprint(finding)
        return finding

    def _is_about_files_here(self, failure: DescribedFailure) -> bool:
        """A store path is the same everywhere. Any other file may be another machine's."""
        if StorePath.containing(failure.provider or ""):
            return True
        victim = self._view.facts(failure.required_by or "")
        provider = self._view.facts(failure.provider or "")
        if not victim or not provider or StorePath.containing(failure.required_by or ""):
            return False
        needed = victim.version_needs.get(failure.soname or "", ())
        return failure.version in needed and failure.version not in provider.versions

    def _users_of(self, soname: str, provider: str) -> dict[str, str]:
        """Map the other packages that link a copy to a file of each. Prefer those in the log."""
        copy = self._linkage.copy_at(soname, provider)
        if copy is None:
            return {}
        users: dict[str, str] = {}
        for file in copy.users:
            users.setdefault(owner_of(file), file)
        users.pop(owner_of(copy.real_path), None)
        return {owner: file for owner, file in users.items() if owner in self._imported} or users

    def _likeliest(self, users: Collection[str], victim: str | None) -> str | None:
        for suspect in (victim, *self._suspects):
            if suspect in users:
                return suspect
        return next(iter(users)) if len(users) == 1 else None
