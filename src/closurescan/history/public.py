"""A run as strangers may see it: what is known to be public is copied, and nothing else.

The package set's source is public. An overlay, a variable or an unlisted setting may hold a
secret, which Nix or a package may then print, so the errors of such a run are withheld.
"""

import os
import re
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from closurescan.closure.runtimes.systems import DRIVER_FOLDER
from closurescan.history import withholding
from closurescan.history.diff import Diff
from closurescan.history.news import news_in
from closurescan.model.changes import Review
from closurescan.model.codec import rewritten
from closurescan.model.findings import Clues, Finding
from closurescan.model.forecasts import ForecastCause
from closurescan.model.loading import PYTHONS_OWN, TOLD_BY_ERROR, Kind
from closurescan.model.paths import StorePath, lies_in
from closurescan.model.results import Note, NoteKind, PackageResult
from closurescan.model.runs import Run, RunInfo
from closurescan.scanner.diagnosis.fixes import with_fix

T = TypeVar("T")
# These notes are made of store paths and names of libraries alone.
_PLAIN_NOTES = (
    NoteKind.COMPILERS,
    NoteKind.DRIVER_LIBRARY,
    NoteKind.NOT_BUILT,
    NoteKind.SEVERAL_RUNTIMES,
    NoteKind.STALE_RUNTIME,
)


@dataclass(frozen=True)
class PublicRun(Run):
    """The only kind of run that the site, the feed, Matrix, comments and JUnit are given."""

    digest: str = ""  # of its real arguments; it is compared, and never shown

    @property
    def arguments_digest(self) -> str:
        return self.digest


class PublicDiff(Diff):
    """A public diff compares two public runs."""


@dataclass(frozen=True)
class Publisher:
    """A publisher makes public copies. With `publishes_errors`, the user vouches for the text of errors."""

    publishes_errors: bool = False

    def info(self, info: RunInfo) -> RunInfo:
        return self._copier(info).info()

    def run(self, run: Run) -> PublicRun:
        return self._copier(run.info).run(run)

    def diff(self, diff: Diff) -> PublicDiff:
        old = None
        if diff.old:  # It may have been completed from nights with the newer one's settings.
            old = self._copier(diff.old.info, diff.new.info).run(diff.old)
        copier = self._copier(diff.new.info)
        new = copier.run(diff.new)
        if diff.review is None:
            return PublicDiff(old, new)
        ids = copier.public_ids(diff, PublicDiff(old, new, Review(())))
        return PublicDiff(old, new, copier.review(diff.review, ids))

    def _copier(self, info: RunInfo, *others: RunInfo) -> "_Copier":
        is_private = any(map(withholding.may_hold_secrets, (info, *others)))
        names_files = any(map(withholding.names_local_files, (info, *others)))
        return _Copier(info, is_private and not self.publishes_errors, names_files)


class _Copier:
    """A copier makes the public copy of each part of one run."""

    def __init__(self, info: RunInfo, withholds_errors: bool, names_local_files: bool) -> None:
        self._info = info
        self._withholds_errors = withholds_errors
        self._names_local_files = names_local_files
        self._root = (info.source_root or "").rstrip("/")
        flakes = {name.rpartition("#")[0] for name in info.sets if "#" in name}
        self._sources = {f"{flake}#": f"{_public_source(flake)}#" for flake in flakes}
        if self._root and not StorePath.containing(self._root):
            self._sources[f"{self._root}#"] = ".#"

    def info(self) -> RunInfo:
        info = self._info
        failure = info.failure and self._relative(info.failure)
        if info.failure and self._withholds_errors:
            failure = withholding.failure_of_sweep(info.failure)
        arguments = tuple(map(withholding.public_argument, info.arguments))
        return replace(
            info,
            failure=failure,
            source_root=info.source_root if StorePath.containing(self._root) else None,
            sets=tuple(map(self._relative, info.sets)),
            configuration=withholding.public_configuration(info, arguments),
            arguments=arguments,
            caches=info.caches and tuple(map(_public_cache, info.caches)),
        )

    def run(self, run: Run) -> PublicRun:
        packages = tuple(self._from_the_top(self._package(each)) for each in run.packages)
        conflicts = self._from_the_top(tuple(map(self._finding, run.conflicts)))
        return PublicRun(self.info(), packages, conflicts, run.arguments_digest)

    def public_ids(self, private: Diff, public: Diff) -> dict[str, str]:
        """A failed evaluation whose error is withheld has another id in the public diff."""
        ids = {}
        for cause in news_in(private):
            if cause.complaint is None:
                continue
            for other in news_in(public):
                if self._relative(cause.targets[0]) in other.targets:
                    ids[cause.id] = other.id
        return ids

    def review(self, review: Review, ids: dict[str, str]) -> Review:
        explanations = []
        for each in review.explanations:
            pin = self._from_the_top(self._pin(each.pin)) if each.pin else None
            explanations.append(replace(each, problem=ids.get(each.problem, each.problem), pin=pin))
        return replace(
            review,
            explanations=tuple(explanations),
            lagging_compilers=self._from_the_top(review.lagging_compilers),
            from_cuda=self._from_the_top(review.from_cuda),
        )

    def _package(self, package: PackageResult) -> PackageResult:
        position, forecast = self._position(package.position), package.forecast
        reason = package.reason
        if reason and self._withholds_errors:
            where = package.position if self._is_in_tree(package.position) else None
            reason = withholding.reason_of(package, where)
        if forecast:
            unseen = forecast.reason
            if unseen and self._withholds_errors:
                unseen = withholding.reason_of_forecast(unseen)
            forecast = replace(
                forecast,
                causes=tuple(map(self._pin, forecast.causes)),
                findings=tuple(map(self._finding, forecast.findings)),
                reason=unseen,
            )
        return replace(
            package,
            position=position,
            reason=reason,
            forecast=forecast,
            findings=tuple(map(self._finding, package.findings)),
            notes=tuple(map(self._note, package.notes)),
        )

    def _pin(self, pin: ForecastCause) -> ForecastCause:
        pinned = pin.pinned if self._is_in_tree(pin.pin) else None  # It quotes that line.
        position, line = self._position(pin.position), self._position(pin.pin)
        return replace(pin, position=position, pin=line, pinned=pinned)

    def _note(self, note: Note) -> Note:
        if self._names_local_files or (self._withholds_errors and note.kind not in _PLAIN_NOTES):
            return Note(note.kind, withholding.WITHHELD, path=_public_file(note.path))
        return note

    def _finding(self, finding: Finding) -> Finding:
        definitions = (
            replace(d, position=self._position(d.position)) for d in finding.blame.definitions
        )
        finding = finding.with_blame(
            cause_position=self._position(finding.blame.cause_position),
            definitions=tuple(definitions),
        )
        if self._withholds_errors:
            finding = _without_errors(finding)
        if self._names_local_files:
            finding = _without_local_files(finding)
        return finding

    def _is_in_tree(self, position: str | None) -> bool:
        return bool(self._root and position and position.startswith(f"{self._root}/"))

    def _position(self, position: str | None) -> str | None:
        if position and position.startswith("/") and not self._is_in_tree(position):
            return _public_file(position)
        return position

    def _from_the_top(self, value: T) -> T:
        return rewritten(value, self._relative)

    def _relative(self, text: str) -> str:
        """Name the source as one does from its top, where a command that names it still runs."""
        for source, public in self._sources.items():
            text = text.replace(source, public)
        if self._root and self._root in text and not StorePath.containing(self._root):
            inside = re.compile(rf"(?<![\w/.-]){re.escape(self._root)}(?![\w.-])(/[^\s'\":]*)?")
            text = inside.sub(_from_root, text)
        return text


def _from_root(found: re.Match[str]) -> str:
    if StorePath.containing(found[1] or ""):  # The store may lie in the source's folder.
        return found[0]
    return (found[1] or "").lstrip("/") or "."


def _without_errors(finding: Finding) -> Finding:
    failure = finding.failure
    if error := finding.reproduction.error:
        finding = finding.with_reproduction(error=withholding.error_of(error))
    if failure.detail and failure.kind in TOLD_BY_ERROR and failure.kind is not Kind.CRASH:
        finding = finding.with_failure(detail=withholding.error_of(failure.detail))
    return finding


def _without_local_files(finding: Finding) -> Finding:
    """Variables and flags bring files of the user's machine into a finding and its commands."""
    failure, blame, reproduction = finding.failure, finding.blame, finding.reproduction
    public = finding.with_failure(
        also_affects=tuple(filter(StorePath.containing, failure.also_affects)),
        detail=failure.detail if failure.kind in PYTHONS_OWN else None,
        clues=Clues(
            failure.clues.serving_release, other_package=_public_file(failure.clues.other_package)
        ),
    )
    public = public.with_blame(brought_by=tuple(filter(StorePath.containing, blame.brought_by)))
    public = public.with_reproduction(
        uncertain=reproduction.uncertain and withholding.WITHHELD,
        trigger=None,
        reproducer=None,
        command=None,
    )
    shortened = public.replace(
        failure=_with_public_files(public.failure, "soname", "provider", "required_by", "victim"),
        blame=_with_public_files(public.blame, "loaded_by", "cause"),
        reproduction=_with_public_files(public.reproduction, "program", "plugin"),
    )
    if shortened == public and failure.clues == public.failure.clues:
        return public
    # Its fixes were worded with the private names.
    definitions = tuple(replace(each, fix=None) for each in blame.definitions)
    return with_fix(shortened.with_blame(definitions=definitions))


def _with_public_files(part: Any, *names: str) -> Any:
    return replace(part, **{name: _public_file(getattr(part, name)) for name in names})


def _public_file(path: str | None) -> str | None:
    if not path or not path.startswith("/"):
        return path
    if StorePath.containing(path) or lies_in(path, [DRIVER_FOLDER]):
        return path
    return f"…/{os.path.basename(path)}"


def _public_source(flake: str) -> str:
    """A flake's address may hold a login or a token, and a local one names a folder."""
    address = flake.partition("?")[0]
    if re.fullmatch(r"[\w-]+(?:/[\w.-]+)*|(?:github|gitlab|sourcehut|flake):[\w./~-]+", address):
        return address
    if StorePath.containing(address.removeprefix("path:")):
        return address
    return "."


def _public_cache(url: str) -> str:
    return urlsplit(url).hostname or "a local folder"
